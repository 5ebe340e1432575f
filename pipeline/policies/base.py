"""What every policy provides."""

from abc import ABC, abstractmethod

from pipeline.arrays import Array
from pipeline.policies.pacing import Pace
from pipeline.task import Task


class Policy(ABC):
    def __init__(self, task: Task) -> None:
        self.task, self.settings = task, task.policy_settings

    @abstractmethod
    def choose(self, probabilities: Array, pace: Pace) -> tuple[Array, Array]:
        """For each event, the policy's value and the chance of asking. No row may depend on a later one."""
