from pathlib import Path

import click

from driftcache.cli import options as shared
from driftcache.common.errors import UserError


@click.command()
@click.argument("task_file", metavar="[TASK]", type=shared.FILE, default="task.toml")
def init(task_file: Path) -> None:
    """Write a commented task file, task.toml by default."""
    try:
        with task_file.open("xb") as file:
            file.write(Path(__file__).with_name("template.toml").read_bytes())
    except OSError as error:
        raise UserError(f"cannot write {task_file}: {error.strerror}") from None
    click.echo(f"Wrote {task_file}. Edit it, then try it with: driftcache check {task_file}")
