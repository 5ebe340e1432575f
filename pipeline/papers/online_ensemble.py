"""Online ensemble learning, a baseline of Online Cascade Learning: every tier votes on every event."""

from collections.abc import Sequence

import numpy as np

from driftcache.common.arrays import Array, Tensors, softmax
from driftcache.learning.base import Guesses
from driftcache.papers.online import OnlineTiers
from driftcache.task.file import Task

RATE, MEMORY = 0.1, 0.98


class OnlineEnsemble(OnlineTiers):
    """A tier's vote is weighted exponentially by its recent agreement with the teacher."""

    def __init__(self, task: Task) -> None:
        super().__init__(task)
        self._merit = np.zeros(len(self.learners))

    def guess(self, texts: Sequence[str], mix: Array) -> Guesses:
        votes = np.stack([learner.predict(texts) for learner in self.learners], axis=2)
        return Guesses(votes @ softmax(self._merit), np.full(len(texts), self._merit.argmax()))

    def calibrate(self, probabilities: Array, targets: Array) -> None:
        agreed = probabilities.argmax(axis=2) == targets.argmax(axis=1)
        self._merit = MEMORY * self._merit + RATE * agreed.sum(axis=1)

    def export(self) -> Tensors:
        return super().export() | {"merit": self._merit}

    def restore(self, model: Tensors) -> None:
        super().restore(model)
        self._merit = model["merit"]
