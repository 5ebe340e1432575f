"""Heads that model the text given the label, from running sums.

A long run of one label only adds to that label's sums, so it does not make a head forget the others.
"""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np
from scipy import linalg

from driftcache.common.arrays import TINY, Array, normalise
from driftcache.common.state import Kept, Stateful
from driftcache.features.ngrams import without_unused
from driftcache.learning.relabelling import Relabelling

KEPT_WHEN_STALE = 40
TRUSTED_AFTER = 3
SHRINKAGE = 2
SMOOTHING = 0.1


class Head(Stateful, ABC):
    sums: Kept[Array]
    counts: Kept[Array]

    def __init__(self, width: int, labels: int) -> None:
        self.sums = np.zeros((width, labels), np.float32)
        self.counts = np.zeros(labels)

    @abstractmethod
    def add(self, features: Any, targets: Array) -> None: ...

    @abstractmethod
    def solve(self) -> tuple[Array, Array]:
        """Weights and biases, such that `features @ weights + biases` are log-likelihoods."""

    def retract(self, features: Any, targets: Array) -> None:
        """Take examples out again. Sums that a relabelling has shrunk since then stop at zero."""
        self.add(features, -targets * np.minimum(self.counts / np.maximum(targets.sum(axis=0), TINY), 1))
        self.sums[:, self.counts < 1e-6] = 0

    def relabel(self, change: Relabelling) -> None:
        """Old examples move to their new label, and shrink so that new ones soon outweigh a wrong move."""
        change.move(self.sums)
        change.move(self.counts)
        labels = change.labels
        kept = np.minimum(KEPT_WHEN_STALE / np.maximum(self.counts[labels], TINY), 1)
        self.sums[:, labels] *= kept
        self.counts[labels] *= kept


class CountingHead(Head):
    """Naive Bayes over sparse features, smoothed towards what all labels share."""

    def add(self, features: Any, targets: Array) -> None:
        used, grams = without_unused(features)
        self.sums[used] += grams.T @ targets
        self.counts += targets.sum(axis=0)

    def solve(self) -> tuple[Array, Array]:
        weights = np.zeros_like(self.sums)
        totals = self.sums @ np.ones(len(self.counts), np.float32)
        seen = np.flatnonzero(totals)
        sums = np.maximum(self.sums[seen], 0)
        expected = sums.sum(axis=1, keepdims=True) * normalise(sums.sum(axis=0) + TINY)
        weights[seen] = np.log((sums + SMOOTHING) / (expected + SMOOTHING))
        return weights, np.zeros(len(self.counts), np.float32)


class DiscriminantHead(Head):
    """Linear discriminant analysis with a shrunk, shared covariance."""

    _scatter: Kept[Array]
    _rows: Kept[int]
    _unscattered: Kept[list[Array]]
    """Features that have come since the covariance was last inverted."""
    _precision: Kept[Array | None]

    def __init__(self, width: int, labels: int) -> None:
        super().__init__(width, labels)
        self._scatter = np.zeros((width, width))
        self._rows = 0
        self._unscattered = []
        self._precision = None

    def add(self, features: Array, targets: Array) -> None:
        self.sums += features.T @ targets
        self.counts += targets.sum(axis=0)
        self._unscattered.append(features)
        self._rows += len(features)

    def _means(self) -> Array:
        return self.sums / np.maximum(self.counts, TINY)

    def _invert(self) -> Array:
        self._settle()
        width, total = len(self.sums), self._rows
        covariance = (self._scatter - self._means() @ self.sums.T) / total
        variance = max(np.trace(covariance), 0.05 * np.trace(self._scatter) / total) / width
        ridge = variance * (0.1 + SHRINKAGE * width / total)
        return linalg.inv((covariance + ridge * np.eye(width)).astype(np.float32), check_finite=False, assume_a="pos")

    def _settle(self) -> None:
        if self._unscattered:
            features = np.concatenate(self._unscattered, dtype=np.float64)
            self._scatter += features.T @ features
            self._unscattered = []

    def solve(self) -> tuple[Array, Array]:
        """The covariance changes slowly, so it is inverted only after a fifth more labels."""
        if not self.counts.any():
            return np.zeros_like(self.sums), np.zeros(len(self.counts), np.float32)
        if self._precision is None or sum(map(len, self._unscattered)) > min(self._rows / 5, 500):
            self._precision = self._invert()
        means, trust = self._means(), self.counts / (self.counts + TRUSTED_AFTER)
        centre = (means @ trust / trust.sum())[:, None]
        offsets = ((means - centre) * trust).astype(np.float32)
        weights = self._precision @ offsets
        return weights, -((centre + offsets / 2) * weights).sum(axis=0).astype(np.float32)
