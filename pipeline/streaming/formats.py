"""Decoders for an event's value. Each gives plain Python data, or raises `Unreadable`."""

import logging
import time
from collections.abc import Callable, Sequence
from typing import Any

import msgspec

from pipeline.errors import UserError
from pipeline.settings.table import secret
from pipeline.streaming.clients import tls_context
from pipeline.task import Task

Headers = Sequence[tuple[str, Any]]
Decoder = Callable[[bytes, Headers], Any]
_json = msgspec.json.Decoder().decode
log = logging.getLogger(__name__)


class Unreadable(Exception):
    """The fault is the event's own, so trying again would not help."""


def make_decoder(task: Task) -> Decoder:
    if task.input.format in ("avro", "protobuf"):
        return _Registered(task)
    return {"json": _plain_json, "text": _text, "json-schema": _framed_json}[task.input.format]


def _plain_json(value: bytes, headers: Headers) -> Any:
    try:
        return _json(value)
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        hint = "; it looks like Schema Registry's framing, so set `format`" if value[:1] == b"\0" else ""
        raise Unreadable(f"{error}{hint}") from None


def _framed_json(value: bytes, headers: Headers) -> Any:
    """JSON needs no schema to be read, so the schema's id is only skipped."""
    return _plain_json(value[{b"\0": 5, b"\1": 17}.get(value[:1], 0) :], headers)


def _text(value: bytes, headers: Headers) -> Any:
    try:
        return {"text": value.decode()}
    except UnicodeError as error:
        raise Unreadable(str(error)) from None


def registry_is_up(task: Task) -> None:
    """Raises where decoding would wait."""
    if isinstance(decoder := make_decoder(task), _Registered):
        try:
            decoder.registry.get_schema_types()
        except Exception as error:
            raise UserError(f"cannot use Schema Registry at {task.input.schema_registry}: {error}") from None


class _Registered:
    """Avro and Protobuf through Schema Registry. A registry that is down is waited for: no event is at fault."""

    def __init__(self, task: Task) -> None:
        from confluent_kafka.schema_registry import SchemaRegistryClient
        from confluent_kafka.schema_registry.avro import AvroDeserializer

        from pipeline.streaming.protobuf import AnyProtobuf

        given, self._topic = task.input, task.input.topic or task.name
        settings: dict[str, Any] = {"url": given.schema_registry, "max.retries": 0, "timeout": 10}
        if given.schema_registry_auth_env:
            settings["basic.auth.user.info"] = secret(given.schema_registry_auth_env, "USER:PASSWORD for the registry")
        if task.kafka.ca_file and (context := tls_context(task)):
            context.load_default_certs()
            settings["ssl.ca.location"] = context
        self.registry, self._format = SchemaRegistryClient(settings), given.format
        avro = AvroDeserializer(self.registry, conf={"subject.name.strategy": lambda *_: None})
        self._decode = avro if given.format == "avro" else AnyProtobuf(self.registry)

    def __call__(self, value: bytes, headers: Headers) -> Any:
        from confluent_kafka.schema_registry.error import SchemaRegistryError
        from confluent_kafka.serialization import MessageField, SerializationContext

        context = SerializationContext(self._topic, MessageField.VALUE, list(headers))
        while True:
            try:
                return self._decode(value, context)
            except SchemaRegistryError as error:
                if error.http_status_code in (401, 403):
                    raise UserError("Schema Registry refused the credentials in schema_registry_auth_env") from None
                if error.http_status_code in (400, 404, 422):
                    raise Unreadable(f"Schema Registry does not know its schema: {error.error_message}") from None
                cause = f"HTTP {error.http_status_code}"
            except Exception as error:
                if not type(error).__module__.startswith("httpx"):
                    raise Unreadable(f"not {self._format}: {type(error).__name__}: {error}") from None
                cause = type(error).__name__
            log.warning("waiting for Schema Registry (%s)", cause)
            time.sleep(1)
