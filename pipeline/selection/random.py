"""Ask about any event with the same propensity: the one that the budget affords."""

import numpy as np

from driftcache.common.arrays import Array
from driftcache.selection.base import Selector, View
from driftcache.selection.pacing import Pace


class Random(Selector):
    def assess(self, view: View, pace: Pace) -> tuple[Array, Array]:
        propensities = np.full(len(view), pace.rate)
        return propensities, propensities
