"""Heads that model the text given the label, from running sums.

A long run of one label only adds to that label's sums, so it does not make a head forget the others.
"""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np
from scipy import linalg

from pipeline.arrays import TINY, Array, Tensors


class Head(ABC):
    def __init__(self, width: int, labels: int) -> None:
        self.sums, self.counts = np.zeros((width, labels), np.float32), np.zeros(labels)

    @abstractmethod
    def add(self, features: Any, targets: Array) -> None: ...

    @abstractmethod
    def solve(self) -> tuple[Array, Array]:
        """Weights and biases, such that `features @ weights + biases` are log-likelihoods."""

    def checkpoint(self) -> Tensors:
        return {"sums": self.sums.copy(), "counts": self.counts.copy()}

    def resume(self, checkpoint: Tensors) -> None:
        self.sums, self.counts = checkpoint["sums"].copy(), checkpoint["counts"].copy()


class CountingHead(Head):
    """Naive Bayes over sparse features, smoothed towards what all labels share."""

    def add(self, features: Any, targets: Array) -> None:
        rows = np.repeat(np.arange(len(targets)), np.diff(features.indptr))
        np.add.at(self.sums, features.indices, features.data[:, None] * targets[rows])
        self.counts += features.sum(axis=1) @ targets

    def solve(self) -> tuple[Array, Array]:
        weights = np.zeros_like(self.sums)
        totals = self.sums @ np.ones(len(self.counts), np.float32)
        seen = np.flatnonzero(totals)
        expected = totals[seen, None] * (self.counts / max(self.counts.sum(), TINY)).astype(np.float32)
        smoothing = 0.1
        weights[seen] = np.log((self.sums[seen] + smoothing) / (expected + smoothing))
        return weights, np.zeros(len(self.counts), np.float32)


class DiscriminantHead(Head):
    """Linear discriminant analysis with a shrunk, shared covariance."""

    def __init__(self, width: int, labels: int) -> None:
        super().__init__(width, labels)
        self._scatter = np.zeros((width, width))
        self._unscattered: list[Array] = []
        self._precision: Array | None = None

    def add(self, features: Array, targets: Array) -> None:
        self.sums += features.T @ targets
        self.counts += targets.sum(axis=0)
        self._unscattered.append(features)

    def _means(self) -> Array:
        return self.sums / np.maximum(self.counts, TINY)

    def _invert(self) -> Array:
        self._settle()
        width, total = len(self.sums), self.counts.sum()
        covariance = (self._scatter - self._means() @ self.sums.T) / total
        variance = max(np.trace(covariance), 0.05 * np.trace(self._scatter) / total) / width
        ridge = variance * (0.1 + width / total)
        return linalg.inv(covariance + ridge * np.eye(width)).astype(np.float32)

    def _settle(self) -> None:
        if self._unscattered:
            features = np.concatenate(self._unscattered, dtype=np.float64)
            self._scatter += features.T @ features
            self._unscattered = []

    def solve(self) -> tuple[Array, Array]:
        """The covariance changes slowly, so it is inverted only after a tenth more labels."""
        if not self.counts.any():
            return np.zeros_like(self.sums), np.zeros(len(self.counts), np.float32)
        if self._precision is None or sum(map(len, self._unscattered)) > min(self.counts.sum() / 10, 500):
            self._precision = self._invert()
        means, trust = self._means(), self.counts / (self.counts + 10)
        centre = (means @ trust / trust.sum())[:, None]
        offsets = ((means - centre) * trust).astype(np.float32)
        weights = self._precision @ offsets
        return weights, -((centre + offsets / 2) * weights).sum(axis=0).astype(np.float32)

    def checkpoint(self) -> Tensors:
        self._settle()
        return super().checkpoint() | {"scatter": self._scatter.copy()}

    def resume(self, checkpoint: Tensors) -> None:
        super().resume(checkpoint)
        self._scatter, self._unscattered, self._precision = checkpoint["scatter"].copy(), [], None
