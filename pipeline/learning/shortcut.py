"""A cheap stage of a cascade, distilled from the stages above it. That costs no teacher calls.

Each agent learns its own from the events that it serves, and none is stored.
"""

import numpy as np
from scipy.sparse import csr_array

from driftcache.common.arrays import Array
from driftcache.features.ngrams import BITS, without_unused

RATE, SETTLING, SETTLED = 1.5, 0.1, 20
STEP_EVENTS = 32
CHECKED = 0.2
"""The share of events that go on although the shortcut was safe, to show whether it still is."""
JUDGED_AFTER, JUDGED_EVERY, JUDGED_OVER = 800, 100, 10_000
"""In events that went on to the costlier tiers."""


class Shortcut:
    """Predicts from n-grams how the costlier tiers would change a stage's logits, and knows when to believe that."""

    def __init__(self, labels: int) -> None:
        self._weights, self._seen = np.zeros((1 << BITS, labels), np.float32), np.zeros(1 << BITS, np.float32)
        self._record, self._unjudged, self.safe_lead = np.zeros((0, 4)), list[list[float]](), np.inf

    def predict(self, grams: csr_array) -> Array:
        return grams @ self._weights

    def learn(self, grams: csr_array, changes: Array) -> None:
        """Adagrad on the squared error. A step is cut where it would overshoot, as it would on many like texts."""
        for start in range(0, len(changes), STEP_EVENTS):
            used, some = without_unused(grams[start : start + STEP_EVENTS])
            dense = some.toarray()
            self._seen[used] = np.minimum(self._seen[used] + (dense**2).sum(axis=0), SETTLED)
            errors = changes[start : start + STEP_EVENTS] - dense @ self._weights[used]
            step = (RATE / np.sqrt(1 + self._seen[used] / SETTLING))[:, None] * (dense.T @ errors)
            moved = dense @ step
            self._weights[used] += step * min((moved * errors).sum() / ((moved**2).sum() + 1e-12), 1)

    def note(self, leads: Array, changed: Array, doubts: Array, odds: Array) -> None:
        """For events that went on: how far its own label led, the cost if that was changed, and the final doubt.

        Each stands for `odds` events.
        """
        self._unjudged += np.column_stack([leads, changed, doubts, odds]).tolist()

    def judge(self, tolerance: float, teachers_doubt: float) -> None:
        """Find the lead above which its answers would have altered the fate of at most that share of events.

        A fate is altered where the label differs, or where the final doubt would have called for the teacher. One
        more check is taken to have failed than did, as in conformal risk control (Angelopoulos et al., 2022).
        """
        if len(self._unjudged) < (JUDGED_EVERY if len(self._record) else JUDGED_AFTER):
            return
        self._record, self._unjudged = np.vstack([self._record, self._unjudged])[-JUDGED_OVER:], []
        leads, changed, doubts, odds = self._record[np.argsort(-self._record[:, 0])].T
        altered = np.cumsum(odds * np.maximum(changed, doubts >= teachers_doubt)) + 1 / CHECKED
        safe = altered.searchsorted(tolerance * odds.sum(), "right")
        self.safe_lead = leads[safe - 1] if safe else np.inf
