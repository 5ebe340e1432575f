"""The default policy: ask where a mistake is likeliest and dearest, and audit the rest."""

from dataclasses import replace

import numpy as np

from driftcache.common.arrays import Array
from driftcache.selection.base import ValuePolicy, View
from driftcache.selection.pacing import Pace

AUDIT_SHARE, AUDIT_RATE = 0.08, 0.004
"""Audits get this share of the budget. A small budget funds them first, up to this share of events or half of it."""
SURGE_DOUBT = 0.4
"""In a surge, a typical text with less doubt than this is not worth a call, which is saved for the next change."""


class Auto(ValuePolicy):
    """The value is the expected cost of the student's answer: its doubt, when all labels cost the same."""

    direction, default_threshold = 1, 0.3
    uses_reserve = True

    def values(self, view: View) -> Array:
        weighted = view.probabilities * self.task.costs()
        return weighted.sum(axis=1) - weighted.max(axis=1) * (1 - view.suspicion * (1 - view.surge))

    def assess(self, view: View, pace: Pace) -> tuple[Array, Array]:
        values = self.values(view)
        audit_rate = max(AUDIT_SHARE * pace.rate, min(AUDIT_RATE, pace.rate / 2))
        audits = np.minimum(audit_rate * (0.5 + 2 * np.sqrt(values)), 1)
        chosen = self.rule.chances(values, replace(pace, rate=pace.rate - audit_rate * (1 - pace.rate)))
        chosen = chosen * (values >= SURGE_DOUBT * view.surge)
        return values, np.maximum(chosen, audits)
