"""Kafka settings, written once for every client, and a producer that checks its deliveries."""

import logging
import ssl
from typing import Any

import msgspec
from confluent_kafka import Consumer, KafkaError, Message, Producer

from pipeline.errors import UserError
from pipeline.task import Task

SESSION_SECONDS = 10
BACKOFF_MS = 20
encode = msgspec.json.Encoder().encode


def client_settings(task: Task) -> dict[str, Any]:
    """For librdkafka. The agent's Faust client reads the same table, in `agent.py`."""
    kafka = task.kafka
    protocol = ("SASL_" if kafka.sasl else "") + ("SSL" if kafka.uses_tls else "PLAINTEXT")
    settings = {
        "bootstrap.servers": kafka.broker,
        "client.id": "driftcache",
        "socket.nagle.disable": True,
        "reconnect.backoff.max.ms": 2000,
        "logger": logging.getLogger("kafka"),
        "security.protocol": protocol,
        "ssl.ca.location": kafka.ca_file and str(kafka.ca_file),
        "ssl.certificate.location": kafka.cert_file and str(kafka.cert_file),
        "ssl.key.location": kafka.key_file and str(kafka.key_file),
        "ssl.key.password": kafka.key_password,
        "sasl.mechanism": kafka.sasl,
        "sasl.username": kafka.username,
        "sasl.password": kafka.sasl and kafka.password,
    }
    return {key: value for key, value in settings.items() if value is not None}


def tls_context(task: Task) -> ssl.SSLContext | None:
    """The same certificates, for clients written in Python."""
    kafka = task.kafka
    if not kafka.uses_tls:
        return None
    context = ssl.create_default_context(cafile=kafka.ca_file)
    if kafka.cert_file:
        context.load_cert_chain(kafka.cert_file, kafka.key_file, kafka.key_password or "")
    return context


def make_consumer(task: Task, group: str) -> Consumer:
    """Nothing is committed unless the caller says so."""
    settings = {
        "group.id": group,
        "enable.auto.commit": False,
        "auto.offset.reset": "earliest",
        "session.timeout.ms": SESSION_SECONDS * 1000,
        "heartbeat.interval.ms": 1000,
        "max.poll.interval.ms": 86_400_000,
        "fetch.wait.max.ms": task.kafka.fetch_wait_ms,
        "fetch.queue.backoff.ms": BACKOFF_MS,
        "queued.max.messages.kbytes": 16_384,
        "fetch.error.backoff.ms": 200,
    }
    return Consumer(client_settings(task) | settings)


def poll_batch(consumer: Consumer, timeout: float, limit: int = 2000) -> list[Message]:
    """Wait up to `timeout` for one message, and take whatever has come with it."""
    first = consumer.poll(timeout)
    messages = [] if first is None else [first, *(consumer.consume(limit - 1, 0) if limit > 1 else [])]
    for error in filter(None, map(Message.error, messages)):
        if error.fatal() or "AUTHORIZATION" in error.name():
            raise UserError(f"Kafka refused a read: {error.str()}")
        logging.getLogger("kafka").warning("%s", error.str())
    return [message for message in messages if not message.error()]


class Outbox:
    """Sends without waiting. Acknowledge an input only after `flush` has returned."""

    def __init__(self, task: Task) -> None:
        self._failure = ""
        settings = {
            "enable.idempotence": True,
            "message.timeout.ms": 0,
            "compression.type": "lz4",
            "partitioner": "murmur2_random",
            "delivery.report.only.error": True,
            "on_delivery": self._on_failure,
        }
        self._producer = Producer(client_settings(task) | settings)

    def _on_failure(self, error: KafkaError | None, message: Message) -> None:
        if error:
            self._failure = f"Kafka refused a message for {message.topic()}: {error.str()}"

    def send(
        self, topic: str, value: bytes | None, key: str | bytes | None = None, headers: Any = None, partition: int = -1
    ) -> None:
        """Blocks while the local queue is full."""
        while True:
            try:
                return self._producer.produce(topic, value, key, partition, headers=headers or None)
            except BufferError:
                self._producer.poll(0.05)

    def flush(self) -> None:
        """Blocks until the broker has every message, through any outage. A refusal raises, now and later."""
        while self._producer.flush(0.5):
            pass
        if self._failure:
            raise UserError(self._failure)
