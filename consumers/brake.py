"""Says when the teacher may be called: rate limits, back-off, and outages."""

import logging

from pipeline.settings.teacher import TeacherSettings
from pipeline.teachers.base import Attempt

FAILURES_IN_A_ROW = 8
LONGEST_BACKOFF = 60
log = logging.getLogger(__name__)


class Brake:
    """At the start and after an outage, one call goes ahead alone to find out whether the teacher works."""

    def __init__(self, settings: TeacherSettings) -> None:
        self._concurrency = settings.concurrency
        self._spacing = 60 / settings.calls_per_minute if settings.calls_per_minute else 0
        self._failures, self._backoffs, self._probing = 0, 0, True
        self.until = self._next_slot = 0.0
        self.fault = ""
        """What only an operator can mend. While it stands, requests do not wait."""

    def allowance(self, now: float, calling: int) -> int:
        if now < max(self.until, self._next_slot):
            return 0
        room = (1 if self._probing else self._concurrency) - calling
        return min(room, int(0.05 / self._spacing) + 1) if self._spacing else room

    def started(self, calls: int, now: float) -> None:
        self._next_slot = max(self._next_slot, now - 0.05) + calls * self._spacing

    def note(self, attempt: Attempt, now: float) -> None:
        if attempt.remedy == "adapted":
            return
        if attempt.remedy == "none":
            if self.fault or self._failures >= FAILURES_IN_A_ROW:
                log.info("the teacher is answering again")
            self._failures, self._backoffs, self._probing, self.fault = 0, 0, False, ""
            return
        self._failures += 1
        down = attempt.remedy == "operator" or self._failures >= FAILURES_IN_A_ROW
        self._probing |= down
        if attempt.remedy == "operator":
            self.fault = attempt.detail
        if attempt.wait:
            self.until = max(self.until, now + attempt.wait)
        elif (down or attempt.remedy == "wait") and now >= self.until:
            self.until, self._backoffs = now + min(2**self._backoffs, LONGEST_BACKOFF), min(self._backoffs + 1, 10)
            if down:
                log.error("the teacher is unavailable (%s); trying again in %.0f s", attempt.detail, self.until - now)
