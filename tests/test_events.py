import base64
import json

import pytest
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory, text_format
from hypothesis import given
from hypothesis import strategies as st

from pipeline.streaming.events import EventReader
from pipeline.streaming.formats import Unreadable
from pipeline.streaming.ports import Message
from tests.support.parts import ticket_task
from tests.support.registry import registry

TICKET = {"id": 7, "a.b": "dotted", "t": {"subject": "Hi {body}", "parts": ["first", "second"]}, "body": "Help", "n": 3}


def read(value, key=None, **settings):
    value = value if isinstance(value, bytes) else json.dumps(value).encode()
    return EventReader(ticket_task(input=settings)).read(Message("t", value, key, partition=2, offset=5))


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
        (b'{"text": "x", "d": ' + b"[" * 64 + b"]" * 64 + b"}", {}, "more than 64 deep"),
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
