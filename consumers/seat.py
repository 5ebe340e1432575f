"""One active process for a role, with any number of standbys."""

import logging

from confluent_kafka import Consumer, KafkaException, Message, TopicPartition

from pipeline.streaming.clients import make_consumer, poll_batch
from pipeline.streaming.role import Role
from pipeline.streaming.topics import group

log = logging.getLogger(__name__)


class Seat:
    """Whoever the consumer group gives partition 0 of `topic` holds the seat."""

    def __init__(self, role: Role, name: str, topic: str, reads: bool = True) -> None:
        self.held = False
        self.term = 0
        """Goes up each time the seat is taken. State from an earlier term may be out of date."""
        self._role, self._topic, self._reads = role, topic, reads
        self._consumer = make_consumer(role.task, group(role.task, name))
        self._consumer.subscribe([topic], on_assign=self._assigned, on_revoke=self._left, on_lost=self._left)

    def _assigned(self, consumer: Consumer, partitions: list[TopicPartition]) -> None:
        if not self._reads:
            consumer.assign(partitions)
            consumer.pause(partitions)
        self.held = any(partition.partition == 0 for partition in partitions)
        self.term += self.held
        log.info("active" if self.held else "standing by")
        self._role.ready()

    def _left(self, *_: object) -> None:
        self.held = False

    def poll(self, timeout: float, limit: int = 2000) -> list[Message]:
        messages = poll_batch(self._consumer, timeout, limit)
        return messages if self.held else []

    def commit(self, offset: int) -> None:
        """A commit that fails only means that some messages are read again."""
        try:
            self._consumer.commit(offsets=[TopicPartition(self._topic, 0, offset)], asynchronous=True)
        except KafkaException as error:
            log.warning("commit failed: %s", error.args[0].str())

    def close(self) -> None:
        self._consumer.close()
