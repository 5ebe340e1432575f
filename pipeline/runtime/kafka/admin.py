"""Questions about topics and groups."""

import logging
import time
from collections.abc import Callable, Iterable
from concurrent.futures import Future
from contextlib import suppress
from typing import Any, TypeVar

from confluent_kafka import Consumer, IsolationLevel, KafkaError, KafkaException, TopicCollection, TopicPartition
from confluent_kafka.admin import AdminClient, ClusterMetadata, OffsetSpec, TopicMetadata

from driftcache.common.errors import UserError
from driftcache.runtime.kafka.clients import is_forbidden, log, make_client
from driftcache.runtime.ports import Bounds, Position
from driftcache.task.kafka import KafkaSettings

CONNECT_SECONDS = 15
REQUEST_SECONDS = 5
T = TypeVar("T")


def committed_positions(
    consumer: Consumer, topic: str, partitions: Iterable[int], incarnation: str
) -> dict[int, Position]:
    """The group's positions, less any that were taken on an earlier topic of this name."""
    try:
        places = consumer.committed([TopicPartition(topic, partition) for partition in partitions], REQUEST_SECONDS)
    except KafkaException as failure:
        if is_forbidden(failure.args[0]):
            raise UserError(f"Kafka does not allow reading our consumer group: {failure.args[0].str()}") from None
        raise
    positions = {}
    for place in places:
        if place.error:
            raise KafkaException(place.error)
        metadata, _, taken_on = (place.metadata or "").partition("@")
        if place.offset >= 0 and taken_on in ("", incarnation):
            positions[place.partition] = Position(place.offset, metadata)
    return positions


def patiently(topic: str, question: Callable[[], T]) -> T:
    """Asks until there is an answer, through any outage."""
    while True:
        try:
            return question()
        except KafkaException as failure:
            if is_forbidden(failure.args[0]):
                raise UserError(f"Kafka does not allow reading {topic}") from None
            log.warning("waiting for %s: %s", topic, failure.args[0].str())
            time.sleep(0.3)


class Admin:
    """Its questions raise `KafkaException` while the broker is away."""

    def __init__(self, kafka: KafkaSettings) -> None:
        self._broker = kafka.broker
        self._errors: list[KafkaError] = []
        quiet = logging.Logger("admin", logging.CRITICAL + 1)
        self.client: AdminClient = make_client(
            AdminClient, kafka, {"error_cb": self._errors.append, "logger": quiet, "allow.auto.create.topics": False}
        )

    def topics(self) -> dict[str, TopicMetadata]:
        """The broker's topics, or an error with librdkafka's own account of the cause."""
        deadline, cause = time.monotonic() + CONNECT_SECONDS, "no answer"
        while time.monotonic() < deadline:
            with suppress(KafkaException):
                return self.client.list_topics(timeout=2).topics
            self.client.poll(0)
            if telling := [error for error in self._errors if error.code() != KafkaError._ALL_BROKERS_DOWN]:
                cause = telling[-1].str()
                if telling[-1].code() in (KafkaError._AUTHENTICATION, KafkaError._SSL):
                    break
        raise UserError(f"cannot reach Kafka at {self._broker}: {cause}")

    def _metadata(self, topic: str) -> ClusterMetadata:
        self._serve_callbacks()
        cluster = self.client.list_topics(topic, timeout=REQUEST_SECONDS)
        if error := cluster.topics[topic].error:
            raise KafkaException(error)
        return cluster

    def _serve_callbacks(self) -> None:
        """This renews an OAuth token, and hands over errors, which would otherwise pile up."""
        self.client.poll(0)
        self._errors.clear()

    def _describe(self, topic: str) -> Future[Any]:
        self._serve_callbacks()
        return self.client.describe_topics(TopicCollection([topic]), request_timeout=REQUEST_SECONDS)[topic]

    def incarnation(self, topic: str) -> str:
        """The topic's id. Only a controller tells it, and the demo's in-memory cluster has none."""
        cluster = self._metadata(topic)
        return str(self._describe(topic).result().topic_id) if cluster.controller_id in cluster.brokers else ""

    def has_changed(self, topic: str, incarnation: str) -> bool:
        """Whether the topic is known to be another by now. An outage holds this up for a second at most."""
        with suppress(KafkaException, TimeoutError):
            return bool(incarnation) and str(self._describe(topic).result(1).topic_id) != incarnation
        return False

    def bounds(self, topic: str) -> Bounds:
        places = [TopicPartition(topic, partition) for partition in self._metadata(topic).topics[topic].partitions]
        firsts, ends = (
            self.client.list_offsets(
                dict.fromkeys(places, spec),
                isolation_level=IsolationLevel.READ_COMMITTED,
                request_timeout=REQUEST_SECONDS,
            )
            for spec in (OffsetSpec.earliest(), OffsetSpec.latest())
        )
        return {place.partition: (firsts[place].result().offset, ends[place].result().offset) for place in places}
