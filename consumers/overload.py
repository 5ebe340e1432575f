"""Load shedding: how hard an agent avoids its costly tiers, from how far it has fallen behind."""

import math

CALM_SECONDS, WORST_SECONDS = 30, 150
"""Shedding starts when the backlog has grown by this much work for all tiers, and is full at the second figure."""
SMOOTHING_SECONDS = 3


class Overload:
    """Only growth counts. A backlog that was there at the start, and shrinks, is history and not overload."""

    def __init__(self) -> None:
        self.shedding = 0.0
        self._seconds_an_event = 0.0
        self._least_lag = math.inf

    def update(self, lag: int, events: int, seconds: float) -> None:
        """After a batch of `events` that took `seconds`, with `lag` events still waiting."""
        step = 1 - math.exp(-min(seconds, 1) / SMOOTHING_SECONDS)
        if events and not self.shedding:
            weight = max(step, 0.1) if self._seconds_an_event else 1
            self._seconds_an_event += weight * (seconds / events - self._seconds_an_event)
        self._least_lag = min(self._least_lag, lag)
        backlog = (lag - self._least_lag) * self._seconds_an_event
        wanted = min(max(backlog - CALM_SECONDS, 0) / (WORST_SECONDS - CALM_SECONDS), 1)
        self.shedding = min(self.shedding + step * (wanted - self.shedding), wanted)
