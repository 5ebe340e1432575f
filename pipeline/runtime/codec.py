"""Records to and from the JSON on our own topics."""

import logging
from collections.abc import Iterable
from typing import TypeVar

import msgspec

from driftcache.runtime.ports import Message

T = TypeVar("T")
encode = msgspec.json.Encoder().encode
log = logging.getLogger(__name__)


def decoded(messages: Iterable[Message], kind: type[T]) -> list[T]:
    """The records of this kind. Anything else on the topic is logged and passed over."""
    records = []
    for message in messages:
        try:
            records.append(msgspec.json.decode(message.value or b"", type=kind))
        except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
            log.warning("skipped offset %s of %s: %s", message.offset, message.topic, error)
    return records


def message_of(topic: str, record: object, key: str | None = None) -> Message:
    """For a topic of one partition."""
    return Message(topic, encode(record), key.encode() if key else None, partition=0)
