"""Everything that the first release stored still opens."""

import json
import tomllib
from contextlib import closing

import msgspec
import numpy as np
import pytest
from click.testing import CliRunner
from confluent_kafka import TopicPartition

from driftcache.cli.main import main
from driftcache.common.records import Alarm, Feedback, Prediction
from driftcache.producers.datasets import Row
from driftcache.producers.sample import SAMPLE_DATA
from driftcache.runtime.events.reader import DeadLetter
from driftcache.runtime.format1 import outcomes_in, requests_in
from driftcache.runtime.kafka.clients import make_consumer
from driftcache.runtime.ledger import Entry
from driftcache.runtime.ports import Message
from driftcache.task.file import load_task
from tests.support.format1 import EXPECTED, FOLDER, TOPICS, stored

RECORDS = {"predictions": Prediction, "feedback": Feedback, "dead-letters": DeadLetter, "drift": Alarm, "ledger": Entry}


@pytest.mark.parametrize("path", sorted((FOLDER / "tasks").iterdir()), ids=lambda path: path.stem)
def test_task_files(path):
    assert load_task(path).name == "tickets"


@pytest.mark.parametrize("topic", RECORDS)
def test_records(topic):
    assert [msgspec.json.decode(message["value"], type=RECORDS[topic]) for message in stored(topic)]


def test_exported_model_answers_as_it_did():
    texts = [answer["text"] for answer in EXPECTED["classified"]]
    files = [str(FOLDER / "tasks" / "stored.toml"), "--model", str(FOLDER / "model.safetensors")]
    answers = [
        json.loads(line)
        for line in CliRunner().invoke(main, ["classify", *files, "--json", *texts]).stdout.splitlines()
    ]
    assert [answer["label"] for answer in answers] == [answer["label"] for answer in EXPECTED["classified"]]


def test_requests_and_outcomes():
    for topic, read in (("teacher-requests", requests_in), ("teacher-labels", outcomes_in)):
        assert {len(read(Message(topic, message["value"]))) for message in stored(topic)} == {1}


def test_roles_go_on_from_what_it_left_on_a_broker(pipeline, tickets):
    status, groups = EXPECTED["status"], EXPECTED["groups"]
    spent, waiting = status["budget"][0]["spent"], status["lag"]["teacher"]
    table = tomllib.loads((FOLDER / "tasks" / "stored.toml").read_text())
    del table["kafka"]
    # The stored requests are old, so only a deadline as long lets the teacher answer them.
    table["teacher"] |= {"path": str(SAMPLE_DATA), "deadline": 1e10}
    pipeline.configure(**table | {"budget": {"share": 0.2, "calls": spent + waiting + 5}})
    stream = pipeline.ports.stream
    for topic in TOPICS:
        name = f"{pipeline.name}.{topic}"
        stream.append([Message(name, m["value"], m["key"], m["headers"], m["partition"]) for m in stored(topic)])
    for role, group in groups.items():
        topic = group["topic"].replace("tickets", pipeline.name)
        with closing(make_consumer(pipeline.task.kafka, f"{pipeline.name}.{role}")) as old:
            old.commit(
                offsets=[TopicPartition(topic, int(p), at) for p, at in group["offsets"].items()], asynchronous=False
            )
    before = json.loads(pipeline.command("status", "TASK", "--json").stdout)
    assert [before[key] for key in ("predictions", "dead_letters", "model")] == [
        status[key] for key in ("predictions", "dead_letters", "model")
    ]

    pipeline.start("agent", "teacher", "trainer", "monitor")
    answers = pipeline.answered(tickets[1600:1700])
    assert sum(answers[row.id]["reason"] in ("selected", "repeat") for row in tickets[1600:1700]) >= waiting
    assert all(answers[row.id]["fields"] == {"customer": f"customer-{row.id}"} for row in tickets[1600:1700])
    paid = pipeline.spent() - spent
    models = pipeline.topics.models
    pipeline.until(
        lambda: pipeline.ports.store.newest(models).manifest.examples == status["model"]["labels_learned"] + paid
    )
    assert len(pipeline.records(pipeline.topics.corrections)) == 2
    assert b"customer-" not in b"".join(message.value for message in pipeline.messages(pipeline.topics.labels))

    rows = [Row("zebra", "A zebra crossed the road"), *tickets[1700:1900]]
    pipeline.replay(rows)
    answers = pipeline.answered(rows)
    assert (answers["zebra"]["label"], answers["zebra"]["reason"]) == ("suggestion", "corrected")
    assert np.mean([answers[row.id]["label"] == row.gold for row in rows]) > 0.8
    assert pipeline.spent() == spent + waiting + 5
    assert len(pipeline.records(pipeline.topics.predictions)) == len(answers)
    assert "task file" not in str(pipeline.records(pipeline.topics.drift))
