"""From a Kafka record to an event, or to a dead letter that says why not."""

import base64
from typing import Literal

import msgspec
from aiokafka import ConsumerRecord

MAX_EVENT_BYTES = 4 << 20
MAX_ID = 512
KEPT_BYTES = 500_000


class Unreadable(Exception):
    pass


class Event(msgspec.Struct, gc=False):
    text: str
    id: str | int | None = None


class DeadLetter(msgspec.Struct):
    cause: str
    topic: str
    partition: int
    offset: int
    value_base64: str
    truncated: bool
    format: Literal[1] = 1

    @classmethod
    def of(cls, record: ConsumerRecord, cause: str) -> "DeadLetter":
        value = record.value or b""
        kept = base64.b64encode(value[:KEPT_BYTES]).decode()
        return cls(cause, record.topic, record.partition, record.offset, kept, len(value) > KEPT_BYTES)


_decode = msgspec.json.Decoder(Event).decode


def read_event(record: ConsumerRecord) -> tuple[str, str]:
    """The id and the text. An event without an id is named by its place, which a redelivery keeps."""
    value = record.value or b""
    if len(value) > MAX_EVENT_BYTES:
        raise Unreadable(f"the event has {len(value)} bytes, and the limit is {MAX_EVENT_BYTES}")
    try:
        event = _decode(value)
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise Unreadable(str(error)) from None
    event_id = f"{record.topic}-{record.partition}-{record.offset}" if event.id is None else str(event.id)
    if not event.text.strip():
        raise Unreadable("the text is empty")
    if not 0 < len(event_id) <= MAX_ID:
        raise Unreadable(f"an id must have 1 to {MAX_ID} characters")
    return event_id, event.text
