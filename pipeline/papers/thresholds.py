"""The threshold rules of the thesis on Neural Caching under drifting streams: 2.5.1, 4.1.2.4, 5.1.2 and 5.1.3."""

import numpy as np

from driftcache.common.arrays import TINY, Array
from driftcache.common.state import Kept
from driftcache.selection.pacing import Pace
from driftcache.selection.rule import Rule


class Fixed(Rule):
    """Ask above a fixed urgency."""

    def apply(self, urgency: Array, pace: Pace) -> Array:
        return urgency > self.fixed

    def level(self, pace: Pace) -> float:
        return self.fixed


class Dynamic(Rule):
    """Equation 4.1: ask above mean + z * deviation of the last `history` urgencies."""

    _all_tied: Kept[bool] = True

    def apply(self, urgency: Array, pace: Pace) -> Array:
        propensities = self.from_deviations(self._deviations(urgency), pace)
        if not self._all_tied:
            return propensities
        # An untrained student gives all events one value. Nothing stands out, and it would never learn.
        tied = np.logical_and.accumulate(urgency == (self.recent if len(self.recent) else urgency)[0])
        self._all_tied = bool(tied[-1])
        return np.where(tied, pace.rate, propensities)

    def from_deviations(self, deviations: Array, pace: Pace) -> Array:
        return deviations > self.z

    def level(self, pace: Pace) -> float:
        recent = self.recent[-self.history :]
        return float(recent.mean() + self.z * recent.std()) if len(recent) else 0.0

    def _deviations(self, urgency: Array) -> Array:
        """How many standard deviations each urgency lies above the mean of the `history` before it."""
        series = np.concatenate([self.recent[-self.history :], urgency])
        series -= series[0]
        ends = np.arange(len(series) - len(urgency), len(series))
        starts = np.maximum(ends - self.history, 0)
        sums, squares = (np.concatenate([[0], np.cumsum(power)]) for power in (series, series**2))
        count = np.maximum(ends - starts, 1)
        mean = (sums[ends] - sums[starts]) / count
        variance = (squares[ends] - squares[starts]) / count - mean**2
        return (series[ends] - mean) / np.sqrt(np.maximum(variance, TINY))


class Pressure(Dynamic):
    """Falling `calls_a_deviation` behind an even pace lowers the threshold by one deviation."""

    calls_a_deviation = 50

    def from_deviations(self, deviations: Array, pace: Pace) -> Array:
        return deviations > self.z - pace.behind / self.calls_a_deviation


class Scaled(Dynamic):
    """Ask about all events one deviation above the mean, 90% of those 0.9 above it, and so on."""

    def from_deviations(self, deviations: Array, pace: Pace) -> Array:
        return deviations.clip(0, 1)
