"""Frozen tiers, cheapest first. An event moves on only while the answer is uncertain."""

from collections.abc import Mapping, Sequence
from typing import ClassVar

import numpy as np

from driftcache.common.arrays import Array, Tensors, nest, normalise, softmax, unnest
from driftcache.common.state import Kept
from driftcache.features.batch import Features
from driftcache.learning.base import Conditions, Model, Scores
from driftcache.learning.tier import SCORES, Tier

LOG_OF_NEVER = np.log(1e-5)


class Cascade(Model):
    """Stage i blends the scores of tier i and of the working tiers below it, with weights of its own.

    Args:
        costs: What it costs to miss each label.
        exit_at: An event stops at the first tier whose answer is this likely.
        first_weights: The weights of a tier's zero-shot and learned scores, before any example.
    """

    stored_as: ClassVar[Mapping[str, str]] = {"tiers": "tier"}
    tiers: Kept[list[Tier]]
    blend: Kept[Array]
    working: Kept[Array]
    """Which tiers are worth their cost. The others are skipped."""

    def __init__(
        self,
        tiers: list[Tier],
        costs: Sequence[float],
        *,
        exit_at: float = 0.95,
        first_weights: tuple[float, float] = (0.3, 0.3),
    ) -> None:
        self.tiers = tiers
        self.pretrained = [tier.encoder for tier in tiers]
        self.first_blend = np.kron(np.tri(len(tiers)), first_weights)
        self.blend = self.first_blend.copy()
        self.working = np.ones(len(tiers), bool)
        self.exit_at = exit_at
        self._costs = costs

    def predict(self, features: Features, conditions: Conditions) -> Scores:
        mix = conditions.mix
        tier_scores = np.zeros((len(features), len(self.tiers) * SCORES, len(mix)), np.float32)
        scores = Scores.blank(features, len(mix))
        scores.shed = np.zeros(len(features), bool)
        stages = np.flatnonzero(self.working).tolist()
        if conditions.shortcuts:
            scores.route = conditions.shortcuts.route(features, mix, stages, conditions.teacher_share)
        rows = np.arange(len(features))
        for above, stage in zip(reversed(range(len(stages))), stages, strict=True):
            tier_scores[rows, stage * SCORES : (stage + 1) * SCORES] = self.tiers[stage].scores(features[rows])
            logits = self.blend[stage] @ tier_scores[rows]
            scores.probabilities[rows] = softmax(logits)
            scores.tier[rows] = stage
            if not above:
                break
            sureness = self.sureness(scores.probabilities[rows], mix)
            unsure = np.argsort(sureness)[: np.count_nonzero(sureness < self.exit_at)]
            # Load shedding closes the costliest tier first, to the surest events first.
            let_through = round(len(unsure) * np.clip(above - conditions.shedding * (len(stages) - 1), 0, 1))
            moving = np.sort(unsure[:let_through])
            scores.shed[rows[unsure[let_through:]]] = True
            rows = rows[moving]
            if scores.route:
                rows = scores.route.take(stage, rows, logits[moving], scores.probabilities)
            if not len(rows):
                break
        if scores.route and not scores.shed.any():
            scores.route.final = scores.probabilities.copy()
        return scores

    def sureness(self, evidence: Array, mix: Array) -> Array:
        """The mix counts for half, or a surge would stop events early and hide the evidence that it has ended."""
        return normalise(evidence * np.sqrt(mix) * self._costs).max(axis=1)

    def carry_over(self, state: Tensors, columns: Array) -> Tensors:
        """Sums and weights follow their label. Past scores are kept where their answer still is a label."""
        by_label = ("weights", "biases", "sums", "counts", "scores", "offsets", "targets")
        moved = {name: t @ columns.astype(t.dtype) if name.endswith(by_label) else t for name, t in state.items()}
        moved.pop("stale", None)
        if past := unnest("past", moved):
            past["offsets"][:, ~columns.any(axis=0)] = LOG_OF_NEVER
            moved |= nest("past", {key: rows[past["targets"].any(axis=1)] for key, rows in past.items()})
        return moved
