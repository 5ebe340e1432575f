"""The monitor role: joins predictions with feedback, for live accuracy, and passes corrections to the trainer."""

import logging
import sys
from contextlib import suppress
from typing import NamedTuple

from pipeline.bounded import Recent
from pipeline.records import CORRECTED, MAX_TEACHER_CHARACTERS, Feedback, Outcome, Prediction, Request
from pipeline.streaming.codec import decoded, message_of
from pipeline.streaming.events import EventReader
from pipeline.streaming.formats import Unreadable
from pipeline.streaming.metrics import Metrics
from pipeline.streaming.ports import Message, Ports, Position
from pipeline.streaming.topics import Topics, group
from pipeline.task import Task

REMEMBERED = 500_000
"""Feedback by id counts if it comes within this many predictions of its own, before or after."""
log = logging.getLogger(__name__)


class _Answer(NamedTuple):
    label: str
    partition: int
    offset: int
    judged: bool = False


class Monitor:
    """Every monitor reads all predictions, and they share the feedback between them."""

    patience = 180.0

    def __init__(self, task: Task, ports: Ports, metrics: Metrics) -> None:
        self._task, self._topics, self._labels, self._metrics = task, Topics.of(task), task.label_set, metrics
        self._ports, self._reader = ports, EventReader(task)
        self._answers: Recent[str, _Answer] = Recent(REMEMBERED)
        self._early: Recent[str, Feedback] = Recent(REMEMBERED)
        partitions = len(ports.stream.bounds(self._topics.predictions))
        self._predictions = ports.stream.read(self._topics.predictions, back=REMEMBERED // partitions)
        for message in self._predictions.catch_up():
            self._note(decoded([message], Prediction))
        self._member = ports.stream.join(group(task, "monitor"), self._topics.feedback, self.patience)

    @property
    def ready(self) -> bool:
        return self._member.term > 0

    def step(self, wait: float = 0) -> bool:
        predictions = decoded(self._predictions.poll(), Prediction)
        self._metrics.duplicates.inc(len(predictions) - self._note(predictions))
        if messages := self._member.poll(2000, wait if len(predictions) < 1000 else 0):
            self.read_feedback(messages)
            self._member.commit([], {p: Position(offset) for p, offset in self._member.offsets.items()})
        return bool(predictions or messages)

    def close(self) -> None:
        self._member.close()

    def _note(self, predictions: list[Prediction]) -> int:
        """Returns how many were new."""
        new = 0
        for p in predictions:
            if p.id not in self._answers:
                self._answers[p.id] = _Answer(sys.intern(p.label), p.partition or 0, p.offset or 0)
                new += 1
                if feedback := self._early.pop(p.id, None):
                    self._join(p.id, feedback)
        return new

    def read_feedback(self, messages: list[Message]) -> None:
        """Returns once every correction is on the labels topic."""
        feedbacks = [f for f in decoded(messages, Feedback) if f.gold or self._labels.find(f.label) is not None]
        if unusable := len(messages) - len(feedbacks):
            log.warning("%d feedback messages are unreadable or name no label of this task", unusable)
            self._metrics.unusable_feedback.inc(unusable)
        for feedback in feedbacks:
            event_id = "" if feedback.id is None else str(feedback.id)
            if feedback.text and self._trains(feedback):
                self._correct(event_id, feedback.text, feedback)
            if event_id in self._answers:
                self._join(event_id, feedback)
            elif event_id:
                self._early[event_id] = feedback

    def _trains(self, feedback: Feedback) -> bool:
        return self._task.feedback.from_people and not feedback.gold

    def _join(self, event_id: str, feedback: Feedback) -> None:
        """Each id is scored once, however often either side is delivered."""
        answer, truth = self._answers[event_id], self._labels.spell(feedback.label)
        if not answer.judged:
            self._answers[event_id] = answer._replace(judged=True)
            result = "right" if self._labels.spell(answer.label) == truth else "wrong"
            self._metrics.scored.labels(truth if truth in self._task.labels else "", result).inc()
        if self._trains(feedback) and not feedback.text:
            if text := self._text_at(answer):
                self._correct(event_id, text, feedback)
            else:
                log.warning("event %r is no longer on its topic, so its correction needs a text", event_id)
                self._metrics.unusable_feedback.inc()

    def _text_at(self, answer: _Answer) -> str | None:
        message = self._ports.stream.fetch(self._topics.events, answer.partition, answer.offset)
        with suppress(Unreadable):
            return event.text if message and (event := self._reader.read(message)) else None
        return None

    def _correct(self, event_id: str, text: str, feedback: Feedback) -> None:
        label = self._labels.spell(feedback.label)
        stand_in = Prediction(event_id, label, 1, "student", CORRECTED, 0)
        request = Request(text[:MAX_TEACHER_CHARACTERS], stand_in, {}, {}, 1, asked_at=self._ports.clock())
        self._ports.stream.append([message_of(self._topics.teacher_labels, Outcome(request, CORRECTED, {label: 1}))])
        self._metrics.corrections.inc()
