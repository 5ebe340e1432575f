from typing import TYPE_CHECKING

import click

from driftcache.cli import options as shared

if TYPE_CHECKING:
    from driftcache.task.file import Task


@click.command()
@shared.on_a_task
@click.option("--json", "as_json", is_flag=True)
def status(task: "Task", as_json: bool) -> None:
    """Show the lag, the budget, the model and recent alarms."""
    import json

    from driftcache.cli.terminal import print_rows
    from driftcache.consumers.standing import standing, standing_rows
    from driftcache.runtime.kafka.ports import connect

    figures = standing(task, connect(task))
    click.echo(json.dumps(figures)) if as_json else print_rows(standing_rows(figures))
