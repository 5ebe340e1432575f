"""Margin sampling: ask when the two likeliest labels are close."""

import numpy as np

from pipeline.arrays import TINY, Array
from pipeline.policies.base import Policy
from pipeline.policies.pacing import Pace
from pipeline.policies.thresholds import Paced
from pipeline.task import Task


class Margin(Policy):
    def __init__(self, task: Task) -> None:
        super().__init__(task)
        self._rule = Paced()

    def choose(self, probabilities: Array, pace: Pace) -> tuple[Array, Array]:
        second, first = np.log(np.sort(probabilities, axis=1)[:, -2:] + TINY).T
        return first - second, self._rule.chances(second - first, pace)
