"""From a Kafka record to an event, or to a dead letter that says why not."""

import base64
import re
from collections.abc import Callable
from typing import Any, Literal

import msgspec
from msgspec import UNSET

from pipeline.streaming.clients import encode
from pipeline.streaming.formats import Headers, Unreadable, make_decoder
from pipeline.streaming.ports import Message
from pipeline.task import Task

MAX_EVENT_BYTES = 4 << 20
MAX_NESTING = 64
MAX_ID = 512
MAX_CARRIED_BYTES = 100_000
KEPT_BYTES = 500_000
KEY = "@key"
"""In place of a field's name: the record's key."""
_PLACEHOLDER = re.compile(r"\{([^{}]+)\}")


class Event(msgspec.Struct, gc=False):
    id: str
    text: str
    record: Message
    fields: Any = UNSET
    headers: Any = None


class DeadLetter(msgspec.Struct):
    cause: str
    topic: str
    partition: int
    offset: int
    value_base64: str
    truncated: bool
    format: Literal[1] = 1

    @classmethod
    def of(cls, message: Message, cause: str) -> "DeadLetter":
        value = message.value or b""
        kept = base64.b64encode(value[:KEPT_BYTES]).decode()
        return cls(cause[:1000], message.topic, message.partition, message.offset, kept, len(value) > KEPT_BYTES)


def _getter(path: str) -> Callable[[Any], Any]:
    """`a.b.0` goes into objects and lists. A field whose own name has dots is found too."""
    steps = path.split(".")

    def get(value: Any) -> Any:
        if (found := value.get(path)) is not None or len(steps) == 1:
            return found
        for step in steps:
            if isinstance(value, list) and step.isdecimal() and int(step) < len(value):
                value = value[int(step)]
            else:
                value = value.get(step) if isinstance(value, dict) else None
        return value

    return get


def _too_deep(value: Any) -> bool:
    level = [value]
    for _ in range(MAX_NESTING):
        children = (item.values() if isinstance(item, dict) else item for item in level)
        if not (level := [child for items in children for child in items if isinstance(child, dict | list)]):
            return False
    return True


class EventReader:
    def __init__(self, task: Task) -> None:
        self._settings, self._decode = task.input, make_decoder(task)
        self._text, self._id = _getter(task.input.text), _getter(task.input.id)
        self._parts = {path: _getter(path) for path in _PLACEHOLDER.findall(task.input.text)}
        self._carried = {path: _getter(path) for path in task.input.carry_fields}
        self._needs_id = "id" in task.input.model_fields_set
        self._flat = 2 * MAX_NESTING if task.input.format == "json" else 0
        """A value of at most this many bytes cannot be too deep."""

    def read(self, message: Message) -> Event | None:
        fields = self._fields(message.value or b"", message.headers)
        event = Event(self._id_of(message, fields), self._text_in(fields), message)
        carried = len(message.key or b"")
        if self._carried:
            event.fields = {path: get(fields) for path, get in self._carried.items()}
            carried += len(encode(event.fields))
        if self._settings.carry_headers:
            event.headers = [pair for pair in message.headers if pair[0] in self._settings.carry_headers]
            carried += sum(len(name) + len(value or b"") for name, value in event.headers)
        if carried > MAX_CARRIED_BYTES:
            raise Unreadable(
                f"the key, carried fields and headers have {carried} bytes; the limit is {MAX_CARRIED_BYTES}"
            )
        return event

    def _fields(self, value: bytes, headers: Headers) -> dict[str, Any]:
        if len(value) > MAX_EVENT_BYTES:
            raise Unreadable(f"the event has {len(value)} bytes; the limit is {MAX_EVENT_BYTES}")
        fields = self._decode(value, headers)
        if not isinstance(fields, dict):
            raise Unreadable(f"expected an object with fields, not {type(fields).__name__}")
        if len(value) > self._flat and not {dict, list}.isdisjoint(map(type, fields.values())) and _too_deep(fields):
            raise Unreadable(f"the event is nested more than {MAX_NESTING} deep")
        return fields

    def _text_in(self, fields: dict[str, Any]) -> str:
        text = self._filled(fields) if self._parts else self._text(fields)
        if text is None:
            present = ", ".join(map(repr, list(fields)[:12])) or "none"
            raise Unreadable(f"nothing at `text = {self._settings.text!r}`; the event's fields are {present}")
        if not isinstance(text, str):
            raise Unreadable(f"the field {self._settings.text!r} holds {type(text).__name__}, not text")
        if not text or text.isspace():
            raise Unreadable("the text is empty")
        return text

    def _filled(self, fields: dict[str, Any]) -> str | None:
        """The template in one pass, so that braces in a field stay as they are. An absent field is empty."""
        values = {path: value for path, get in self._parts.items() if (value := get(fields)) is not None}
        words = {path: value if isinstance(value, str) else encode(value).decode() for path, value in values.items()}
        return _PLACEHOLDER.sub(lambda slot: words.get(slot[1], ""), self._settings.text) if words else None

    def _id_of(self, message: Message, fields: dict[str, Any]) -> str:
        """An event without an id is named by its place, which a redelivery keeps."""
        name = self._settings.id
        given = message.key and message.key.decode(errors="backslashreplace") if name == KEY else self._id(fields)
        if given is None:
            if self._needs_id:
                raise Unreadable(f"nothing at `id = {name!r}`")
            return f"{message.topic}-{message.partition}-{message.offset}"
        if isinstance(given, dict | list) or not 0 < len(event_id := str(given)) <= MAX_ID:
            raise Unreadable(f"an id must be text or a number, of 1 to {MAX_ID} characters")
        return event_id
