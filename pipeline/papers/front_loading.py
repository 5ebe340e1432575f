"""Ask about every event until the budget is gone."""

import numpy as np

from driftcache.common.arrays import Array
from driftcache.selection.base import Policy, View
from driftcache.selection.pacing import Pace


class FrontLoading(Policy):
    def assess(self, view: View, pace: Pace) -> tuple[Array, Array]:
        return np.zeros(len(view.texts)), np.ones(len(view.texts))
