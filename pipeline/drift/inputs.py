"""Raises an alarm when new texts can be told from earlier ones. It uses no label and no student.

Two scores are tested on each block of texts, against reference texts that played no part in making them:
the share of unfamiliar words, and the output of a discriminator that was trained to tell the block before
from the reference (the H-divergence test of Ben-David et al.).
"""

from collections.abc import Sequence

import numpy as np
from scipy.sparse import csr_array

from driftcache.common.arrays import Array
from driftcache.common.records import Alarm
from driftcache.features.ngrams import GRAMS_A_WORD, hashed_ngrams

BLOCK = 75
REFERENCE_BLOCKS = (4, 16)
"""Testing starts with the first number of blocks, and the reference grows to the second."""
DEVIATIONS = 4.3
"""On a steady stream, chance passes this about once in four million events."""


def separation(new: Array, old: Array) -> tuple[float, float]:
    """The chance that a new score is above an old one (the AUC), and its Mann-Whitney z."""
    ranked = np.sort(old)
    auc = float((ranked.searchsorted(new, "left") + ranked.searchsorted(new, "right")).mean() / (2 * len(old)))
    return auc, (auc - 0.5) / ((len(new) + len(old) + 1) / (12 * len(new) * len(old))) ** 0.5


class InputDetector:
    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self.score = 0.0
        self._block: list[str] = []
        self._earlier: list[list[str]] = []
        self._previous: Array | None = None

    def update(self, texts: Sequence[str], position: int) -> Alarm | None:
        self._block += texts
        if len(self._block) < BLOCK:
            return None
        block, self._block = self._block, []
        features, alarm = hashed_ngrams(block), None
        if len(self._earlier) > REFERENCE_BLOCKS[0]:
            alarm = self._test(features, position)
        if alarm:
            self.reset()
            return alarm
        self._previous = features.mean(axis=0)
        if len(self._earlier) <= REFERENCE_BLOCKS[1]:
            # The newest block trains the discriminator, so it joins the reference one block later.
            if reference := [text for texts in self._earlier for text in texts]:
                self._known, self._held_out = hashed_ngrams(reference[::2]).mean(axis=0), hashed_ngrams(reference[1::2])
            self._earlier.append(block)
        return None

    def _unfamiliar(self, features: csr_array) -> Array:
        is_new = np.concatenate([[0], np.cumsum(self._known[features.indices[::GRAMS_A_WORD]] == 0)])
        edges = features.indptr // GRAMS_A_WORD
        return np.diff(is_new[edges]) / np.maximum(np.diff(edges), 1)

    def _test(self, features: csr_array, position: int) -> Alarm | None:
        new, old = self._unfamiliar(features), self._unfamiliar(self._held_out)
        self.score = abs(separation(new, old)[1]) / DEVIATIONS
        if self.score > 1:
            shares = {"from": round(float(old.mean()), 3), "to": round(float(new.mean()), 3)}
            message = f"the texts changed: unfamiliar words from {shares['from']:.0%} to {shares['to']:.0%}"
            return Alarm("inputs", position, message, {"unfamiliar_words": shares})
        assert self._previous is not None
        discriminator = (self._previous - self._known) / np.sqrt(self._previous + self._known + 1e-3)
        auc, deviations = separation(features @ discriminator, self._held_out @ discriminator)
        self.score = max(self.score, deviations / DEVIATIONS)
        if self.score > 1:
            message = f"the texts changed: a classifier tells them from earlier ones (AUC {auc:.2f})"
            return Alarm("inputs", position, message, {"discriminator_auc": round(auc, 3)})
        return None
