"""The learning half of the method: from the label store's examples to models. It knows no broker and no clock."""

import itertools
import random
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from operator import attrgetter
from typing import ClassVar

import numpy as np

from driftcache.common.arrays import Array, Tensors, normalise
from driftcache.common.records import QUESTION, Alarm, Example, Guess, TeacherChange
from driftcache.common.state import Kept, Stateful
from driftcache.consumers.fitting import signature, tensors_for
from driftcache.drift import make_detectors
from driftcache.drift.base import Answer, Detector, first_alarm
from driftcache.features.batch import Features
from driftcache.learning import make_learner
from driftcache.learning.base import Examples, Learner
from driftcache.learning.label_record import LabelRecord
from driftcache.learning.relabelling import Relabelling
from driftcache.runtime.snapshots import Manifest, Snapshot
from driftcache.task.file import Task
from driftcache.teachers.repeats import fingerprint

EXAMPLE_BATCH = 16


class Training(Stateful):
    """`learn`, then `refresh`, then publish the `model`. A fresh one goes on from a `checkpoint` with `resume`."""

    stored_as: ClassVar[Mapping[str, str]] = {"learner": ""}
    learner: Kept[Learner]
    _detectors: Kept[list[Detector]]
    _record: Kept[LabelRecord]

    def __init__(self, task: Task, in_background: bool = False) -> None:
        self._task = task
        self._labels = task.label_set
        self._watching = task.drift_settings.alarms
        self.learner = make_learner(task, in_background)
        self.learned = 0
        self._detectors = make_detectors(task, Answer)
        self._record = LabelRecord()

    @property
    def drift_score(self) -> float:
        return max(detector.score for detector in self._detectors)

    def fits(self, snapshot: Snapshot) -> bool:
        return self._tensors(snapshot) is not None

    def resume(self, checkpoint: Snapshot) -> bool:
        if tensors := self._tensors(checkpoint):
            self.restore(tensors)
            self.learned = checkpoint.manifest.examples
        return bool(tensors)

    def _tensors(self, snapshot: Snapshot) -> Tensors | None:
        """After a change of labels, the detectors start afresh."""
        if snapshot.manifest.labels != self._labels.names:
            kept = {name: tensor for name, tensor in snapshot.tensors.items() if not name.startswith("detectors")}
            snapshot = replace(snapshot, tensors=kept)
        return tensors_for(self._task, self.learner.model, snapshot)

    def refresh(self, events: int) -> bool:
        return self.learner.refresh(events)

    def model(self, version: int, now: float) -> Snapshot:
        for detector in self._detectors:
            detector.published(version)
        return self._snapshot(self.learner.model.state(), version, now)

    def checkpoint(self, version: int, now: float) -> Snapshot:
        return self._snapshot(self.state(), version, now)

    def _snapshot(self, tensors: Tensors, version: int, now: float) -> Snapshot:
        manifest = Manifest(
            version=version,
            student=signature(self._task),
            labels=list(self._task.labels),
            examples=self.learned,
            labels_offset=0,
            created_at=now,
            question=self._task.question(),
            teacher=fingerprint(self._task),
            provenance=[part.provenance for part in self.learner.model.pretrained],
        )
        return Snapshot(manifest, tensors)

    def start_from(self, examples: Sequence[tuple[str, Array]]) -> None:
        """Learn labelled texts in random order and small batches, so that the student also calibrates on them."""
        examples = random.Random(self._task.seed).sample(examples, len(examples))
        size = max(EXAMPLE_BATCH, len(examples) // 100)
        for start in range(0, len(examples), size):
            texts, targets = zip(*examples[start : start + size], strict=True)
            self.learner.learn(Examples.of(texts, np.array(targets)))
            self.learner.refresh(0)
        self.learned += len(examples)

    def learn(self, examples: Sequence[Example], now: float) -> list[tuple[Alarm, TeacherChange]]:
        """Learn them in order, and say where the teacher has changed its mind.

        A correction replaces whatever was learned for its text. The same one again changes nothing.
        """
        found = []
        for source, run in itertools.groupby(self._with_a_label(examples), attrgetter("source")):
            given = list(run)
            if not (news := self._news(given if source == "teacher" else _last_of_each_text(given))):
                continue
            batch = self._batch(news)
            if source == "teacher" and self._watching:
                found += self._detect(news, batch, now)
            replaced = np.array([self._labels.vector(self._record.note(example)) for example in news])
            if replaced.any():
                self.learner.retract(replace(batch, targets=replaced)[np.flatnonzero(replaced.any(axis=1))])
            self.learner.learn(self._weighted(news, batch))
            self.learned += len(news)
        return found

    def remember(self, examples: Sequence[Example]) -> None:
        """Only record these: a format-1 checkpoint has learned them, though it kept no record of which."""
        for example in self._with_a_label(examples):
            if self._record.is_news(example):
                self._record.note(example)

    def relearn_prompted(self, examples: Sequence[Example]) -> None:
        """Rebuild the prompted tiers from those of these learned examples that no correction has replaced."""
        labelled = self._with_a_label(examples)
        corrections = _last_of_each_text(example for example in labelled if example.source == "person")
        corrected = {example.text for example in corrections}
        if standing := self._news(example for example in labelled if example.text not in corrected) + corrections:
            self.learner.relearn_prompted(self._weighted(standing, self._batch(standing)))

    def _with_a_label(self, examples: Iterable[Example]) -> list[Example]:
        return [example for example in examples if self._labels.stored(example.label) is not None]

    def _news(self, examples: Iterable[Example]) -> list[Example]:
        return [example for example in examples if self._record.is_news(example)]

    def _batch(self, examples: list[Example]) -> Examples:
        vector = self._labels.vector
        # Corrections are picked for being wrong, so like a surge they say nothing of what a tier is worth.
        guesses = [example.guesses.get(QUESTION) or Guess({}, {}, surge=1) for example in examples]
        return Examples(
            features=Features([example.text for example in examples], [example.features for example in examples]),
            targets=normalise(np.array([vector(example.answers[QUESTION]) for example in examples])),
            mixes=normalise(np.array([vector(guess.mix) for guess in guesses]) + 1e-5),
            surges=np.array([guess.surge for guess in guesses]),
        )

    def _weighted(self, examples: list[Example], batch: Examples) -> Examples:
        times = [self._record.correction_weight if example.source == "person" else 1 for example in examples]
        return batch[np.repeat(np.arange(len(batch)), times)]

    def _detect(self, examples: list[Example], batch: Examples, now: float) -> list[tuple[Alarm, TeacherChange]]:
        found = []
        for example, target, mix in zip(examples, batch.targets, batch.mixes, strict=True):
            if QUESTION not in example.guesses:
                continue
            guess = normalise(self._labels.vector(example.guesses[QUESTION].probabilities) + 1e-5)
            answer = Answer(guess, mix, version=example.model_version, label=int(target.argmax()))
            if alarm := first_alarm(self._detectors, answer):
                alarm.event_id = example.event_id
                alarm.position = example.position
                change = TeacherChange(now, **alarm.details)
                found.append((alarm, change))
                if relabelling := Relabelling.of(change, self._labels.names):
                    self.learner.relabel(relabelling)
        return found


def _last_of_each_text(examples: Iterable[Example]) -> list[Example]:
    return list({example.text: example for example in examples}.values())
