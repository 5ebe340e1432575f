"""A cascade with a LoRA adapter as its last tier. An adapter serves only after it has won a fair trial."""

import logging
import threading
from collections.abc import Mapping
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import ClassVar

import numpy as np

from driftcache.common.arrays import Array, Tensors, cross_entropy, nest, normalise, unnest
from driftcache.common.errors import UserError
from driftcache.common.state import Kept
from driftcache.features.batch import Features
from driftcache.learning.base import Conditions, Examples, Learner, Model, Scores
from driftcache.learning.cascade import Cascade
from driftcache.learning.cascade_learner import CascadeLearner
from driftcache.learning.gradient import make_gradient_tier
from driftcache.learning.gradient.base import GradientTier
from driftcache.learning.relabelling import Relabelling
from driftcache.learning.replay_buffer import ReplayBuffer
from driftcache.task.file import Task
from driftcache.task.student import StudentSettings

log = logging.getLogger(__name__)


def _joined(cascade: Array, adapter: Array) -> Array:
    return normalise(np.sqrt(cascade * adapter) + 1e-12)


class Tuned(Model):
    """Where the cascade stays unsure, the answer is the geometric mean of its probabilities and the adapter's."""

    def __init__(self, cascade: Cascade, network: GradientTier) -> None:
        self._cascade = cascade
        self.network = network
        self.adapter: Tensors = {}
        """The weights that won the last trial, if any did."""
        self.pretrained = [*cascade.pretrained, network]

    def predict(self, features: Features, conditions: Conditions) -> Scores:
        scores = self._cascade.predict(features, conditions)
        rows = np.flatnonzero(self._cascade.sureness(scores.probabilities, conditions.mix) < self._cascade.exit_at)
        if self.adapter and conditions.shedding:
            scores.shed[rows] = True
        elif self.adapter and len(rows):
            scores.probabilities[rows] = _joined(scores.probabilities[rows], self.network.predict(features[rows]))
            scores.tier[rows] = len(self._cascade.tiers)
        return scores

    def carry_over(self, state: Tensors, columns: Array) -> Tensors:
        """The adapter answers with the old labels, so the next one is fitted afresh."""
        dropped = ("adapter.", "notebook.", "held_out", "tried_at")
        return self._cascade.carry_over({k: v for k, v in state.items() if not k.startswith(dropped)}, columns)

    def state(self) -> Tensors:
        return self._cascade.state() | nest("adapter", self.adapter)

    def restore(self, state: Tensors) -> None:
        self._cascade.restore(state)
        self.adapter = unnest("adapter", state)
        if self.adapter:
            self.network.restore(self.adapter)


@dataclass
class _Fit:
    """An adapter that is being trained. It is no part of the state, so a restart begins it again."""

    started_at: int
    winner: Future[Tensors | None] = field(default_factory=Future)
    outdated: bool = False


class TunedLearner(Learner):
    """The cascade learns all the time, and a challenger for the adapter is fitted now and then.

    Args:
        trial: So many of the latest examples are kept out of training, to judge the result on.
        growth: The next adapter is fitted when the examples have grown by this share, or by half a window.
    """

    stored_as: ClassVar[Mapping[str, str]] = {**Learner.stored_as, "_cascade": ""}
    model: Kept[Tuned]
    _cascade: Kept[CascadeLearner]
    _buffer: Kept[ReplayBuffer]
    _held_out: Kept[Array]
    """The cascade's probabilities for the latest examples, from before it had learned them."""
    _tried_at: Kept[int]

    def __init__(
        self,
        cascade: CascadeLearner,
        network: GradientTier,
        settings: StudentSettings,
        *,
        in_background: bool = False,
        trial: int = 100,
        growth: float = 0.5,
    ) -> None:
        self.model = Tuned(cascade.model, network)
        self._cascade = cascade
        self._settings = settings
        self._in_background = in_background
        self._trial = trial
        self._growth = growth
        self._buffer = ReplayBuffer(len(network.labels), settings.window + trial)
        self._held_out = np.zeros((0, len(network.labels)))
        self._tried_at = 0
        self._fit: _Fit | None = None

    @classmethod
    def make(cls, task: Task, in_background: bool) -> "TunedLearner":
        *frozen, adapter = task.student_settings.tiers
        if not frozen:
            raise UserError("a tuned student needs frozen tiers, and then the tier to train")
        cascade = CascadeLearner.make(task.but(student=task.student.but(tiers=frozen)), in_background)
        return cls(cascade, make_gradient_tier(adapter, task), task.student_settings, in_background=in_background)

    def learn(self, examples: Examples) -> None:
        self._cascade.learn(examples)
        held_out = self._cascade.held_out_probabilities(len(examples))
        self._held_out = np.vstack([self._held_out, held_out])[-self._trial :]
        self._buffer.add(examples)

    def retract(self, examples: Examples) -> None:
        self._cascade.retract(examples)
        stayed = self._buffer.remove(examples)
        self._held_out = self._held_out[stayed[len(stayed) - len(self._held_out) :]]

    def relabel(self, change: Relabelling) -> None:
        """The adapter and its examples date from before the change, so they go too."""
        self._cascade.relabel(change)
        self._buffer.clear()
        self._held_out = self._held_out[:0]
        self.model.adapter = {}
        self._tried_at = 0
        if self._fit:
            self._fit.outdated = True

    def relearn_prompted(self, examples: Examples) -> None:
        self._cascade.relearn_prompted(examples)

    def refresh(self, events: int) -> bool:
        changed = self._cascade.refresh(events)
        enough = max(self._trial, min(self._growth * self._tried_at, self._settings.window / 2))
        due_at = max(self._tried_at + enough, self._settings.first_training + self._trial)
        if not self._fit and self._buffer.added >= due_at:
            self._start_fit()
        if self._fit and self._fit.winner.done():
            fit = self._fit
            self._fit = None
            winner = fit.winner.result()
            if not fit.outdated:
                self._tried_at = fit.started_at
                self.model.adapter = winner or self.model.adapter
                changed |= bool(winner)
        return changed

    def _start_fit(self) -> None:
        examples = self._buffer.read()
        if not 0 < len(self._held_out) < len(examples):
            return
        self._fit = _Fit(self._buffer.added)
        thread = threading.Thread(target=self._fit_into, args=(self._fit.winner, examples, self._held_out), daemon=True)
        thread.start() if self._in_background else thread.run()

    def _fit_into(self, result: Future[Tensors | None], examples: Examples, held_out: Array) -> None:
        try:
            result.set_result(self._challenge(examples, held_out))
        except Exception as error:
            result.set_exception(error)

    def _challenge(self, examples: Examples, held_out: Array) -> Tensors | None:
        """A new adapter, if it has a lower loss and higher agreement on examples that neither side trained on."""
        network = self.model.network
        serving = self.model.adapter
        trial = examples[-len(held_out) :]

        def marks(with_adapter: bool) -> tuple[float, float]:
            evidence = _joined(held_out, network.predict(trial.features)) if with_adapter else held_out
            probabilities = normalise(evidence * trial.mixes)
            agreed = probabilities.argmax(axis=1) == trial.targets.argmax(axis=1)
            return cross_entropy(probabilities, trial.targets).mean(), agreed.mean()

        old_loss, old_agreement = marks(bool(serving))
        network.fit(examples[: -len(held_out)])
        loss, agreement = marks(True)
        won = loss < old_loss and agreement > old_agreement
        log.info("adapter %s: loss %.3f against %.3f", "adopted" if won else "rejected", loss, old_loss)
        if won:
            return network.state()
        if serving:
            network.restore(serving)
        return None

    def restore(self, state: Tensors) -> None:
        if self._fit:
            self._fit.winner.exception()  # Waits, since the fit writes to the network.
            self._fit = None
        super().restore(state)
        if "tried_at" not in state:  # Format 1 did not say.
            self._tried_at = self._buffer.added
