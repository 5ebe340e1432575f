"""Turns requests into outcomes, with several teacher calls at once, each paid for before it is made."""

import queue
import threading
from collections import deque
from collections.abc import Callable

from pipeline.records import BUDGET_EXHAUSTED, LATE, Outcome, Request
from pipeline.teachers.base import Teacher


class Dispatcher:
    """Requests are known by their ticket, which is their offset."""

    def __init__(self, teacher: Teacher, reserve: Callable[[int, float], int]) -> None:
        self._teacher, self._reserve, self._settings = teacher, reserve, teacher.settings
        self._waiting: deque[tuple[int, Request]] = deque()
        self._calling: dict[int, Request] = {}
        self._jobs: queue.SimpleQueue[tuple[int, Request]] = queue.SimpleQueue()
        self._results: queue.SimpleQueue[tuple[int, Outcome]] = queue.SimpleQueue()
        for _ in range(self._settings.concurrency):
            threading.Thread(target=self._work, daemon=True).start()

    def __len__(self) -> int:
        return len(self._waiting) + len(self._calling)

    def _work(self) -> None:
        while True:
            ticket, request = self._jobs.get()
            self._results.put((ticket, self._teacher.ask(request)))

    def submit(self, ticket: int, request: Request) -> None:
        self._waiting.append((ticket, request))

    def drop_waiting(self) -> None:
        self._waiting.clear()

    def step(self, now: float, wait: float) -> list[tuple[int, Outcome]]:
        """Start what can be started, and wait up to `wait` seconds for something to end."""
        ended = self._expire(now)
        starting = min(self._settings.concurrency - len(self._calling), len(self._waiting))
        granted = self._reserve(starting, now) if starting > 0 else 0
        for index in range(starting):
            ticket, request = self._waiting.popleft()
            if index < granted:
                self._calling[ticket] = request
                self._jobs.put((ticket, request))
            else:
                ended.append((ticket, Outcome(request, BUDGET_EXHAUSTED)))
        try:
            while self._calling:
                ticket, outcome = self._results.get(timeout=0 if ended else wait)
                if self._calling.pop(ticket, None):
                    ended.append((ticket, outcome))
        except queue.Empty:
            pass
        return ended

    def _expire(self, now: float) -> list[tuple[int, Outcome]]:
        oldest, late = now - self._settings.deadline, []
        while self._waiting and self._waiting[0][1].asked_at < oldest:
            ticket, request = self._waiting.popleft()
            late.append((ticket, Outcome(request, LATE)))
        stuck = [ticket for ticket, request in self._calling.items() if request.asked_at < oldest]
        return late + [(ticket, Outcome(self._calling.pop(ticket), LATE, calls=1)) for ticket in stuck]
