"""The budget ledger: a hard cap that needs neither a lock nor a single writer.

Each teacher process keeps its own running totals under its own key, on a compacted topic. To spend, it
first writes its raised totals, then reads the topic up to that write and adds up everyone's. Of two
processes that race, the later write always sees the earlier, so together they cannot pass the cap.
"""

import calendar
import itertools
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
FIRST_CALLS = 400
"""What a budget in money is taken to afford, until a call has shown its price."""
KEPT_WINDOWS = 8


class Entry(msgspec.Struct):
    calls: dict[str, int]
    """By window, such as `total` or `day 2027-01-31`."""
    first_event: int
    """How many messages of the events topic came before the first one that this task read."""
    money: dict[str, float] = {}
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
        self.caps = {"calls": task.budget.caps, "money": task.budget.money_caps}
        self._log = Follower(task, Topics.of(task).ledger)
        self._read(list(self._log.history()))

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

    def spent(self, window: str, unit: str = "calls") -> float:
        return sum(getattr(entry, unit).get(window, 0) for entry in self._entries.values())

    def left(self, now: float, unit: str, head_start: float = 1) -> float:
        """What the caps still allow or, with a smaller `head_start`, what an even pace does."""
        current, left = windows(now), math.inf
        for period, cap in self.caps[unit].items():
            window, passed = current[period]
            left = min(left, cap * min(passed + head_start, 1) - self.spent(window, unit))
        return left

    def available(self, now: float, head_start: float = HEAD_START) -> float:
        """About how many calls agents may ask for now. Money is turned into calls at the price paid so far."""
        calls, money, paid = (
            self.left(now, "calls", head_start),
            self.left(now, "money", head_start),
            self.spent("total", "money"),
        )
        affordable = money * self.spent("total") / paid if paid > 0 else FIRST_CALLS * (money > 0)
        return max(min(calls, math.inf if math.isinf(money) else affordable), 0)


class Purse(Ledger):
    """A ledger that this process can spend from."""

    def __init__(self, task: Task) -> None:
        super().__init__(task)
        self._outbox, self._key = Outbox(task), uuid.uuid4().hex.encode()
        self._events = Follower(task, Topics.of(task).events)
        first = sum(high if task.input.skips_history else low for low, high in self._events.bounds().values())
        self._own = Entry({}, min((entry.first_event for entry in self._entries.values()), default=first))
        self._earned, self._unwritten = 0, False

    def reserve(self, costs: list[float], now: float) -> int:
        """How many of these calls may be made. It blocks until they are on record.

        A crash after this wastes the reservation; nothing can spend it twice.
        """
        granted = self._fitting(costs, now, 0)
        if granted < len(costs) and self._unwritten:
            self._write()
            granted = self._fitting(costs, now, 0)
        if granted:
            self._book(costs[:granted], now, 1)
            self._write()
            if (kept := self._fitting(costs[:granted], now, granted)) < granted:
                self._book(costs[kept:granted], now, -1)
                self._write()
            return kept
        return 0

    def settle(self, calls: int, money: float, reserved_at: float) -> None:
        """Correct a reservation. An overrun is written at once; a refund can wait."""
        for name, _ in windows(reserved_at).values():
            if name in self._own.calls:
                self._own.calls[name] += calls
                self._own.money[name] += money
        self._unwritten |= bool(calls or money)
        if money > 0:
            self._write()

    def write_settlements(self) -> None:
        if self._unwritten:
            self._write()

    def _fitting(self, costs: list[float], now: float, booked: int) -> int:
        """How many of the calls fit under every cap, where the first `booked` are on the ledger already."""
        calls = self.left(now, "calls")
        if self.budget.share is not None:
            if self._earned < self.spent("total") + len(costs) - booked:
                self._earned = int(self.budget.share * (self._events.written() - self._own.first_event) + 1e-9)
            calls = min(calls, self._earned - self.spent("total"))
        money = self.left(now, "money") + sum(costs[:booked])
        return sum(n <= calls + booked and total <= money for n, total in enumerate(itertools.accumulate(costs), 1))

    def _book(self, costs: list[float], now: float, sign: int) -> None:
        """The entry keeps its latest windows, so that it stays small and a clock set back finds its own."""
        own = self._own
        for name, _ in windows(now).values():
            own.calls[name] = own.calls.pop(name, 0) + sign * len(costs)
            own.money[name] = own.money.get(name, 0) + sign * sum(costs)
        for name in list(own.calls)[:-KEPT_WINDOWS]:
            del own.calls[name], own.money[name]

    def _write(self) -> None:
        self._own.writes += 1
        self._outbox.send(self._log.topic, encode(self._own), self._key, partition=0)
        self._outbox.flush()
        while self._key not in self._entries or self._entries[self._key].writes < self._own.writes:
            self._read(self._log.poll(0.1))
        self._unwritten = False
