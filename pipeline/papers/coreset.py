"""Ask about texts unlike any that the teacher has been sent (section 2.5.1.4 of the thesis)."""

import numpy as np

from driftcache.common.arrays import Array, Tensors, unit_rows
from driftcache.common.errors import UserError
from driftcache.common.state import Kept
from driftcache.features import make_encoder
from driftcache.features.base import Encoder
from driftcache.selection.base import ValueSelector, View
from driftcache.task.file import Task
from driftcache.task.policy import PolicySettings


class Coreset(ValueSelector):
    """The value is the cosine similarity to the nearest of the last `remembered` texts sent."""

    direction = -1
    default_threshold = 0.9
    default_z = 0.9
    _sent: Kept[Array]
    _encoded_with: Kept[str]

    def __init__(self, settings: PolicySettings, encoder: Encoder, *, remembered: int = 10_000) -> None:
        super().__init__(settings)
        if encoder.sparse:
            raise UserError("the coreset policy needs a dense encoder under [policy]")
        self._encoder = encoder
        self._remembered = remembered
        self._forget()

    @classmethod
    def make(cls, task: Task) -> "Coreset":
        settings = task.policy_settings
        return cls(settings, make_encoder(settings.encoder, task), **task.arguments("policy"))

    def _forget(self) -> None:
        self._sent = np.zeros((0, self._encoder.width), np.float32)
        self._encoded_with = self._encoder.key

    def values(self, view: View) -> Array:
        return (self._sent @ unit_rows(view.features.of(self._encoder)).T).max(axis=0, initial=-1).astype(float)

    def update(self, view: View, asked: Array) -> None:
        if asked.any():
            sent = unit_rows(view.features[asked].of(self._encoder))
            self._sent = np.vstack([self._sent, sent])[-self._remembered :]

    def restore(self, state: Tensors) -> None:
        super().restore(state)
        if self._encoded_with != self._encoder.key:
            self._forget()
