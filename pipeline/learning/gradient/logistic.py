"""Logistic regression on any frozen encoder's features."""

from collections.abc import Sequence

import numpy as np
from scipy import optimize

from driftcache.common.arrays import TINY, Array, Tensors, cross_entropy, softmax
from driftcache.features import make_encoder
from driftcache.learning.base import Lessons
from driftcache.learning.gradient.base import Learner
from driftcache.task.file import Task
from driftcache.task.student import TierSettings

PENALTY = 0.05
"""The L2 penalty, for features whose mean squared distance from their centre is 1."""
ONLINE_PASSES = 3


class Logistic(Learner):
    def __init__(self, tier: TierSettings, task: Task) -> None:
        super().__init__(tier, task)
        self._encoder = make_encoder(tier, task)
        width = self._encoder.encode(["probe"]).shape[1]
        self._weights = np.zeros((width + 1, len(task.labels)), np.float32)
        """The last row holds the biases."""
        self._squares = np.full_like(self._weights, 1e-2)

    @property
    def provenance(self) -> str:
        return self._encoder.provenance

    def fits(self, provenance: str) -> bool:
        return self._encoder.fits(provenance)

    def predict(self, texts: Sequence[str]) -> Array:
        return softmax(_logits(self._encoder.encode(texts), self._weights).astype(float))

    def step(self, lessons: Lessons) -> None:
        """AdaGrad."""
        features = self._encoder.encode(lessons.texts)
        for _ in range(ONLINE_PASSES):
            gradient = _loss(features, self._weights, lessons)[1]
            self._squares += gradient**2
            self._weights -= (self.tier.learning_rate or 0.5) * gradient / np.sqrt(self._squares)

    def fit(self, lessons: Lessons) -> None:
        """L-BFGS, for as many iterations as the tier has epochs."""
        features, centre = self._encoder.encode(lessons.texts), np.zeros(len(self._weights) - 1, np.float32)
        if not self._encoder.sparse:
            centre = features.mean(axis=0)
            features = features - centre
        scale = np.float32(max((features * features).sum() / len(lessons), TINY) ** -0.5)
        features = features * scale

        def objective(flat: Array) -> tuple[float, Array]:
            weights = flat.reshape(self._weights.shape).astype(np.float32)
            loss, gradient = _loss(features, weights, lessons)
            return loss + PENALTY / 2 * float(flat @ flat), gradient.ravel() + PENALTY * flat

        start, options = np.zeros(self._weights.size), {"maxiter": self.tier.epochs, "maxcor": 5}
        best = optimize.minimize(objective, start, jac=True, method="L-BFGS-B", options=options).x
        self._weights = best.reshape(self._weights.shape).astype(np.float32)
        self._weights[:-1] *= scale
        self._weights[-1] -= centre @ self._weights[:-1]

    def export(self) -> Tensors:
        return {"weights": self._weights.copy()}

    def restore(self, tensors: Tensors) -> None:
        self._weights = tensors["weights"].copy()


def _logits(features: Array, weights: Array) -> Array:
    return features @ weights[:-1] + weights[-1]


def _loss(features: Array, weights: Array, lessons: Lessons) -> tuple[float, Array]:
    probabilities = softmax(_logits(features, weights) + np.log(lessons.mixes))
    errors = (probabilities - lessons.targets).astype(np.float32)
    gradient = np.vstack([(errors.T @ features).T, errors.sum(axis=0)])
    return float(cross_entropy(probabilities, lessons.targets).sum()), gradient
