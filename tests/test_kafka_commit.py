"""Each step of the commit fails in turn, on real Kafka. A reader of committed records gets each output once."""

import threading

import pytest
from confluent_kafka import KafkaError, KafkaException, TopicPartition

from driftcache.common.errors import UserError
from driftcache.runtime.kafka import writer
from driftcache.runtime.kafka.clients import make_consumer, make_producer
from driftcache.runtime.ports import Message, Position
from tests.support.parts import until

STEPS = ["begin_transaction", "produce", "flush", "send_offsets_to_transaction", "commit_transaction"]
VALUES = [b"%d" % number for number in range(5)]


class Failing:
    """A real producer, on which one step fails once: before it has taken effect, or after."""

    def __init__(self, producer, plan):
        self._producer, self._plan = producer, plan

    def __getattr__(self, name):
        def call(*arguments, **options):
            if self._plan.get("step") != name:
                return getattr(self._producer, name)(*arguments, **options)
            del self._plan["step"]
            if self._plan["when"] == "after":
                getattr(self._producer, name)(*arguments, **options)
            if self._plan["when"] == "never returns":
                threading.Event().wait(5)
            raise KafkaException(KafkaError(KafkaError._TIMED_OUT))

        return call


def join(pipeline):
    return pipeline.ports.stream.join(f"{pipeline.name}.copy", pipeline.topics.feedback, patience=60)


def read(member, count):
    messages = []
    until(lambda: messages.extend(member.poll(10, 0.05)) or len(messages) >= count, 30)
    return messages


def copy(pipeline, member, messages):
    outputs = [Message(pipeline.topics.drift, message.value) for message in messages]
    return member.commit(outputs, {0: Position(messages[-1].offset + 1, "note")})


def copied(pipeline):
    return [message.value for message in pipeline.messages(pipeline.topics.drift)]


@pytest.mark.parametrize(
    ("step", "when"),
    [(step, when) for step in STEPS for when in ("before", "after")] + [(STEPS[3], "never returns")],
)
def test_step_that_fails(step, when, pipeline, monkeypatch):
    pipeline.configure()
    pipeline.produce(pipeline.topics.feedback, VALUES)
    plan, real = {"step": step, "when": when}, writer.make_producer
    monkeypatch.setattr(writer, "make_producer", lambda *arguments: Failing(real(*arguments), plan))
    member = join(pipeline)
    messages = read(member, 5)
    with monkeypatch.context() as patch:
        patch.setattr(writer, "TRANSACTION_SECONDS", 2)
        assert not copy(pipeline, member, messages)
    went_through = (step, when) == ("commit_transaction", "after")
    pipeline.produce(pipeline.topics.feedback, [b"5"])
    assert copy(pipeline, member, read(member, 1 if went_through else 6))
    assert member.starts[0] == (Position(5, "note") if went_through else Position(0))
    until(lambda: len(copied(pipeline)) >= 6, 10)
    assert copied(pipeline) == [*VALUES, b"5"]
    member.close()


def test_member_that_was_replaced_cannot_commit(pipeline):
    pipeline.configure()
    pipeline.produce(pipeline.topics.feedback, VALUES)
    stalled = pipeline.ports.stream.join(f"{pipeline.name}.copy", pipeline.topics.feedback, patience=0)
    messages, successor = read(stalled, 5), join(pipeline)
    assert copy(pipeline, successor, read(successor, 5))
    assert not copy(pipeline, stalled, messages)
    until(lambda: len(copied(pipeline)) >= 5, 10)
    assert copied(pipeline) == VALUES
    stalled.close()
    successor.close()


def test_offsets_that_an_unfinished_transaction_hides_end_in_an_error(pipeline, monkeypatch):
    pipeline.configure()
    group = f"{pipeline.name}.copy"
    producer = make_producer(pipeline.task.kafka, print, {"transactional.id": group})
    producer.init_transactions()
    producer.begin_transaction()
    outsider = make_consumer(pipeline.task.kafka, group)
    place = TopicPartition(pipeline.topics.feedback, 0, 0)
    producer.send_offsets_to_transaction([place], outsider.consumer_group_metadata())
    monkeypatch.setattr("driftcache.runtime.kafka.member.STUCK_SECONDS", 1)
    monkeypatch.setattr("driftcache.runtime.kafka.admin.REQUEST_SECONDS", 1)
    member = join(pipeline)
    with pytest.raises(UserError, match="hanging transaction"):
        read(member, 1)
    producer.abort_transaction()
    member.close()
    outsider.close()
