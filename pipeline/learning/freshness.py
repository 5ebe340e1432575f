"""How far a guess still speaks for the student, which went on learning while the teacher was being asked."""

import numpy as np

from driftcache.common.arrays import Array


def freshness(learned_then: Array | int, learned_now: Array | int) -> Array:
    """1 where nothing was learned in between, and near 0 where most of what the student knows came since."""
    return np.minimum((learned_then + 1) / (learned_now + 1), 1) ** 2
