"""Drives the engine for one agent: records in, deliveries checked. All of it runs on one thread."""

import logging
import time
from collections import Counter
from collections.abc import Sequence

from aiokafka import ConsumerRecord

from pipeline.engine import STRIDE, Decisions, Engine
from pipeline.records import Outcome
from pipeline.streaming.clients import Outbox, encode
from pipeline.streaming.events import DeadLetter, Unreadable, read_event
from pipeline.streaming.follower import Follower, decoded
from pipeline.streaming.ledger import HEAD_START, Ledger
from pipeline.streaming.models import Model, ModelReader
from pipeline.streaming.role import Role
from pipeline.streaming.topics import Topics
from pipeline.students import make_student

BATCH_SECONDS = 0.1
"""A chunk is cut into batches of about this much work. New models and labels come in between them."""
log = logging.getLogger(__name__)


class Server:
    def __init__(self, role: Role) -> None:
        task = role.task
        self._task, self._topics, self._metrics = task, Topics.of(task), role.metrics
        self._engine = Engine(task, make_student(task, role.store_features))
        self._outbox, self._ledger = Outbox(task), Ledger(task)
        self._outcomes = Follower(task, self._topics.teacher_labels).start(back=0)
        self._models = ModelReader(task, self._topics.models)
        self._batch_size = STRIDE
        self._swap(self._models.latest())
        self._probe()

    def idle(self, lag: int) -> None:
        self._sync()
        self._metrics.lag_events.set(lag)

    def answer(self, records: Sequence[ConsumerRecord]) -> None:
        """Returns once each record's prediction, request or dead letter is on the broker."""
        done = 0
        while done < len(records):
            batch, started = records[done : done + self._batch_size], time.perf_counter()
            self._sync()
            self._answer_batch(batch)
            done += len(batch)
            fitting = int(len(batch) * BATCH_SECONDS / (time.perf_counter() - started))
            if len(batch) == self._batch_size or fitting < len(batch):
                self._batch_size = max(min(fitting, 2 * self._batch_size), STRIDE)
        self._outbox.flush()

    def _sync(self) -> None:
        self._swap(self._models.poll())
        self._ledger.poll()
        self._engine.observe(decoded(self._outcomes.poll(), Outcome))

    def _swap(self, model: Model | None) -> None:
        if model and model.fits(self._task):
            self._engine.student.restore(model.tensors)
            self._engine.model_version = model.manifest.version
            self._metrics.model_version.set(model.manifest.version)

    def _answer_batch(self, records: Sequence[ConsumerRecord]) -> None:
        ids, texts, times = [], [], {}
        for record in records:
            try:
                event_id, text = read_event(record)
            except Unreadable as error:
                self._outbox.send(self._topics.dead_letters, encode(DeadLetter.of(record, str(error))))
                self._metrics.dead_letters.inc()
                continue
            ids.append(event_id)
            texts.append(text)
            times[event_id] = record.timestamp / 1000
        if ids:
            self._send(self._decide(ids, texts), times)

    def _decide(self, ids: list[str], texts: list[str]) -> Decisions:
        """A batch that raises is tried again in halves, down to the one event that the student cannot take."""
        try:
            return self._engine.decide(ids, texts, self._ledger.left(time.time(), HEAD_START))
        except Exception as error:
            log.warning("the student raised %s on a batch of %d", type(error).__name__, len(ids))
            self._metrics.student_errors.inc()
        if len(ids) == 1:
            self._probe()
            return Decisions([self._engine.blind_guess(ids[0])])
        half = len(ids) // 2
        a, b = self._decide(ids[:half], texts[:half]), self._decide(ids[half:], texts[half:])
        return Decisions(a.predictions + b.predictions, a.requests + b.requests, a.alarms + b.alarms)

    def _probe(self) -> None:
        """Raises if the student fails on anything at all. That must stop the agent, not fill the topic."""
        self._engine.student.guess(["probe"], self._engine.tracker.mix)

    def _send(self, decisions: Decisions, times: dict[str, float]) -> None:
        send, topics, now = self._outbox.send, self._topics, time.time()
        for request in decisions.requests:
            request.event_time, request.asked_at = times[request.student.id], now
            send(topics.teacher_requests, encode(request), partition=0)
        for prediction in decisions.predictions:
            send(topics.predictions, encode(prediction), prediction.id)
        for alarm in decisions.alarms:
            log.warning("drift: %s", alarm.message)
            send(topics.drift, encode(alarm), partition=0)
            self._metrics.drift_alarms.labels(alarm.kind).inc()
        for (source, reason), count in Counter((p.source, p.reason) for p in decisions.predictions).items():
            self._metrics.predictions.labels(source, reason).inc(count)
        sample = decisions.predictions[:: len(decisions.predictions) // 32 + 1]
        for prediction in sample:
            self._metrics.latency_seconds.labels("student").observe(max(now - times[prediction.id], 0))
