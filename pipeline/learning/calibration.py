"""Turns the student's own doubt into the probability that the teacher would really disagree."""

import numpy as np
from scipy.optimize import isotonic_regression

from driftcache.common.arrays import Array
from driftcache.common.state import Kept, Stateful

KNOTS = np.array([0, 0.02, 0.07, 0.15, 0.27, 0.4, 0.5, 0.7, 1])
LEAST_ODDS = 0.01
MOST_ODDS = 5


class Calibration(Stateful):
    """Corrections at a few levels of doubt, joined by lines, and a suspicion for each label.

    The policy picks events by their doubt, so the asked events at each level stand for all at that level.

    Args:
        prior_answers: At each level, the student's own doubt counts for so many answers.
        memory: Answers fade by a factor of e over so many later ones.
    """

    _answers: Kept[Array]
    _surprise: Kept[Array]
    _rates: Kept[Array]
    _odds: Kept[Array]

    def __init__(self, labels: int, *, prior_answers: float = 8, memory: float = 1500) -> None:
        self._prior_answers = prior_answers
        self._memory = memory
        self._answers = np.zeros(len(KNOTS))
        self._surprise = np.zeros(len(KNOTS))
        self._rates = KNOTS
        self._odds = np.full(labels, LEAST_ODDS)

    def suspicion(self, labels: Array) -> Array:
        """The probability that the teacher has stopped giving each label. One confident miss raises it sharply."""
        return ((self._odds - LEAST_ODDS) / (1 + self._odds))[labels]

    def doubts(self, raw: Array, labels: Array) -> Array:
        return 1 - (1 - np.interp(raw, KNOTS, self._rates)) * (1 - self.suspicion(labels))

    def update(self, raw: Array, labels: Array, disagreed: Array) -> None:
        for label, doubt, missed in zip(labels, np.interp(raw, KNOTS, self._rates), disagreed, strict=True):
            likelier = 0.95 / (doubt + 0.02) if missed else 0.05 / (1.02 - doubt)
            self._odds[label] = min(max(self._odds[label] * likelier, LEAST_ODDS), MOST_ODDS)
        nearness = np.array([np.interp(raw, KNOTS, knot) for knot in np.eye(len(KNOTS))])
        fade = np.exp(-len(raw) / self._memory)
        self._answers = fade * self._answers + nearness.sum(axis=1)
        self._surprise = fade * self._surprise + nearness @ (disagreed - raw)
        weights = self._answers + self._prior_answers
        rising = isotonic_regression(KNOTS + self._surprise / weights, weights=weights).x.clip(0, 1)
        self._rates = 0.9 * rising + 0.1 * KNOTS
