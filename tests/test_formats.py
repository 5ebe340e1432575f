"""Format 1, written out. What users have stored must open in every later release, so these never change."""

import msgspec
import pytest

from driftcache.common.records import Alarm
from driftcache.features.ngrams import hashed_ngrams
from driftcache.runtime.ledger import Entry
from driftcache.runtime.snapshots import Manifest

STORED = {
    Entry: '{"calls": {"total": 3}, "first_event": 0, "money": {"total": 0.5}, "writes": 1, "format": 1}',
    Alarm: '{"kind": "inputs", "position": 5, "message": "m", "details": {}, "event_id": "7", "format": 1}',
    Manifest: """{"version": 2, "student": "cascade + ngrams:", "labels": ["a", "b"], "lessons": 9,
        "labels_offset": 9, "created_at": 1.5, "chunks": 1, "sha256": "00", "format": 1}""",
}


@pytest.mark.parametrize("kind", STORED)
def test_format_1_is_read_and_a_later_one_is_not_misread(kind):
    read = msgspec.to_builtins(msgspec.json.decode(STORED[kind], type=kind))
    flat = {key: value for key, value in msgspec.json.decode(STORED[kind]).items() if key != "first_event"}
    assert flat.items() <= read.items()
    with pytest.raises(msgspec.ValidationError, match="format"):
        msgspec.json.decode(STORED[kind].replace('"format": 1', '"format": 99'), type=kind)


def test_ngram_hash_is_stable():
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
