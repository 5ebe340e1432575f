"""Raises an alarm when new texts can be told from earlier ones. It uses no label and no student.

Two scores are tested on each block of texts, against reference texts that played no part in making them:
the share of unfamiliar words, and the output of a discriminator that was trained to tell the block before
from the reference (the H-divergence test of Ben-David et al.).
"""

import numpy as np
from scipy.sparse import csr_array, vstack

from driftcache.common.arrays import Array, Tensors
from driftcache.common.records import Alarm
from driftcache.common.state import Kept
from driftcache.drift.base import Detector, Events
from driftcache.features.ngrams import GRAMS_A_WORD, NGRAMS

REFERENCE_BLOCKS = (4, 16)
"""Testing starts with the first number of blocks, and the reference grows to the second."""


def separation(new: Array, old: Array) -> tuple[float, float]:
    """The probability that a new score is above an old one (the AUC), and its Mann-Whitney z."""
    ranked = np.sort(old)
    auc = float((ranked.searchsorted(new, "left") + ranked.searchsorted(new, "right")).mean() / (2 * len(old)))
    return auc, (auc - 0.5) / ((len(new) + len(old) + 1) / (12 * len(new) * len(old))) ** 0.5


class InputDetector(Detector[Events]):
    """It keeps hashed n-grams, and no text.

    Args:
        block: How many texts are tested together.
        deviations: The z that sets off the alarm. A steady stream passes the default about once in four million events.
        sampled: How many texts it takes from each update. Those are longer under load, so this keeps the cost down.
    """

    kind = "inputs"
    watches = Events
    score: Kept[float]
    _gathered: Kept[list[csr_array]]
    _earlier: Kept[list[csr_array]]
    _previous: Kept[csr_array | None]

    def __init__(self, labels: list[str], *, block: int = 75, deviations: float = 4.3, sampled: int = 16) -> None:
        self._block = block
        self._deviations = deviations
        self._sampled = sampled
        self.reset()

    def reset(self) -> None:
        self.score = 0.0
        self._gathered = []
        self._earlier = []
        self._previous = None

    def update(self, seen: Events) -> Alarm | None:
        self._gathered.append(seen.features[: self._sampled].of(NGRAMS))
        if sum(some.shape[0] for some in self._gathered) < self._block:
            return None
        block = vstack(self._gathered)
        self._gathered = []
        if len(self._earlier) > REFERENCE_BLOCKS[0] and (alarm := self._test(block, seen.position)):
            self.reset()
            return alarm
        self._previous = block
        if len(self._earlier) <= REFERENCE_BLOCKS[1]:
            self._earlier.append(block)
            self._split_reference()
        return None

    def restore(self, state: Tensors) -> None:
        super().restore(state)
        self._split_reference()

    def _split_reference(self) -> None:
        """The newest block trains the discriminator, so it joins the reference one block later."""
        if len(self._earlier) > 1:
            reference = vstack(self._earlier[:-1])
            self._known = reference[::2].mean(axis=0)
            self._held_out = reference[1::2]

    def _unfamiliar(self, features: csr_array) -> Array:
        is_new = np.concatenate([[0], np.cumsum(self._known[features.indices[::GRAMS_A_WORD]] == 0)])
        edges = features.indptr // GRAMS_A_WORD
        return np.diff(is_new[edges]) / np.maximum(np.diff(edges), 1)

    def _test(self, features: csr_array, position: int) -> Alarm | None:
        new, old = self._unfamiliar(features), self._unfamiliar(self._held_out)
        self.score = abs(separation(new, old)[1]) / self._deviations
        if self.score > 1:
            shares = {"from": round(float(old.mean()), 3), "to": round(float(new.mean()), 3)}
            message = f"the texts changed: unfamiliar words from {shares['from']:.0%} to {shares['to']:.0%}"
            return Alarm(self.kind, position, message, {"unfamiliar_words": shares})
        assert self._previous is not None
        previous = self._previous.mean(axis=0)
        discriminator = (previous - self._known) / np.sqrt(previous + self._known + 1e-3)
        auc, deviations = separation(features @ discriminator, self._held_out @ discriminator)
        self.score = max(self.score, deviations / self._deviations)
        if self.score > 1:
            message = f"the texts changed: a classifier tells them from earlier ones (AUC {auc:.2f})"
            return Alarm(self.kind, position, message, {"discriminator_auc": round(auc, 3)})
        return None
