"""Spreads a budget over a stream. The ledger enforces it across processes; this paces one agent."""

import math
from dataclasses import dataclass, replace

import numpy as np

from pipeline.arrays import Array
from pipeline.settings.budget import Budget

HORIZON = 400
"""Spending that is ahead or behind is evened out over about this many events."""
RESERVE_EVENTS = 800
"""The reserve is what this many events earn. An endless stream saves it up; a finite one borrows it."""
RESERVE_SHARE = 0.2
"""The share of earnings that refills the reserve."""
DEFAULT_SHARE = 0.1
MAX_SAVED_EVENTS = 5000
"""An endless stream saves up unspent calls for at most this many events."""


@dataclass(frozen=True)
class Pace:
    rate: float
    """The share of the next events that the budget affords."""
    calls_left: float
    events_left: float
    seen: int
    behind: float
    """How many calls fewer than an even pace have been made."""

    def scaled(self, factor: float) -> "Pace":
        return replace(self, rate=self.rate * factor)


class Pacer:
    """Each event earns a fraction of a call, so the paces of any number of agents add up to the budget."""

    def __init__(self, budget: Budget) -> None:
        self.seen = self.spent = 0
        self._credit = self._held = 0.0
        """What is earned and not spent, and the part of it that the pace leaves alone."""
        self._strict_share = budget.share is not None
        self._calls = math.inf if budget.calls is None else budget.calls
        self._events = budget.events or math.inf
        rates = [] if budget.share is None else [budget.share]
        if budget.calls is not None and budget.events:
            rates.append(budget.calls / budget.events)
        self._rate = min(rates, default=1.0 if budget.calls is None else DEFAULT_SHARE)

    def pace(self, available: float) -> Pace:
        """`available` is how many calls the ledger allows right now."""
        events_left = self._events - self.seen if self.seen < self._events else math.inf
        calls_left, horizon = min(self._calls - self.spent, available), min(HORIZON, events_left)
        rate = self._rate + (self._credit - self._held) / horizon
        rate = min(rate, calls_left / horizon)
        return Pace(min(max(rate, 0), 1), calls_left, events_left, self.seen, self._credit)

    def charge(self, calls: int) -> None:
        """For retries or, below zero, for a request that cost nothing."""
        self.spent += calls
        self._credit -= calls

    def release_reserve(self) -> None:
        repayable = RESERVE_SHARE * max(self._events - self.seen, 0)
        self._held = 0 if self._strict_share else -self._rate * min(RESERVE_EVENTS, repayable)

    def grant(self, wanted: Array, available: float) -> Array:
        """Which of the wanted calls are made. Never more than `available`, or than the budget so far."""
        granted = np.zeros(len(wanted), bool)
        calls, limit = 0, min(self._calls - self.spent, available)
        for row in np.flatnonzero(wanted).tolist():
            earned = self._credit + self._rate * (row + 1) + 1e-9 if self._strict_share else math.inf
            if calls + 1 <= min(limit, earned):
                granted[row] = True
                calls += 1
        self.seen += len(wanted)
        self.spent += calls
        full = self._rate * RESERVE_EVENTS if self._strict_share else 0
        self._held = min(self._held + RESERVE_SHARE * self._rate * len(wanted), full)
        saved = self._rate * (MAX_SAVED_EVENTS if math.isinf(self._events) else self._events)
        self._credit = min(self._credit + self._rate * len(wanted) - calls, max(saved, 1))
        return granted
