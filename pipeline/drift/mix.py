"""Tracks the stream's label mix from the teacher's recent answers."""

import numpy as np

from pipeline.arrays import Array, normalise, softmax

MEMORIES = np.array([6, 20, 80, 1000])


class MixTracker:
    """Running averages of several lengths, weighted by how well each has foreseen the teacher."""

    def __init__(self, labels: int) -> None:
        self._counts = np.zeros((len(MEMORIES), labels))
        self._skill = np.zeros(len(MEMORIES))

    @property
    def _mixes(self) -> Array:
        return normalise(self._counts + 2 / self._counts.shape[1])

    @property
    def mix(self) -> Array:
        return softmax(self._skill) @ self._mixes

    def told(self, evidence: Array, target: Array) -> None:
        self._skill = 0.97 * self._skill + np.log(normalise(self._mixes * evidence) @ target + 1e-6)
        self._counts = self._counts * (1 - 1 / MEMORIES[:, None]) + target
