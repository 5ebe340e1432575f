"""The serving half of the method: model, label mix, policy and pacing. It knows no broker and no clock."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from driftcache.common import records
from driftcache.common.arrays import Array, Tensors, normalise
from driftcache.common.bounded import Recent
from driftcache.common.records import Alarm, Outcome, Place, Prediction, TeacherChange
from driftcache.common.state import Kept, Stateful
from driftcache.consumers.decisions import Batch, Beliefs, Choices, Decisions, Recorder
from driftcache.consumers.fitting import tensors_for
from driftcache.drift import make_detectors
from driftcache.drift.agreement import HorvitzThompson
from driftcache.drift.base import Detector, Events, first_alarm
from driftcache.features.batch import Features
from driftcache.learning import make_model
from driftcache.learning.base import Conditions, Scores
from driftcache.learning.calibration import Calibration
from driftcache.learning.freshness import freshness
from driftcache.learning.mix import MixTracker
from driftcache.learning.relabelling import Relabelling
from driftcache.learning.shortcuts import Shortcuts
from driftcache.runtime.snapshots import Snapshot
from driftcache.selection import make_selector
from driftcache.selection.base import Selector, View
from driftcache.selection.budget import TEACHER, Allowance, rehearsed_budget
from driftcache.selection.pacing import Pacer
from driftcache.selection.promise import Promise
from driftcache.task.file import Task
from driftcache.teachers.repeats import Repeats

STRIDE = 16
"""The pace and the detectors are brought up to date every so many events, or eight times a batch."""
CALM = 0.3
"""In a larger surge, a shortcut would learn the surge instead of the texts, and then hide its end."""
YOUNG = 150
"""A model of fewer examples has a bias that looks like a label mix, and its learning looks like drift."""
YOUNG_EVENTS = 1000
"""A stream that needs few calls gets its alarms after so many events, however young the model is."""
MAX_PENDING = 5000
RECENT_EVENTS = 2000
PROMISE_EVENTS = 50_000


class _Pending(NamedTuple):
    """What was believed of an event that the teacher has yet to answer."""

    stride: int
    probabilities: Array
    """The model's own."""
    learned: int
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


class Engine(Stateful):
    """For each batch, `score` and then `decide`. For each answer of the teacher, `observe`.

    Its state is what it has worked out from the stream, and holds no text. The model and the `repeats` are not in it:
    they come from the store and the topics.
    """

    tracker: Kept[MixTracker]
    selector: Kept[Selector]
    pacer: Kept[Pacer]
    promise: Kept[Promise | None]
    _calibration: Kept[Calibration]
    _shortcuts: Kept[Shortcuts]
    _detectors: Kept[list[Detector]]
    _recent: Kept[HorvitzThompson]
    _overall: Kept[HorvitzThompson]
    _pending: Kept[dict[Place, _Pending]]
    _rng: Kept[np.random.Generator]
    _unsettled_at: Kept[int]
    _pinned_version: Kept[int | None]

    def __init__(self, task: Task) -> None:
        self._task = task
        self._drift = task.drift_settings
        self._tracking = self._drift.track_mix or self._drift.alarms
        self._costs = np.array(task.costs())
        self.labels = task.label_set
        self.model = make_model(task)
        self.model_version = 0
        self.model_learned = 0
        self.repeats = Repeats(task)
        self.tracker = MixTracker(len(self.labels), **task.arguments("tracker"))
        self.selector = make_selector(task)
        self.pacer = Pacer(rehearsed_budget(task), **task.arguments("pacer"))
        self._recent = HorvitzThompson(RECENT_EVENTS)
        self._overall = HorvitzThompson(PROMISE_EVENTS)
        self.promise = Promise(task.agreement, self._overall, **task.arguments("promise")) if task.agreement else None
        self._calibration = Calibration(len(self.labels), **task.arguments("calibration"))
        self._shortcuts = Shortcuts(task.costs(), task.student_settings.shortcut_tolerance, task.seed)
        self._detectors = make_detectors(task, Events)
        self._recorder = Recorder(self.labels, [tier.name for tier in task.student_settings.tiers])
        self._rng = np.random.default_rng(task.seed)
        self._pending = Recent(MAX_PENDING)
        self._unsettled_at = 0
        self._pinned_version = None
        self._release_reserve()

    @property
    def mix(self) -> Array:
        """The weights that the model's next probabilities will get."""
        return self.tracker.mix * self.tracker.bias if self._drift.track_mix else np.ones(len(self.labels))

    @property
    def _trust(self) -> float:
        """A young model's evidence says less about the label mix, as far as it lags the answers asked for."""
        return float(freshness(self.model_learned, min(self.pacer.asked, YOUNG)))

    def load(self, snapshot: Snapshot, pinned: bool = False) -> bool:
        """Serve this model, unless it is another student's."""
        if (tensors := tensors_for(self._task, self.model, snapshot)) is None:
            return False
        self.model.restore(tensors)
        self.model_version = snapshot.manifest.version
        self.model_learned = snapshot.manifest.examples
        self._pin(self.model_version if pinned else None)
        return True

    def restore(self, state: Tensors) -> None:
        """The loaded model stays. The budget, the promise and `[drift]` may have changed since the state was saved."""
        pinned_version = self._pinned_version
        super().restore(state)
        self._pin(pinned_version)

    def _pin(self, version: int | None) -> None:
        """A pin, or its end, is a jump to another model, which the shortcuts have not imitated."""
        if version != self._pinned_version:
            self._shortcuts.forget()
        self._pinned_version = version

    def report(self) -> Report:
        pace = self.pacer.pace()
        return Report(
            model_version=self.model_version,
            limit=self.pacer.blocked_by or pace.limit,
            blocked=bool(self.pacer.blocked_by),
            threshold=self.selector.threshold(pace),
            drift_scores={detector.kind: detector.score for detector in self._detectors},
            estimate=(self._recent.events, self._recent.disagreements, self._recent.deviation**2),
            starved=self.promise.starved if self.promise else 0,
        )

    def score(self, texts: Sequence[str], shedding: float = 0) -> Scores:
        """The model's part of `decide`. It changes nothing."""
        if not texts:
            return Scores.blank(Features([]), len(self.labels))
        shortcuts = self._shortcuts if self.tracker.surge < CALM else None
        conditions = Conditions(self.mix, shedding, shortcuts, teacher_share=self.pacer.pace().rate)
        return self.model.predict(Features(texts), conditions)

    def predict(self, batch: Batch) -> list[Prediction]:
        """What the student would answer to each event if it came next, with no shortcut. It changes nothing."""
        if not len(batch):
            return []
        scores = self.model.predict(Features(batch.texts), Conditions(self.mix))
        mixes = np.tile(self.tracker.mix, (len(batch), 1))
        beliefs = self._believe(batch, scores, mixes=mixes, surges=np.full(len(batch), self.tracker.surge))
        return self._recorder.predictions(batch, scores, beliefs, version=self.model_version)

    def decide(self, batch: Batch, scores: Scores, allowance: Allowance) -> Decisions:
        """Answer each event, and settle which go to the teacher. `scores` are what `score` has just given."""
        if scores.route:
            self._shortcuts.update(scores.route)
        self.pacer.start(allowance)
        young = self.model_learned < YOUNG and (self.pacer.seen < YOUNG_EVENTS or self._trust < 0.5)
        if young or not self._drift.alarms:
            self._unsettled_at = self.pacer.seen + len(batch)
        decisions = Decisions()
        size = max(STRIDE, len(batch) // 8)
        for start in range(0, len(batch), size):
            self._decide_stride(batch[start : start + size], scores[start : start + size], decisions)
        decisions.earned = self.pacer.earned
        return decisions

    def _decide_stride(self, events: Batch, scores: Scores, out: Decisions) -> None:
        stride, mixes, surges = self._track(scores)
        beliefs = self._believe(events, scores, mixes=mixes, surges=surges)
        choices = self._spend(scores, beliefs)
        self._audit(beliefs, choices)
        answers = self._recorder.predictions(events, scores, beliefs, version=self.model_version, choices=choices)
        for row, request in self._recorder.requests(answers, scores, beliefs=beliefs, choices=choices):
            out.requests[len(out.predictions) + row] = request
            self._pending[events.places[row]] = _Pending(
                stride=stride,
                probabilities=scores.probabilities[row].copy(),
                learned=self.model_learned,
                raw_doubt=beliefs.raw_doubts[row],
                label=beliefs.labels[row],
            )
        out.predictions += answers
        if self._drift.alarms and (alarm := self._detect(scores.features)):
            alarm.event_id = events.ids[-1]
            out.alarms.append(alarm)

    def _track(self, scores: Scores) -> tuple[int, Array, Array]:
        """The stride's number, and each event's label mix and surge."""
        if not self._tracking:
            return 0, np.ones_like(scores.probabilities), np.zeros(len(scores.features))
        return self.tracker.follow(self.tracker.evidence(scores.probabilities), self._trust)

    def _believe(self, events: Batch, scores: Scores, *, mixes: Array, surges: Array) -> Beliefs:
        """Apply the label mix, the costs and the calibration. It changes nothing."""
        if self._drift.track_mix:
            probabilities = normalise(self.tracker.evidence(scores.probabilities) * mixes)
            mixes = mixes * self.tracker.bias
        else:
            probabilities = scores.probabilities
            mixes = np.ones_like(mixes)
            surges = np.zeros_like(surges)
        labels = (probabilities * self._costs).argmax(axis=1)
        raw_doubts = 1 - probabilities[np.arange(len(events)), labels]
        return Beliefs(
            probabilities=probabilities,
            mixes=mixes,
            surges=surges,
            labels=labels,
            raw_doubts=raw_doubts,
            doubts=self._calibration.doubts(raw_doubts, labels),
            known=list(map(self.repeats.find, events.places, events.texts)),
        )

    def _spend(self, scores: Scores, beliefs: Beliefs) -> Choices:
        """The selector or the promise gives propensities, the engine draws, and the pacer grants."""
        pace = self.pacer.pace()
        view = View(
            features=scores.features,
            probabilities=beliefs.probabilities,
            mix=beliefs.mixes[0],
            costs=self._costs,
            model=self.model,
            model_version=self.model_version,
            deferral=scores.deferral,
            surge=beliefs.surges,
            suspicion=self._calibration.suspicion(beliefs.labels),
        )
        values, propensities = self.selector.select(view, pace)
        if self.promise:
            propensities = self.promise.propensities(beliefs.doubts, pace, otherwise=propensities)
        wanted = (self._rng.random(len(view)) < propensities) & beliefs.is_new
        was_blocked = bool(self.pacer.blocked_by)
        asked = self.pacer.grant(wanted)
        self.selector.update(view, asked)
        return Choices(
            position=pace.seen,
            values=values,
            propensities=propensities,
            wanted=wanted,
            asked=asked,
            denied=(wanted & ~asked) | was_blocked,
            why_denied=records.UNAVAILABLE if self.pacer.blocked_by == TEACHER else records.BUDGET_EXHAUSTED,
        )

    def _audit(self, beliefs: Beliefs, choices: Choices) -> None:
        """A known answer is as good as asked for, and an event that the pacer refused could not be audited."""
        propensities = np.where(choices.wanted == choices.asked, np.where(beliefs.is_new, choices.propensities, 1), 0)
        for estimator in (self._recent, self._overall):
            estimator.add(beliefs.doubts * beliefs.is_new, propensities, choices.asked)

    def _detect(self, features: Features) -> Alarm | None:
        seen = Events(features, self.tracker, self.pacer.seen, unsettled_at=self._unsettled_at)
        if alarm := first_alarm(self._detectors, seen):
            self._release_reserve()
            if alarm.kind == "inputs":
                self._shortcuts.forget()
        return alarm

    def observe(self, outcomes: Sequence[Outcome]) -> None:
        """Hear how requests ended. They may come late, twice, or from other agents."""
        heard = []
        for outcome in outcomes:
            if not (pending := self._pending.pop(outcome.place, None)):
                continue
            disagreed = None if outcome.label is None else outcome.label != outcome.student_label
            for estimator in (self._recent, self._overall):
                estimator.audit(1 - outcome.student_confidence, outcome.propensity, disagreed)
            if outcome.label in self.labels.names:
                heard.append((*pending, disagreed, self.labels.vector(outcome.answers[records.QUESTION])))
        if heard:
            columns = map(np.array, zip(*heard, strict=True))
            strides, guesses, learned, raw_doubts, labels, disagreements, targets = columns
            self._calibration.update(raw_doubts, labels, disagreements)
            if self._tracking:
                self.tracker.update(
                    strides.tolist(), guesses, targets, freshness=freshness(learned, self.model_learned)
                )

    def teacher_changed(self, news: TeacherChange) -> None:
        """Hear from the trainer that the teacher has changed its mind."""
        self._shortcuts.forget()
        if change := Relabelling.of(news, self.labels.names):
            self.tracker.relabel(change)
        self._release_reserve()

    def _release_reserve(self) -> None:
        """Labels are worth most at the start and just after a change."""
        if self.selector.uses_reserve:
            self.pacer.release_reserve()

    def fallback(self, event_id: str, place: Place) -> Prediction:
        """The commonest label, for an event that the student cannot process."""
        mix = self.tracker.mix
        label, confidence = self.labels.names[mix.argmax()], round(float(mix.max()), 4)
        return Prediction(
            event_id, label, confidence, "student", records.STUDENT_ERROR, self.model_version, "", 0, *place
        )
