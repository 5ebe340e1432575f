"""The latest examples, kept for learners that train on them more than once."""

import msgspec
import numpy as np

from driftcache.common.arrays import Array, Tensors
from driftcache.common.state import Stateful
from driftcache.features.tokens import MAX_CHARACTERS
from driftcache.learning.base import Examples


class ReplayBuffer(Stateful):
    """Holds the last `limit` examples, with their texts. `added` counts all that ever came."""

    def __init__(self, labels: int, limit: int) -> None:
        self._labels = labels
        self._limit = limit
        self.clear()

    def clear(self) -> None:
        self._rows: list[tuple[str, Array, Array]] = []
        self.added = 0

    def add(self, examples: Examples) -> None:
        self._rows += zip(_cut(examples), examples.targets, examples.mixes, strict=True)
        del self._rows[: -self._limit]
        self.added += len(examples)

    def remove(self, examples: Examples) -> Array:
        """Drop every example that has one of these texts, and say which rows stayed."""
        texts = set(_cut(examples))
        stayed = np.array([text not in texts for text, _, _ in self._rows], bool)
        self._rows = [row for row, stays in zip(self._rows, stayed, strict=True) if stays]
        return stayed

    def read(self) -> Examples:
        """Oldest first."""
        targets, mixes = (np.reshape([row[column] for row in self._rows], (-1, self._labels)) for column in (1, 2))
        return Examples.of([text for text, _, _ in self._rows], targets, mixes)

    def state(self) -> Tensors:
        examples = self.read()
        texts = np.frombuffer(msgspec.json.encode(examples.features.texts), np.uint8)
        return {"texts": texts, "targets": examples.targets, "mixes": examples.mixes, "added": np.array([self.added])}

    def restore(self, state: Tensors) -> None:
        self.clear()
        self.add(Examples.of(msgspec.json.decode(state["texts"].tobytes()), state["targets"], state["mixes"]))
        self.added = state["added"].item()


def _cut(examples: Examples) -> list[str]:
    return [text[:MAX_CHARACTERS] for text in examples.features.texts]
