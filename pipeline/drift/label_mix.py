"""Raises an alarm when the tracker is sure that the label mix is no longer what it had settled on."""

import numpy as np

from driftcache.common.records import Alarm
from driftcache.learning.mix import SURGES, MixTracker

SURE = 0.97
DISTANCE = 0.3
"""The share of events that must have changed label."""
FIRST_SETTLING, SETTLING = 200, 64


class LabelMixDetector:
    def __init__(self, labels: list[str], tracker: MixTracker) -> None:
        self._labels, self._tracker = labels, tracker
        self._settled, self._settles_at = tracker.belief, FIRST_SETTLING
        self.score = 0.0
        self._states = np.eye(1 + len(labels) * len(SURGES))

    def start_settling(self, position: int) -> None:
        self._settles_at = position + FIRST_SETTLING

    def update(self, position: int) -> Alarm | None:
        tracker = self._tracker
        if position <= self._settles_at:
            self._settled = tracker.belief
            return None
        before, now = tracker.mixes(self._settled), tracker.mix
        self.score = float(np.abs(now - before).sum() / 2 / DISTANCE)
        if self.score < 1:
            return None
        moved = np.abs(tracker.mixes(self._states) - before).sum(axis=1) / 2 >= DISTANCE
        if tracker.belief[moved].sum() < SURE:
            return None
        self._settled, self._settles_at = tracker.belief, position + SETTLING
        change = np.abs(now - before)
        movers = [i for i in np.argsort(-change)[:3] if change[i] >= change.max() / 3]
        shares = {self._labels[i]: {"from": round(float(before[i]), 3), "to": round(float(now[i]), 3)} for i in movers}
        words = ", ".join(f"{label} from {s['from']:.0%} to {s['to']:.0%}" for label, s in shares.items())
        return Alarm("label_mix", position, f"the label mix changed: {words}", {"shares": shares})
