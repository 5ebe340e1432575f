from typing import Any

import click

from pipeline.cli import options as shared


@click.command()
@click.argument("data")
@shared.method
@shared.data
def simulate(data: str, **options: Any) -> None:
    """Run the engine over DATA with no broker.

    DATA is a CSV, TSV, JSON Lines or Parquet file, a cache_llm folder, or such a set's name on the hub.
    """
    from pipeline.cli.inputs import load_stream
    from pipeline.cli.results import present
    from pipeline.cli.terminal import progress_bar
    from pipeline.evaluation import simulation

    task, rows = load_stream(data, options)
    with progress_bar() as progress:
        bar = progress.add_task("Simulating", total=len(rows))
        run = simulation.simulate(task, rows, not options["no_cache"], lambda n: progress.advance(bar, n))
    present(run, options)
