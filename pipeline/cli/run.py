import contextlib
from pathlib import Path

import click

from pipeline.cli import options as shared

ROLE_NAMES = ("agent", "teacher", "trainer", "monitor")


@click.command()
@shared.task_argument
@click.option("--role", "roles", type=click.Choice(ROLE_NAMES), multiple=True, help="Repeatable.  [default: all]")
@shared.broker
def run(task_file: Path, roles: tuple[str, ...], broker: str | None) -> None:
    """Serve the task's events topic until stopped."""
    from consumers.roles import run_role
    from consumers.supervisor import Supervisor
    from pipeline.cli.inputs import with_broker
    from pipeline.logs import configure_logs
    from pipeline.streaming.topics import ensure_topics
    from pipeline.task import load_task

    task, names = with_broker(load_task(task_file), broker), list(dict.fromkeys(roles or ROLE_NAMES))
    configure_logs(names[0] if len(names) == 1 else "supervisor", "INFO")
    ensure_topics(task)
    if len(names) == 1:
        return run_role(names[0], task)
    with (
        contextlib.suppress(KeyboardInterrupt),
        Supervisor(task, names, "INFO", task.teacher.timeout + 5) as children,
    ):
        while True:
            children.check(1)
