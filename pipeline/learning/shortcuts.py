"""Lets events leave a cascade early, wherever a stage's `Shortcut` has lately been safe."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from driftcache.common.arrays import Array, normalise, softmax
from driftcache.features.ngrams import hashed_ngrams
from driftcache.learning.base import Guesses
from driftcache.learning.shortcut import CHECKED, Shortcut
from driftcache.task.file import Task

RANKED = 500
LEAST_CHANCE = 1e-4


class _Offer(NamedTuple):
    """What a shortcut made of the events that went on from its stage."""

    stage: int
    rows: Array
    logits: Array
    labels: Array
    leads: Array
    odds: Array


class Batch(NamedTuple):
    grams: csr_array
    weights: Array
    """What each label's evidence is multiplied by."""
    teacher_share: float
    checked: Array
    offers: list[_Offer]


class Shortcuts:
    """For each batch: `open`, then `take` at each stage but the last, then `close`."""

    def __init__(self, task: Task) -> None:
        self._tolerance, self._costs = task.student_settings.shortcut_tolerance, np.array(task.costs())
        self._rng, self._doubts = np.random.default_rng([task.seed, 1]), np.zeros(0)
        self._by_stage: dict[int, Shortcut] = {}

    def forget(self) -> None:
        self._by_stage = {}

    def open(self, texts: Sequence[str], mix: Array, stages: list[int], teacher_share: float | None) -> Batch | None:
        """None where there is no shortcut to take or to learn."""
        if teacher_share is None or not self._tolerance or len(stages) < 2:
            return None
        self._by_stage = {stage: self._by_stage.get(stage) or Shortcut(len(mix)) for stage in stages[:-1]}
        checked = self._rng.random((len(texts), stages[-1])) < CHECKED
        return Batch(hashed_ngrams(texts), mix * self._costs, teacher_share, checked, [])

    def take(self, batch: Batch, stage: int, rows: Array, logits: Array, guesses: Guesses) -> Array:
        """Answer those of the rows that are safe, and give back the others."""
        shortcut = self._by_stage[stage]
        evidence = softmax(logits + shortcut.predict(batch.grams[rows]))
        weighed = evidence * batch.weights
        labels, leads = weighed.argmax(axis=1), np.diff(np.log(np.sort(weighed, axis=1)[:, -2:] + 1e-30))[:, 0]
        safe = leads >= shortcut.safe_lead
        on, odds = ~safe | batch.checked[rows, stage], np.where(safe, 1 / CHECKED, 1)
        guesses.probabilities[rows[~on]] = evidence[~on]
        batch.offers.append(_Offer(stage, rows[on], logits[on], labels[on], leads[on], odds[on]))
        return rows[on]

    def close(self, batch: Batch, guesses: Guesses) -> None:
        """Learn from the cascade's last word on each event."""
        final = normalise(guesses.probabilities * batch.weights)
        doubts, targets = 1 - final.max(axis=1), np.log(guesses.probabilities + LEAST_CHANCE)
        self._doubts = np.concatenate([self._doubts, doubts])[-RANKED:]
        ranked = np.sort(np.append(self._doubts, 0))
        teachers_doubt = ranked[int((1 - batch.teacher_share) * len(self._doubts))]
        for stage, rows, logits, labels, leads, odds in batch.offers:
            shortcut, changes = self._by_stage[stage], targets[rows] - np.log(softmax(logits) + LEAST_CHANCE)
            answers = final[rows].argmax(axis=1)
            shortcut.note(leads, (answers != labels) * self._costs[answers], doubts[rows], odds)
            shortcut.judge(self._tolerance / len(self._by_stage), teachers_doubt)
            shortcut.learn(batch.grams[rows], changes - changes.mean(axis=1, keepdims=True))
