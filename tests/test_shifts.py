import itertools

import pytest

from driftcache.common.errors import UserError
from driftcache.producers.datasets import Row
from driftcache.producers.shifts import shifted
from driftcache.task.labels import Labels, top_answer

LABELS = Labels("abc")
ROWS = [
    Row(str(i), f"several longer words {'x' * (i % 37)}", "a" if i % 3 * 20 > i % 100 else "abc"[i % 3], "abc"[i % 3])
    for i in range(900)
]


def stream(name, **options):
    return shifted(ROWS, name, 0, LABELS, **options)


def runs(name):
    return [label for label, _ in itertools.groupby(row.gold for row in stream(name).rows)]


def test_label_shifts():
    assert stream(None).rows == ROWS
    assert (len(runs("label")), stream("label").changes) == (3, [300, 600])
    assert runs("label-hard-first") == ["c", "b", "a"] == runs("label-easy-first")[::-1]
    assert runs("recurring") == runs("label") * 3
    assert len(runs("label")) < len(runs("gradual")) < len(runs("incremental")) < len(runs("none"))
    first = [row.gold for row in stream("label:0.5").rows[:300]]
    assert first.count(runs("label")[0]) / 300 == pytest.approx(2 / 3, abs=0.06)


def test_burst_is_80_percent_one_label():
    burst = stream("burst:b")
    inside = [row.gold for row in burst.rows[slice(*burst.changes)]]
    assert inside.count("b") / len(inside) == pytest.approx(0.8, abs=0.01)


def test_text_shifts():
    lengths = [len(row.text) for row in stream("length-descending").rows]
    assert lengths == sorted(lengths, reverse=True)
    rewrites = {row.id: "typo" for row in ROWS}
    assert [row.text == "typo" for row in stream("typos-last", rewrites=rewrites).rows] == [False] * 450 + [True] * 450
    assert sum(row.text != ROWS[int(row.id)].text for row in stream("typos-all").rows) > 450
    assert {row.gold for row in stream("held-back:b").rows[600:]} == {"b"}
    held = stream("held-back:" + "X" * 36)
    assert {len(row.text) for row in held.rows[held.changes[0] :]} == {57}


def test_concept_shift_changes_teacher_and_gold_half_way():
    rows = stream("concept:c").rows
    assert "c" in {top_answer(row.teacher) for row in rows[:450]}
    assert "c" not in {label for row in rows[450:] for label in (row.teacher, row.gold)}


@pytest.mark.parametrize(
    ("name", "cause"), [("lable", "did you mean 'label'"), ("label:2", "0 to 1"), ("burst:z", "'z'")]
)
def test_bad_shift_names_the_cause(name, cause):
    with pytest.raises(UserError, match=cause):
        stream(name)
