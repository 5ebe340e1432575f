"""The default policy: ask where a mistake is likeliest and dearest, and audit the rest."""

from dataclasses import replace

import numpy as np

from driftcache.common.arrays import Array
from driftcache.selection.base import ValueSelector, View
from driftcache.selection.pacing import Pace
from driftcache.task.policy import PolicySettings


class Auto(ValueSelector):
    """The value is the expected cost of the student's answer: its doubt, when all labels cost the same.

    Args:
        audit_share: The share of the budget that goes to audits, which any event may get.
        audit_rate: A small budget funds audits first, up to this share of events or half of the budget.
        surge_doubt: While a surge takes most of the stream, a text with less doubt than this is not worth a call.
    """

    direction = 1
    default_threshold = 0.3
    uses_reserve = True

    def __init__(
        self,
        settings: PolicySettings,
        *,
        audit_share: float = 0.08,
        audit_rate: float = 0.004,
        surge_doubt: float = 0.4,
    ) -> None:
        super().__init__(settings)
        self._audit_share = audit_share
        self._audit_rate = audit_rate
        self._surge_doubt = surge_doubt

    def values(self, view: View) -> Array:
        weighted = view.probabilities * view.costs
        return weighted.sum(axis=1) - weighted.max(axis=1) * (1 - view.suspicion * (1 - view.surge))

    def assess(self, view: View, pace: Pace) -> tuple[Array, Array]:
        values = self.values(view)
        least = min(self._audit_rate, pace.rate / 2)
        audit_rate = max(self._audit_share * pace.rate, least)
        audits = np.clip(self._audit_share * pace.rate * (0.5 + 2 * np.sqrt(values)), least, 1)
        chosen = self.rule.propensities(values, replace(pace, rate=pace.rate - audit_rate * (1 - pace.rate)))
        chosen = chosen * (values >= self._surge_doubt * view.surge * (view.surge > 0.5))
        return values, np.maximum(chosen, audits)
