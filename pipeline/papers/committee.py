"""Query by committee: ask when the student disagrees with its own four previous versions."""

from collections import deque

import numpy as np

from driftcache.common.arrays import Array, Tensors
from driftcache.learning.base import Student
from driftcache.selection.base import ValuePolicy, View
from driftcache.task.file import Task

MEMBERS = 4
SPACING = 100
"""Versions that are fewer events apart than this hardly differ, so only the first joins the committee."""


class Committee(ValuePolicy):
    """The value is the share of the committee that dissents. Each member costs one more pass of the student."""

    direction, default_threshold = 1, 0.0

    def __init__(self, task: Task, student: Student) -> None:
        super().__init__(task, student)
        self._versions: deque[tuple[int, Tensors]] = deque(maxlen=MEMBERS + 1)
        self._since = SPACING

    def values(self, view: View) -> Array:
        if self._since >= SPACING and (not self._versions or self._versions[-1][0] != view.model_version):
            self._versions.append((view.model_version, self.student.export()))
            self._since = 0
        self._since += len(view.texts)
        members = [model for version, model in self._versions if version != view.model_version][-MEMBERS:]
        if not members:
            return np.ones(len(view.texts))
        current, votes = self.student.export(), []
        try:
            for model in members:
                self.student.restore(model)
                votes.append((self.student.guess(view.texts, view.mix).probabilities * view.mix).argmax(axis=1))
        finally:
            self.student.restore(current)
        return (np.array(votes) != view.probabilities.argmax(axis=1)).mean(axis=0)
