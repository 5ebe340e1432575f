"""Spends only what keeps a promised share of answers equal to the teacher's."""

from dataclasses import KW_ONLY, dataclass, field

import numpy as np

from driftcache.common.arrays import Array
from driftcache.common.state import Kept, Stateful
from driftcache.drift.agreement import HorvitzThompson
from driftcache.selection.pacing import Pace


@dataclass
class Promise(Stateful):
    """A controller. It lets the student answer the surest events, as many as the allowed disagreements can bear."""

    agreement: float
    estimator: HorvitzThompson
    _: KW_ONLY
    safety: float = 1.7
    """The estimated disagreements, plus this many deviations and the `cushion`, are kept within what is allowed."""
    cushion: float = 2
    horizon: int = 150
    """What is to spare, or owed, is spread over this many events."""
    ranked: int = 300
    """An event's doubt is ranked among so many before it."""
    audit: float = 0.5
    """An event that the student answers is audited with this times the root of its doubt, or with `least_audit`."""
    least_audit: float = 0.04
    overdraft: float = 2
    """The promise may spend this many times what the budget's pace affords. Past that, the policy takes over."""
    starved: Kept[int] = field(default=0, init=False)
    """Events for which the budget did not allow what the promise needed."""
    _recent: Kept[Array] = field(default_factory=lambda: np.zeros(0), init=False)

    def propensities(self, doubts: Array, pace: Pace, otherwise: Array) -> Array:
        ranked = np.sort(self._recent)
        self._recent = np.concatenate([self._recent, doubts])[-self.ranked :]
        allowed = 1 - self.agreement
        estimate = self.estimator
        slack = allowed * estimate.events - estimate.disagreements - self.safety * estimate.deviation - self.cushion
        affordable = min(allowed + slack / self.horizon, 1.5 * allowed)
        unasked = 1 - self._audits(ranked)
        kept = np.cumsum(ranked * unasked).searchsorted(affordable * len(ranked))
        need = 1 - unasked[:kept].sum() / max(len(ranked), 1)
        if need > self.overdraft * pace.rate and pace.calls_left < pace.events_left:
            self.starved += len(doubts)
            return otherwise
        return np.where(doubts <= (ranked[kept - 1] if kept else -1), self._audits(doubts), 1.0)

    def _audits(self, doubts: Array) -> Array:
        """Propensities in proportion to the root of the doubt give the least variance for their cost."""
        return (self.audit * np.sqrt(doubts)).clip(self.least_audit, 1)
