"""The method: student, policy, pacing and drift, over batches. It knows no broker and no clock."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from pipeline import records
from pipeline.arrays import Array, normalise
from pipeline.bounded import Recent
from pipeline.drift.label_mix import LabelMixDetector
from pipeline.drift.mix import MixTracker
from pipeline.labels import Labels
from pipeline.policies import make_policy
from pipeline.policies.base import View
from pipeline.policies.pacing import Pacer
from pipeline.records import Alarm, Outcome, Prediction, Request
from pipeline.students.base import Guesses, Student
from pipeline.task import Task

STRIDE = 16
"""The label mix and the pace are brought up to date every so many events, or eight times a batch."""
MAX_PENDING = 5000


@dataclass
class Decisions:
    """Each event of a batch is in exactly one of `predictions` and `requests`."""

    predictions: list[Prediction] = field(default_factory=list)
    requests: list[Request] = field(default_factory=list)
    alarms: list[Alarm] = field(default_factory=list)


class Engine:
    def __init__(self, task: Task, student: Student) -> None:
        self.labels, self.student = Labels(task.labels), student
        self.model_version = 0
        self.policy, self.pacer = make_policy(task, student), Pacer(task.budget)
        self.tracker, self._detector = MixTracker(len(self.labels)), LabelMixDetector(self.labels.names)
        self._drift, self._even = task.drift_settings, normalise(np.ones(len(self.labels)))
        self._rng = np.random.default_rng(task.seed)
        self._pending: Recent[str, Array] = Recent(MAX_PENDING)

    def decide(self, ids: Sequence[str], texts: Sequence[str], available: float = math.inf) -> Decisions:
        """Answer a batch, with at most `available` requests. If the student raises, nothing has changed."""
        guesses, decisions = self.student.guess(texts, self.mix), Decisions()
        stride = max(STRIDE, len(ids) // 8)
        for start in range(0, len(ids), stride):
            rows = slice(start, start + stride)
            self._stride(ids[rows], texts[rows], guesses[rows], available - len(decisions.requests), decisions)
        return decisions

    @property
    def mix(self) -> Array:
        return self.tracker.mix if self._drift.track_mix else self._even

    def _stride(self, ids: Sequence[str], texts: Sequence[str], guesses: Guesses, left: float, out: Decisions) -> None:
        mix, names, tiers = self.mix, self.labels.names, self.student.tier_names
        evidence, tier = guesses.probabilities, guesses.tier
        probabilities = normalise(evidence * mix)
        view = View(texts, probabilities, guesses.deferral, mix, self.model_version)
        values, chances = self.policy.choose(view, self.pacer.pace(left))
        asked = self.pacer.grant(self._rng.random(len(ids)) < chances, left)
        self.policy.asked(asked)
        reason = records.NOT_SELECTED if self.pacer.pace(left).calls_left >= 1 else records.BUDGET_EXHAUSTED
        columns = (
            probabilities.argmax(axis=1),
            probabilities.max(axis=1).round(4),
            tier,
            values.round(4),
            asked,
        )
        for row, (label, confidence, stage, value, ask) in enumerate(zip(*(c.tolist() for c in columns), strict=True)):
            guess = Prediction(
                ids[row], names[label], confidence, "student", reason, self.model_version, tiers[stage], value
            )
            if ask:
                text = texts[row][: records.MAX_TEACHER_CHARACTERS]
                out.requests.append(Request(text, guess, self.labels.named(mix), float(chances[row])))
                self._pending[guess.id] = evidence[row].copy()
            else:
                out.predictions.append(guess)
        if self._drift.alarms and (alarm := self._detector.update(self.tracker.mix, self.pacer.seen)):
            alarm.event_id = ids[-1]
            out.alarms.append(alarm)

    def observe(self, outcomes: Sequence[Outcome]) -> None:
        """Hear how requests ended. They may come late, twice, or from other agents."""
        for outcome in outcomes:
            evidence = self._pending.pop(outcome.request.student.id, None)
            if evidence is not None and outcome.probabilities and (self._drift.track_mix or self._drift.alarms):
                self.tracker.told(evidence, self.labels.vector(outcome.probabilities))

    def blind_guess(self, event_id: str) -> Prediction:
        """The commonest label, for an event that the student cannot process."""
        mix = self.tracker.mix
        label, confidence = self.labels.names[mix.argmax()], round(float(mix.max()), 4)
        return Prediction(event_id, label, confidence, "student", records.STUDENT_ERROR, self.model_version)
