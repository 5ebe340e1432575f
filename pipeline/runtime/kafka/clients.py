"""Kafka settings, written once for every client."""

import logging
from pkgutil import resolve_name
from typing import Any

from confluent_kafka import Consumer, KafkaError, KafkaException, Producer

from driftcache.common.errors import UserError
from driftcache.task.kafka import KafkaSettings
from driftcache.task.table import secret

SESSION_SECONDS = 8
"""How long the group waits for a member that has died."""
LONGEST_PATIENCE = 86_400
log = logging.getLogger("kafka")


def client_settings(kafka: KafkaSettings) -> dict[str, Any]:
    protocol = ("SASL_" if kafka.sasl else "") + ("SSL" if kafka.uses_tls else "PLAINTEXT")
    settings = {
        "bootstrap.servers": kafka.broker,
        "client.id": "driftcache",
        "socket.nagle.disable": True,
        "socket.keepalive.enable": True,
        "reconnect.backoff.max.ms": 2000,
        "topic.metadata.refresh.interval.ms": 10_000,
        "logger": log,
        "security.protocol": protocol,
        "ssl.ca.location": kafka.ca_file and str(kafka.ca_file),
        "ssl.certificate.location": kafka.cert_file and str(kafka.cert_file),
        "ssl.key.location": kafka.key_file and str(kafka.key_file),
        "ssl.key.password": kafka.key_password,
        "sasl.mechanism": kafka.sasl,
    }
    given = {key: value for key, value in (settings | _credentials(kafka)).items() if value is not None}
    secrets = {key: secret(variable, f"Kafka's {key}") for key, variable in kafka.client_env.items()}
    return given | kafka.client | secrets


def _credentials(kafka: KafkaSettings) -> dict[str, Any]:
    if kafka.oauth_function:
        try:
            function = resolve_name(kafka.oauth_function)
        except (ImportError, AttributeError, ValueError) as error:
            raise UserError(f"cannot load the oauth_function {kafka.oauth_function!r}: {error}") from None
        return {"oauth_cb": lambda _: function()}
    if kafka.oauth_token_url:
        return {
            "sasl.oauthbearer.method": "oidc",
            "sasl.oauthbearer.token.endpoint.url": kafka.oauth_token_url,
            "sasl.oauthbearer.client.id": kafka.username,
            "sasl.oauthbearer.client.secret": kafka.password,
            "sasl.oauthbearer.scope": kafka.oauth_scope,
        }
    return {"sasl.username": kafka.username, "sasl.password": kafka.username and kafka.password}


def make_client(kind: Any, kafka: KafkaSettings, settings: dict[str, Any]) -> Any:
    """The user's own settings go on top of ours. `KafkaSettings` refuses those that the guarantees rest on."""
    try:
        return kind(client_settings(kafka) | settings | kafka.client)
    except KafkaException as error:
        raise UserError(f"the settings under [kafka] are not usable: {error.args[0].str()}") from None


def make_consumer(
    kafka: KafkaSettings, group: str, patience: float = LONGEST_PATIENCE, reset: str = "earliest"
) -> Consumer:
    """Nothing is committed unless the caller says so."""
    session = int(kafka.client.get("session.timeout.ms", SESSION_SECONDS * 1000))
    settings = {
        "group.id": group,
        "enable.auto.commit": False,
        "enable.partition.eof": True,
        "isolation.level": "read_committed",
        "auto.offset.reset": reset,
        "session.timeout.ms": session,
        "heartbeat.interval.ms": 1000,
        "max.poll.interval.ms": max(int(patience * 1000), session),
        "fetch.wait.max.ms": kafka.fetch_wait_ms,
        "fetch.queue.backoff.ms": 20,
        "queued.max.messages.kbytes": 16_384,
        "fetch.error.backoff.ms": 200,
    }
    return make_client(Consumer, kafka, settings)


def make_producer(kafka: KafkaSettings, on_failure: Any, settings: dict[str, Any]) -> Producer:
    common = {
        "enable.idempotence": True,
        "compression.type": kafka.compression,
        "partitioner": "murmur2_random",
        "delivery.report.only.error": True,
        "on_delivery": on_failure,
    }
    return make_client(Producer, kafka, common | settings)


def is_forbidden(error: KafkaError) -> bool:
    return "AUTHORIZATION" in error.name()
