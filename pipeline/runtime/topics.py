"""A task's topics and consumer groups."""

from dataclasses import dataclass
from typing import NamedTuple

from driftcache.common.errors import UserError
from driftcache.task.file import Task


class Layout(NamedTuple):
    days: int = 0
    """How long messages are kept; 0 is for ever."""
    partitions: int = 1
    """Where this is one, only partition 0 is ever used."""
    compacted: bool = False


STATE = Layout(compacted=True)


@dataclass(frozen=True)
class Topics:
    events: str
    predictions: str
    feedback: str
    dead_letters: str
    drift: str
    teacher_requests: str
    teacher_labels: str
    labels: str
    corrections: str
    agent_state: str
    models: str
    checkpoints: str
    pins: str
    ledger: str

    @classmethod
    def of(cls, task: Task) -> "Topics":
        events, *others = (f"{task.name}.{role.replace('_', '-')}" for role in cls.__dataclass_fields__)
        if task.input.topic in others:
            raise UserError(f"the input topic {task.input.topic} is one that this task writes to")
        return cls(task.input.topic or events, *others)

    def layout(self, partitions: int) -> dict[str, Layout]:
        return {
            self.events: Layout(7, partitions),
            self.predictions: Layout(7, partitions),
            self.feedback: Layout(30),
            self.dead_letters: Layout(30),
            self.drift: Layout(90),
            self.teacher_requests: Layout(7),
            self.teacher_labels: Layout(30),
            self.labels: Layout(30, compacted=True),
            self.corrections: STATE,
            self.agent_state: STATE,
            self.models: STATE,
            self.checkpoints: STATE,
            self.pins: STATE,
            self.ledger: STATE,
        }


def group(task: Task, role: str) -> str:
    return f"{task.name}.{role}"
