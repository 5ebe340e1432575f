"""Avro, read so that one odd value does not cost the whole record."""

import functools
import json
from collections.abc import Callable
from typing import IO, Any

import fastavro
from fastavro.read import LOGICAL_READERS

_LENIENT = "-or-as-stored"


def _or_as_stored(convert: Callable[..., Any], stored: Any, *schemas: Any) -> Any:
    """A timestamp in the year 300,000 stays a number, and a malformed UUID stays text."""
    try:
        return convert(stored, *schemas)
    except (ValueError, ArithmeticError, LookupError, TypeError):
        return stored


# Registered as logical types of our own, so that other users of fastavro in this process see no change.
LOGICAL_READERS.update(
    {name + _LENIENT: functools.partial(_or_as_stored, convert) for name, convert in LOGICAL_READERS.items()}
)


def _lenient(part: dict[str, Any]) -> dict[str, Any]:
    if isinstance(part.get("logicalType"), str):
        part["logicalType"] += _LENIENT
    part.pop("default", None)  # Reading needs none, and fastavro refuses some that registries accept.
    return part


class AvroSchema:
    def __init__(self, source: str, references: dict[str, str]) -> None:
        named: dict[str, Any] = {}
        for reference in references.values():
            fastavro.parse_schema(json.loads(reference, object_hook=_lenient), named)
        # fastavro keeps references only with a record. A record of one field has the same bytes as that field.
        field = {"name": "value", "type": json.loads(source, object_hook=_lenient)}
        self._schema = fastavro.parse_schema({"type": "record", "name": "_driftcache", "fields": [field]}, named)

    def decode(self, payload: IO[bytes]) -> Any:
        record: Any = fastavro.schemaless_reader(payload, self._schema, None, handle_unicode_errors="replace")
        return record["value"]
