"""The serving half of the method: student, label mix, policy and pacing. It knows no broker and no clock."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from pipeline import records
from pipeline.arrays import Array, normalise
from pipeline.bounded import Recent
from pipeline.decisions import Batch, Choices, Decisions, Recorder
from pipeline.drift.agreement import Tally
from pipeline.drift.calibration import Calibration
from pipeline.drift.freshness import freshness
from pipeline.drift.mix import MixTracker
from pipeline.drift.watch import Watch
from pipeline.policies import make_policy
from pipeline.policies.base import View
from pipeline.policies.budget import TEACHER, Allowance, rehearsed_budget
from pipeline.policies.pacing import Pacer
from pipeline.policies.promise import Promise
from pipeline.records import Alarm, Outcome, Place, Prediction
from pipeline.relabelling import Relabelling
from pipeline.repeats import Repeats
from pipeline.students.base import Guesses, Student
from pipeline.task import Task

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


class Engine:
    def __init__(self, task: Task, student: Student) -> None:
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

    def guess(self, texts: Sequence[str]) -> Guesses:
        """The student's part of `decide`. If it raises, nothing has changed."""
        if not texts:
            return Guesses(np.empty((0, len(self.labels))), np.empty(0, int))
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
            request, label = outcome.request, outcome.label
            if outcome.reason == records.CORRECTED or not (pending := self._pending.pop(request.student.place, None)):
                continue
            disagreed = None if label is None else label != request.student.label
            for tally in (self.recent, self._overall):
                tally.audit(1 - request.student.confidence, request.chance, disagreed)
            if label in self.labels.names:
                heard.append((*pending, disagreed, self.labels.vector(outcome.probabilities)))
        if heard:
            columns = map(np.array, zip(*heard, strict=True))
            strides, guesses, lessons, raw_doubts, labels, disagreements, targets = columns
            self._calibration.add(raw_doubts, labels, disagreements)
            if self._tracking:
                self.tracker.told(strides.tolist(), guesses, targets, freshness(lessons, self.model_lessons))

    def notice(self, alarm: Alarm) -> None:
        """Hear of the trainer's alarm that the teacher has changed its mind."""
        self.student.forget_shortcuts()
        if change := Relabelling.of(alarm, self.labels.names):
            self.tracker.relabel(change)
        self._hurry()

    def _hurry(self) -> None:
        """Labels are worth most at the start and just after a change."""
        if self.policy.uses_reserve:
            self.pacer.release_reserve()

    def blind_guess(self, event_id: str, place: Place) -> Prediction:
        """The commonest label, for an event that the student cannot process."""
        mix = self.tracker.mix
        label, confidence = self.labels.names[mix.argmax()], round(float(mix.max()), 4)
        return Prediction(
            event_id, label, confidence, "student", records.STUDENT_ERROR, self.model_version, "", 0, *place
        )
