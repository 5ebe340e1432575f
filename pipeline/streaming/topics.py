"""A task's topics, and how they are created."""

import time
from dataclasses import dataclass

from confluent_kafka import KafkaError, KafkaException
from confluent_kafka.admin import AdminClient
from confluent_kafka.cimpl import NewTopic

from pipeline.errors import UserError
from pipeline.streaming.clients import client_settings
from pipeline.task import Task

DAY_MS = 86_400_000
CONNECT_SECONDS = 15
_STATE = {"cleanup.policy": "compact", "segment.bytes": str(32 << 20), "segment.ms": str(DAY_MS)}


def _kept(days: int) -> dict[str, str]:
    return {"cleanup.policy": "delete", "retention.ms": str(days * DAY_MS)}


@dataclass(frozen=True)
class Topics:
    events: str
    predictions: str
    feedback: str
    dead_letters: str
    drift: str
    teacher_requests: str
    teacher_labels: str
    models: str
    checkpoints: str
    ledger: str

    @classmethod
    def of(cls, task: Task) -> "Topics":
        return cls(*(f"{task.name}.{role.replace('_', '-')}" for role in cls.__dataclass_fields__))

    def layout(self, partitions: int) -> dict[str, tuple[int, dict[str, str]]]:
        """Each topic's partitions and settings. Where one is asked for, only partition 0 is ever used."""
        return {
            self.events: (partitions, _kept(7)),
            self.predictions: (partitions, _kept(7)),
            self.feedback: (1, _kept(30)),
            self.dead_letters: (1, _kept(30)),
            self.drift: (1, _kept(90)),
            self.teacher_requests: (1, _kept(7)),
            self.teacher_labels: (1, _kept(30)),
            self.models: (1, _STATE),
            self.checkpoints: (1, _STATE),
            self.ledger: (1, _STATE),
        }


def group(task: Task, role: str) -> str:
    return f"{task.name}.{role}"


def ensure_topics(task: Task) -> None:
    """Create the missing topics, with the broker's own replication factor, and wait for their leaders."""
    admin, layout = AdminClient(client_settings(task)), Topics.of(task).layout(task.kafka.partitions)
    try:
        existing = admin.list_topics(timeout=CONNECT_SECONDS).topics
    except KafkaException as error:
        raise UserError(f"cannot reach Kafka at {task.kafka.broker}: {error.args[0].str()}") from None
    missing = [NewTopic(name, n, config=config) for name, (n, config) in layout.items() if name not in existing]
    for name, creation in (admin.create_topics(missing) if missing else {}).items():
        try:
            creation.result()
        except KafkaException as error:
            if error.args[0].code() != KafkaError.TOPIC_ALREADY_EXISTS:
                raise UserError(f"cannot create the topic {name}: {error.args[0].str()}") from None
    deadline = time.monotonic() + CONNECT_SECONDS
    while time.monotonic() < deadline:
        if all(name in existing and not existing[name].error for name in layout):
            return
        time.sleep(0.1)
        existing = admin.list_topics(timeout=CONNECT_SECONDS).topics
    raise UserError(f"the topics of {task.name} did not become ready in {CONNECT_SECONDS} seconds")
