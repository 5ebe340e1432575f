"""Drives the engine for one agent: records in, deliveries checked. All of it runs on one thread."""

import logging
import math
import time
from collections.abc import Sequence

from aiokafka import ConsumerRecord

from pipeline.decisions import Decisions
from pipeline.engine import Engine
from pipeline.records import MAX_TEACHER_CHARACTERS, Outcome, Prediction, Request
from pipeline.streaming.clients import Outbox, encode
from pipeline.streaming.events import Event
from pipeline.streaming.follower import Follower, decoded
from pipeline.streaming.history import TeacherAlarms, recall_answers
from pipeline.streaming.intake import Intake
from pipeline.streaming.ledger import Ledger
from pipeline.streaming.overload import Overload
from pipeline.streaming.role import Role
from pipeline.streaming.serving import Serving
from pipeline.streaming.topics import Topics
from pipeline.students import make_student

BATCH_SECONDS = 0.25
"""A chunk is cut into batches of about this much work. New models and labels come in between them."""
LEAST_BATCH = 32
"""Fewer would not keep two cores evenly busy."""
SAMPLED = 64
"""Histograms get at most this many of a batch's answers."""
log = logging.getLogger(__name__)


class Server:
    def __init__(self, role: Role) -> None:
        task = role.task
        self._task, self._topics, self._metrics, self._stop = task, Topics.of(task), role.metrics, role.stop
        self._engine = Engine(task, make_student(task))
        self._outbox, self._ledger, self._serving = Outbox(task), Ledger(task), Serving(task)
        self._outcomes = Follower(task, self._topics.teacher_labels).start(back=0)
        self._intake, self._alarms, self._overload = Intake(role, self._outbox), TeacherAlarms(task), Overload()
        self._batch_size = LEAST_BATCH
        recall_answers(task, self._engine.repeats)
        self._engine.student.warm_up()
        self.idle(0)

    def idle(self, lag: int) -> None:
        self._sync()
        self._metrics.lag_events.set(lag)
        self._metrics.report_engine(self._engine)

    def answer(self, records: Sequence[ConsumerRecord], lag: int) -> int:
        """Returns how many records are done, once their outputs are on the broker. A shutdown cuts it short."""
        done = 0
        while done < len(records) and not self._stop.is_set():
            batch, started = records[done : done + self._batch_size], time.perf_counter()
            self._sync()
            if events := self._intake.read(batch):
                self._send(self._decide(events), {event.id: event for event in events})
            done += len(batch)
            self._adapt(len(batch), time.perf_counter() - started, lag + len(records) - done)
        self._outbox.flush()
        return done

    def _adapt(self, events: int, seconds: float, lag: int) -> None:
        fitting = int(events * BATCH_SECONDS / seconds)
        if events == self._batch_size or fitting < events:
            self._batch_size = max(min(fitting, 2 * self._batch_size), LEAST_BATCH)
        if self._task.student.shed_load:
            self._overload.update(lag, events, seconds)
            self._engine.student.haste = self._overload.haste
        self._metrics.lag_events.set(lag)
        self._metrics.report_engine(self._engine)

    def _sync(self) -> None:
        pinned = self._serving.pinned
        if loaded := self._serving.load_into(self._engine.student):
            self._engine.model_version, self._engine.model_lessons = loaded.version, loaded.lessons
            if self._serving.pinned is not pinned:
                self._engine.student.forget_shortcuts()
        self._ledger.poll()
        self._engine.observe(decoded(self._outcomes.poll(), Outcome))
        for alarm in self._alarms.poll():
            self._engine.notice(alarm)

    def _decide(self, events: list[Event]) -> Decisions:
        """A batch that raises is tried again in halves, down to the one event that the student cannot take."""
        available = self._ledger.available(time.time()) if not self._task.shadow else math.inf
        try:
            return self._engine.decide([event.id for event in events], [event.text for event in events], available)
        except Exception as error:
            log.warning("the student raised %s on a batch of %d", type(error).__name__, len(events))
            self._metrics.student_errors.inc()
        if len(events) == 1:
            # A student that fails on any text at all must stop the agent, not fill the topic with guesses.
            self._engine.student.warm_up()
            return Decisions([self._engine.blind_guess(events[0].id)])
        a, b = self._decide(events[: len(events) // 2]), self._decide(events[len(events) // 2 :])
        return Decisions(a.predictions + b.predictions, a.requests + b.requests, a.alarms + b.alarms)

    def _shadow(self, decisions: Decisions, events: dict[str, Event]) -> None:
        """Send the teacher what the student would have answered too, as far as the budget goes."""
        room = int(min(max(self._ledger.available(time.time(), 1) - len(decisions.requests), 0), len(events)))
        extra, decisions.predictions = decisions.predictions[:room], decisions.predictions[room:]
        decisions.requests += [
            Request(events[p.id].text[:MAX_TEACHER_CHARACTERS], p, {}, {}, 1, shadow=True) for p in extra
        ]

    def _send(self, decisions: Decisions, events: dict[str, Event]) -> None:
        send, topics, now = self._outbox.send, self._topics, time.time()
        if self._task.shadow:
            self._shadow(decisions, events)

        def placed(prediction: Prediction) -> Event:
            event = events[prediction.id]
            prediction.partition, prediction.offset, prediction.fields = (
                event.record.partition,
                event.record.offset,
                event.fields,
            )
            return event

        for request in decisions.requests:
            event = placed(request.student)
            request.event_time, request.asked_at = event.record.timestamp / 1000, now
            send(topics.teacher_requests, encode(request), event.record.key or event.id, event.headers, 0)
        for prediction in decisions.predictions:
            event = placed(prediction)
            send(topics.predictions, encode(prediction), event.record.key or event.id, event.headers)
        for alarm in decisions.alarms:
            log.warning("drift: %s", alarm.message)
            send(topics.drift, encode(alarm), partition=0)
            self._metrics.drift_alarms.labels(alarm.kind).inc()
        self._metrics.count_predictions(decisions.predictions)
        latency = self._metrics.latency_seconds.labels("student")
        for prediction in decisions.predictions[:: len(decisions.predictions) // SAMPLED + 1]:
            latency.observe(max(now - events[prediction.id].record.timestamp / 1000, 0))
            self._metrics.confidence_ratio.observe(prediction.confidence)
