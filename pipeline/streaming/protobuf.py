"""Protobuf values read with their registered schema. confluent-kafka's own reader needs generated classes."""

import base64
import functools
from typing import Any

from confluent_kafka.schema_registry import SchemaRegistryClient, dual_schema_id_deserializer
from confluent_kafka.schema_registry.protobuf import _init_pool
from confluent_kafka.schema_registry.serde import SchemaId
from google.protobuf import descriptor_pb2, descriptor_pool, json_format, message_factory

_AS_DESCRIPTOR = "serialized"


class AnyProtobuf:
    def __init__(self, registry: SchemaRegistryClient) -> None:
        self._registry = registry
        self._class_of = functools.lru_cache(maxsize=256)(self._load_class)

    def __call__(self, value: bytes, context: Any) -> Any:
        schema = SchemaId("PROTOBUF")
        payload = dual_schema_id_deserializer(value, context, schema)
        kind = self._class_of(schema.id, schema.guid, tuple(schema.message_indexes or [0]))
        return json_format.MessageToDict(kind.FromString(payload.read()), True, preserving_proto_field_name=True)

    def _load_class(self, number: int | None, guid: Any, indexes: tuple[int, ...]) -> Any:
        if number is None:
            schema = self._registry.get_schema_by_guid(str(guid), fmt=_AS_DESCRIPTOR)
        else:
            schema = self._registry.get_schema(number, fmt=_AS_DESCRIPTOR)
        pool = descriptor_pool.DescriptorPool()
        _init_pool(pool)  # The well-known types, which schemas import without a reference.
        file = self._add(pool, "driftcache/event.proto", schema)
        kind = pool.FindFileByName(file.name).message_types_by_name[file.message_type[indexes[0]].name]
        for index in indexes[1:]:
            kind = kind.nested_types[index]
        return message_factory.GetMessageClass(kind)

    def _add(self, pool: Any, name: str, schema: Any) -> Any:
        for reference in schema.references or ():
            if not reference.name.startswith(("google/protobuf/", "google/type/", "confluent/")):
                imported = self._registry.get_version(reference.subject, reference.version, True, _AS_DESCRIPTOR)
                self._add(pool, reference.name, imported.schema)
        file = descriptor_pb2.FileDescriptorProto.FromString(base64.b64decode(schema.schema_str))
        file.name = name
        pool.Add(file)
        return file
