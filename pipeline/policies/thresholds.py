"""Rules that turn a policy's values into chances of asking."""

import numpy as np

from pipeline.arrays import Array
from pipeline.policies.pacing import Pace

RECENT = 256


class Paced:
    """Asks about the highest of the recent values, as many as the budget affords."""

    def __init__(self) -> None:
        self._recent = np.zeros(0)

    def chances(self, urgency: Array, pace: Pace) -> Array:
        ranked = np.sort(self._recent)
        self._recent = np.concatenate([self._recent, urgency])[-RECENT:]
        below, not_above = (np.searchsorted(ranked, urgency, side) for side in ("left", "right"))
        higher, tied = len(ranked) - not_above, not_above - below + 1
        return np.clip((pace.rate * (len(ranked) + 1) - higher) / tied, 0, 1)
