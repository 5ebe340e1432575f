import base64
import io
import json
import ssl
import subprocess
import uuid

import fastavro
import msgspec
import pytest
from google.protobuf import descriptor_pb2, descriptor_pool, json_format, message_factory, text_format
from hypothesis import given
from hypothesis import strategies as st

from driftcache.common.errors import UserError
from driftcache.runtime.events.decoder import registry_is_up
from driftcache.runtime.events.formats import Unreadable
from driftcache.runtime.events.protobuf import ProtobufSchema, _compile
from driftcache.runtime.events.reader import EventReader
from driftcache.runtime.ports import Message
from tests.support.parts import ticket_task
from tests.support.registry import registry

TICKET = {"id": 7, "a.b": "dotted", "t": {"subject": "Hi {body}", "parts": ["first", "second"]}, "body": "Help", "n": 3}


def message(value, key=None, headers=()):
    value = value if isinstance(value, bytes) else json.dumps(value).encode()
    return Message("t", value, key, headers, partition=2, offset=5)


def read(value, key=None, headers=(), **settings):
    return EventReader(ticket_task(input=settings)).read(message(value, key, headers))


def carried(event):
    """As a reader of the predictions sees them."""
    return msgspec.json.decode(msgspec.json.encode(event.fields))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("body", "Help"),
        ("a.b", "dotted"),
        ("t.parts.1", "second"),
        ("{t.subject}\n{body} x{n}{absent}", "Hi {body}\nHelp x3"),
    ],
)
def test_text_from_fields_and_templates(text, expected):
    event = read(TICKET, text=text)
    assert (event.id, event.text) == ("7", expected)


def test_ids_and_other_formats():
    assert read({"text": "x"}).id == "t-2-5"
    assert read("é".encode(), b"k1", format="text", id="@key").id == "k1"
    assert read(b'\0\0\0\0\x09{"text": "framed"}', format="json-schema").text == "framed"


@pytest.mark.parametrize(
    ("value", "settings", "cause"),
    [
        (TICKET, {}, "nothing at `text = 'text'`; the event's fields are 'id'"),
        (TICKET, {"text": "{x} {y}"}, "nothing at"),
        (TICKET, {"text": "body", "id": "ref"}, "nothing at `id"),
        ({"text": "x", "id": "i" * 513}, {}, "1 to 512"),
        ([1], {}, "expected an object"),
        (b'\0\0\0\0\x01{"text": "x"}', {}, "Schema Registry"),
        (b'{"text": "x", "d": ' + b"[" * 64 + b"]" * 64 + b"}", {"carry_fields": ["d"]}, "more than 64 deep"),
        (b'{"text": "\xff"}', {}, "not UTF-8"),
        (b'{"text": "cut', {}, "JSON is malformed"),
        (b'{"text": "x", "id": NaN}', {}, "an id must be"),
        ("Где моя карта?".encode("cp1251"), {"format": "text"}, "not UTF-8"),
        (b"[" * 200_000, {}, "recursion"),
        ({"text": "x" * (5 << 20)}, {}, "limit is"),
        ({"text": "x", "big": "y" * 200_000}, {"carry_fields": ["big"]}, "limit is"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_unreadable_events_name_their_cause(value, settings, cause):
    with pytest.raises(Unreadable, match=cause):
        read(value, **settings)


anything = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text(max_size=5),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(["a", "b", "0", "id"]), inner),
)


@given(anything | st.binary(), st.sampled_from(["a", "a.b", "a.0", "{a} {b.a}"]))
def test_any_value_is_an_event_or_unreadable(value, text):
    try:
        event = read(value, text=text, carry_fields=["b.0"])
    except Unreadable as error:
        assert str(error)
    else:
        assert event.text.strip()
        assert event.id


def test_protobuf_is_read_with_its_registered_schema_and_an_outage_is_waited_out():
    sources = (
        'name: "part.proto" syntax: "proto3" message_type {name: "Part" '
        'field {name: "the_body" number: 1 type: TYPE_STRING}}',
        'name: "default" syntax: "proto3" dependency: "part.proto" message_type {name: "Other"} '
        'message_type {name: "Ticket" field {name: "id" number: 1 type: TYPE_INT64} '
        'field {name: "part" number: 2 type_name: ".Part"}}',
    )
    files = [text_format.Parse(source, descriptor_pb2.FileDescriptorProto()) for source in sources]
    pool = descriptor_pool.DescriptorPool()
    [pool.Add(file) for file in files]
    ticket = message_factory.GetMessageClass(pool.FindMessageTypeByName("Ticket"))(part={"the_body": "Help"})
    part, main = ({"schemaType": "PROTOBUF", "schema": base64.b64encode(f.SerializeToString()).decode()} for f in files)
    pages = {
        "/schemas/ids/4": main | {"references": [{"name": "part.proto", "subject": "part", "version": 1}]},
        "/subjects/part/versions/1": part | {"id": 3, "subject": "part", "version": 1},
    }
    with registry(pages, outages=1) as url:
        settings = {"format": "protobuf", "schema_registry": url, "text": "part.the_body"}
        event = read(b"\0\0\0\0\x04\x02\x02" + ticket.SerializeToString(), **settings)
        assert (event.id, event.text) == ("0", "Help")
        with pytest.raises(Unreadable, match="does not know"):
            read(b"\0\0\0\0\x05\0" + ticket.SerializeToString(), **settings)


@pytest.mark.parametrize(
    ("odd", "expected"),
    [
        (rb'"cut \ud83d"', "cut \ufffd"),
        (rb'"\ude00 cut"', "\ufffd cut"),
        (b'"cut \xed\xa0\xbd"', "cut \ufffd"),
        (b'"cut \xf0\x9f"', "cut \ufffd"),
        (b'"pair \xed\xa0\xbd\xed\xb8\x80"', "pair 😀"),
        (b'"a\tb"', "a\tb"),
        (rb'{"\ud83d": ["\ud83d\ude00"]}', {"\ufffd": ["😀"]}),
        (b"[NaN, -Infinity, 1e999]", [None, None, None]),
        (b"9" * 30, 10**30 - 1),
        (b"9" * 5000, "9" * 5000),
    ],
    ids=lambda value: ascii(value)[:20],
)
def test_an_odd_json_value_loses_no_event(odd, expected):
    value = b'{"id": "e", "text": "Help", "odd": %b}' % odd
    assert read(value).text == "Help"
    assert carried(read(value, carry_fields=["odd"])) == {"odd": expected}
    if isinstance(expected, str):
        assert read(value, text="odd").text == expected
    if isinstance(expected, str) and len(expected) <= 512:
        assert read(value, id="odd").id == expected


def test_a_cut_text_a_byte_order_mark_and_an_unused_deep_field_are_read():
    assert read("Help 😀".encode()[:-1], format="text").text == "Help \ufffd"
    assert read(b'\xef\xbb\xbf{"text": "Help"}').text == "Help"
    assert read(b'{"text": "Help", "d": ' + b"[" * 200 + b"]" * 200 + b"}").text == "Help"


@pytest.mark.parametrize("wrap", [False, True])
@pytest.mark.parametrize(
    ("row", "is_event"),
    [
        ({"op": "d", "before": {"body": "Help"}, "after": None}, False),
        ({"op": "t", "source": {"table": "tickets"}}, False),
        ({"body": "Help", "__deleted": "true"}, False),
        ({"op": "u", "before": None, "after": {"body": "Help"}}, True),
        ({"body": "Help", "__deleted": "false"}, True),
        ({"op": "d", "source": "web", "body": "Help"}, True),
    ],
)
def test_a_debezium_delete_is_no_event_and_no_fault(row, is_event, wrap):
    value = {"schema": {"type": "struct"}, "payload": row} if wrap else row
    event = read(value, text="{payload.body}{payload.after.body}" if wrap else "{body}{after.body}")
    assert (event and event.text) == ("Help" if is_event else None)


def test_entries_that_no_event_had_are_named():
    settings = {"text": "{body} {t.subjet}", "carry_fields": ["rare", "zzz", "n"], "carry_headers": ["Trace", "h"]}
    reader = EventReader(ticket_task(input=settings))
    assert reader.never_seen() == []
    for _ in range(200):
        reader.read(message(TICKET, headers=[("trace", b"1"), ("h", None)]))
    reader.read(message(TICKET | {"rare": None}))
    assert reader.never_seen() == [
        "`text` names the field 't.subjet', which no event so far has had; did you mean 't.subject'?",
        "`carry_fields` names the field 'zzz', which no event so far has had.",
        "`carry_headers` names the header 'Trace', which no event so far has had; did you mean 'trace'?",
    ]


def record(name, **fields):
    return {"type": "record", "name": name, "fields": [{"name": key, "type": kind} for key, kind in fields.items()]}


def avro(schema, value):
    fastavro.schemaless_writer(written := io.BytesIO(), schema, value)
    return written.getvalue()


def frame(number):
    return b"\0" + number.to_bytes(4)


@pytest.mark.parametrize(
    ("kind", "stored_as", "stored", "expected"),
    [
        ({"type": "long", "logicalType": "timestamp-millis"}, "long", 2**62, 2**62),
        ({"type": "int", "logicalType": "date"}, "int", -(2**31), -(2**31)),
        ({"type": "int", "logicalType": "time-millis"}, "int", 2**30, 2**30),
        ({"type": "string", "logicalType": "uuid"}, "string", "none", "none"),
        ({"type": "bytes", "logicalType": "decimal", "precision": 4, "scale": 2}, "bytes", b"\x04\xd2", "12.34"),
        ({"type": "bytes", "logicalType": "decimal"}, "bytes", b"\xff", "/w=="),
        ("string", "bytes", b"cut \xf0\x9f", "cut \ufffd"),
        ("double", "double", float("nan"), None),
    ],
)
def test_an_odd_avro_value_loses_no_event_and_changes_no_other_field(kind, stored_as, stored, expected):
    schema = record("T", text="string", at={"type": "long", "logicalType": "timestamp-millis"}, odd=kind)
    value = avro(record("T", text="string", at="long", odd=stored_as), {"text": "Help", "at": 0, "odd": stored})
    with registry({"/schemas/ids/1": {"schema": json.dumps(schema)}}) as url:
        event = read(frame(1) + value, format="avro", schema_registry=url, carry_fields=["at", "odd"])
    assert (event.text, carried(event)) == ("Help", {"at": "1970-01-01T00:00:00Z", "odd": expected})


def test_avro_references_are_followed_and_an_outage_is_logged_once(caplog, monkeypatch):
    monkeypatch.setattr("driftcache.runtime.events.registry.RETRY_SECONDS", 0.01)
    ticket = record("shop.Ticket", text="string")
    references = [{"name": "shop.Ticket", "subject": "s", "version": 1}]
    pages = {
        "/schemas/ids/1": {"schema": '["null", "shop.Ticket"]', "references": references},
        "/subjects/s/versions/1": {"schema": json.dumps(ticket), "id": 2, "subject": "s", "version": 1},
    }
    with registry(pages, outages=8) as url:
        value = frame(1) + avro(["null", ticket], {"text": "Help"})
        assert read(value, format="avro", schema_registry=url).text == "Help"
    assert caplog.text.count("waiting for Schema Registry (HTTP 503)") == 1


PROTO = """syntax = "proto3";
package shop;
import "google/protobuf/any.proto";
import "google/protobuf/duration.proto";
import "google/protobuf/struct.proto";
import "google/protobuf/timestamp.proto";
import "google/protobuf/wrappers.proto";
import "confluent/type/decimal.proto";
import "parts/part.proto";
message Ticket {
  enum State { OPEN = 0; SHUT = 1; }
  string text = 1;
  google.protobuf.Any extra = 2;
  google.protobuf.Timestamp at = 3;
  google.protobuf.Struct bag = 4;
  string note = 5;
  Part part = 6;
  optional int32 count = 7;
  repeated int64 numbers = 8 [packed = false];
  map<string, float> scores = 9;
  State state = 10;
  bytes blob = 11;
  google.protobuf.StringValue name = 12;
  google.protobuf.Duration took = 13;
  confluent.type.Decimal price = 14;
  map<bool, Part> flags = 15;
}"""
PART = 'syntax = "proto3"; package shop; message Part { string body = 1; }'


@pytest.fixture(scope="module")
def tickets_in_protobuf():
    """The message's class, and a reader whose registry sends only `.proto` text."""
    files = list(ProtobufSchema.BUILT_IN.values())
    for name, text in {"parts/part.proto": PART, "ticket.proto": PROTO}.items():
        files.append(descriptor_pb2.FileDescriptorProto.FromString(_compile(text, files)))
        files[-1].name = name
    pool = descriptor_pool.DescriptorPool()
    [pool.Add(file) for file in files]
    kind = message_factory.GetMessageClass(pool.FindMessageTypeByName("shop.Ticket"))
    references = [{"name": "parts/part.proto", "subject": "p", "version": 1}]
    pages = {
        "/schemas/ids/1": {"schemaType": "PROTOBUF", "schema": PROTO, "references": references},
        "/subjects/p/versions/1": {"schemaType": "PROTOBUF", "schema": PART, "id": 2, "subject": "p", "version": 1},
        "/schemas/ids/3": {"schemaType": "PROTOBUF", "schema": "message Broken { Missing field = 1 }"},
    }
    with registry(pages) as url:
        settings = {"format": "protobuf", "schema_registry": url, "carry_fields": list(kind.DESCRIPTOR.fields_by_name)}
        yield kind, EventReader(ticket_task(input=settings))


@pytest.mark.parametrize(
    "fields",
    [
        {},
        {"count": 0, "numbers": [2**60], "scores": {"a": 0.1}, "state": "SHUT", "blob": "/w==", "name": ""},
        {"at": "2020-01-02T03:04:05.600Z", "took": "1.5s", "bag": {"a": [1.5, None, {"b": True}]}, "state": 7},
        {"extra": {"@type": "x/shop.Part", "body": "inside"}, "flags": {"true": {}}, "price": {"scale": 2}},
        {"extra": {"@type": "x/google.protobuf.Duration", "value": "1s"}},
    ],
)
def test_protobuf_fields_follow_the_json_mapping(tickets_in_protobuf, fields):
    kind, reader = tickets_in_protobuf
    pool = kind.DESCRIPTOR.file.pool
    ticket = json_format.ParseDict(fields | {"text": "Help"}, kind(), descriptor_pool=pool)
    event = reader.read(message(frame(1) + b"\0" + ticket.SerializeToString()))
    expected = json_format.MessageToDict(ticket, True, preserving_proto_field_name=True, descriptor_pool=pool)
    assert {name: value for name, value in carried(event).items() if value is not None} == expected


@pytest.mark.parametrize(
    ("name", "odd", "expected"),
    [
        ("extra", {"type_url": "x/other.Kind", "value": b"\xff"}, {"@type": "x/other.Kind", "value": "/w=="}),
        ("extra", {"type_url": "x/shop.Part", "value": b"\xff"}, {"@type": "x/shop.Part", "value": "/w=="}),
        ("at", {"seconds": 2**60}, {"seconds": str(2**60), "nanos": 0}),
        ("took", {"seconds": 1, "nanos": -1}, {"seconds": "1", "nanos": -1}),
        ("bag", {"a": float("nan")}, {"a": None}),
        ("note", "cut ~~", "cut \ufffd"),
        ("name", {"value": "cut ~~"}, "cut \ufffd"),
        ("scores", {"cut ~~": 1}, {"cut \ufffd": 1}),
        ("bag", {"cut ~~": "cut ~~"}, {"cut \ufffd": "cut \ufffd"}),
    ],
)
def test_an_odd_protobuf_value_loses_no_event(tickets_in_protobuf, name, odd, expected):
    kind, reader = tickets_in_protobuf
    value = kind(text="Help", **{name: odd}).SerializeToString().replace(b"~~", b"\xf0\x9f")
    event = reader.read(message(frame(1) + b"\0" + value))
    assert (event.text, carried(event)[name]) == ("Help", expected)


def test_a_schema_that_does_not_compile_gives_the_compilers_words(tickets_in_protobuf):
    with pytest.raises(Unreadable, match=r"(?s)does not compile.*Expected"):
        tickets_in_protobuf[1].read(message(frame(3) + b"\0"))


GUID = uuid.UUID(int=2**127)
KEY_SCHEMAS = {
    "/schemas/ids/1": {"schema": '"string"'},
    "/schemas/ids/2": {"schema": json.dumps(record("Key", id="long"))},
    "/schemas/ids/3": {"schema": json.dumps(record("Key", shop="string", id="long"))},
    "/schemas/ids/4": {"schemaType": "PROTOBUF", "schema": PART},
    "/schemas/ids/5": {"schemaType": "JSON", "schema": "{}"},
    f"/schemas/guids/{GUID}": {"schema": '"string"'},
}


@pytest.mark.parametrize(
    ("key", "headers", "expected"),
    [
        (frame(1) + b"\x04k1", (), "k1"),
        (frame(2) + b"\x54", (), "42"),
        (frame(3) + b"\x02a\x54", (), '{"shop":"a","id":42}'),
        (frame(4) + b"\0\x0a\x02k1", (), "k1"),
        (frame(5) + b'{"id": 42}', (), "42"),
        (b"\x04k1", [("__key_schema_id", b"\1" + GUID.bytes)], "k1"),
        (b"plain", (), "plain"),
        (frame(2) + b"abc", (), "\0\0\0\0\2abc"),
    ],
)
def test_a_framed_key_gives_its_value_as_the_id(key, headers, expected):
    with registry(KEY_SCHEMAS) as url:
        event = read({"text": "Help"}, key, headers, id="@key", schema_registry=url)
    assert (event.id, event.record.key) == (expected, key)


def test_a_json_schema_key_needs_no_registry():
    assert read(frame(1) + b'{"text": "Help"}', frame(2) + b'"k1"', format="json-schema", id="@key").id == "k1"


def test_binary_keys_that_only_look_framed_do_not_flood_the_registry():
    requests = []
    with registry(KEY_SCHEMAS, requests=requests) as url:
        reader = EventReader(ticket_task(input={"id": "@key", "schema_registry": url}))
        ids = {reader.read(message({"text": "Help"}, (2**40 + n).to_bytes(8))).id for n in range(100)}
    assert len(ids) == 100
    assert len(requests) < 5


@pytest.mark.parametrize("trusted_by", ["system", "ca_file", "nobody"])
def test_the_registry_is_trusted_through_the_systems_store_or_ca_file(trusted_by, tmp_path, monkeypatch):
    """The system's store is a file and a folder, and the variables say where OpenSSL finds them."""
    for name in ("server", "other"):
        command = f"openssl req -x509 -newkey ed25519 -nodes -subj /CN={name} -keyout {name}.key -out {name}.pem"
        subprocess.run([*command.split(), "-addext", "subjectAltName=IP:127.0.0.1"], cwd=tmp_path, check=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(tmp_path / "server.pem", tmp_path / "server.key")
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "other.pem"))
    if trusted_by == "system":
        subprocess.run(["openssl", "rehash", tmp_path], check=True)
        monkeypatch.setenv("SSL_CERT_DIR", str(tmp_path))
    kafka = {"ca_file": tmp_path / "server.pem"} if trusted_by == "ca_file" else {}
    requests = []
    with registry({"/schemas/types": ["AVRO"]}, tls=tls, requests=requests) as url:
        task = ticket_task(input={"format": "avro", "schema_registry": url}, kafka=kafka)
        if trusted_by == "nobody":
            with pytest.raises(UserError, match="CERTIFICATE_VERIFY_FAILED"):
                registry_is_up(task)
        else:
            registry_is_up(task)
    assert bool(requests) == (trusted_by != "nobody")
