"""What every tier that is trained by gradient descent provides."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

from driftcache.common.arrays import Array
from driftcache.common.state import Stateful
from driftcache.features.base import Pretrained
from driftcache.features.batch import Features
from driftcache.learning.base import Examples
from driftcache.task.file import Task
from driftcache.task.student import TierSettings


class GradientTier(Pretrained, Stateful, ABC):
    """Minimises the cross-entropy against the teacher's soft labels. Its state is its trained weights."""

    labels: Sequence[str]
    optimiser: Stateful
    """What `step` carries from one call to the next, apart from the weights."""

    @classmethod
    @abstractmethod
    def make(cls, tier: TierSettings, task: Task) -> "GradientTier": ...

    @abstractmethod
    def predict(self, features: Features) -> Array:
        """Probabilities, one row a text."""

    @abstractmethod
    def step(self, examples: Examples) -> None:
        """One online update."""

    @abstractmethod
    def fit(self, examples: Examples) -> None:
        """Forget all training, and train on these."""
