"""All ports for a process that works on Kafka."""

import time
import uuid

from pipeline.streaming.chunks import ChunkStore
from pipeline.streaming.kafka.setup import require_topics
from pipeline.streaming.kafka.stream import KafkaStream
from pipeline.streaming.ports import Ports
from pipeline.streaming.threads import Threads
from pipeline.task import Task


def kafka_ports(task: Task) -> Ports:
    stream = KafkaStream(task)
    return Ports(stream, ChunkStore(stream), Threads(), clock=time.time, new_id=lambda: uuid.uuid4().hex)


def connect(task: Task) -> Ports:
    """For a command that needs the task's topics to be there already."""
    require_topics(task)
    return kafka_ports(task)
