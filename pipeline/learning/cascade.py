"""Frozen tiers, cheapest first. An event moves on only while the answer is uncertain."""

from collections.abc import Sequence

import numpy as np

from driftcache.common.arrays import Array, Tensors, nest, nest_each, normalise, softmax, unnest
from driftcache.learning import blend
from driftcache.learning.base import Guesses, Lessons, Student
from driftcache.learning.relabelling import Relabelling
from driftcache.learning.shortcuts import Shortcuts
from driftcache.learning.tier import SCORES, Tier
from driftcache.task.file import Task

SURE = 0.95
"""An event stops at the first tier whose answer is this likely."""
REMEMBERED = 500
NEVER = np.log(1e-5)
JUDGED_AFTER = 200
LEAST_GAIN = 0.01
"""A tier is skipped while it lowers the log-loss of the tiers below it by less than this."""
START = (0.3, 0.3)
"""The weights of a tier's zero-shot and learned scores, before any label."""


class Cascade(Student):
    """Stage i blends the scores of tier i and of the working tiers below it, with weights of its own."""

    def __init__(self, task: Task) -> None:
        super().__init__(task)
        self.tiers = [Tier(settings, task) for settings in self.settings.tiers]
        self.parts = [tier.encoder for tier in self.tiers]
        stages, labels = len(self.tiers), len(task.labels)
        self._start = np.kron(np.tri(stages), START)
        self._blend, self.working = self._start.copy(), np.ones(stages, bool)
        self._shortcuts = Shortcuts(task)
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
        guesses.hurried, stages = np.zeros(len(texts), bool), np.flatnonzero(self.working).tolist()
        batch = self._shortcuts.open(texts, mix, stages, self.teacher_share)
        for above, stage in zip(reversed(range(len(stages))), stages, strict=True):
            tier = self.tiers[stage]
            features = tier.encoder.encode([texts[row] for row in rows.tolist()])
            if not tier.encoder.sparse:
                guesses.keep_features(tier.key, rows, features)
            scores[rows, stage * SCORES : (stage + 1) * SCORES] = tier.scores(features)
            logits = self._blend[stage] @ scores[rows]
            guesses.probabilities[rows], guesses.tier[rows] = softmax(logits), stage
            if not above:
                break
            sureness = self.sureness(guesses.probabilities[rows], mix)
            unsure = np.argsort(sureness)[: np.count_nonzero(sureness < SURE)]
            # Haste closes the costliest tier first, to the surest events first.
            let_through = round(len(unsure) * np.clip(above - self.haste * (len(stages) - 1), 0, 1))
            moving = np.sort(unsure[:let_through])
            guesses.hurried[rows[unsure[let_through:]]] = True
            rows = self._shortcuts.take(batch, stage, rows[moving], logits[moving], guesses) if batch else rows[moving]
            if not len(rows):
                break
        if batch and not guesses.hurried.any():
            self._shortcuts.close(batch, guesses)
        return guesses

    def forget_shortcuts(self) -> None:
        self._shortcuts.forget()

    def warm_up(self) -> None:
        for tier in self.tiers:
            tier.encoder.encode(["ready"])
        super().warm_up()

    def sureness(self, evidence: Array, mix: Array) -> Array:
        """The mix counts for half, or a surge would stop events early and hide the evidence that it has ended."""
        return normalise(evidence * np.sqrt(mix) * self.task.costs()).max(axis=1)

    def untaught_guesses(self, lessons: int) -> Array:
        """What all tiers together made of the latest lessons, just before learning them."""
        return softmax(self._blend[-1] @ self._past["scores"][-lessons:])

    def learn(self, lessons: Lessons) -> None:
        """Skipped tiers learn too, so that they can earn their place back."""
        features = [tier.features(lessons) for tier in self.tiers]
        scores = np.hstack([tier.scores(rows) for tier, rows in zip(self.tiers, features, strict=True)])
        answers = np.eye(lessons.targets.shape[1])[lessons.targets.argmax(axis=1)]
        # In a surge the text seems not to matter. Such lessons must not teach that.
        importance = np.reshape((1 - lessons.surges) ** 2, (-1, 1))
        new = {"scores": scores, "offsets": np.log(lessons.mixes), "targets": answers * importance}
        self._past = {k: np.concatenate([self._past[k], new[k]], dtype=np.float32)[-REMEMBERED:] for k in new}
        for tier, rows in zip(self.tiers, features, strict=True):
            tier.head.add(rows, lessons.targets)
        self._stale = True

    def retract(self, lessons: Lessons) -> None:
        for tier in self.tiers:
            tier.head.retract(tier.features(lessons), lessons.targets)

    def relabel(self, change: Relabelling) -> None:
        """Recent guesses were judged by a changed teacher, so they no longer say what each tier is worth."""
        self._past = {key: past[: len(past) // 2] for key, past in self._past.items()}
        for tier in self.tiers:
            tier.head.relabel(change)
        self._stale = True

    def refresh(self, events: int) -> bool:
        if not self._stale:
            return False
        scores, offsets, targets = (self._past[key] for key in ("scores", "offsets", "targets"))
        loss_below, lessons = np.inf, targets.sum()
        for stage, tier in enumerate(self.tiers):
            tier.refresh()
            used = np.repeat([i == stage or (i < stage and works) for i, works in enumerate(self.working)], SCORES)
            weights, loss = blend.improve(
                self._blend[stage, used], self._start[stage, used], scores[:, used], offsets, targets
            )
            self._blend[stage], self._blend[stage, used] = 0, weights
            needed = LEAST_GAIN * lessons * (0.5 if self.working[stage] else 1)
            self.working[stage] = loss_below - loss > needed or lessons < JUDGED_AFTER
            loss_below = loss if self.working[stage] else loss_below
        self._stale = False
        return True

    def export(self) -> Tensors:
        tiers = nest_each("tier", (tier.export() for tier in self.tiers))
        return {"blend": self._blend.copy(), "working": self.working.copy()} | tiers

    def restore(self, model: Tensors) -> None:
        self._blend, self.working = model["blend"].copy(), model["working"].copy()
        for stage, tier in enumerate(self.tiers):
            tier.restore(unnest(f"tier{stage}", model))

    def carry_over(self, tensors: Tensors, columns: Array) -> Tensors:
        """Sums and weights follow their label. Past guesses are kept where their answer still is a label."""
        by_label = ("weights", "biases", "sums", "counts", "scores", "offsets", "targets")
        moved = {name: t @ columns.astype(t.dtype) if name.endswith(by_label) else t for name, t in tensors.items()}
        if past := unnest("past", moved):
            past["offsets"][:, ~columns.any(axis=0)] = NEVER
            moved |= nest("past", {key: rows[past["targets"].any(axis=1)] for key, rows in past.items()})
        return moved

    def reread(self, lessons: Lessons) -> None:
        for tier in self.tiers:
            if tier.encoder.prompted:
                del tier.head
                tier.head.add(tier.features(lessons), lessons.targets)

    def checkpoint(self) -> Tensors:
        heads = nest_each("head", (tier.head.checkpoint() for tier in self.tiers))
        return self.export() | nest("past", self._past) | heads

    def resume(self, checkpoint: Tensors) -> None:
        self.restore(checkpoint)
        self._past, self._stale = unnest("past", checkpoint), True
        for stage, tier in enumerate(self.tiers):
            tier.head.resume(unnest(f"head{stage}", checkpoint))
