"""Rules that turn urgencies into chances of asking. The higher the urgency, the better the case for asking.

All but `paced` come from the thesis on Neural Caching under drifting streams: sections 2.5.1, 4.1.2.4,
5.1.2 and 5.1.3.
"""

import itertools

import numpy as np

from driftcache.common.arrays import TINY, Array
from driftcache.selection.pacing import Pace
from driftcache.task.policy import PolicySettings

RANKED = 256
SLACK = 3
"""In calls: about what chance alone leaves unspent."""
PRESSURE_CALLS = 50
"""Falling this many calls behind an even pace lowers the threshold by one deviation."""


class Threshold:
    def __init__(self, settings: PolicySettings, fixed: float, z: float) -> None:
        self._settings, self._fixed_at, self._z = settings, fixed, z
        self._recent, self._flat = np.zeros(0), True
        self._unspent = 0.0
        self._rule = getattr(self, f"_{settings.rule}")

    def chances(self, urgency: Array, pace: Pace) -> Array:
        urgency = self._smoothed(urgency)
        chances = self._rule(urgency, pace)
        self._recent = np.concatenate([self._recent, urgency])[-max(RANKED, self._settings.history) :]
        if self._settings.rule in ("dynamic", "pressure", "scaled") and self._flat:
            # An untrained student gives all events one value. Nothing stands out, and it would never learn.
            tied = np.logical_and.accumulate(urgency == self._recent[0])
            chances, self._flat = np.where(tied, pace.rate, chances), bool(tied[-1])
        return chances.astype(float)

    def level(self, pace: Pace) -> float:
        """Roughly the urgency at which the rule now asks, for people to watch."""
        recent = self._recent if len(self._recent) else np.zeros(1)
        if self._settings.rule == "paced":
            return float(np.quantile(recent, 1 - pace.rate))
        recent = recent[-self._settings.history :]
        return self._fixed_at if self._settings.rule == "fixed" else float(recent.mean() + self._z * recent.std())

    def _smoothed(self, urgency: Array) -> Array:
        alpha = self._settings.smoothing
        if alpha == 1:
            return urgency
        start = self._recent[-1] if len(self._recent) else urgency[0]
        return np.array([*itertools.accumulate(urgency, lambda old, new: old + alpha * (new - old), initial=start)])[1:]

    def _deviations(self, urgency: Array) -> Array:
        """How many standard deviations each urgency lies above the mean of the `history` before it."""
        series = np.concatenate([self._recent[-self._settings.history :], urgency])
        series -= series[0]
        ends = np.arange(len(series) - len(urgency), len(series))
        starts = np.maximum(ends - self._settings.history, 0)
        sums, squares = (np.concatenate([[0], np.cumsum(power)]) for power in (series, series**2))
        count = np.maximum(ends - starts, 1)
        mean = (sums[ends] - sums[starts]) / count
        variance = (squares[ends] - squares[starts]) / count - mean**2
        return (series[ends] - mean) / np.sqrt(np.maximum(variance, TINY))

    def _paced(self, urgency: Array, pace: Pace) -> Array:
        """The highest of the recent urgencies, as many as the budget affords. Ties share their chance.

        Urgencies fall as a student learns, and then none ranks high. What the ranking leaves unspent, past `SLACK`,
        goes to the next events at random.
        """
        ranked = np.sort(self._recent[-RANKED:])
        below, not_above = ranked.searchsorted(urgency, "left"), ranked.searchsorted(urgency, "right")
        higher, tied = len(ranked) - not_above, not_above - below + 1
        chances = ((pace.rate * (len(ranked) + 1) - higher) / tied).clip(0, 1)
        unspent = self._unspent + np.cumsum(pace.rate - chances)
        overflow = np.maximum.accumulate(np.maximum(unspent - SLACK, 0))
        self._unspent = max(float(unspent[-1] - overflow[-1]), -SLACK)
        return chances + np.diff(overflow, prepend=0)

    def _fixed(self, urgency: Array, pace: Pace) -> Array:
        return urgency > self._fixed_at

    def _dynamic(self, urgency: Array, pace: Pace) -> Array:
        """Equation 4.1: above mean + z * deviation."""
        return self._deviations(urgency) > self._z

    def _pressure(self, urgency: Array, pace: Pace) -> Array:
        return self._deviations(urgency) > self._z - pace.behind / PRESSURE_CALLS

    def _scaled(self, urgency: Array, pace: Pace) -> Array:
        """All events one deviation above the mean, 90% of those 0.9 above it, and so on."""
        return self._deviations(urgency).clip(0, 1)
