"""What every learner provides."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

from driftcache.common.arrays import Array, Tensors
from driftcache.learning.base import Lessons
from driftcache.task.file import Task
from driftcache.task.student import TierSettings


class Learner(ABC):
    """The loss is always the cross-entropy against the teacher's soft labels."""

    def __init__(self, tier: TierSettings, task: Task) -> None:
        self.tier, self.task = tier, task

    @property
    @abstractmethod
    def provenance(self) -> str:
        """What was really loaded under the model's name, as for an `Encoder`."""

    def fits(self, provenance: str) -> bool:
        """Whether weights that were trained on a model of that provenance can serve here. "" is an unknown one."""
        return provenance in ("", self.provenance)

    @abstractmethod
    def predict(self, texts: Sequence[str]) -> Array:
        """Probabilities, one row a text."""

    @abstractmethod
    def step(self, lessons: Lessons) -> None:
        """One online update."""

    @abstractmethod
    def fit(self, lessons: Lessons) -> None:
        """Forget all training, and train on these."""

    @abstractmethod
    def export(self) -> Tensors: ...

    @abstractmethod
    def restore(self, tensors: Tensors) -> None: ...
