"""The teacher role: every request ends in a prediction, within the budget."""

import time
from contextlib import closing

from confluent_kafka import Message

from consumers.dispatch import Dispatcher
from consumers.seat import Seat
from pipeline.records import Outcome, Request
from pipeline.streaming.clients import Outbox, encode
from pipeline.streaming.follower import decoded
from pipeline.streaming.history import TeacherAlarms, recall_answers
from pipeline.streaming.ledger import Purse, windows
from pipeline.streaming.role import Role
from pipeline.streaming.topics import Topics
from pipeline.teachers import make_teacher
from pipeline.teachers.base import Attempt

MAX_QUEUE = 5000
UPKEEP_SECONDS = 0.2


def run_teacher(role: Role) -> None:
    desk = _Desk(role)
    with closing(desk.seat):
        while not role.stop.is_set():
            desk.take_requests()
            desk.deliver()
        while len(desk.dispatcher):
            desk.dispatcher.drop_waiting()
            desk.deliver()
        desk.upkeep()


class _Desk:
    def __init__(self, role: Role) -> None:
        task = role.task
        self._task, self._topics, self._metrics = task, Topics.of(task), role.metrics
        teacher = make_teacher(task)
        self._purse, self._outbox, self._alarms = Purse(task), Outbox(task), TeacherAlarms(task)
        self.dispatcher = Dispatcher(teacher, self._purse, self._count_attempt)
        self.seat = Seat(role, "teacher", self._topics.teacher_requests)
        self._open: dict[int, Message] = {}
        self._next = self._term = 0
        self._upkeep_at = 0.0

    def take_requests(self) -> None:
        if len(self._open) >= MAX_QUEUE:
            return
        messages = self.seat.poll(0 if len(self.dispatcher) else 0.1)
        if not self.seat.held or self._term != self.seat.term:
            self.dispatcher.drop_waiting()
            self._open, self._next = {}, 0
        if self._term != self.seat.term:
            self._term = self.seat.term
            recall_answers(self._task, self.dispatcher.repeats)
        for message in messages:
            offset = message.offset() or 0
            self._next = offset + 1
            for request in decoded([message], Request):
                self._open[offset] = message
                self.dispatcher.submit(offset, request)

    def deliver(self) -> None:
        """Outputs first, then the commit, which never passes a request that is still open."""
        ended = self.dispatcher.step(time.time(), wait=0.01)
        for offset, outcome in ended:
            self._outbox.send(self._topics.teacher_labels, encode(outcome), partition=0)
            if message := self._open.pop(offset, None):
                self._answer(message, outcome)
        if ended:
            self._outbox.flush()
            if self.seat.held and self._next:
                self.seat.commit(min(self._open, default=self._next))
        if time.monotonic() >= self._upkeep_at:
            self.upkeep()

    def _answer(self, message: Message, outcome: Outcome) -> None:
        """A request carries its event's key and headers."""
        prediction, request = outcome.prediction(), outcome.request
        self._outbox.send(self._topics.predictions, encode(prediction), message.key(), headers=message.headers() or [])
        self._metrics.count_predictions([prediction])
        self._metrics.latency_seconds.labels("teacher").observe(max(time.time() - request.event_time, 0))
        if self._task.shadow and outcome.label:
            agreed = "agreed" if outcome.label == request.student.label else "disagreed"
            self._metrics.shadow_answers.labels(agreed if request.shadow else "needed").inc()

    def _count_attempt(self, attempt: Attempt, seconds: float) -> None:
        result = "label" if attempt.probabilities else attempt.reason.removeprefix("teacher_")
        self._metrics.teacher_calls.labels(result if attempt.reached_server else "unreachable").inc()
        self._metrics.teacher_cost.inc(attempt.cost or 0)
        self._metrics.teacher_call_seconds.observe(seconds)

    def upkeep(self) -> None:
        metrics, purse, now = self._metrics, self._purse, time.time()
        self._upkeep_at = time.monotonic() + UPKEEP_SECONDS
        purse.write_settlements()
        purse.poll()
        if self._alarms.poll():
            self.dispatcher.repeats.forget_the_teachers()
        metrics.teacher_queue_requests.set(len(self._open))
        metrics.teacher_paused.set(self.dispatcher.brake.until > now)
        for period, (window, passed) in windows(now).items():
            metrics.budget_period_elapsed_ratio.labels(period).set(passed)
            for unit, caps in purse.caps.items():
                metrics.budget_spent.labels(period, unit).set(purse.spent(window, unit))
                if period in caps:
                    metrics.budget_limit.labels(period, unit).set(caps[period])
