"""What every policy provides."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from driftcache.common.arrays import Array
from driftcache.learning.base import Student
from driftcache.selection.pacing import Pace
from driftcache.selection.thresholds import Threshold
from driftcache.task.file import Task


@dataclass
class View:
    """What a policy may see of some consecutive events."""

    texts: Sequence[str]
    probabilities: Array
    deferral: Array | None
    mix: Array
    model_version: int
    surge: Array | float = 0.0
    """The share of the stream that a surge of one label takes."""
    suspicion: Array | float = 0.0
    """The chance that the teacher no longer gives the student's label at all."""


class Policy(ABC):
    uses_reserve = False

    def __init__(self, task: Task, student: Student) -> None:
        self.task, self.settings, self.student = task, task.policy_settings, student

    @abstractmethod
    def assess(self, view: View, pace: Pace) -> tuple[Array, Array]:
        """For each event, the policy's value and the chance of asking. No row may depend on a later one."""

    def asked(self, rows: Array) -> None:  # noqa: B027
        """Hear which events of the last view were sent to the teacher."""

    def threshold(self, pace: Pace) -> float:
        return 0.0

    def choose(self, view: View, pace: Pace) -> tuple[Array, Array]:
        values, chances = self.assess(view, pace)
        certain = pace.seen + np.arange(len(chances)) < self.settings.warm_up
        if self.settings.spend_leftover:
            declined: Array = np.cumsum(chances < 1) - (chances < 1)
            certain |= np.isfinite(pace.events_left) & (pace.events_left - declined <= pace.calls_left)
        return values, np.where(certain, 1.0, chances)


class ValuePolicy(Policy):
    """Gives each event a value, and leaves it to a threshold rule where to draw the line."""

    direction: int
    """1 where a high value calls for the teacher, and -1 where a low one does."""
    default_threshold: float
    default_z = 0.8

    def __init__(self, task: Task, student: Student) -> None:
        super().__init__(task, student)
        threshold = self.default_threshold if self.settings.threshold is None else self.settings.threshold
        z = self.default_z if self.settings.z is None else self.settings.z
        self.rule = Threshold(self.settings, self.direction * threshold, z)

    def threshold(self, pace: Pace) -> float:
        return self.direction * self.rule.level(pace)

    @abstractmethod
    def values(self, view: View) -> Array: ...

    def assess(self, view: View, pace: Pace) -> tuple[Array, Array]:
        values = self.values(view)
        return values, self.rule.chances(self.direction * values, pace)
