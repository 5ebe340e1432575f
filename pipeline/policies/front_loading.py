"""Ask about every event until the budget is gone."""

import numpy as np

from pipeline.arrays import Array
from pipeline.policies.base import Policy, View
from pipeline.policies.pacing import Pace


class FrontLoading(Policy):
    def assess(self, view: View, pace: Pace) -> tuple[Array, Array]:
        return np.zeros(len(view.texts)), np.ones(len(view.texts))
