from typing import TYPE_CHECKING

import click

from pipeline.cli import options as shared

if TYPE_CHECKING:
    from pipeline.task import Task


@click.command()
@shared.on_a_task
@click.option("--json", "as_json", is_flag=True)
def status(task: "Task", as_json: bool) -> None:
    """Show the lag, the budget, the model and recent alarms."""
    import json

    from pipeline.cli.standing import standing, standing_rows
    from pipeline.cli.terminal import print_rows
    from pipeline.streaming.kafka.ports import connect

    figures = standing(task, connect(task))
    click.echo(json.dumps(figures)) if as_json else print_rows(standing_rows(figures))
