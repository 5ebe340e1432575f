import hashlib
from typing import Any

import click

from pipeline.cli import options as shared
from pipeline.errors import UserError


@click.command()
@click.argument("data")
@shared.method
@click.option("--delay", type=click.IntRange(0), default=0, metavar="N", help="Teacher answers come N events late.")
@click.option("--jobs", type=click.IntRange(1, 256), default=1, metavar="N", help="Runs of a sweep at once.")
@shared.data
def simulate(data: str, **options: Any) -> None:
    """Run the engine over DATA with no broker.

    DATA is a CSV, TSV, JSON Lines or Parquet file, a cache_llm folder, or such a set's name on the hub.

    Give several values to sweep them: --budget 1000:3500:500 --seed 0,1,2 --shift none,label, and likewise
    --preset and --policy. If a sweep is interrupted, the same command goes on where it stopped.
    """
    from pipeline.cache import best_effort, cache_folder
    from pipeline.cli.inputs import all_trials
    from pipeline.cli.results import present_run, present_sweep
    from pipeline.cli.terminal import print_rows, progress_bar
    from pipeline.evaluation.sweep import sweep
    from pipeline.evaluation.tables import sweep_gaps

    trials, store = all_trials(data, options), not options["no_cache"]
    if len(trials) == 1:
        with progress_bar("Simulating", len(trials[0].stream().rows)) as advance:
            run = trials[0].run(store, advance)
        return present_run(trials[0], run, options)
    if options["answers"]:
        raise UserError("--answers needs a single run, not a sweep")
    name = hashlib.sha256("".join(trial.key() for trial in trials).encode()).hexdigest()
    journal = cache_folder() / "sweeps" / f"{name}.jsonl"
    with progress_bar("Sweeping", len(trials)) as advance:
        runs = sweep(trials, journal, store, options["jobs"], advance)
    present_sweep(trials[0], runs, options)
    if not options["as_json"] and (gaps := sweep_gaps(runs)):
        print_rows(gaps)
    with best_effort():
        journal.unlink(missing_ok=True)
    return None
