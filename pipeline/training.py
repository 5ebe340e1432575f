"""The learning half of the method. A simulation runs it beside the engine, and Kafka in the trainer."""

import random
from collections.abc import Iterable, Sequence

import numpy as np

from pipeline.arrays import Array, normalise
from pipeline.bounded import Recent
from pipeline.drift.teacher import TeacherDetector
from pipeline.records import CORRECTED, Alarm, Outcome
from pipeline.relabelling import Relabelling
from pipeline.repeats import REMEMBERED
from pipeline.students.base import Lessons, Student
from pipeline.task import Task

EXAMPLE_BATCH = 16
CORRECTION_WEIGHT = 5
RETRACTABLE = 20_000
"""A correction also undoes the teacher's lesson on that text, if that is among the last so many."""


class Training:
    def __init__(self, task: Task, student: Student) -> None:
        self.student, self._task, self._labels = student, task, task.label_set
        self.detector, self._watching = TeacherDetector(self._labels.names), task.drift_settings.alarms
        self.lessons = 0
        self._corrected: Recent[int, bool] = Recent(REMEMBERED)
        self._teachers: Recent[int, bytes] = Recent(RETRACTABLE)

    def start_from(self, examples: Sequence[tuple[str, Array]]) -> None:
        """Learn labelled texts in random order and small batches, so that the student also calibrates on them."""
        examples = random.Random(self._task.seed).sample(examples, len(examples))
        size = max(EXAMPLE_BATCH, len(examples) // 100)
        for start in range(0, len(examples), size):
            texts, targets = zip(*examples[start : start + size], strict=True)
            self._teach(Lessons(list(texts), np.array(targets), normalise(np.ones((len(texts), len(self._labels))))))
            self.student.refresh(0)

    def lessons_of(self, outcomes: Iterable[Outcome]) -> tuple[list[Outcome], Lessons]:
        """What was paid for teaches, and so does a correction: several times over, so that it outranks the teacher."""
        taught = []
        for outcome in outcomes:
            if self._labels.stored(outcome.label) is None or outcome.request.shadow:
                continue
            if outcome.reason == CORRECTED:
                self._corrected[hash(outcome.request.text)] = True
                taught += [outcome] * CORRECTION_WEIGHT
            elif outcome.calls and hash(outcome.request.text) not in self._corrected:
                taught.append(outcome)
        shape, vector = (len(taught), len(self._labels)), self._labels.vector
        return taught, Lessons(
            [outcome.request.text for outcome in taught],
            normalise(np.reshape([vector(outcome.probabilities) for outcome in taught], shape)),
            normalise(np.reshape([vector(outcome.request.mix) for outcome in taught], shape) + 1e-5),
            # Corrections are picked for being wrong, so like a surge they say nothing of what a tier is worth.
            np.array([1 if outcome.reason == CORRECTED else outcome.request.surge for outcome in taught]),
            [outcome.request.features for outcome in taught],
        )

    def learn(self, outcomes: Sequence[Outcome]) -> list[Alarm]:
        (taught, lessons), alarms = self.lessons_of(outcomes), []
        for outcome, target, mix in zip(taught, lessons.targets, lessons.mixes, strict=True) if self._watching else ():
            request = outcome.request
            if not outcome.calls:
                continue
            guess = normalise(self._labels.vector(request.probabilities) + 1e-5)
            if alarm := self.detector.update(guess, mix, request.student.model_version, int(target.argmax())):
                alarm.event_id, alarm.position = request.student.id, request.position
                alarms.append(alarm)
                if change := Relabelling.of(alarm, self._labels.names):
                    self.student.relabel(change)
        if taught:
            self._teach(lessons)
            self._retract_corrected(taught)
        return alarms

    def _retract_corrected(self, taught: list[Outcome]) -> None:
        for outcome in taught:
            text = outcome.request.text
            if outcome.calls:
                self._teachers[hash(text)] = self._labels.vector(outcome.probabilities).astype(np.float32).tobytes()
            elif wrong := self._teachers.pop(hash(text), None):
                target = np.frombuffer(wrong, np.float32)[None]
                self.student.retract(Lessons([text], target, np.ones_like(target)))

    def _teach(self, lessons: Lessons) -> None:
        self.student.learn(lessons)
        self.lessons += len(lessons)
