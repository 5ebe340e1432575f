"""One tier of a cascade: a frozen encoder, its zero-shot scores and its learned weights."""

from collections.abc import Mapping

import numpy as np

from driftcache.common.arrays import Array, Tensors
from driftcache.common.state import Stateful
from driftcache.features.base import Encoder
from driftcache.features.batch import Features

SCORES = 2
"""Each tier scores each label twice: zero-shot, and by its learned weights."""


class Tier(Stateful):
    def __init__(self, encoder: Encoder, labels: Mapping[str, str]) -> None:
        """`labels` gives each label in plain words."""
        self.encoder = encoder
        self.shape = (encoder.width, len(labels))
        self._zero_shot = np.ascontiguousarray(encoder.label_vectors(labels), np.float32)
        self.weights = np.zeros(self.shape, np.float32)
        self.biases = np.zeros(len(labels), np.float32)

    def scores(self, features: Features) -> Array:
        """Shaped (events, SCORES, labels)."""
        rows = features.of(self.encoder)
        scores = np.stack([rows @ self._zero_shot, rows @ self.weights + self.biases], axis=1)
        return scores - scores.mean(axis=2, keepdims=True)

    def state(self) -> Tensors:
        """Most n-grams were never seen, so only the rows that hold a weight are stored."""
        rows = np.flatnonzero(self.weights.any(axis=1)).astype(np.int32)
        return {"rows": rows, "weights": self.weights[rows], "biases": self.biases.copy()}

    def restore(self, state: Tensors) -> None:
        self.weights = np.zeros(self.shape, np.float32)
        self.weights[state["rows"]] = state["weights"]
        self.biases = state["biases"].copy()
