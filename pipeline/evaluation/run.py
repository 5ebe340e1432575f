"""What a pass over a stream produced, simulated or live."""

from dataclasses import dataclass, field

from pipeline.records import Alarm, Prediction
from pipeline.task import Task
from producers.datasets import Row


@dataclass
class Run:
    task: Task
    rows: list[Row]
    predictions: list[Prediction]
    """One a row, in the same order."""
    teacher_calls: int
    alarms: list[Alarm]
    seconds: float
    changes: list[int] = field(default_factory=list)
    """Where the stream was shifted."""
