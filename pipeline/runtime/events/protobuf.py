"""Protobuf, read with its registered schema. confluent-kafka's own reader needs generated classes.

Values take the form of Protobuf's JSON mapping. `json_format` is not used, because it refuses a whole message for one
value that the mapping cannot express: an unknown `Any`, a timestamp out of range, a NaN in a `Struct`.
"""

import base64
import contextlib
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Sequence
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
from confluent_kafka.schema_registry.protobuf import _init_pool
from google.protobuf.descriptor import FieldDescriptor
from google.protobuf.descriptor_pb2 import EDITION_2023, FeatureSet, FileDescriptorProto, FileDescriptorSet
from google.protobuf.descriptor_pool import DescriptorPool
from google.protobuf.message import DecodeError
from google.protobuf.message_factory import GetMessageClass

from driftcache.common.errors import UserError
from driftcache.runtime.events.formats import Unreadable

_ROOT = "driftcache/event.proto"
_MAP_KEY = "driftcache_map_key"
_BASE64 = re.compile(r"[A-Za-z0-9+/=]+")
_WRITTEN_AS_TEXT = {"google.protobuf.Timestamp", "google.protobuf.Duration", "google.protobuf.FieldMask"}
_WRITTEN_AS_ONE_FIELD = {"google/protobuf/struct.proto", "google/protobuf/wrappers.proto"}


def _built_in_files() -> dict[str, Any]:
    """Google's and Confluent's common types, which schemas import without a reference."""
    serialized: list[bytes] = []
    collector: Any = SimpleNamespace(AddSerializedFile=serialized.append)
    _init_pool(collector)
    return {file.name: file for file in map(FileDescriptorProto.FromString, serialized)}


class ProtobufSchema:
    BUILT_IN = _built_in_files()

    def __init__(self, source: str, references: dict[str, str]) -> None:
        """A source is `.proto` text, or its compiled descriptor in base64."""
        files = dict(self.BUILT_IN)
        for name, text in (references | {_ROOT: source}).items():
            compiled = base64.b64decode(text) if _BASE64.fullmatch(text) else _compile(text, files.values())
            files[name] = FileDescriptorProto.FromString(compiled)
            files[name].name = name
        self._pool = DescriptorPool()
        for file in files.values():
            self._pool.Add(_without_utf8_check(file))
        declared = self._pool.FindFileByName(_ROOT).message_types_by_name
        self._kinds = [declared[message.name] for message in files[_ROOT].message_type]

    def decode(self, payload: bytes, indexes: Sequence[int]) -> Any:
        kind = self._kinds[indexes[0]]
        for index in indexes[1:]:
            kind = kind.nested_types[index]
        return _plain_message(GetMessageClass(kind).FromString(payload))


def _compile(text: str, imports: Iterable[Any]) -> bytes:
    """protoc runs as a process of its own, which is the only way to get its error messages."""
    options = ["--proto_path=.", "--descriptor_set_in=imports", "--descriptor_set_out=compiled", "schema.proto"]
    try:
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "schema.proto").write_bytes(text.encode(errors="replace"))
            Path(folder, "imports").write_bytes(FileDescriptorSet(file=imports).SerializeToString())
            command = [sys.executable, "-m", "grpc_tools.protoc", *options]
            done = subprocess.run(command, cwd=folder, capture_output=True)
            if done.returncode:
                raise Unreadable(f"its schema does not compile: {done.stderr.decode(errors='replace').strip()}")
            return FileDescriptorSet.FromString(Path(folder, "compiled").read_bytes()).file[0].SerializeToString()
    except OSError as error:
        raise UserError(f"cannot compile a Protobuf schema in a temporary folder: {error}") from None


def _without_utf8_check(original: Any) -> Any:
    """proto3 refuses a message for one string that is not UTF-8. The same schema as an edition can turn that off."""
    file = FileDescriptorProto.FromString(original.SerializeToString())
    messages = list(file.message_type)
    fields = list(file.extension)
    for message in messages:
        messages.extend(message.nested_type)
        fields.extend([*message.field, *message.extension])
        if message.options.map_entry:  # A map cannot look up such a key, so it is read as the list of pairs that it is.
            message.options.ClearField("map_entry")
            message.field[0].name = _MAP_KEY
    if file.syntax == "proto3":
        file.syntax = "editions"
        file.edition = EDITION_2023
        file.options.features.field_presence = FeatureSet.IMPLICIT
        for field in fields:  # Editions have neither. An optional field is in a oneof, which keeps its presence.
            field.ClearField("proto3_optional")
            field.options.ClearField("packed")
    if file.syntax == "editions":
        file.options.features.utf8_validation = FeatureSet.NONE
    return file


def _plain_message(message: Any) -> Any:
    kind = message.DESCRIPTOR
    if kind.full_name in _WRITTEN_AS_TEXT:
        with contextlib.suppress(ValueError, TypeError, OverflowError):
            return message.ToJsonString()
    present = [field for field in kind.fields if not field.has_presence or message.HasField(field.name)]
    fields = {field.name: _plain_field(field, getattr(message, field.name)) for field in present}
    if kind.full_name == "google.protobuf.Any":
        return {"@type": fields["type_url"]} | _unpacked(message, fields) if fields["type_url"] else {}
    if kind.file.name in _WRITTEN_AS_ONE_FIELD:
        return None if "null_value" in fields else next(iter(fields.values()), None)
    return fields


def _unpacked(packed: Any, fields: dict[str, Any]) -> dict[str, Any]:
    """The content of an `Any`. It stays in base64 where the schema lacks its type, or that type cannot read it."""
    try:
        kind = packed.DESCRIPTOR.file.pool.FindMessageTypeByName(fields["type_url"].rpartition("/")[2])
        content = _plain_message(GetMessageClass(kind).FromString(packed.value))
    except (KeyError, DecodeError):
        return {"value": fields["value"]}
    wrapped = kind.file.name in _WRITTEN_AS_ONE_FIELD or kind is packed.DESCRIPTOR or not isinstance(content, dict)
    return {"value": content} if wrapped else content


def _plain_field(field: Any, value: Any) -> Any:
    if field.message_type and _MAP_KEY in field.message_type.fields_by_name:
        item = field.message_type.fields_by_name["value"]
        return {_map_key(getattr(pair, _MAP_KEY)): _plain_value(item, pair.value) for pair in value}
    if field.is_repeated:
        return [_plain_value(field, item) for item in value]
    return _plain_value(field, value)


def _map_key(key: Any) -> str:
    return _text(key) if isinstance(key, str | bytes) else str(key).lower()


def _text(value: str | bytes) -> str:
    """The library gives bytes for a string that is not UTF-8."""
    return value if isinstance(value, str) else value.decode(errors="replace")


def _plain_value(field: Any, value: Any) -> Any:
    match field.cpp_type:
        case FieldDescriptor.CPPTYPE_MESSAGE:
            return _plain_message(value)
        case FieldDescriptor.CPPTYPE_STRING:
            return base64.b64encode(value).decode() if field.type == FieldDescriptor.TYPE_BYTES else _text(value)
        case FieldDescriptor.CPPTYPE_ENUM if value in field.enum_type.values_by_number:
            return field.enum_type.values_by_number[value].name
        case FieldDescriptor.CPPTYPE_INT64 | FieldDescriptor.CPPTYPE_UINT64:
            return str(value)
        case FieldDescriptor.CPPTYPE_FLOAT:
            return float(str(np.float32(value)))  # 0.1, not 0.10000000149011612
    return value
