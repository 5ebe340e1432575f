"""Spends only what keeps a promised share of answers equal to the teacher's."""

import numpy as np

from driftcache.common.arrays import Array
from driftcache.drift.agreement import Tally
from driftcache.selection.pacing import Pace

SAFETY = 1.7
"""The estimated disagreements plus this many deviations are kept within the allowance."""
CUSHION = 2
HORIZON = 150
RANKED = 300
AUDIT, LEAST_AUDIT = 0.5, 0.04
OVERDRAFT = 2
"""The promise may spend this many times what the budget's pace affords. Past that, the policy takes over."""


class Promise:
    """A controller. It lets the student answer the surest events, as many as the allowance can bear."""

    def __init__(self, agreement: float, tally: Tally) -> None:
        self._allowed, self._tally = 1 - agreement, tally
        self._recent = np.zeros(0)
        self.starved = 0
        """Events for which the budget did not allow what the promise needed."""

    def chances(self, doubts: Array, pace: Pace, otherwise: Array) -> Array:
        ranked, tally = np.sort(self._recent), self._tally
        self._recent = np.concatenate([self._recent, doubts])[-RANKED:]
        slack = self._allowed * tally.events - tally.disagreements - SAFETY * tally.deviation - CUSHION
        affordable = min(self._allowed + slack / HORIZON, 1.5 * self._allowed)
        unasked = 1 - _audits(ranked)
        kept = np.cumsum(ranked * unasked).searchsorted(affordable * len(ranked))
        need = 1 - unasked[:kept].sum() / max(len(ranked), 1)
        if need > OVERDRAFT * pace.rate and pace.calls_left < pace.events_left:
            self.starved += len(doubts)
            return otherwise
        return np.where(doubts <= (ranked[kept - 1] if kept else -1), _audits(doubts), 1.0)


def _audits(doubts: Array) -> Array:
    """Chances in proportion to the root of the doubt give the least variance for their cost."""
    return (AUDIT * np.sqrt(doubts)).clip(LEAST_AUDIT, 1)
