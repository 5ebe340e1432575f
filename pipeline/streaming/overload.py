"""How hard an agent avoids its costly tiers, from how long its backlog would take."""

import math

CALM_SECONDS, WORST_SECONDS = 30, 150
"""Haste starts when the backlog is this much work for all tiers, and is full at the second figure."""
SMOOTHING_SECONDS = 3


class Overload:
    def __init__(self) -> None:
        self.haste = self._seconds_an_event = 0.0

    def update(self, lag: int, events: int, seconds: float) -> None:
        """After a batch of `events` that took `seconds`, with `lag` events still waiting."""
        step = 1 - math.exp(-min(seconds, 1) / SMOOTHING_SECONDS)
        if not self.haste:
            self._seconds_an_event += max(step, 0.1) * (seconds / events - self._seconds_an_event)
        backlog = lag * self._seconds_an_event
        wanted = min(max(backlog - CALM_SECONDS, 0) / (WORST_SECONDS - CALM_SECONDS), 1)
        self.haste = min(self.haste + step * (wanted - self.haste), wanted)
