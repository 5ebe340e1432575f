"""Reads a topic from a chosen point, outside any consumer group."""

import logging
import time
from collections.abc import Iterable, Iterator
from contextlib import closing
from typing import TypeVar

import msgspec
from confluent_kafka import KafkaException, Message, TopicPartition

from pipeline.errors import UserError
from pipeline.streaming.clients import make_consumer, poll_batch
from pipeline.streaming.topics import group
from pipeline.task import Task

T = TypeVar("T")
Bounds = dict[int, tuple[int, int]]
log = logging.getLogger(__name__)


def decoded(messages: Iterable[Message], kind: type[T]) -> list[T]:
    """The records of this kind. Anything else on the topic is logged and passed over."""
    records, decode = [], msgspec.json.Decoder(kind).decode
    for message in messages:
        try:
            records.append(decode(message.value() or b""))
        except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
            log.warning("skipped offset %s of %s: %s", message.offset(), message.topic(), error)
    return records


class Follower:
    def __init__(self, task: Task, topic: str) -> None:
        self.topic, self._consumer = topic, make_consumer(task, group(task, "reader"))
        self._task = task
        self._next: dict[int, int] = {}

    def bounds(self) -> Bounds:
        """Each partition's first offset and next offset. Blocks through an outage."""
        while True:
            try:
                partitions = self._consumer.list_topics(self.topic, timeout=5).topics[self.topic].partitions
                ends = self._consumer.get_watermark_offsets
                return {p: ends(TopicPartition(self.topic, p), timeout=5) for p in partitions or [0]}
            except KafkaException as error:
                if "AUTHORIZATION" in error.args[0].name():
                    raise UserError(f"Kafka does not allow reading {self.topic}") from None
                log.warning("waiting for %s: %s", self.topic, error.args[0].str())
                time.sleep(0.3)

    def committed(self, role: str) -> dict[int, int]:
        """Where a role's consumer group stands, on the partitions for which it has committed."""
        with closing(make_consumer(self._task, group(self._task, role))) as member:
            try:
                places = member.committed([TopicPartition(self.topic, p) for p in self.bounds()], timeout=30)
            except KafkaException as error:
                raise UserError(f"cannot read the group {group(self._task, role)}: {error.args[0].str()}") from None
        return {place.partition: place.offset for place in places if place.offset >= 0}

    def written(self) -> int:
        """How many messages the topic has ever had."""
        return sum(high for _, high in self.bounds().values())

    def start(self, back: int | None = None, offset: int = 0) -> "Follower":
        """Go to `offset` in each partition, or to `back` messages before its end."""
        self._go(self.bounds(), back, offset)
        return self

    def history(self, back: int | None = None) -> Iterator[Message]:
        """`start` and then `catch_up`, but asking for the ends only once: the question would wait behind a fetch."""
        bounds = self.bounds()
        self._go(bounds, back, 0)
        return self._read_up_to(bounds)

    def _go(self, bounds: Bounds, back: int | None, offset: int) -> None:
        self._next = {p: max(low, offset if back is None else high - back) for p, (low, high) in bounds.items()}
        self._consumer.assign([TopicPartition(self.topic, p, at) for p, at in self._next.items()])

    def poll(self, timeout: float = 0, limit: int = 2000) -> list[Message]:
        messages = poll_batch(self._consumer, timeout, limit)
        self._next |= {message.partition() or 0: (message.offset() or 0) + 1 for message in messages}
        return messages

    def catch_up(self) -> Iterator[Message]:
        """Everything written so far. Only for topics that are written outside transactions."""
        return self._read_up_to(self.bounds())

    def _read_up_to(self, bounds: Bounds) -> Iterator[Message]:
        for partition, (_, high) in bounds.items():
            while self._next.get(partition, high) < high:
                yield from self.poll(0.1)

    def fetch(self, partition: int, offset: int) -> Message | None:
        """One message, if the topic still has it."""
        self._consumer.assign([TopicPartition(self.topic, partition, offset)])
        found = poll_batch(self._consumer, 5, 1)
        self._consumer.unassign()
        return next((message for message in found if message.offset() == offset), None)

    def close(self) -> None:
        self._consumer.close()
