"""What the students of Online Cascade Learning share: tiers that learn from each small batch of labels."""

from abc import abstractmethod

import numpy as np

from driftcache.common.arrays import Array, Tensors, nest, nest_each, unnest
from driftcache.learning.base import Lessons, Student
from driftcache.learning.gradient import make_learner
from driftcache.learning.notebook import Notebook
from driftcache.task.file import Task


class OnlineTiers(Student):
    """A tier takes one step for each `batch` new labels."""

    def __init__(self, task: Task) -> None:
        super().__init__(task)
        self.learners = [make_learner(tier, task) for tier in self.settings.tiers]
        self.parts = self.learners
        self.updates = np.zeros(len(self.learners), int)
        self._batches = [tier.batch for tier in self.settings.tiers]
        self._notebook = Notebook(len(task.labels), max(self._batches))
        self._changed = False

    @abstractmethod
    def calibrate(self, probabilities: Array, targets: Array) -> None:
        """Learn how to use the tiers, from their guesses (tiers, lessons, labels) before they were taught."""

    def learn(self, lessons: Lessons) -> None:
        while len(lessons):
            size = min(batch - self._notebook.added % batch for batch in self._batches)
            piece, lessons = lessons[:size], lessons[size:]
            self._notebook.add(piece)
            due = [i for i, batch in enumerate(self._batches) if self._notebook.added % batch == 0]
            if 0 in due:
                recent = self._notebook.read()[-self._batches[0] :]
                self.calibrate(np.array([learner.predict(recent.texts) for learner in self.learners]), recent.targets)
            for i in due:
                self.learners[i].step(self._notebook.read()[-self._batches[i] :])
                self.updates[i] += 1
                self._changed = True

    def refresh(self, events: int) -> bool:
        changed, self._changed = self._changed, False
        return changed

    def export(self) -> Tensors:
        return {"updates": self.updates.copy()} | nest_each("learner", (learner.export() for learner in self.learners))

    def restore(self, model: Tensors) -> None:
        self.updates = model["updates"].copy()
        for i, learner in enumerate(self.learners):
            learner.restore(unnest(f"learner{i}", model))

    def checkpoint(self) -> Tensors:
        return self.export() | nest("notebook", self._notebook.checkpoint())

    def resume(self, checkpoint: Tensors) -> None:
        self.restore(checkpoint)
        self._notebook.resume(unnest("notebook", checkpoint))
