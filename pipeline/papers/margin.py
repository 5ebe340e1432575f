"""Margin sampling: ask when the two likeliest labels are close (Equation 2.1 of the thesis)."""

import numpy as np

from driftcache.common.arrays import TINY, Array
from driftcache.selection.base import ValueSelector, View


class Margin(ValueSelector):
    direction = -1
    default_threshold = 5.0

    def values(self, view: View) -> Array:
        second, first = np.log(np.sort(view.probabilities, axis=1)[:, -2:] + TINY).T
        return first - second
