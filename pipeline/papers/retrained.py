"""Students that are trained from scratch: Neural Caching's, and a model that is distilled once."""

from collections.abc import Sequence

import numpy as np

from driftcache.common.arrays import Array, Tensors, nest, unnest
from driftcache.common.errors import UserError
from driftcache.learning.base import Guesses, Lessons, Student
from driftcache.learning.gradient import make_learner
from driftcache.learning.notebook import Notebook
from driftcache.task.file import Task


class Retrained(Student):
    """Reset and retrained every `retrain_every` events, on the last `window` labels (thesis, 2.5 and 4.1.2.2)."""

    def __init__(self, task: Task) -> None:
        super().__init__(task)
        if len(self.settings.tiers) != 1:
            raise UserError(f"a {self.settings.kind} student has exactly one tier")
        self._learner = make_learner(self.settings.tiers[0], task)
        self._notebook = Notebook(len(task.labels), self.settings.window)
        self.parts = [self._learner]
        self._round = self._trained_on = 0

    def guess(self, texts: Sequence[str], mix: Array) -> Guesses:
        return Guesses(self._learner.predict(texts), np.zeros(len(texts), int))

    def learn(self, lessons: Lessons) -> None:
        self._notebook.add(lessons)

    def round_at(self, events: int) -> int:
        """Training is due whenever this goes up."""
        return events // self.settings.retrain_every + (self._notebook.added >= self.settings.first_training)

    def refresh(self, events: int) -> bool:
        previous, self._round = self._round, self.round_at(events)
        if self._round <= previous or self._notebook.added == self._trained_on:
            return False
        self._learner.fit(self._notebook.read())
        self._trained_on = self._notebook.added
        return True

    def export(self) -> Tensors:
        return nest("learner", self._learner.export())

    def restore(self, model: Tensors) -> None:
        self._learner.restore(unnest("learner", model))

    def checkpoint(self) -> Tensors:
        progress = np.array([self._round, self._trained_on])
        return self.export() | nest("notebook", self._notebook.checkpoint()) | {"progress": progress}

    def resume(self, checkpoint: Tensors) -> None:
        self.restore(checkpoint)
        self._notebook.resume(unnest("notebook", checkpoint))
        self._round, self._trained_on = checkpoint["progress"].tolist()


class Distilled(Retrained):
    """Trained once, when a front-loaded budget has been spent. A baseline of Online Cascade Learning."""

    def round_at(self, events: int) -> int:
        return int(events >= (self.task.budget.calls or self.settings.retrain_every))
