"""One tier of a cascade: a frozen encoder, its zero-shot scores and a head."""

from functools import cached_property
from typing import Any

import numpy as np

from pipeline.arrays import Array, Tensors
from pipeline.settings import TierSettings
from pipeline.students.encoders import make_encoder
from pipeline.students.heads import CountingHead, DiscriminantHead, Head
from pipeline.task import Task

SCORES = 2
"""Each tier scores each label twice: zero-shot, and by its head."""


class Tier:
    def __init__(self, settings: TierSettings, task: Task, store_features: bool) -> None:
        self.encoder = make_encoder(settings, task, store_features)
        self._zero_shot = np.ascontiguousarray(self.encoder.label_vectors(), np.float32)
        self._weights, self._biases = np.zeros_like(self._zero_shot), np.zeros(len(task.labels), np.float32)

    @cached_property
    def head(self) -> Head:
        return (CountingHead if self.encoder.sparse else DiscriminantHead)(*self._zero_shot.shape)

    def scores(self, features: Any) -> Array:
        """Shaped (events, SCORES, labels)."""
        scores = np.stack([features @ self._zero_shot, features @ self._weights + self._biases], axis=1)
        return scores - scores.mean(axis=2, keepdims=True)

    def refresh(self) -> None:
        self._weights, self._biases = self.head.solve()

    def export(self) -> Tensors:
        rows = np.flatnonzero(self._weights.any(axis=1)).astype(np.int32)
        return {"rows": rows, "weights": self._weights[rows], "biases": self._biases}

    def restore(self, model: Tensors) -> None:
        self._weights, self._biases = np.zeros_like(self._zero_shot), model["biases"]
        self._weights[model["rows"]] = model["weights"]
