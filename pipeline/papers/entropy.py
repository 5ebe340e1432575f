"""Ask when the student's probabilities are spread out (Equation 2.2 of the thesis)."""

from driftcache.common.arrays import Array, cross_entropy
from driftcache.selection.base import ValueSelector, View


class Entropy(ValueSelector):
    direction = 1
    default_threshold = 0.5

    def values(self, view: View) -> Array:
        return cross_entropy(view.probabilities, view.probabilities)
