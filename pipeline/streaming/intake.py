"""Sorts an agent's records into events, tombstones and dead letters."""

from collections.abc import Sequence

from aiokafka import ConsumerRecord

from pipeline.errors import UserError
from pipeline.streaming.clients import Outbox, encode
from pipeline.streaming.events import DeadLetter, Event, EventReader
from pipeline.streaming.formats import Unreadable
from pipeline.streaming.role import Role
from pipeline.streaming.topics import Topics

JUDGED_AFTER, JUDGED_OVER = 100, 1000


class Intake:
    def __init__(self, role: Role, outbox: Outbox) -> None:
        self._reader, self._outbox, self._metrics = EventReader(role.task), outbox, role.metrics
        self._topic, self._limit = Topics.of(role.task).dead_letters, role.task.input.max_unreadable
        self._seen = self._unreadable = 0.0

    def read(self, records: Sequence[ConsumerRecord]) -> list[Event]:
        """Raises when nearly all recent events are unreadable, which is a wrong setting more often than bad data."""
        events, causes = [], []
        for record in records:
            if record.value is None:
                self._metrics.tombstones.inc()
                continue
            try:
                events.append(self._reader.read(record))
            except Unreadable as error:
                causes.append(str(error))
                self._outbox.send(self._topic, encode(DeadLetter.of(record, str(error))), partition=0)
        kept = (1 - 1 / JUDGED_OVER) ** (len(events) + len(causes))
        self._seen = kept * self._seen + len(events) + len(causes)
        self._unreadable = kept * self._unreadable + len(causes)
        if causes:
            self._metrics.dead_letters.inc(len(causes))
            if self._seen >= 0.95 * JUDGED_AFTER and self._unreadable > self._limit * self._seen + 1e-6:
                self._outbox.flush()
                raise UserError(
                    f"{self._unreadable / self._seen:.0%} of recent events are unreadable, the last because: "
                    f"{causes[-1][:300]}. Mend [input] in the task file, or set max_unreadable = 1 there to go on. "
                    f"They are in {self._topic}"
                )
        return events
