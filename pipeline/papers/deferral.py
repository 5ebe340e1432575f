"""Ask when the student's own deferral function says so (Online Cascade Learning)."""

from driftcache.common.arrays import Array
from driftcache.selection.base import ValueSelector, View


class Deferral(ValueSelector):
    """For a student without a deferral function, the value is its probability of being wrong."""

    direction = 1
    default_threshold = 0.5

    def values(self, view: View) -> Array:
        return 1 - view.probabilities.max(axis=1) if view.deferral is None else view.deferral
