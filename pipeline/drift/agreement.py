"""Estimates how often the answers equal the teacher's, without asking about all of them.

An event that the student answers counts for the student's own doubt. Each audited event then corrects
that by its surprise, weighted by the odds against its being asked about. The sum is unbiased however
wrong the doubts are, provided that every event had some chance of being asked about.
"""

import math
from dataclasses import dataclass

import numpy as np

from driftcache.common.arrays import Array

WIDTH = 2.2
"""Deviations each way for a 95% interval: more than 1.96, since a few weighted audits make a skewed sum."""
LEAST_CHANCE = 1e-5
MISJUDGED = 0.01
"""Added to each event's variance: a rare disagreement among the surest events may not have been seen yet."""


@dataclass
class Tally:
    """Sums over events, in which older ones fade by a factor of e every `memory` events."""

    memory: float
    events: float = 0
    doubt: float = 0
    correction: float = 0
    expected_variance: float = 0
    seen_variance: float = 0
    unaudited: float = 0
    """Events that had no chance of an audit, or whose call failed. Nothing is known about them."""

    def add(self, doubts: Array, chances: Array, asked: Array) -> None:
        fade = math.exp(-len(doubts) / self.memory)
        audited = chances >= LEAST_CHANCE
        odds = (1 - chances[audited]) / chances[audited]
        spread = doubts * (1 - doubts) + MISJUDGED
        self.events = fade * self.events + len(doubts)
        self.doubt = fade * self.doubt + float(doubts[~asked].sum())
        self.correction *= fade
        self.unaudited = fade * self.unaudited + int(np.count_nonzero(~audited & ~asked))
        self.expected_variance = fade**2 * self.expected_variance + float(spread[audited] @ odds)
        self.seen_variance *= fade**2

    def audit(self, doubt: float, chance: float, disagreed: bool | None) -> None:
        """`disagreed` is None where the call gave no label, so that the student's answer stood."""
        if disagreed is None:
            self.doubt += doubt
            self.unaudited += 1
        elif chance >= LEAST_CHANCE:
            weighted = (disagreed - doubt) / chance
            self.correction += weighted * (1 - chance)
            self.seen_variance += weighted**2 * (1 - chance)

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
