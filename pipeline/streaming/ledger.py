"""The budget ledger: a hard cap that needs neither a lock nor a single writer.

Each teacher process keeps its own running totals under its own key, on a compacted topic. To spend, it
first writes its raised totals, then reads the topic up to that write and adds up everyone's. Of two
processes that race, the later write always sees the earlier, so together they cannot pass the cap.
"""

import calendar
import math
import uuid
from datetime import UTC, datetime
from typing import Literal

import msgspec
from confluent_kafka import Message

from pipeline.errors import UserError
from pipeline.streaming.clients import Outbox, encode
from pipeline.streaming.follower import Follower
from pipeline.streaming.topics import Topics
from pipeline.task import Task

HEAD_START = 0.1
"""Agents may run this share of a period's cap ahead of an even pace."""


class Entry(msgspec.Struct):
    calls: dict[str, int]
    """By window, such as `total` or `day 2027-01-31`."""
    first_event: int
    """How many messages of the events topic came before the first one that this task read."""
    writes: int = 0
    format: Literal[1] = 1


def windows(now: float) -> dict[str, tuple[str, float]]:
    """For each period, the name of the UTC window that holds `now`, and the share of it that has passed."""
    at = datetime.fromtimestamp(now, UTC)
    day, days = now % 86_400 / 86_400, calendar.monthrange(at.year, at.month)[1]
    return {
        "total": ("total", 1),
        "hour": (f"hour {at:%Y-%m-%dT%H}", now % 3600 / 3600),
        "day": (f"day {at:%Y-%m-%d}", day),
        "month": (f"month {at:%Y-%m}", (at.day - 1 + day) / days),
    }


class Ledger:
    """A view of what has been spent."""

    def __init__(self, task: Task) -> None:
        self.budget, self._entries = task.budget, dict[bytes | None, Entry]()
        self._log = Follower(task, Topics.of(task).ledger).start()
        self.catch_up()

    def catch_up(self) -> None:
        self._read(list(self._log.catch_up()))

    def poll(self) -> None:
        self._read(self._log.poll())

    def _read(self, messages: list[Message]) -> None:
        for key, value in {message.key(): message.value() for message in messages}.items():
            try:
                self._entries[key] = msgspec.json.decode(value or b"", type=Entry)
            except msgspec.DecodeError as error:
                raise UserError(f"{self._log.topic} holds an entry that this release cannot read: {error}") from None

    def spent(self, window: str) -> int:
        return sum(entry.calls.get(window, 0) for entry in self._entries.values())

    def left(self, now: float, head_start: float = 1) -> float:
        """Calls that the caps still allow or, with a smaller `head_start`, that an even pace does."""
        current, left = windows(now), math.inf
        for period, cap in self.budget.caps.items():
            window, passed = current[period]
            left = min(left, math.ceil(cap * min(passed + head_start, 1)) - self.spent(window))
        return left


class Purse(Ledger):
    """A ledger that this process can spend from."""

    def __init__(self, task: Task) -> None:
        super().__init__(task)
        self._outbox, self._key = Outbox(task), uuid.uuid4().hex.encode()
        self._events = Follower(task, Topics.of(task).events)
        first = sum(low for low, _ in self._events.bounds().values())
        self._own = Entry({}, min((entry.first_event for entry in self._entries.values()), default=first))
        self._earned = 0

    def reserve(self, calls: int, now: float) -> int:
        """Blocks until the calls granted are on record. A crash after this wastes them; it never repeats them."""
        granted = int(max(min(calls, self._allowed(calls, now)), 0))
        if granted:
            self._write(granted, now)
            if (excess := int(min(max(-self._allowed(0, now), 0), granted))) > 0:
                self._write(-excess, now)
                granted -= excess
        return granted

    def _allowed(self, wanted: int, now: float) -> float:
        if self.budget.share is None:
            return self.left(now)
        if self._earned < self.spent("total") + wanted:
            self._earned = int(self.budget.share * (self._events.written() - self._own.first_event) + 1e-9)
        return min(self.left(now), self._earned - self.spent("total"))

    def _write(self, calls: int, now: float) -> None:
        self._own.calls = {name: self._own.calls.get(name, 0) + calls for name, _ in windows(now).values()}
        self._own.writes += 1
        self._outbox.send(self._log.topic, encode(self._own), self._key, partition=0)
        self._outbox.flush()
        while self._entries.get(self._key) != self._own:
            self._read(self._log.poll(0.1))
