"""The teacher role: every request ends in a prediction, within the budget."""

import time
from contextlib import closing

from consumers.dispatch import Dispatcher
from consumers.seat import Seat
from pipeline.records import Outcome, Request
from pipeline.streaming.clients import Outbox, encode
from pipeline.streaming.follower import decoded
from pipeline.streaming.ledger import Purse, windows
from pipeline.streaming.role import Role
from pipeline.streaming.topics import Topics
from pipeline.teachers import make_teacher

MAX_QUEUE = 5000


def run_teacher(role: Role) -> None:
    desk = _Desk(role)
    with closing(desk.seat):
        while not role.stop.is_set():
            desk.take_requests()
            desk.deliver()
        desk.dispatcher.drop_waiting()
        while len(desk.dispatcher):
            desk.deliver()


class _Desk:
    def __init__(self, role: Role) -> None:
        task = role.task
        self._topics, self._metrics = Topics.of(task), role.metrics
        teacher = make_teacher(task)
        self._purse, self._outbox = Purse(task), Outbox(task)
        self.dispatcher = Dispatcher(teacher, self._purse.reserve)
        self.seat = Seat(role, "teacher", self._topics.teacher_requests)
        self._open: set[int] = set()
        self._next = 0

    def take_requests(self) -> None:
        if len(self.dispatcher) >= MAX_QUEUE:
            return
        for message in self.seat.poll(0 if len(self.dispatcher) else 0.1):
            offset = message.offset() or 0
            self._next = offset + 1
            for request in decoded([message], Request) if offset not in self._open else []:
                self._open.add(offset)
                self.dispatcher.submit(offset, request)
        if not self.seat.held:
            self.dispatcher.drop_waiting()
            self._open.clear()

    def deliver(self) -> None:
        """Outputs first, then the commit, which never passes a request that is still open."""
        ended = self.dispatcher.step(time.time(), wait=0.01)
        for _, outcome in ended:
            self._send(outcome)
        if ended:
            self._outbox.flush()
            self._open -= {offset for offset, _ in ended}
            if self.seat.held:
                self.seat.commit(min(self._open, default=self._next))
        self._report_budget()

    def _send(self, outcome: Outcome) -> None:
        prediction = outcome.prediction()
        self._outbox.send(self._topics.teacher_labels, encode(outcome), partition=0)
        self._outbox.send(self._topics.predictions, encode(prediction), prediction.id)
        self._metrics.predictions.labels(prediction.source, prediction.reason).inc()
        self._metrics.latency_seconds.labels("teacher").observe(max(time.time() - outcome.request.event_time, 0))
        self._metrics.teacher_calls.inc(outcome.calls)

    def _report_budget(self) -> None:
        self._purse.poll()
        for period, (window, _) in windows(time.time()).items():
            self._metrics.budget_spent_calls.labels(period).set(self._purse.spent(window))
        for period, cap in self._purse.budget.caps.items():
            self._metrics.budget_limit_calls.labels(period).set(cap)
