"""The monitor role: joins predictions with feedback, for live accuracy, and passes corrections to the trainer."""

import logging
import sys
import time
from contextlib import closing, suppress
from typing import NamedTuple

from confluent_kafka import KafkaException, Message

from pipeline.bounded import Recent
from pipeline.records import CORRECTED, MAX_TEACHER_CHARACTERS, Feedback, Outcome, Prediction, Request
from pipeline.streaming.clients import Outbox, encode, make_consumer, poll_batch
from pipeline.streaming.events import EventReader, Unreadable
from pipeline.streaming.follower import Follower, decoded
from pipeline.streaming.role import Role
from pipeline.streaming.topics import Topics, group

REMEMBERED = 500_000
"""Feedback by id counts if it comes within this many predictions of its own, before or after."""
log = logging.getLogger(__name__)


class _Answer(NamedTuple):
    label: str
    partition: int
    offset: int
    judged: bool = False


def run_monitor(role: Role) -> None:
    """Every monitor reads all predictions, and they share the feedback between them."""
    task, monitor = role.task, _Monitor(role)
    with closing(make_consumer(task, group(task, "monitor"))) as feedback:
        feedback.subscribe([Topics.of(task).feedback], on_assign=lambda *_: role.ready())
        while not role.stop.is_set():
            busy = monitor.read_predictions()
            if messages := poll_batch(feedback, 0):
                monitor.read_feedback(messages)
                with suppress(KafkaException):
                    feedback.commit()
            if not busy and len(messages) < 1000:
                role.stop.wait(0.1)


class _Monitor:
    def __init__(self, role: Role) -> None:
        task = role.task
        self._task, self._topics, self._labels, self._metrics = task, Topics.of(task), task.label_set, role.metrics
        self._answers: Recent[str, _Answer] = Recent(REMEMBERED)
        self._early: Recent[str, Feedback] = Recent(REMEMBERED)
        self._events, self._reader, self._outbox = Follower(task, self._topics.events), EventReader(task), Outbox(task)
        self._predictions = Follower(task, self._topics.predictions)
        for message in self._predictions.history(REMEMBERED // len(self._predictions.bounds())):
            self._note(decoded([message], Prediction))

    def read_predictions(self) -> bool:
        """True if more are waiting."""
        predictions = decoded(self._predictions.poll(), Prediction)
        self._metrics.duplicates.inc(len(predictions) - self._note(predictions))
        self._outbox.flush()
        return len(predictions) > 1000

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
        self._outbox.flush()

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
        message = self._events.fetch(answer.partition, answer.offset)
        with suppress(Unreadable):
            return self._reader.text_of(message) if message else None
        return None

    def _correct(self, event_id: str, text: str, feedback: Feedback) -> None:
        label = self._labels.spell(feedback.label)
        stand_in = Prediction(event_id, label, 1, "student", CORRECTED, 0)
        request = Request(text[:MAX_TEACHER_CHARACTERS], stand_in, {}, {}, 1, asked_at=time.time())
        self._outbox.send(self._topics.teacher_labels, encode(Outcome(request, CORRECTED, {label: 1})), partition=0)
        self._metrics.corrections.inc()
