"""The serving half of the method: student, label mix, policy and pacing. It knows no broker and no clock."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from driftcache.common import records
from driftcache.common.arrays import Array, normalise
from driftcache.common.bounded import Recent
from driftcache.common.records import Outcome, Place, Prediction, TeacherChange
from driftcache.consumers.decisions import Batch, Choices, Decisions, Recorder
from driftcache.consumers.fitting import tensors_for
from driftcache.drift.agreement import Tally
from driftcache.drift.watch import Watch
from driftcache.learning import make_student
from driftcache.learning.base import Guesses
from driftcache.learning.calibration import Calibration
from driftcache.learning.freshness import freshness
from driftcache.learning.mix import MixTracker
from driftcache.learning.relabelling import Relabelling
from driftcache.runtime.snapshots import Snapshot
from driftcache.selection import make_policy
from driftcache.selection.base import View
from driftcache.selection.budget import TEACHER, Allowance, rehearsed_budget
from driftcache.selection.pacing import Pacer
from driftcache.selection.promise import Promise
from driftcache.task.file import Task
from driftcache.teachers.repeats import Repeats

STRIDE = 16
"""The pace and the detectors are brought up to date every so many events, or eight times a batch."""
CALM = 0.3
"""In a larger surge, a shortcut would learn the surge instead of the texts, and then hide its end."""
YOUNG, YOUNG_EVENTS = 150, 1000
"""In lessons, and in events: a stream that needs few calls must not go without alarms for long."""
MAX_PENDING = 5000
RECENT_EVENTS, PROMISE_EVENTS = 2000, 50_000


@dataclass
class _Beliefs:
    """What the engine makes of one stride's events."""

    stride: int
    offsets: Array
    """What the student's probabilities were multiplied by."""
    probabilities: Array
    surge: Array


class _Pending(NamedTuple):
    stride: int
    probabilities: Array
    """The student's own."""
    lessons: int
    raw_doubt: float
    label: int


@dataclass
class Report:
    model_version: int
    limit: str
    """The limit that sets the pace, and whether it has no room at all."""
    blocked: bool
    threshold: float
    drift_scores: dict[str, float]
    estimate: tuple[float, float, float]
    """Recent events, how many of them are estimated to differ from the teacher, and the variance of that."""
    starved: int
    """Events for which the budget did not allow what the promise needed."""


class Engine:
    def __init__(self, task: Task) -> None:
        student = make_student(task)
        student.warm_up()
        self._task, self._pinned = task, False
        self.labels, self.student = task.label_set, student
        self.model_version = self.model_lessons = 0
        self.policy, self.pacer, self.repeats = make_policy(task, student), Pacer(rehearsed_budget(task)), Repeats(task)
        self.tracker = MixTracker(len(self.labels))
        self.watch = Watch(self.labels.names, self.tracker)
        self.recent, self._overall = Tally(RECENT_EVENTS), Tally(PROMISE_EVENTS)
        self.promise = None if task.agreement is None else Promise(task.agreement, self._overall)
        self._drift, self._costs, self._calibration = task.drift_settings, task.costs(), Calibration(len(self.labels))
        self._tracking = self._drift.track_mix or self._drift.alarms
        self._recorder = Recorder(self.labels, student.tier_names)
        self._rng = np.random.default_rng(task.seed)
        self._pending: Recent[Place, _Pending] = Recent(MAX_PENDING)
        self._hurry()

    @property
    def mix(self) -> Array:
        """The weights that the student's next probabilities will get."""
        return self.tracker.mix * self.tracker.bias if self._drift.track_mix else np.ones(len(self.labels))

    @property
    def _trust(self) -> float:
        """A young student's evidence says less about the label mix, as far as it lags the answers asked for."""
        return float(freshness(self.model_lessons, min(self.pacer.asked, YOUNG)))

    def load(self, snapshot: Snapshot, pinned: bool = False) -> bool:
        """Serve this model, unless it is another student's."""
        if (tensors := tensors_for(self.student, snapshot)) is None:
            return False
        self.student.restore(tensors)
        self.model_version, self.model_lessons = snapshot.manifest.version, snapshot.manifest.lessons
        if pinned or self._pinned:
            self.student.forget_shortcuts()
        self._pinned = pinned
        return True

    def state(self) -> dict[str, Array]:
        return {}

    def restore(self, state: dict[str, Array]) -> None:
        pass

    def report(self) -> Report:
        pace = self.pacer.pace()
        return Report(
            model_version=self.model_version,
            limit=self.pacer.blocked_by or pace.limit,
            blocked=bool(self.pacer.blocked_by),
            threshold=self.policy.threshold(pace),
            drift_scores={"label_mix": self.watch.label_mix.score, "inputs": self.watch.inputs.score},
            estimate=(self.recent.events, self.recent.disagreements, self.recent.deviation**2),
            starved=self.promise.starved if self.promise else 0,
        )

    def score(self, texts: Sequence[str], shedding: float = 0) -> Guesses:
        """The student's part of `decide`. If it raises, nothing has changed."""
        if not texts:
            return Guesses(np.empty((0, len(self.labels))), np.empty(0, int))
        self.student.haste = shedding
        self.student.teacher_share = self.pacer.pace().rate if self.tracker.surge < CALM else None
        return self.student.guess(texts, self.mix)

    def decide(self, batch: Batch, guesses: Guesses, allowance: Allowance) -> Decisions:
        self.pacer.start(allowance)
        decisions = Decisions()
        if self.model_lessons < YOUNG and (self.pacer.seen < YOUNG_EVENTS or self._trust < 0.5):
            # A young student's bias looks like a mix, and its first lessons would then look like a change.
            self.watch.label_mix.start_settling(self.pacer.seen + len(batch))
        stride = max(STRIDE, len(batch) // 8)
        for start in range(0, len(batch), stride):
            events, guessed = batch[start : start + stride], guesses[start : start + stride]
            self._recorder.write(events, guessed, self._choose(events, guessed), self.model_version, decisions)
            if self._drift.alarms and (alarm := self.watch.update(events.texts, self.pacer.seen)):
                alarm.event_id = events.ids[-1]
                decisions.alarms.append(alarm)
                self._hurry()
                if alarm.kind == "inputs":
                    self.student.forget_shortcuts()
        decisions.earned = self.pacer.earned
        return decisions

    def _believe(self, probabilities: Array) -> _Beliefs:
        evidence = self.tracker.evidence(probabilities)
        stride, mixes, surges = (
            self.tracker.follow(evidence, self._trust) if self._tracking else (0, evidence, evidence)
        )
        if not self._drift.track_mix:
            return _Beliefs(stride, np.ones_like(evidence), probabilities, np.zeros(len(evidence)))
        return _Beliefs(stride, mixes * self.tracker.bias, normalise(evidence * mixes), surges)

    def _choose(self, events: Batch, guesses: Guesses) -> Choices:
        """Label one stride, and settle which of its events go to the teacher."""
        position, pace, beliefs = self.pacer.seen, self.pacer.pace(), self._believe(guesses.probabilities)
        labels = (beliefs.probabilities * self._costs).argmax(axis=1)
        raw_doubts = 1 - beliefs.probabilities[np.arange(len(events)), labels]
        doubts = self._calibration.doubts(raw_doubts, labels)
        known = list(map(self.repeats.find, events.places, events.texts))
        is_new = np.array([answer is None for answer in known])

        view = View(events.texts, beliefs.probabilities, guesses.deferral, beliefs.offsets[0], self.model_version)
        view.surge, view.suspicion = beliefs.surge, self._calibration.suspicion(labels)
        values, chances = self.policy.choose(view, pace)
        if self.promise:
            chances = self.promise.chances(doubts, pace, otherwise=chances)
        wanted = (self._rng.random(len(events)) < chances) & is_new
        was_blocked = bool(self.pacer.blocked_by)
        asked = self.pacer.grant(wanted)
        self.policy.asked(asked)
        for tally in (self.recent, self._overall):
            tally.add(doubts * is_new, np.where(wanted == asked, np.where(is_new, chances, 1), 0), asked)
        for row in np.flatnonzero(asked).tolist():
            self._pending[events.places[row]] = _Pending(
                beliefs.stride,
                guesses.probabilities[row].copy(),
                self.model_lessons,
                raw_doubts[row],
                labels[row],
            )
        denied = (wanted & ~asked) | was_blocked
        why_denied = records.UNAVAILABLE if self.pacer.blocked_by == TEACHER else records.BUDGET_EXHAUSTED
        return Choices(
            position,
            beliefs.probabilities,
            beliefs.offsets,
            beliefs.surge,
            labels,
            doubts,
            values,
            chances,
            asked,
            denied,
            why_denied,
            known,
        )

    def observe(self, outcomes: Sequence[Outcome]) -> None:
        """Hear how requests ended. They may come late, twice, or from other agents."""
        heard = []
        for outcome in outcomes:
            if not (pending := self._pending.pop(outcome.place, None)):
                continue
            disagreed = None if outcome.label is None else outcome.label != outcome.student_label
            for tally in (self.recent, self._overall):
                tally.audit(1 - outcome.student_confidence, outcome.propensity, disagreed)
            if outcome.label in self.labels.names:
                heard.append((*pending, disagreed, self.labels.vector(outcome.answers[records.QUESTION])))
        if heard:
            columns = map(np.array, zip(*heard, strict=True))
            strides, guesses, lessons, raw_doubts, labels, disagreements, targets = columns
            self._calibration.add(raw_doubts, labels, disagreements)
            if self._tracking:
                self.tracker.told(strides.tolist(), guesses, targets, freshness(lessons, self.model_lessons))

    def teacher_changed(self, news: TeacherChange) -> None:
        """Hear from the trainer that the teacher has changed its mind."""
        self.student.forget_shortcuts()
        if change := Relabelling.of(news, self.labels.names):
            self.tracker.relabel(change)
        self._hurry()

    def _hurry(self) -> None:
        """Labels are worth most at the start and just after a change."""
        if self.policy.uses_reserve:
            self.pacer.release_reserve()

    def fallback(self, event_id: str, place: Place) -> Prediction:
        """The commonest label, for an event that the student cannot process."""
        mix = self.tracker.mix
        label, confidence = self.labels.names[mix.argmax()], round(float(mix.max()), 4)
        return Prediction(
            event_id, label, confidence, "student", records.STUDENT_ERROR, self.model_version, "", 0, *place
        )
