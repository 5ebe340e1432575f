"""Ask about any event with the same chance: the one that the budget affords."""

import numpy as np

from pipeline.arrays import Array
from pipeline.policies.base import Policy, View
from pipeline.policies.pacing import Pace


class Random(Policy):
    def assess(self, view: View, pace: Pace) -> tuple[Array, Array]:
        chances = np.full(len(view.texts), pace.rate)
        return chances, chances
