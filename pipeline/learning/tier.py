"""One tier of a cascade: a frozen encoder, its zero-shot scores and a head."""

import hashlib
from functools import cached_property
from typing import Any

import numpy as np

from driftcache.common.arrays import Array, Tensors
from driftcache.features import make_encoder
from driftcache.learning.base import WIRE, Lessons
from driftcache.learning.heads import CountingHead, DiscriminantHead, Head
from driftcache.task.file import Task
from driftcache.task.student import TierSettings

SCORES = 2
"""Each tier scores each label twice: zero-shot, and by its head."""


class Tier:
    def __init__(self, settings: TierSettings, task: Task) -> None:
        self.encoder = make_encoder(settings, task)
        self.key = hashlib.sha256(self.encoder.identity.encode()).hexdigest()[:8]
        self._zero_shot = np.ascontiguousarray(self.encoder.label_vectors(), np.float32)
        self._weights, self._biases = np.zeros_like(self._zero_shot), np.zeros(len(task.labels), np.float32)

    @cached_property
    def head(self) -> Head:
        return (CountingHead if self.encoder.sparse else DiscriminantHead)(*self._zero_shot.shape)

    def features(self, lessons: Lessons) -> Any:
        """Those that came with a lesson where this encoder made them, and new ones for the rest."""
        if self.encoder.sparse:
            return self.encoder.encode(lessons.texts)
        rows = np.full((len(lessons), len(self._zero_shot)), np.nan, np.float32)
        for row, given in zip(rows, lessons.features, strict=False):
            if len(packed := given.get(self.key, b"")) == len(row) * WIRE.itemsize:
                row[:] = np.frombuffer(packed, WIRE)
        if missing := np.flatnonzero(~np.isfinite(rows).all(axis=1)).tolist():
            rows[missing] = self.encoder.encode([lessons.texts[row] for row in missing])
        return rows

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
