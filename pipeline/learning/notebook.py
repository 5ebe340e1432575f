"""The latest lessons, kept for students that train on them more than once."""

import msgspec
import numpy as np

from driftcache.common.arrays import Tensors
from driftcache.features.tokens import MAX_CHARACTERS
from driftcache.learning.base import Lessons


class Notebook:
    def __init__(self, labels: int, limit: int) -> None:
        self._limit, self._pages = limit, [Lessons([], np.zeros((0, labels)), np.zeros((0, labels)))]
        self.added = 0

    def add(self, lessons: Lessons) -> None:
        self._pages.append(Lessons([text[:MAX_CHARACTERS] for text in lessons.texts], lessons.targets, lessons.mixes))
        self.added += len(lessons)
        if len(self._pages) > 256:
            self.read()

    def read(self) -> Lessons:
        """Oldest first."""
        texts = [text for page in self._pages for text in page.texts]
        targets, mixes = np.vstack([p.targets for p in self._pages]), np.vstack([p.mixes for p in self._pages])
        self._pages = [Lessons(texts, targets, mixes)[-self._limit :]]
        return self._pages[0]

    def checkpoint(self) -> Tensors:
        lessons = self.read()
        texts = np.frombuffer(msgspec.json.encode(lessons.texts), np.uint8)
        return {"texts": texts, "targets": lessons.targets, "mixes": lessons.mixes, "added": np.array([self.added])}

    def resume(self, checkpoint: Tensors) -> None:
        texts = msgspec.json.decode(checkpoint["texts"].tobytes())
        self._pages = [Lessons(texts, checkpoint["targets"], checkpoint["mixes"])]
        self.added = int(checkpoint["added"][0])
