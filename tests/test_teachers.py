import pytest

from pipeline.prompting import telling_prefixes
from pipeline.teachers import make_teacher
from pipeline.teachers.recorded import RecordedTeacher
from producers.datasets import Row
from tests.support.parts import request, ticket_task


def test_local_seq2seq_model_tells_labels_with_a_shared_first_word_apart():
    task = ticket_task(
        instruction="What is the sentiment of this review?",
        labels=["very positive", "very negative"],
        teacher={"kind": "transformers", "model": "google/flan-t5-small"},
    )
    teacher = make_teacher(task)
    assert teacher.ask(request("I loved it. A wonderful film!")).label == "very positive"
    assert teacher.ask(request("I hated it. A terrible film!")).label == "very negative"


def test_local_causal_model_gives_soft_labels_that_follow_the_text():
    task = ticket_task(
        instruction="Which animal is this?",
        labels=["cat", "dog"],
        teacher={"kind": "transformers", "model": "HuggingFaceTB/SmolLM2-135M-Instruct"},
    )
    teacher = make_teacher(task)
    cat, dog = (teacher.ask(request(text)).probabilities for text in ("My cat meows.", "My dog barks."))
    assert cat["cat"] > dog["cat"] > 0
    assert sum(cat.values()) == pytest.approx(1, abs=1e-3)


def test_telling_prefixes():
    assert telling_prefixes([[5, 1], [7, 8, 1], [7, 9, 2, 1], [7, 1]]) == [(5,), (7, 8), (7, 9), (7, 1)]


def test_recorded_answers_follow_the_id_then_the_text():
    teacher = RecordedTeacher(
        ticket_task(), [Row("a", "same", "bug"), Row("b", "same", "outage"), Row("c", "x", "billing")]
    )
    asked = [("same", "a"), ("same", "b"), ("x", "a"), ("altered", "c"), ("unknown", "z")]
    assert [teacher.ask(request(*pair)).label for pair in asked] == ["bug", "outage", "billing", "billing", None]
