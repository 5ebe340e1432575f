"""Decoders for an event's value and key. Each gives plain data whose text is valid Unicode, or raises `Unreadable`."""

import json
import re
from collections.abc import Sequence
from typing import Any

import msgspec

Headers = Sequence[tuple[str, bytes | None]]
KEY = "@key"
"""In place of a field's name: the record's key."""
REPLACEMENT = "\ufffd"
"""Stands in for what is not Unicode, such as half an emoji."""
_MAX_DIGITS = 4000
"""Python refuses to convert integers that are much longer."""
PREFIX_BYTES = {b"\0": 5, b"\1": 17}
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


def from_framed_json(value: bytes) -> Any:
    """JSON needs no schema to be read, so the schema's id is only skipped."""
    return from_json(value[PREFIX_BYTES.get(value[:1], 0) :])


def from_text(value: bytes) -> Any:
    return {"text": value.decode(errors="replace")}
