"""A task's topics, and how they are created."""

import logging
import time
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from confluent_kafka import KafkaError, KafkaException
from confluent_kafka.admin import AdminClient, ConfigResource, ResourceType, TopicMetadata
from confluent_kafka.cimpl import NewTopic

from pipeline.errors import UserError
from pipeline.settings.table import suggestion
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
    pins: str
    ledger: str

    @classmethod
    def of(cls, task: Task) -> "Topics":
        events, *others = (f"{task.name}.{role.replace('_', '-')}" for role in cls.__dataclass_fields__)
        if task.input.topic in others:
            raise UserError(f"the input topic {task.input.topic} is one that this task writes to")
        return cls(task.input.topic or events, *others)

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
            self.pins: (1, _STATE),
            self.ledger: (1, _STATE),
        }


def group(task: Task, role: str) -> str:
    return f"{task.name}.{role}"


def connect(task: Task) -> tuple[AdminClient, dict[str, TopicMetadata]]:
    """An admin client and the broker's topics, or an error with librdkafka's own account of the cause."""
    causes: list[KafkaError] = []
    quiet = logging.Logger("admin", logging.CRITICAL + 1)
    try:
        settings: dict[str, Any] = client_settings(task) | {"error_cb": causes.append, "logger": quiet}
        admin = AdminClient(settings)
    except KafkaException as error:
        raise UserError(f"the settings under [kafka] are not usable: {error.args[0].str()}") from None
    deadline, cause = time.monotonic() + CONNECT_SECONDS, "no answer"
    while time.monotonic() < deadline:
        with suppress(KafkaException):
            return admin, admin.list_topics(timeout=2).topics
        admin.poll(0)
        if telling := [error for error in causes if error.code() != KafkaError._ALL_BROKERS_DOWN]:
            cause = telling[-1].str()
            if telling[-1].code() in (KafkaError._AUTHENTICATION, KafkaError._SSL):
                break
    raise UserError(f"cannot reach Kafka at {task.kafka.broker}: {cause}")


def require_topics(task: Task) -> None:
    if missing := sorted(Topics.of(task).layout(1).keys() - connect(task)[1].keys()):
        raise UserError(f"the topic {missing[0]} does not exist; `driftcache check` or `run` creates it")


def ensure_topics(task: Task) -> None:
    """Create the missing topics, with the broker's own replication factor. Those that exist stay as they are."""
    (admin, existing), layout = connect(task), Topics.of(task).layout(task.kafka.partitions)
    if task.input.topic and task.input.topic not in existing:
        others = suggestion(task.input.topic, sorted(existing)[:50]) if existing else "the broker shows none"
        raise UserError(f"the input topic {task.input.topic} does not exist, or may not be read; {others}")
    _refuse_forgetful(admin, [name for name in existing if layout.get(name, (0, {}))[1] is _STATE])
    missing = [NewTopic(name, n, config=config) for name, (n, config) in layout.items() if name not in existing]
    refused = {}
    for name, creation in (admin.create_topics(missing, request_timeout=CONNECT_SECONDS) if missing else {}).items():
        if (error := creation.exception()) and error.args[0].code() != KafkaError.TOPIC_ALREADY_EXISTS:
            refused[f"{name} (cleanup.policy={layout[name][1]['cleanup.policy']})"] = error.args[0].str()
    if refused:
        raise UserError(f"cannot create topics ({min(refused.values())}); have these created: {', '.join(refused)}")
    deadline = time.monotonic() + CONNECT_SECONDS
    while not all(name in existing and not existing[name].error for name in layout):
        if time.monotonic() > deadline:
            raise UserError(f"the topics of {task.name} did not become ready in {CONNECT_SECONDS} seconds")
        time.sleep(0.1)
        existing = admin.list_topics(timeout=CONNECT_SECONDS).topics


def _refuse_forgetful(admin: AdminClient, names: list[str]) -> None:
    """Retention on a state topic would erase the model, or the record of what was spent."""
    resources = [ConfigResource(ResourceType.TOPIC, name) for name in names]
    for resource, reading in (admin.describe_configs(resources, request_timeout=5) if names else {}).items():
        if not reading.exception() and "delete" in reading.result()["cleanup.policy"].value:
            raise UserError(f"the topic {resource.name} must have cleanup.policy=compact, or it would lose its state")
