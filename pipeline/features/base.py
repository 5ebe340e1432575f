"""What every encoder provides."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

from driftcache.common.arrays import Array
from driftcache.task.file import Task
from driftcache.task.student import TierSettings

SIMILARITY_SCALE = 20.0


class Encoder(ABC):
    """Creating one is cheap: the model loads when it is first needed."""

    sparse = prompted = False

    def __init__(self, tier: TierSettings, task: Task) -> None:
        self.tier, self.task = tier, task

    @property
    def identity(self) -> str:
        """Everything but the text that the features depend on."""
        return f"{self.tier.kind} {self.tier.model}"

    @property
    def provenance(self) -> str:
        """What was really loaded under the model's name: the weights' commit or hash, and the pooling."""
        return ""

    def fits(self, provenance: str) -> bool:
        """Whether weights that were learned on an encoder of that provenance can serve on this one.

        Models of format 1 record none. Their encoders were mean-pooled, at `SIMILARITY_SCALE`, of an unknown commit.
        """
        return provenance in ("", self.provenance)

    def similarity_scale(self) -> float:
        """Turns the cosine between a text and a label into a logit."""
        return SIMILARITY_SCALE

    @abstractmethod
    def encode(self, texts: Sequence[str]) -> Any:
        """One row of features a text: an array, or a CSR matrix where `sparse` is set."""

    def label_vectors(self) -> Array:
        """One column a label, such that `features @ vectors` are zero-shot logits."""
        vectors = self.encode(self.task.label_texts()).T * self.similarity_scale()
        return vectors.toarray() if self.sparse else vectors
