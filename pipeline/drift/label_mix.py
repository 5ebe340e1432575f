"""Raises an alarm when the tracker is sure that the label mix is no longer what it had settled on."""

import numpy as np

from driftcache.common.arrays import Array
from driftcache.common.records import Alarm
from driftcache.common.state import Kept
from driftcache.drift.base import Detector, Events
from driftcache.learning.mix import SURGES, MixTracker

FIRST_SETTLING = 200
SETTLING = 64
"""For so many events after an alarm, or `FIRST_SETTLING` at the start, the mix may still move without another."""


class LabelMixDetector(Detector[Events]):
    """Compares the tracker's belief with the one that it had settled on.

    Args:
        distance: The share of events that must have changed label.
        sure: How sure the tracker must be of that.
    """

    kind = "label_mix"
    watches = Events
    score: Kept[float]
    _settled: Kept[Array]
    _settles_at: Kept[int]

    def __init__(self, labels: list[str], *, distance: float = 0.3, sure: float = 0.97) -> None:
        self._labels = labels
        self._distance = distance
        self._sure = sure
        self._states = np.eye(1 + len(labels) * len(SURGES))
        self.score = 0.0
        self._settled = MixTracker(len(labels)).belief
        self._settles_at = 0

    def update(self, seen: Events) -> Alarm | None:
        tracker = seen.tracker
        position = seen.position
        self._settles_at = max(self._settles_at, seen.unsettled_at + FIRST_SETTLING)
        if position <= self._settles_at:
            self._settled = tracker.belief
            return None
        before = tracker.mixes(self._settled)
        now = tracker.mix
        self.score = float(np.abs(now - before).sum() / 2 / self._distance)
        if self.score < 1:
            return None
        moved = np.abs(tracker.mixes(self._states) - before).sum(axis=1) / 2 >= self._distance
        if tracker.belief[moved].sum() < self._sure:
            return None
        self._settled = tracker.belief
        self._settles_at = position + SETTLING
        change = np.abs(now - before)
        movers = [i for i in np.argsort(-change)[:3] if change[i] >= change.max() / 3]
        shares = {self._labels[i]: {"from": round(float(before[i]), 3), "to": round(float(now[i]), 3)} for i in movers}
        words = ", ".join(f"{label} from {s['from']:.0%} to {s['to']:.0%}" for label, s in shares.items())
        return Alarm(self.kind, position, f"the label mix changed: {words}", {"shares": shares})
