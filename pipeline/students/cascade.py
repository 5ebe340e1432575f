"""Frozen tiers, cheapest first. An event moves on only while the answer is uncertain."""

from collections.abc import Sequence

import numpy as np

from pipeline.arrays import Array, Tensors, nest, nest_each, normalise, softmax, unnest
from pipeline.students import blend
from pipeline.students.base import Guesses, Lessons, Student
from pipeline.students.tier import SCORES, Tier
from pipeline.task import Task

SURE = 0.97
REMEMBERED = 500


class Cascade(Student):
    """Stage i blends the scores of tiers 0 to i, with weights of its own."""

    def __init__(self, task: Task, store_features: bool) -> None:
        super().__init__(task, store_features)
        self.tiers = [Tier(settings, task, store_features) for settings in self.settings.tiers]
        stages, labels = len(self.tiers), len(task.labels)
        self._start = np.tril(np.ones((stages, stages))).repeat(SCORES, axis=1) * 0.3
        self._blend = self._start.copy()
        self._past = {
            "scores": np.zeros((0, stages * SCORES, labels), np.float32),
            "offsets": np.zeros((0, labels), np.float32),
            "targets": np.zeros((0, labels), np.float32),
        }
        self._stale = False

    def guess(self, texts: Sequence[str], mix: Array) -> Guesses:
        scores = np.zeros((len(texts), len(self.tiers) * SCORES, len(mix)), np.float32)
        guesses = Guesses(np.empty((len(texts), len(mix))), np.empty(len(texts), int))
        rows = np.arange(len(texts))
        for stage, tier in enumerate(self.tiers):
            features = tier.encoder.encode([texts[row] for row in rows.tolist()])
            scores[rows, stage * SCORES : (stage + 1) * SCORES] = tier.scores(features)
            probabilities = softmax(self._blend[stage] @ scores[rows])
            guesses.probabilities[rows], guesses.tier[rows] = probabilities, stage
            rows = rows[~self.is_sure(probabilities, mix)]
            if not len(rows):
                break
        return guesses

    @staticmethod
    def is_sure(evidence: Array, mix: Array) -> Array:
        return normalise(evidence * mix).max(axis=1) >= SURE

    def untaught_guesses(self, lessons: int) -> Array:
        """What all tiers together made of the latest lessons, just before learning them."""
        return softmax(self._blend[-1] @ self._past["scores"][-lessons:])

    def learn(self, lessons: Lessons) -> None:
        features = [tier.encoder.encode(lessons.texts) for tier in self.tiers]
        scores = np.hstack([tier.scores(rows) for tier, rows in zip(self.tiers, features, strict=True)])
        new = {"scores": scores, "offsets": np.log(lessons.mixes), "targets": lessons.targets}
        self._past = {k: np.concatenate([self._past[k], new[k]], dtype=np.float32)[-REMEMBERED:] for k in new}
        for tier, rows in zip(self.tiers, features, strict=True):
            tier.head.add(rows, lessons.targets)
        self._stale = True

    def refresh(self, events: int) -> bool:
        if not self._stale:
            return False
        scores, offsets, targets = (self._past[key] for key in ("scores", "offsets", "targets"))
        for stage, tier in enumerate(self.tiers):
            tier.refresh()
            used = slice((stage + 1) * SCORES)
            weights, start = self._blend[stage, used], self._start[stage, used]
            self._blend[stage, used] = blend.improve(weights, start, scores[:, used], offsets, targets)
        self._stale = False
        return True

    def export(self) -> Tensors:
        return {"blend": self._blend.copy()} | nest_each("tier", (tier.export() for tier in self.tiers))

    def restore(self, model: Tensors) -> None:
        self._blend = model["blend"].copy()
        for stage, tier in enumerate(self.tiers):
            tier.restore(unnest(f"tier{stage}", model))

    def checkpoint(self) -> Tensors:
        heads = nest_each("head", (tier.head.checkpoint() for tier in self.tiers))
        return self.export() | nest("past", self._past) | heads

    def resume(self, checkpoint: Tensors) -> None:
        self.restore(checkpoint)
        self._past = unnest("past", checkpoint)
        for stage, tier in enumerate(self.tiers):
            tier.head.resume(unnest(f"head{stage}", checkpoint))
