"""The two halves of a student: the model that answers, and the learner that makes the next model."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import ClassVar

import numpy as np

from driftcache.common.arrays import Array, Tensors
from driftcache.common.state import Stateful
from driftcache.features.base import Pretrained
from driftcache.features.batch import Features
from driftcache.learning.relabelling import Relabelling
from driftcache.learning.shortcuts import Route, Shortcuts
from driftcache.task.file import Task


@dataclass(frozen=True)
class Conditions:
    """What decides how far up the tiers an event goes. A model of one tier needs none of it."""

    mix: Array
    """The weight that each label's probability is going to get."""
    shedding: float = 0
    """Load shedding: from 0 to 1, how hard to avoid the costly tiers."""
    shortcuts: Shortcuts | None = None
    teacher_share: float = 0
    """The share of events that the budget lets the teacher have. A shortcut must not hide those."""

    @classmethod
    def even(cls, labels: int) -> "Conditions":
        return cls(np.full(labels, 1 / labels))


@dataclass
class Scores:
    """What a model made of a batch. Each array has one row an event."""

    features: Features
    probabilities: Array
    """Before the stream's label mix is taken into account."""
    tier: Array
    """Which tier answered."""
    deferral: Array | None = None
    """From 0 to 1, how much the model itself wants the teacher. Only some models say."""
    shed: Array = field(default_factory=lambda: np.zeros(0, bool))
    """Which events load shedding kept from a costlier tier. Empty where none."""
    route: Route | None = None
    """What `Shortcuts.update` can learn from the whole batch."""

    @classmethod
    def blank(cls, features: Features, labels: int) -> "Scores":
        return cls(features, np.empty((len(features), labels)), np.zeros(len(features), int))

    def __getitem__(self, rows: slice) -> "Scores":
        return Scores(
            features=self.features[rows],
            probabilities=self.probabilities[rows],
            tier=self.tier[rows],
            deferral=None if self.deferral is None else self.deferral[rows],
            shed=self.shed[rows],
        )


@dataclass
class Examples:
    """Labelled texts. Each array has one row a text."""

    features: Features
    targets: Array
    mixes: Array
    """The label mix that was assumed when the text was seen."""
    surges: Array
    """How far one label then stood above its usual share, from 0 to 1."""

    @classmethod
    def of(cls, texts: Sequence[str], targets: Array, mixes: Array | None = None) -> "Examples":
        """Seen outside any surge, and by default in an even mix."""
        mixes = np.full(targets.shape, 1 / targets.shape[1]) if mixes is None else mixes
        return cls(Features(texts), targets, mixes, np.zeros(len(texts)))

    def __len__(self) -> int:
        return len(self.features)

    def __getitem__(self, rows: slice | Array) -> "Examples":
        return Examples(self.features[rows], self.targets[rows], self.mixes[rows], self.surges[rows])


class Model(Stateful, ABC):
    """Gives probabilities from features. Its state is its weights: what the trainer publishes and agents load."""

    pretrained: Sequence[Pretrained]
    """For each tier, what knows the pretrained weights that it stands on."""

    @abstractmethod
    def predict(self, features: Features, conditions: Conditions) -> Scores:
        """Changes nothing, so it may be called again, or fail half-way."""

    def carry_over(self, state: Tensors, columns: Array) -> Tensors | None:
        """The state of such a model or of its learner, made for other labels, as today's labels need it.

        `columns` has a row for each former label, with a 1 under its present one. None means that nothing can be kept.
        """
        return None


class Learner(Stateful, ABC):
    """Turns examples into the next model. It reads no clock, and gets its features from the examples.

    Its state includes the model's, and does not grow with the stream.
    """

    stored_as: ClassVar[Mapping[str, str]] = {"model": "", "_buffer": "notebook"}
    model: Model

    @classmethod
    @abstractmethod
    def make(cls, task: Task, in_background: bool) -> "Learner":
        """With an untrained model. Unless `in_background`, it starts no thread, and so can be repeated exactly."""

    @abstractmethod
    def learn(self, examples: Examples) -> None:
        """They need not show in the model before the next `refresh`."""

    @abstractmethod
    def retract(self, examples: Examples) -> None:
        """Take out what these taught, as far as that can be done. A gradient step that was taken stays."""

    @abstractmethod
    def refresh(self, events: int) -> bool:
        """Bring the model up to date, `events` into the stream, and say whether it changed."""

    def relabel(self, change: Relabelling) -> None:
        """The teacher has changed its mind. The papers' learners take no notice."""

    def relearn_prompted(self, examples: Examples) -> None:
        """The task's wording has changed. Tiers that are prompted with it learn these again, from scratch."""
