"""All ports for a process that works on Kafka."""

import time
import uuid

from driftcache.runtime.chunks import ChunkStore
from driftcache.runtime.kafka.setup import require_topics
from driftcache.runtime.kafka.stream import KafkaStream
from driftcache.runtime.ports import Ports
from driftcache.runtime.threads import Threads
from driftcache.task.file import Task


def kafka_ports(task: Task) -> Ports:
    stream = KafkaStream(task)
    return Ports(stream, ChunkStore(stream), Threads(), clock=time.time, new_id=lambda: uuid.uuid4().hex)


def connect(task: Task) -> Ports:
    """For a command that needs the task's topics to be there already."""
    require_topics(task)
    return kafka_ports(task)
