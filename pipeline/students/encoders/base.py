"""What every encoder provides."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

from pipeline.arrays import Array
from pipeline.settings.student import TierSettings
from pipeline.task import Task


class Encoder(ABC):
    """Creating one is cheap: the model loads when it is first needed."""

    sparse = prompted = False
    similarity_scale = 20.0
    """Turns the cosine between a text and a label into a logit."""

    def __init__(self, tier: TierSettings, task: Task) -> None:
        self.tier, self.task = tier, task

    @property
    def identity(self) -> str:
        """Everything but the text that the features depend on."""
        return f"{self.tier.kind} {self.tier.model}"

    @abstractmethod
    def encode(self, texts: Sequence[str]) -> Any:
        """One row of features a text: an array, or a CSR matrix where `sparse` is set."""

    def label_vectors(self) -> Array:
        """One column a label, such that `features @ vectors` are zero-shot logits."""
        vectors = self.encode(self.task.label_texts()).T * self.similarity_scale
        return vectors.toarray() if self.sparse else vectors
