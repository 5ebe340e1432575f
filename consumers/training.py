"""The learning half of the method. A simulation runs it beside the engine, and Kafka in the trainer."""

import random
from collections.abc import Iterable, Sequence

import numpy as np

from driftcache.common.arrays import Array, Tensors, normalise
from driftcache.common.bounded import Recent
from driftcache.common.records import QUESTION, Alarm, Example, Guess, TeacherChange
from driftcache.consumers.fitting import signature, tensors_for
from driftcache.drift.teacher import TeacherDetector
from driftcache.learning import make_student
from driftcache.learning.base import Lessons
from driftcache.learning.relabelling import Relabelling
from driftcache.runtime.snapshots import Manifest, Snapshot
from driftcache.task.file import Task
from driftcache.teachers.repeats import REMEMBERED, fingerprint

EXAMPLE_BATCH = 16
CORRECTION_WEIGHT = 5
RETRACTABLE = 20_000
"""A correction also undoes the teacher's lesson on that text, if that is among the last so many."""


class Training:
    def __init__(self, task: Task, in_background: bool = False) -> None:
        self.student, self._task, self._labels = make_student(task), task, task.label_set
        self.student.may_train_in_background = in_background
        self.student.warm_up()
        self.detector, self._watching = TeacherDetector(self._labels.names), task.drift_settings.alarms
        self.learned = 0
        self._corrected: Recent[int, bool] = Recent(REMEMBERED)
        self._teachers: Recent[int, bytes] = Recent(RETRACTABLE)

    @property
    def drift_score(self) -> float:
        return self.detector.score

    def fits(self, snapshot: Snapshot) -> bool:
        return tensors_for(self.student, snapshot) is not None

    def resume(self, checkpoint: Snapshot) -> bool:
        if tensors := tensors_for(self.student, checkpoint):
            self.student.resume(tensors)
            self.learned = checkpoint.manifest.lessons
        return bool(tensors)

    def refresh(self, events: int) -> bool:
        return self.student.refresh(events)

    def model(self, version: int, now: float) -> Snapshot:
        self.detector.published(version)
        return self._snapshot(self.student.export(), version, now)

    def checkpoint(self, version: int, now: float) -> Snapshot:
        return self._snapshot(self.student.checkpoint(), version, now)

    def _snapshot(self, tensors: Tensors, version: int, now: float) -> Snapshot:
        task = self._task
        manifest = Manifest(version, signature(task), list(task.labels), self.learned, 0, now)
        manifest.question, manifest.teacher = task.question(), fingerprint(task)
        manifest.provenance = [part.provenance for part in self.student.parts]
        return Snapshot(manifest, tensors)

    def remember(self, examples: Sequence[Example]) -> None:
        """Examples that a format-1 checkpoint has learned, though it kept no record of which."""
        self._retract_corrected([e for e in self._lessons_of(examples)[0] if e.source == "teacher"])

    def relearn_prompted(self, examples: Sequence[Example]) -> None:
        self.student.reread(self._lessons_of(examples)[1])

    def start_from(self, examples: Sequence[tuple[str, Array]]) -> None:
        """Learn labelled texts in random order and small batches, so that the student also calibrates on them."""
        examples = random.Random(self._task.seed).sample(examples, len(examples))
        size = max(EXAMPLE_BATCH, len(examples) // 100)
        for start in range(0, len(examples), size):
            texts, targets = zip(*examples[start : start + size], strict=True)
            self._teach(Lessons(list(texts), np.array(targets), normalise(np.ones((len(texts), len(self._labels))))))
            self.student.refresh(0)

    def _lessons_of(self, examples: Iterable[Example]) -> tuple[list[Example], Lessons]:
        """A correction teaches several times over, so that it outranks the teacher."""
        taught = []
        for example in examples:
            if self._labels.stored(example.label) is None:
                continue
            if example.source == "person":
                self._corrected[hash(example.text)] = True
                taught += [example] * CORRECTION_WEIGHT
            elif hash(example.text) not in self._corrected:
                taught.append(example)
        shape, vector = (len(taught), len(self._labels)), self._labels.vector
        # Corrections are picked for being wrong, so like a surge they say nothing of what a tier is worth.
        guesses = [example.guesses.get(QUESTION) or Guess({}, {}, surge=1) for example in taught]
        return taught, Lessons(
            [example.text for example in taught],
            normalise(np.reshape([vector(example.answers[QUESTION]) for example in taught], shape)),
            normalise(np.reshape([vector(guess.mix) for guess in guesses], shape) + 1e-5),
            np.array([guess.surge for guess in guesses]),
            [example.features for example in taught],
        )

    def learn(self, examples: Sequence[Example], now: float) -> list[tuple[Alarm, TeacherChange]]:
        (taught, lessons), found = self._lessons_of(examples), []
        for example, target, mix in zip(taught, lessons.targets, lessons.mixes, strict=True) if self._watching else ():
            if QUESTION not in example.guesses:
                continue
            guess = normalise(self._labels.vector(example.guesses[QUESTION].probabilities) + 1e-5)
            if alarm := self.detector.update(guess, mix, example.model_version, int(target.argmax())):
                alarm.event_id, alarm.position = example.event_id, example.position
                found.append((alarm, TeacherChange(now, **alarm.details)))
                if change := Relabelling.of(found[-1][1], self._labels.names):
                    self.student.relabel(change)
        if taught:
            self._teach(lessons)
            self._retract_corrected(taught)
        return found

    def _retract_corrected(self, taught: list[Example]) -> None:
        for example in taught:
            text = example.text
            if example.source == "teacher":
                self._teachers[hash(text)] = self._labels.vector(example.answers[QUESTION]).astype(np.float32).tobytes()
            elif wrong := self._teachers.pop(hash(text), None):
                target = np.frombuffer(wrong, np.float32)[None]
                self.student.retract(Lessons([text], target, np.ones_like(target)))

    def _teach(self, lessons: Lessons) -> None:
        self.student.learn(lessons)
        self.learned += len(lessons)
