"""Decoders for an event's value and key. Each gives plain data whose text is valid Unicode, or raises `Unreadable`."""

import contextlib
import json
import re
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import msgspec

from driftcache.task.file import Task

if TYPE_CHECKING:
    from driftcache.runtime.events.registry import Registry

Headers = Sequence[tuple[str, bytes | None]]
KEY = "@key"
"""In place of a field's name: the record's key."""
REPLACEMENT = "\ufffd"
"""Stands in for what is not Unicode, such as half an emoji."""
_MAX_DIGITS = 4000
"""Python refuses to convert integers that are much longer."""
_PREFIX_BYTES = {b"\0": 5, b"\1": 17}
"""Schema Registry's framing is a magic byte, then a schema's number or its GUID."""
_SURROGATE = re.compile("[\ud800-\udfff]")
_RAW_SURROGATE = re.compile(rb"\xed[\xa0-\xbf][\x80-\xbf]")
_strict_json = msgspec.json.Decoder().decode


class Unreadable(Exception):
    """The fault is the event's own, so trying again would not help."""


def from_json(value: bytes) -> Any:
    """Ordinary JSON takes the fast parser. What that refuses gets a second, forgiving reading."""
    try:
        return _strict_json(value)
    except (ValueError, RecursionError):
        pass
    try:
        escaped = _RAW_SURROGATE.sub(lambda raw: b"\\u%x" % ord(raw[0].decode(errors="surrogatepass")), value)
        text = escaped.decode("utf-8-sig", errors="replace")
        return _without_surrogates(json.loads(text, strict=False, parse_int=_integer))
    except (ValueError, RecursionError) as error:
        hint = "; it looks like Schema Registry's framing, so set `format`" if value[:1] == b"\0" else ""
        raise Unreadable(f"JSON is malformed: {error}{hint}") from None


def _integer(digits: str) -> int | str:
    return int(digits) if len(digits) <= _MAX_DIGITS else digits


def _without_surrogates(value: Any) -> Any:
    if isinstance(value, str):
        return _SURROGATE.sub(REPLACEMENT, value)
    if isinstance(value, list):
        return [_without_surrogates(item) for item in value]
    if isinstance(value, dict):
        return {_without_surrogates(name): _without_surrogates(item) for name, item in value.items()}
    return value


def _from_framed_json(value: bytes) -> Any:
    """JSON needs no schema to be read, so the schema's id is only skipped."""
    return from_json(value[_PREFIX_BYTES.get(value[:1], 0) :])


def _from_text(value: bytes) -> Any:
    return {"text": value.decode(errors="replace")}


_WITHOUT_SCHEMA = {"json": from_json, "json-schema": _from_framed_json, "text": _from_text}


def _registry_of(task: Task) -> "Registry | None":
    """None where neither values nor keys need one."""
    if not task.input.schema_registry or (task.input.format in _WITHOUT_SCHEMA and task.input.id != KEY):
        return None
    from driftcache.runtime.events.registry import Registry  # Its libraries are slow to import.

    return Registry(task)


def registry_is_up(task: Task) -> None:
    """Raises where decoding would wait."""
    if registry := _registry_of(task):
        registry.check()


class Decoder:
    """Blocks while a registry that it needs is down."""

    def __init__(self, task: Task) -> None:
        self._registry = _registry_of(task)
        self._format = task.input.format
        self._decode = _WITHOUT_SCHEMA.get(task.input.format)

    def value(self, value: bytes, headers: Headers) -> Any:
        if self._decode:
            return self._decode(value)
        assert self._registry, "the settings require one for this format"
        return self._registry.decode(value, headers, part="value")

    def key(self, key: bytes, headers: Headers) -> Any:
        """A binary key, such as a 64-bit number, can look framed. So a key that no schema reads stays as it is."""
        with contextlib.suppress(Unreadable):
            framed = key[:1] in _PREFIX_BYTES and any(key[1:5])  # No schema has the number 0.
            if self._registry and (framed or any(name == "__key_schema_id" for name, _ in headers)):
                return self._registry.decode(key, headers, part="key")
            if framed and self._format == "json-schema":
                return _from_framed_json(key)
        return key
