"""From the shared options to a task and a stream."""

from pathlib import Path
from typing import Any

from pipeline.errors import UserError
from pipeline.labels import Labels
from pipeline.policies import POLICIES
from pipeline.settings import Budget
from pipeline.task import Task, checked, load_task
from producers.datasets import Columns, Row, load_dataset
from producers.shifts import shifted

Options = dict[str, Any]


def with_broker(task: Task, broker: str | None) -> Task:
    with checked("--broker"):
        return task.but(kafka=task.kafka.but(broker=broker))


def load_stream(data: str | Path, options: Options, need_teacher: bool = True) -> tuple[Task, list[Row]]:
    """The task with the options applied, and the rows in the order that they are to be streamed."""
    task = load_task(options["task_file"]) if options["task_file"] else None
    teacher = options["teacher_column"] if need_teacher else None
    dataset = load_dataset(data, Columns(options["text_column"], teacher, options["gold_column"], options["encoding"]))
    task = _overridden(task or dataset.task(), options)
    for key in ("answers",):
        if options.get(key) and not options[key].resolve().parent.is_dir():
            raise UserError(f"cannot write {options[key]}: its folder does not exist")
    return task, shifted(dataset.spelled_as(Labels(task.labels)), options["shift"], task.seed)


def _overridden(task: Task, options: Options) -> Task:
    calls = options.get("budget")
    with checked("the options"):
        task = task.but(
            seed=options["seed"],
            preset=options.get("preset"),
            policy=task.policy.but(name=options.get("policy")),
            budget=None if calls is None else Budget(calls=calls),
        )
    POLICIES.load(task.policy_settings.name)
    return task
