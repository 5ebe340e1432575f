"""librdkafka's built-in cluster: a real Kafka protocol endpoint, in memory, for the demo."""

from collections.abc import Iterator
from contextlib import contextmanager

from confluent_kafka import Producer

from driftcache.runtime.topics import Topics
from driftcache.task.file import Task

RETENTION_BYTES = 5 << 20
"""It silently drops what is older than this in a partition."""
FETCH_WAIT_MS = 20
"""Unlike Kafka, it lets a fetch wait its full time even when a message comes."""


@contextmanager
def memory_cluster(task: Task) -> Iterator[Task]:
    """Yields the task, pointed at a cluster with its topics, and no transactions, that lasts as long as the block."""
    host = Producer({"test.mock.num.brokers": 1, "log_level": 0})
    for topic in Topics.of(task).layout(1):
        broker = next(iter(host.list_topics(topic, timeout=10).brokers.values()))
    try:
        yield task.but(
            kafka=task.kafka.but(
                broker=f"{broker.host}:{broker.port}", fetch_wait_ms=FETCH_WAIT_MS, delivery="at-least-once"
            )
        )
    finally:
        host.close()
