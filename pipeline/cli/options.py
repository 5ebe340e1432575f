"""Options that several commands share."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from pipeline.presets import PRESETS

FILE = click.Path(dir_okay=False, path_type=Path)
Decorator = Callable[[Any], Any]


def _together(*options: Decorator) -> Decorator:
    def decorate(command: Any) -> Any:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


task_argument = click.argument("task_file", metavar="TASK", type=FILE)
broker = click.option(
    "--broker", metavar="HOST:PORT", envvar="DRIFTCACHE_BROKER", help="Kafka, in place of the task file's."
)
data = _together(
    click.option("--text-column", default="text"),
    click.option("--teacher-column", default="teacher", help="A label, or labels with log-probabilities."),
    click.option("--gold-column", default="gold", help="Used for scoring only."),
    click.option("--encoding", default="utf-8", help="The data file's text encoding."),
    click.option("--shift", metavar="NAME", help="Reorder or alter the stream. Without it the order is kept."),
    click.option("--seed", type=click.IntRange(0), help="Seeds the shift and the engine.  [default: 0]"),
)
method = _together(
    click.option("--task", "task_file", type=FILE, help="Without it, the labels are the teacher's answers."),
    click.option("--budget", type=click.IntRange(0), metavar="N", help="At most N teacher calls."),
    click.option("--preset", type=click.Choice(list(PRESETS)), help="The student."),
    click.option("--policy", metavar="NAME", help="Which events go to the teacher."),
    click.option("--answers", type=FILE, help="Write one prediction a line, as JSON."),
    click.option("--json", "as_json", is_flag=True, help="Print the summary as one JSON object."),
    click.option("--no-cache", is_flag=True, help="Neither read nor write stored encoder features."),
)
