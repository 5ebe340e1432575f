"""The learning half of the method. A simulation runs it beside the engine, and Kafka in the trainer."""

import random
from collections.abc import Sequence

import numpy as np

from pipeline.arrays import Array, normalise
from pipeline.drift.teacher import TeacherDetector
from pipeline.labels import Labels
from pipeline.records import Alarm, Outcome
from pipeline.relabelling import Relabelling
from pipeline.students.base import Lessons, Student
from pipeline.task import Task

EXAMPLE_BATCH = 16


class Training:
    def __init__(self, task: Task, student: Student) -> None:
        self.student, self._task, self._labels = student, task, Labels(task.labels)
        self.detector, self._watching = TeacherDetector(self._labels.names), task.drift_settings.alarms
        self.lessons = 0

    def start_from(self, examples: Sequence[tuple[str, Array]]) -> None:
        """Learn labelled texts in random order and small batches, so that the student also calibrates on them."""
        examples = random.Random(self._task.seed).sample(examples, len(examples))
        size = max(EXAMPLE_BATCH, len(examples) // 100)
        for start in range(0, len(examples), size):
            texts, targets = zip(*examples[start : start + size], strict=True)
            self._teach(Lessons(list(texts), np.array(targets), normalise(np.ones((len(texts), len(self._labels))))))
            self.student.refresh(0)

    def learn(self, outcomes: Sequence[Outcome]) -> list[Alarm]:
        """Only what was paid for and gave one of today's labels teaches."""
        taught = [outcome for outcome in outcomes if outcome.calls and outcome.label in self._task.labels]
        if not taught:
            return []
        vector = self._labels.vector
        targets = normalise(np.array([vector(outcome.probabilities) for outcome in taught]))
        mixes = normalise(np.array([vector(outcome.request.mix) for outcome in taught]) + 1e-5)
        alarms = []
        for outcome, target, mix in zip(taught, targets, mixes, strict=True) if self._watching else ():
            request = outcome.request
            guess = normalise(vector(request.probabilities) + 1e-5)
            if request.student.model_version and (alarm := self.detector.update(guess, mix, int(target.argmax()))):
                alarm.event_id, alarm.position = request.student.id, request.position
                alarms.append(alarm)
                if change := Relabelling.of(alarm, self._labels.names):
                    self.student.relabel(change)
        surges = np.array([outcome.request.surge for outcome in taught])
        self._teach(Lessons([outcome.request.text for outcome in taught], targets, mixes, surges))
        return alarms

    def _teach(self, lessons: Lessons) -> None:
        self.student.learn(lessons)
        self.lessons += len(lessons)
