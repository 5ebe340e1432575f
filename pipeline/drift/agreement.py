"""Estimates how often the answers equal the teacher's, without asking about all of them.

An event that the student answers counts for the student's own doubt. Each audited event then corrects
that by its surprise, weighted by the odds against its being asked about. The sum is unbiased however
wrong the doubts are, provided that every event had a propensity above zero.
"""

import math
from dataclasses import dataclass

import numpy as np

from driftcache.common.arrays import Array
from driftcache.common.state import Kept, Stateful

WIDTH = 2.2
"""Deviations each way for a 95% interval: more than 1.96, since a few weighted audits make a skewed sum."""
LEAST_PROPENSITY = 1e-5
MISJUDGED = 0.01
"""Added to each event's variance: a rare disagreement among the surest events may not have been seen yet."""


@dataclass
class HorvitzThompson(Stateful):
    """The Horvitz-Thompson estimator, as sums in which older events fade by a factor of e every `memory` events."""

    memory: float
    events: Kept[float] = 0
    doubt: Kept[float] = 0
    correction: Kept[float] = 0
    expected_variance: Kept[float] = 0
    seen_variance: Kept[float] = 0
    unaudited: Kept[float] = 0
    """Events that could not be audited, or whose call failed. Nothing is known about them."""

    def add(self, doubts: Array, propensities: Array, asked: Array) -> None:
        fade = math.exp(-len(doubts) / self.memory)
        audited = propensities >= LEAST_PROPENSITY
        odds = (1 - propensities[audited]) / propensities[audited]
        spread = doubts * (1 - doubts) + MISJUDGED
        self.events = fade * self.events + len(doubts)
        self.doubt = fade * self.doubt + float(doubts[~asked].sum())
        self.correction *= fade
        self.unaudited = fade * self.unaudited + int(np.count_nonzero(~audited & ~asked))
        self.expected_variance = fade**2 * self.expected_variance + float(spread[audited] @ odds)
        self.seen_variance *= fade**2

    def audit(self, doubt: float, propensity: float, disagreed: bool | None) -> None:
        """`disagreed` is None where the call gave no label, so that the student's answer stood."""
        if disagreed is None:
            self.doubt += doubt
            self.unaudited += 1
        elif propensity >= LEAST_PROPENSITY:
            weighted = (disagreed - doubt) / propensity
            self.correction += weighted * (1 - propensity)
            self.seen_variance += weighted**2 * (1 - propensity)

    @property
    def disagreements(self) -> float:
        return self.doubt + self.correction

    @property
    def deviation(self) -> float:
        """The larger of the expected and the seen one. Each unaudited event widens the interval by a tenth."""
        return math.sqrt(max(self.expected_variance, self.seen_variance) + (self.unaudited / 20) ** 2)

    def interval(self) -> tuple[float, float, float]:
        return interval(self.events, self.disagreements, self.deviation)


def interval(events: float, disagreements: float, deviation: float) -> tuple[float, float, float]:
    """The estimated agreement, between the ends of its 95% interval."""
    bounds = disagreements + np.array([WIDTH, 0, -WIDTH]) * deviation
    low, middle, high = (1 - bounds / max(events, 1)).clip(0, 1).tolist()
    return low, middle, high
