"""Turns requests into outcomes, with several teacher calls at once, each paid for before it is made."""

import logging
import queue
import threading
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Protocol

from consumers.brake import Brake
from pipeline import records
from pipeline.records import Outcome, Request
from pipeline.repeats import Repeats
from pipeline.teachers.base import Attempt, Teacher

RETRY_SECONDS = 0.25
log = logging.getLogger(__name__)


class Funds(Protocol):
    def reserve(self, costs: list[float], now: float) -> int: ...

    def settle(self, calls: int, money: float, reserved_at: float) -> None: ...


@dataclass(eq=False)
class _Job:
    """One text, and every request that waits for its answer. The first request pays."""

    key: int
    requests: list[tuple[int, Request]]
    last: Attempt = field(default_factory=lambda: Attempt(reason=records.LATE))
    calls: int = 0
    failures: int = 0
    cost: float = 0
    reserved: float = 0
    started_at: float = 0
    not_before: float = 0

    @property
    def request(self) -> Request:
        return self.requests[0][1]


class Dispatcher:
    """Requests are known by their ticket, which is their offset. Only `teacher.attempt` runs on other threads."""

    def __init__(self, teacher: Teacher, funds: Funds, on_attempt: Callable[[Attempt, float], object]) -> None:
        self._teacher, self._funds, self._settings, self._on_attempt = teacher, funds, teacher.settings, on_attempt
        self.brake, self.repeats = Brake(teacher.settings), Repeats(teacher.task)
        self._jobs: dict[int, _Job] = {}
        self._waiting: deque[_Job] = deque()
        self._retrying: list[_Job] = []
        self._calling: set[_Job] = set()
        self._results: queue.SimpleQueue[tuple[_Job, Attempt]] = queue.SimpleQueue()
        self._ended: list[tuple[int, Outcome]] = []

    def __len__(self) -> int:
        return len(self._jobs) + len(self._ended)

    def submit(self, ticket: int, request: Request) -> None:
        key = self.repeats.key(request.student.id, request.text)
        if known := self.repeats.find(request.student.id, request.text):
            self._ended.append((ticket, Outcome(request, records.REPEAT, {known[0]: known[1]})))
        elif key in self._jobs:
            self._jobs[key].requests.append((ticket, request))
        else:
            self._jobs[key] = _Job(key, [(ticket, request)])
            self._waiting.append(self._jobs[key])

    def drop_waiting(self) -> None:
        """They are not committed, so whoever takes over will read them again."""
        for job in [*self._waiting, *self._retrying]:
            del self._jobs[job.key]
        self._waiting, self._retrying = deque(), []

    def step(self, now: float, wait: float) -> list[tuple[int, Outcome]]:
        """Start what can be started, and wait up to `wait` seconds for something to end."""
        self._waiting.extendleft(job for job in self._retrying if job.not_before <= now)
        self._retrying = [job for job in self._retrying if job.not_before > now]
        self._expire(now)
        self._start(now)
        try:
            while self._jobs:
                job, attempt = self._results.get(timeout=0 if self._ended else wait)
                wait = 0
                if job in self._calling:
                    self._conclude(job, attempt, time.time())
        except queue.Empty:
            pass
        ended, self._ended = self._ended, []
        return ended

    def _expire(self, now: float) -> None:
        """A request that cannot be started before its deadline gets the student's answer at once."""
        deadline, brake = self._settings.deadline, self.brake
        while self._waiting:
            due = self._waiting[0].request.asked_at + deadline
            if due > max(now, brake.until) and not (brake.fault and now < brake.until):
                break
            self._end(self._waiting.popleft(), records.UNAVAILABLE if brake.until > now else records.LATE)
        for job in [job for job in self._calling if job.request.asked_at + deadline < now]:
            self._conclude(job, Attempt(reason=records.LATE, detail="no answer by the deadline", remedy="retry"), now)

    def _start(self, now: float) -> None:
        count = min(self.brake.allowance(now, len(self._calling)), len(self._waiting))
        if count <= 0:
            return
        jobs = [self._waiting.popleft() for _ in range(count)]
        costs = [self._teacher.most_cost(job.request.text) for job in jobs]
        granted = self._funds.reserve(costs, now)
        if granted:
            self.brake.started(granted, now)
        for job, cost in zip(jobs[:granted], costs, strict=False):
            job.reserved, job.started_at = cost, now
            self._calling.add(job)
            threading.Thread(target=self._call, args=(job,), daemon=True).start()
        if any(job.reserved for job in self._calling):
            # What the calls in flight give back may yet pay for these.
            self._waiting.extendleft(reversed(jobs[granted:]))
            return
        for job in jobs[granted:]:
            self._end(job, records.BUDGET_EXHAUSTED)

    def _call(self, job: _Job) -> None:
        self._results.put((job, self._teacher.attempt(job.request)))

    def _conclude(self, job: _Job, attempt: Attempt, now: float) -> None:
        self._calling.remove(job)
        if attempt.cost is None:
            attempt.cost = job.reserved * attempt.reached_server
        self._funds.settle(attempt.reached_server - 1, attempt.cost - job.reserved, job.started_at)
        self.brake.note(attempt, now)
        self._on_attempt(attempt, now - job.started_at)
        if attempt.detail:
            log.warning("%s for event %r: %s", attempt.reason, job.request.student.id, attempt.detail)
        job.last, job.calls, job.cost = attempt, job.calls + attempt.reached_server, job.cost + attempt.cost
        job.failures += attempt.remedy != "adapted"
        again = attempt.remedy in ("retry", "wait", "adapted") and attempt.reason != records.LATE
        if again and job.failures < self._settings.attempts:
            job.not_before = now + RETRY_SECONDS * (2**job.failures - 1)
            self._retrying.append(job)
        else:
            self._end(job, attempt.reason)

    def _end(self, job: _Job, reason: str) -> None:
        del self._jobs[job.key]
        job.last.reason = reason
        (ticket, request), *others = job.requests
        outcome = self._teacher.outcome(request, job.last, job.calls, job.cost)
        self.repeats.note(outcome)
        shared = records.REPEAT if outcome.probabilities else reason
        self._ended += [(ticket, outcome), *((t, Outcome(r, shared, outcome.probabilities)) for t, r in others)]
