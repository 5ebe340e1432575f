"""While no teacher role runs, an agent gives each deferred event the student's answer at its deadline."""

import logging

from driftcache.common.records import UNAVAILABLE, Outcome
from driftcache.consumers.metrics import Metrics
from driftcache.consumers.requests import RequestQueue
from driftcache.runtime.codec import message_of
from driftcache.runtime.ledger import SILENT_SECONDS
from driftcache.runtime.ledger_writer import LedgerWriter
from driftcache.runtime.ports import Ports
from driftcache.runtime.topics import Topics
from driftcache.task.file import Task

PATIENCE = 60
log = logging.getLogger(__name__)


class StandIn:
    """It joins the teacher role's own consumer group, so the two can never both answer a request."""

    def __init__(self, task: Task, ports: Ports, ledger: LedgerWriter, metrics: Metrics) -> None:
        self._task = task
        self._ports = ports
        self._ledger = ledger
        self._metrics = metrics
        self._queue: RequestQueue | None = None
        self._teacher_seen_at = ports.clock()

    @property
    def attended(self) -> bool:
        """Whether a teacher role may yet answer a new request. One that is only restarting gets a deadline's grace."""
        return self._ports.clock() - self._teacher_seen_at < self._task.teacher.deadline

    def step(self) -> None:
        now, deadline = self._ports.clock(), self._task.teacher.deadline
        if any(entry.role == "teacher" for entry in self._ledger.running(now).values()):
            self._teacher_seen_at = now
            return self.close()
        if not self._queue:
            if now - self._teacher_seen_at < min(SILENT_SECONDS, deadline / 2):
                return None
            log.warning("no teacher role is running, so deferred events get the student's answer at their deadline")
            self._queue = RequestQueue(self._task, self._ports, self._ledger, metrics=self._metrics, patience=PATIENCE)
        self._queue.poll(0)
        due = [
            (ticket, Outcome.of(request, UNAVAILABLE))
            for ticket, (_, request) in self._queue.open.items()
            if request.asked_at + deadline <= now
        ]
        if due:
            self._ports.stream.append([message_of(Topics.of(self._task).teacher_labels, outcome) for _, outcome in due])
        self._queue.finish(due)
        return self._queue.report()

    def close(self) -> None:
        if self._queue:
            self._queue.close()
            self._queue = self._ledger.own.supply = None
