"""How much to believe each score, fitted on guesses made before their labels arrived."""

import numpy as np

from pipeline.arrays import Array, cross_entropy, softmax

STIFFNESS = 10.0


def log_loss(weights: Array, scores: Array, offsets: Array, targets: Array) -> float:
    return float(cross_entropy(softmax(weights @ scores + offsets), targets).sum())


def improve(weights: Array, start: Array, scores: Array, offsets: Array, targets: Array) -> Array:
    """One damped Newton step of a multinomial regression, with a Gaussian prior around `start`.

    `scores` is shaped (lessons, scores, labels). `offsets` is the log of the label mix at the time, so
    that the weights describe the evidence in the text alone.
    """

    def objective(candidate: Array) -> float:
        return log_loss(candidate, scores, offsets, targets) + STIFFNESS / 2 * ((candidate - start) ** 2).sum()

    probabilities = softmax(weights @ scores + offsets)
    expected = (scores @ probabilities[:, :, None])[:, :, 0]
    gradient = (expected - (scores @ targets[:, :, None])[:, :, 0]).sum(axis=0) + STIFFNESS * (weights - start)
    flat = scores.transpose(1, 0, 2).reshape(len(weights), -1)
    curvature = (flat * probabilities.ravel()) @ flat.T - expected.T @ expected
    step = np.linalg.solve(curvature + STIFFNESS * np.eye(len(weights)), gradient)
    before = objective(weights)
    for size in (1, 0.25, 0.05, 0.01):
        if objective(candidate := np.maximum(weights - size * step, 0)) < before:
            return candidate
    return weights
