"""What the encoders that run a pretrained network share."""

from functools import cached_property
from typing import Any, ClassVar

from pipeline.graphs import runs_as_graph
from pipeline.students.encoders.base import Encoder


class FrozenNetwork(Encoder):
    """Runs as an int8 graph where one is written for the model, and otherwise in PyTorch."""

    architectures: ClassVar[list[dict[str, Any]]]
    """The settings in `config.json` that the graph is written for."""

    @cached_property
    def as_graph(self) -> bool:
        return runs_as_graph(self.tier, self.architectures)

    @property
    def identity(self) -> str:
        return super().identity + (" int8" if self.as_graph else "" if self.tier.quantise else " float32")
