"""Fits a cascade: a head for each tier, and the weights that blend their scores."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from driftcache.common.arrays import Array, Tensors, softmax
from driftcache.common.state import Kept, Stateful
from driftcache.features import make_encoder
from driftcache.learning import blend
from driftcache.learning.base import Examples, Learner
from driftcache.learning.cascade import Cascade
from driftcache.learning.heads import CountingHead, DiscriminantHead, Head
from driftcache.learning.relabelling import Relabelling
from driftcache.learning.tier import SCORES, Tier
from driftcache.task.file import Task


@dataclass
class _Past(Stateful):
    """How the tiers scored the latest examples, just before they learned them."""

    scores: Kept[Array]
    offsets: Kept[Array]
    targets: Kept[Array]


class CascadeLearner(Learner):
    """Each example is scored before it is learned, so the blend is fitted on held-out scores.

    Args:
        remembered: The blend is fitted on so many of the latest examples.
        least_gain: A tier is skipped while it lowers the log-loss of the tiers below it by less than this.
        judged_after: No tier is skipped before so many examples.
    """

    stored_as: ClassVar[Mapping[str, str]] = {"model": "", "heads": "head"}
    model: Kept[Cascade]
    heads: Kept[list[Head]]
    _past: Kept[_Past]
    _stale: Kept[bool]

    def __init__(
        self, model: Cascade, *, remembered: int = 500, least_gain: float = 0.01, judged_after: int = 200
    ) -> None:
        self.model = model
        self.heads = [_new_head(tier) for tier in model.tiers]
        labels = model.tiers[0].shape[1]
        empty = np.zeros((0, labels), np.float32)
        self._past = _Past(np.zeros((0, len(model.tiers) * SCORES, labels), np.float32), empty, empty)
        self._stale = False
        self._remembered = remembered
        self._least_gain = least_gain
        self._judged_after = judged_after

    @classmethod
    def make(cls, task: Task, in_background: bool) -> "CascadeLearner":
        labels = dict(zip(task.labels, task.label_texts(), strict=True))
        tiers = [Tier(make_encoder(tier, task), labels) for tier in task.student_settings.tiers]
        return cls(Cascade(tiers, task.costs(), **task.arguments("model")), **task.arguments("learner"))

    def held_out_probabilities(self, examples: int) -> Array:
        """What all tiers together made of so many of the latest examples, just before learning them."""
        return softmax(self.model.blend[-1] @ self._past.scores[-examples:])

    def learn(self, examples: Examples) -> None:
        """Skipped tiers learn too, so that they can earn their place back."""
        answers = np.eye(examples.targets.shape[1])[examples.targets.argmax(axis=1)]
        # In a surge the mix alone gives the answer, so such examples say little about what a tier is worth.
        importance = (1 - examples.surges[:, None]) ** 2
        new = {
            "scores": np.hstack([tier.scores(examples.features) for tier in self.model.tiers]),
            "offsets": np.log(examples.mixes),
            "targets": answers * importance,
        }
        joined = {key: np.concatenate([old, new[key]], dtype=np.float32) for key, old in vars(self._past).items()}
        self._past = _Past(**{key: rows[-self._remembered :] for key, rows in joined.items()})
        for tier, head in zip(self.model.tiers, self.heads, strict=True):
            head.add(examples.features.of(tier.encoder), examples.targets)
        self._stale = True

    def retract(self, examples: Examples) -> None:
        for tier, head in zip(self.model.tiers, self.heads, strict=True):
            head.retract(examples.features.of(tier.encoder), examples.targets)
        self._stale = True

    def relabel(self, change: Relabelling) -> None:
        """Recent scores were judged by a changed teacher, so they no longer say what each tier is worth."""
        self._past = _Past(**{key: rows[: len(rows) // 2] for key, rows in vars(self._past).items()})
        for head in self.heads:
            head.relabel(change)
        self._stale = True

    def relearn_prompted(self, examples: Examples) -> None:
        for stage, tier in enumerate(self.model.tiers):
            if tier.encoder.prompted:
                self.heads[stage] = _new_head(tier)
                self.heads[stage].add(examples.features.of(tier.encoder), examples.targets)
                self._stale = True

    def refresh(self, events: int) -> bool:
        if not self._stale:
            return False
        model = self.model
        past = self._past
        examples = past.targets.sum()
        loss_below = np.inf
        for stage, (tier, head) in enumerate(zip(model.tiers, self.heads, strict=True)):
            tier.weights, tier.biases = head.solve()
            used = np.repeat([i == stage or (i < stage and works) for i, works in enumerate(model.working)], SCORES)
            weights, loss = blend.improve(
                model.blend[stage, used],
                start=model.first_blend[stage, used],
                scores=past.scores[:, used],
                offsets=past.offsets,
                targets=past.targets,
            )
            model.blend[stage] = 0
            model.blend[stage, used] = weights
            needed = self._least_gain * examples * (0.5 if model.working[stage] else 1)
            model.working[stage] = loss_below - loss > needed or examples < self._judged_after
            loss_below = loss if model.working[stage] else loss_below
        self._stale = False
        return True

    def restore(self, state: Tensors) -> None:
        self._stale = True  # For a state that does not say: one of format 1, or one that was carried over.
        super().restore(state)


def _new_head(tier: Tier) -> Head:
    return (CountingHead if tier.encoder.sparse else DiscriminantHead)(*tier.shape)
