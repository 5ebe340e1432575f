"""Keeps a young student from racing through a backlog before the teacher's first labels have come."""

from collections.abc import Iterable, Sequence

from driftcache.common.records import Place
from driftcache.runtime.ports import Message
from driftcache.selection.budget import TOTAL, Totals

LEAST_TURN, MOST_TURN, TURN_SHARE = 16, 4000, 0.03
LEAST_OWED, OWED_SHARE = 4, 0.25
LONGEST_WAIT = 30
"""In seconds, for an answer that may never come."""
LEARNING_SECONDS = 0.7
"""About how long a label takes to reach the serving model."""


def turn_size(totals: Totals) -> int:
    """Texts go in a few at a time at first, when each label matters most, and later in a share of all so far."""
    return int(min(max(TURN_SHARE * totals.events[TOTAL], LEAST_TURN), MOST_TURN))


def worth_waiting_for(owed: int, totals: Totals) -> bool:
    """Whether the labels that the teacher owes are a good part of all that the student will then know."""
    return owed > max(OWED_SHARE * totals.calls[TOTAL], LEAST_OWED)


class Backfill:
    """Events from before the agent's start are history. Nobody waits for them by the second, so they can wait."""

    def __init__(self, started_at: float, totals: Totals) -> None:
        self._started_at = started_at
        self._totals = totals
        self._in_history = False
        self._owed: dict[Place, float] = {}
        """Until when each request's label is waited for."""

    def committed(self, messages: Sequence[Message], requests: Iterable[Place], now: float) -> None:
        if messages:
            self._in_history = max(message.timestamp for message in messages) < self._started_at
        self._owed = self._owed | dict.fromkeys(requests, now + LONGEST_WAIT) if self._in_history else {}

    def answered(self, place: Place, now: float) -> None:
        if place in self._owed:
            self._owed[place] = now + LEARNING_SECONDS

    def limit(self, batch_size: int, now: float) -> int:
        """How many events to take next. 0 means to wait for the teacher."""
        self._owed = {place: until for place, until in self._owed.items() if now < until}
        if not self._in_history:
            return batch_size
        return 0 if worth_waiting_for(len(self._owed), self._totals) else min(batch_size, turn_size(self._totals))
