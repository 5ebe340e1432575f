"""Ask about every event until the budget is gone."""

import numpy as np

from driftcache.common.arrays import Array
from driftcache.selection.base import Selector, View
from driftcache.selection.pacing import Pace


class FrontLoading(Selector):
    def assess(self, view: View, pace: Pace) -> tuple[Array, Array]:
        return np.zeros(len(view)), np.ones(len(view))
