"""Everything that the first release stored still opens."""

import gzip
import json

import msgspec
import pytest
from click.testing import CliRunner

from driftcache.cli.main import main
from driftcache.common.records import Alarm, Feedback, Outcome, Prediction, Request
from driftcache.learning import make_student
from driftcache.runtime.events.reader import DeadLetter
from driftcache.runtime.ledger import Entry
from driftcache.runtime.ports import Message
from driftcache.runtime.snapshots import Snapshot
from driftcache.task.file import load_task
from tests.support.format1 import EXPECTED, FOLDER, TOPICS, stored
from tests.support.parts import ticket_task

RECORDS = {
    "predictions": Prediction,
    "feedback": Feedback,
    "dead-letters": DeadLetter,
    "drift": Alarm,
    "teacher-requests": Request,
    "teacher-labels": Outcome,
    "ledger": Entry,
}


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


def test_checkpoint_of_a_papers_student(tmp_path, tickets):
    (tmp_path / "c").write_bytes(gzip.decompress((FOLDER / "retrained-checkpoint.safetensors.gz").read_bytes()))
    student = make_student(ticket_task(student={"kind": "retrained", "tiers": [{"kind": "ngrams"}]}))
    student.resume(Snapshot.from_file(tmp_path / "c").tensors_for(student))
    assert student.checkpoint()["notebook.added"].tolist() == [120]


def test_topics_on_a_broker(pipeline):
    pipeline.configure(preset="fast")
    for topic in TOPICS:
        name = f"{pipeline.name}.{topic}"
        pipeline.ports.stream.append(
            [Message(name, m["value"], m["key"], m["headers"], m["partition"]) for m in stored(topic)]
        )
    assert pipeline.spent() == EXPECTED["status"]["budget"][0]["spent"]
    for topic in (pipeline.topics.models, pipeline.topics.checkpoints):
        assert pipeline.ports.store.newest(topic).manifest.lessons == EXPECTED["status"]["model"]["labels_learned"]
