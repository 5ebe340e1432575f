"""What every student provides."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from driftcache.common.arrays import Array, Tensors
from driftcache.common.errors import UserError
from driftcache.learning.relabelling import Relabelling
from driftcache.task.file import Task

WIRE = np.dtype("<f2")
"""How features travel with a request."""


@dataclass
class Guesses:
    probabilities: Array
    """One row an event, before the stream's label mix is taken into account."""
    tier: Array
    """Which tier answered each event."""
    deferral: Array | None = None
    """From 0 to 1, how much the student itself wants the teacher. Only some students say."""
    hurried: Array = field(default_factory=lambda: np.zeros(0, bool))
    """Which events overload kept from a costlier tier. Empty where none."""
    features: Tensors = field(default_factory=dict)
    """By encoder, one row an event. A row is NaN where the event did not get that far."""

    def __getitem__(self, rows: slice) -> "Guesses":
        deferral = None if self.deferral is None else self.deferral[rows]
        features = {key: whole[rows] for key, whole in self.features.items()}
        return Guesses(self.probabilities[rows], self.tier[rows], deferral, self.hurried[rows], features)

    def keep_features(self, key: str, rows: Array, features: Array) -> None:
        self.features[key] = np.full((len(self.tier), features.shape[1]), np.nan, np.float32)
        self.features[key][rows] = features

    def features_of(self, row: int) -> dict[str, bytes]:
        return {
            key: rows[row].astype(WIRE).tobytes() for key, rows in self.features.items() if np.isfinite(rows[row, 0])
        }


@dataclass
class Lessons:
    texts: list[str]
    targets: Array
    mixes: Array
    """The label mix that was assumed when each text was seen."""
    surges: Array | float = 0.0
    features: Sequence[dict[str, bytes]] = ()
    """For each text, what `Guesses.features_of` gave. It may be left out."""

    def __len__(self) -> int:
        return len(self.texts)

    def __getitem__(self, rows: slice | Array) -> "Lessons":
        return Lessons([self.texts[i] for i in np.arange(len(self))[rows]], self.targets[rows], self.mixes[rows])


class Student(ABC):
    """On Kafka the trainer's copy learns and exports, and each agent's copy restores and guesses.

    In a simulation one copy does both.
    """

    parts: Sequence[Any]
    """Each tier's encoder or learner, which knows what pretrained weights it has loaded."""
    haste = 0.0
    """From 0 to 1, how hard to avoid the costly tiers. An overloaded agent raises it."""
    teacher_share: float | None = None
    """The share of events that the budget lets the teacher have. The engine sets it while the stream is calm."""
    may_train_in_background = False
    """The trainer sets this. A simulation trains in line, so that it can be repeated exactly."""

    def __init__(self, task: Task) -> None:
        self.task, self.settings = task, task.student_settings
        if not self.settings.tiers:
            raise UserError("a student needs at least one tier")
        self.tier_names = [tier.name for tier in self.settings.tiers]

    @abstractmethod
    def guess(self, texts: Sequence[str], mix: Array) -> Guesses:
        """`mix` only helps to decide how far up the tiers an event needs to go."""

    def warm_up(self) -> None:
        """Load the models now, not on the first event. Raises if the student cannot answer at all."""
        self.guess(["ready"], np.ones(len(self.task.labels)))

    def forget_shortcuts(self) -> None:  # noqa: B027
        """The model or the texts have changed so much that what was distilled is void."""

    @abstractmethod
    def learn(self, lessons: Lessons) -> None:
        """Take in labels. They need not show in `guess` before the next `refresh`."""

    def retract(self, lessons: Lessons) -> None:  # noqa: B027
        """People have corrected these. A student that cannot unlearn relies on the corrections' greater weight."""

    def relabel(self, change: Relabelling) -> None:  # noqa: B027
        """The teacher has changed its mind. The papers' students take no notice."""

    @abstractmethod
    def refresh(self, events: int) -> bool:
        """Bring the serving model up to date, `events` into the stream, and say whether it changed."""

    @abstractmethod
    def export(self) -> Tensors:
        """All that `guess` needs."""

    @abstractmethod
    def restore(self, model: Tensors) -> None: ...

    def carry_over(self, tensors: Tensors, columns: Array) -> Tensors | None:
        """A model or checkpoint for other labels, which `columns` maps onto today's. None if it cannot be kept."""
        return None

    def reread(self, lessons: Lessons) -> None:  # noqa: B027
        """The task's wording has changed. Tiers that are prompted with it learn these again, from scratch."""

    @abstractmethod
    def checkpoint(self) -> Tensors:
        """All that is needed to go on learning. Its size does not grow with the stream."""

    @abstractmethod
    def resume(self, checkpoint: Tensors) -> None: ...
