"""Ask about texts unlike any that the teacher has been sent (section 2.5.1.4 of the thesis)."""

import numpy as np

from driftcache.common.arrays import Array, unit_rows
from driftcache.common.errors import UserError
from driftcache.features import make_encoder
from driftcache.learning.base import Student
from driftcache.selection.base import ValuePolicy, View
from driftcache.task.file import Task

KEPT = 10_000


class Coreset(ValuePolicy):
    """The value is the cosine similarity to the nearest of the last `KEPT` texts sent."""

    direction, default_threshold, default_z = -1, 0.9, 0.9

    def __init__(self, task: Task, student: Student) -> None:
        super().__init__(task, student)
        self._encoder = make_encoder(self.settings.encoder, task)
        if self._encoder.sparse:
            raise UserError("the coreset policy needs a dense encoder under [policy]")
        self._last = self._encoder.encode(["probe"])
        self._sent, self._count = np.zeros((KEPT, self._last.shape[1]), np.float32), 0

    def values(self, view: View) -> Array:
        self._last = unit_rows(self._encoder.encode(view.texts))
        return (self._sent[: self._count] @ self._last.T).max(axis=0, initial=-1).astype(float)

    def asked(self, rows: Array) -> None:
        self._sent[(self._count + np.arange(rows.sum())) % KEPT] = self._last[rows]
        self._count += int(rows.sum())
