"""How much to believe each score, fitted on guesses made before their labels arrived."""

import numpy as np

from driftcache.common.arrays import Array, cross_entropy, softmax

STIFFNESS = 8.0


def log_loss(weights: Array, scores: Array, offsets: Array, targets: Array) -> float:
    return float(cross_entropy(softmax(weights @ scores + offsets), targets).sum())


def improve(weights: Array, start: Array, scores: Array, offsets: Array, targets: Array) -> tuple[Array, float]:
    """One damped Newton step of a multinomial regression, with a Gaussian prior around `start`.

    Returns the new weights and their loss.

    `scores` is shaped (examples, scores, labels). `offsets` is the log of the label mix at the time, so
    that the weights describe the evidence in the text alone. A row of `targets` sums to its example's importance.
    """

    def penalty(candidate: Array) -> float:
        return STIFFNESS / 2 * ((candidate - start) ** 2).sum()

    def objective(candidate: Array) -> float:
        return log_loss(candidate, scores, offsets, targets) + penalty(candidate)

    probabilities = softmax(weights @ scores + offsets)
    expected = (scores @ probabilities[:, :, None])[:, :, 0]
    importance = targets.sum(axis=1, keepdims=True)
    gradient = (importance * expected - (scores @ targets[:, :, None])[:, :, 0]).sum(axis=0) + STIFFNESS * (
        weights - start
    )
    flat = scores.transpose(1, 0, 2).reshape(len(weights), -1)
    curvature = (flat * (importance * probabilities).ravel()) @ flat.T - expected.T @ (importance * expected)
    free = (weights > 0) | (gradient < 0)
    step = np.linalg.solve(curvature * np.outer(free, free) + STIFFNESS * np.eye(len(weights)), gradient * free)
    before = objective(weights)
    for size in (1, 0.25, 0.05, 0.01):
        if (after := objective(candidate := np.maximum(weights - size * step, 0))) < before:
            return candidate, after - penalty(candidate)
    return weights, before - penalty(weights)
