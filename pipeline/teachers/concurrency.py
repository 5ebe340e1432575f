"""How many calls the server takes at once, found as TCP finds its congestion window."""

import math
from collections import deque

FIRST_LIMIT = 8
SMOOTHING = 0.1
"""The weight of each call in the typical latency."""
QUICK, SLOW = 0.25, 0.45
"""Shares of the time from the lowest latency to the time-out. Under one the limit rises, over the other it falls."""
STRIDE = 1.25
"""The most that the limit changes by within one call's time. Faster changes overshoot, since answers come late."""
CHANCE_REFUSAL = 10
"""A refusal after at least this many answers may be chance, and lowers nothing."""
PLATEAU_SECONDS = 15
"""After a refusal, the limit stays near what the server took for this long, and then rises ever faster (CUBIC)."""


class ConcurrencyLimit:
    """Servers show their limit in two ways: some refuse calls, and some queue them, so that each takes longer."""

    def __init__(self, most: int, timeout: float) -> None:
        self.limit = min(FIRST_LIMIT, most)
        self._most = most
        self._timeout = timeout
        self._latencies: deque[float] = deque(maxlen=50)
        self._typical = 0.0
        self._quickest = math.inf
        self._answers_since_refusal = CHANCE_REFUSAL
        self._taken = 0
        self._refused_at = -math.inf

    @property
    def capacity(self) -> float | None:
        """Calls a second, by Little's law."""
        return self.limit / max(self._typical, 1e-3) if self._latencies else None

    @property
    def longest_call(self) -> float:
        """Of late."""
        return max(self._latencies, default=2)

    def answered(self, seconds: float, calling: int, now: float, saturated: bool) -> None:
        """The call was one of `calling`, so it says little of a limit that is far from that."""
        self._latencies.append(seconds)
        self._answers_since_refusal += 1
        self._typical += (seconds - self._typical) * max(SMOOTHING, 1 / len(self._latencies))
        self._quickest = self._typical if self.limit == 1 else min(self._quickest, self._typical)
        delay = (self._typical - self._quickest) / max(self._timeout - self._quickest, self._timeout / 2)
        ceiling = self._taken + max(self._taken / 10, 1) * ((now - self._refused_at) / PLATEAU_SECONDS) ** 3
        if delay > SLOW and self.limit > calling / STRIDE:
            self.limit = max(self.limit - 1, 1)
        elif delay < QUICK and saturated and self.limit + 1 <= min(ceiling, self._most, STRIDE * calling + 1):
            self.limit += 1

    def refused(self, calling: int, now: float) -> None:
        """A rate limit or a time-out, for a call that started beside `calling` others."""
        if self._answers_since_refusal < CHANCE_REFUSAL:
            self.limit = self._taken = max(min(self.limit, calling), 1)
            self._refused_at = now
        self._answers_since_refusal = 0

    def start_afresh(self) -> None:
        """What was refused in an outage says nothing of the server that has come back."""
        self.limit = max(self.limit, min(FIRST_LIMIT, self._most))
        self._refused_at = -math.inf
