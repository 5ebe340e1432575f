import time
from typing import Any

import click

from pipeline.cli import options as shared

BURST = 20_000


@click.command()
@click.argument("data")
@click.option("--task", "task_file", type=shared.FILE, required=True)
@click.option("--rate", type=click.FloatRange(0, 1e9), default=100, help="Events a second; 0 for no limit.")
@shared.broker
@shared.data
def replay(data: str, rate: float, broker: str | None, **options: Any) -> None:
    """Produce DATA into the task's events topic, and its gold labels into the feedback topic."""
    from pipeline.cli.inputs import load_stream, with_broker
    from pipeline.cli.terminal import progress_bar
    from pipeline.streaming.topics import ensure_topics
    from producers.replay import Replay

    task, rows = load_stream(data, options, need_teacher=False)
    task = with_broker(task, broker)
    ensure_topics(task)
    stream = Replay(task, rows, rate)
    with progress_bar() as progress:
        bar = progress.add_task("Replaying", total=len(rows))
        while stream.sent < len(rows):
            stream.send_due(BURST)
            progress.update(bar, completed=stream.sent)
            time.sleep(0.005 if rate else 0)
