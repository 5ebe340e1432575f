"""Format 1, written out. What users have stored must open in every later release, so these never change."""

import msgspec
import pytest

from driftcache.common.records import Alarm, Outcome
from driftcache.features.ngrams import hashed_ngrams
from driftcache.learning import make_student
from driftcache.runtime.ledger import Entry
from driftcache.runtime.snapshots import Manifest
from tests.support.parts import ticket_task

OUTCOME = """{"request": {"text": "hi", "probabilities": {"a": 1}, "mix": {"a": 1}, "chance": 0.5, "format": 1,
    "student": {"id": "7", "label": "a", "confidence": 0.6, "source": "student", "reason": "not_selected",
    "model_version": 2, "format": 1}}, "reason": "selected", "probabilities": {"b": 0.9}, "calls": 1, "format": 1}"""
STORED = {
    Outcome: OUTCOME,
    Entry: '{"calls": {"total": 3}, "first_event": 0, "money": {"total": 0.5}, "writes": 1, "format": 1}',
    Alarm: '{"kind": "inputs", "position": 5, "message": "m", "details": {}, "event_id": "7", "format": 1}',
    Manifest: """{"version": 2, "student": "cascade + ngrams:", "labels": ["a", "b"], "lessons": 9,
        "labels_offset": 9, "created_at": 1.5, "chunks": 1, "sha256": "00", "format": 1}""",
}


@pytest.mark.parametrize("kind", STORED)
def test_format_1_is_read_and_a_later_one_is_not_misread(kind):
    read = msgspec.to_builtins(msgspec.json.decode(STORED[kind], type=kind))
    flat = {key: value for key, value in msgspec.json.decode(STORED[kind]).items() if key != "request"}
    assert flat.items() <= read.items()
    with pytest.raises(msgspec.ValidationError, match="format"):
        msgspec.json.decode(STORED[kind].replace('"format": 1', '"format": 2'), type=kind)


def test_ngram_hash_and_tensor_names_are_stable():
    assert hashed_ngrams(["Refund internationalisation, né!"]).indices.tolist() == [
        17404,
        22759,
        7253,
        21620,
        5049,
        28137,
        2367,
        19585,
        29451,
    ]
    assert sorted(make_student(ticket_task()).checkpoint()) == [
        "blend",
        "head0.counts",
        "head0.sums",
        "past.offsets",
        "past.scores",
        "past.targets",
        "tier0.biases",
        "tier0.rows",
        "tier0.weights",
        "working",
    ]
