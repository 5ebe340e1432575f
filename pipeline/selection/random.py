"""Ask about any event with the same chance: the one that the budget affords."""

import numpy as np

from driftcache.common.arrays import Array
from driftcache.selection.base import Policy, View
from driftcache.selection.pacing import Pace


class Random(Policy):
    def assess(self, view: View, pace: Pace) -> tuple[Array, Array]:
        chances = np.full(len(view.texts), pace.rate)
        return chances, chances
