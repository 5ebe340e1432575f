"""The default method under drift, on the bundled tickets."""

import random

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from driftcache.common.errors import UserError
from driftcache.common.records import QUESTION, Example
from driftcache.consumers.training import Training
from driftcache.drift.agreement import HorvitzThompson
from driftcache.drift.base import Answer
from driftcache.drift.teacher import MATURE, TeacherDetector
from driftcache.evaluation.scoring import summarise
from driftcache.evaluation.simulation import Timing, simulate
from driftcache.learning import make_learner
from driftcache.learning.mix import REMEMBERED_STRIDES, MixTracker
from driftcache.learning.relabelling import Relabelling
from driftcache.producers.datasets import Row
from driftcache.producers.shifts import shifted
from driftcache.task.labels import Labels
from driftcache.task.presets import MINILM, NGRAMS
from tests.support.parts import SMALL_T5, examples_of, scores_of, ticket_task


@pytest.fixture(scope="module")
def steady(tickets):
    """The tickets from outside the outage and the typos, with an exact teacher."""
    return [replace(row, teacher=row.gold) for row in tickets[:1100] + tickets[1550:2200] + tickets[2750:]]


def run(rows, shift=None, delay=0, **settings):
    task = ticket_task(**{"preset": "fast", "budget": {"share": 0.2}} | settings)
    stream = shifted(rows, shift, 0, Labels(task.labels))
    result = simulate(task, stream.rows, store_features=True, timing=Timing(delay))
    result.changes = stream.changes
    return result


def test_neither_gold_nor_later_events_change_an_answer(tickets):
    def answers(rows):
        return simulate(ticket_task(preset="fast"), rows).predictions

    first = answers(tickets[:700])
    assert answers([replace(row, gold=None) for row in tickets[:700]]) == first
    assert answers(tickets[:403] + tickets[2200:2497])[:403] == first[:403]


@pytest.mark.parametrize("delay", [0, 50])
def test_tracking_gains_under_a_label_shift(tickets, delay):
    tracked, blind = (
        summarise(run(tickets, "label", delay, budget={"share": 0.05}, drift={"track_mix": on})) for on in (True, False)
    )
    assert tracked["accuracy"] > blind["accuracy"] + 0.03


def test_teachers_label_stands_against_any_surge(steady):
    result = run(steady, "burst:bug")
    taught = [
        (p.label, row.teacher) for p, row in zip(result.predictions, result.rows, strict=True) if p.source == "teacher"
    ]
    assert len({label for label, _ in taught}) == 6
    assert all(label == answer for label, answer in taught)


@pytest.mark.parametrize(("strides", "size"), [(20, 16), (2 * REMEMBERED_STRIDES, 2)])
def test_late_answer_counts_where_it_belongs(strides, size):
    flat, targets = np.full((16, 3), 1 / 3), np.eye(3)[[0] * 8]
    prompt, late = MixTracker(3), MixTracker(3)
    prompt.update([prompt.follow(flat)[0]] * 8, flat[:8], targets)
    first = late.follow(flat)[0]
    for tracker in (prompt, late):
        for _ in range(strides):
            tracker.follow(flat[:size])
    late.update([first] * 8, flat[:8], targets)
    assert late.mix[0] > 0.6
    assert late.mix == pytest.approx(prompt.mix, abs=0.12)


def test_answers_that_were_on_their_way_together_correct_a_bias_once():
    tracker, student = MixTracker(2), np.array([[0.55, 0.45]] * 4)
    for number in [tracker.follow(student)[0] for _ in range(60)]:
        tracker.update([number] * 4, student, np.eye(2)[[0, 1, 0, 1]])
    assert tracker.evidence(student)[0] == pytest.approx([0.5, 0.5], abs=0.03)


@pytest.mark.parametrize(("known", "alarmed"), [(0, False), (10, False), (MATURE, True)])
def test_only_a_model_that_had_learned_a_label_can_be_surprised_by_it(known, alarmed):
    detector, mix, sure = TeacherDetector(["a", "b"]), np.full(2, 0.5), np.eye(2) * 0.98 + 0.01
    for label in [1] * known + [0] * 50:
        detector.update(Answer(sure[label], mix, 1, label))
    detector.published(2)
    assert any(detector.update(Answer(sure[0], mix, 2, 1)) for _ in range(100)) == alarmed


def test_alarms_say_what_changed(tickets, steady):
    alarms = run(tickets).alarms
    outage = next(alarm for alarm in alarms if alarm.kind == "label_mix")
    assert 1100 < outage.position <= 1250
    assert outage.details["shares"]["outage"]["from"] < 0.15 < 0.4 < outage.details["shares"]["outage"]["to"]
    assert any(a.kind == "inputs" and 2200 < a.position <= 2500 and "unfamiliar" in a.message for a in alarms)
    assert run(steady, "none").alarms == []


def test_discriminator_finds_a_change_with_no_new_word():
    rng, words = random.Random(0), [f"w{i}" for i in range(30)]
    rows = [Row(str(i), " ".join(rng.choices(words if i < 900 else words[:20], k=8)), "bug") for i in range(1300)]
    (alarm,) = run(rows, preset="linear", budget={"calls": 0}, drift={"track_mix": False}).alarms[-1:]
    assert 900 < alarm.position <= 1200
    assert alarm.details["discriminator_auc"] > 0.65


@pytest.mark.parametrize("shift", ["concept:billing", "concept-swap:billing"])
def test_student_follows_a_teacher_that_changes_its_mind(steady, shift):
    result = run(steady, shift)
    alarm = next(alarm for alarm in result.alarms if alarm.kind == "teacher")
    assert alarm.position > result.changes[0]
    assert "billing" in alarm.message
    agreed = [p.label == row.teacher for p, row in zip(result.predictions, result.rows, strict=True)]
    assert np.mean(agreed[-400:]) > np.mean(agreed[700:1100]) - 0.05


@pytest.mark.parametrize("shift", ["none", "label", "concept-swap"])
def test_promise_is_kept_with_calls_to_spare(tickets, shift):
    summary = summarise(run(tickets, shift, agreement=0.95, budget={"share": 1}))
    assert summary["agreement"] >= 0.95
    assert summary["teacher_calls"] < 0.7 * len(tickets)
    assert summary["events_over_budget_for_promise"] == 0
    assert summary["calibration_error"] < 0.05


def test_budget_outranks_the_promise_and_the_summary_says_so(tickets):
    result = run(tickets, agreement=0.99, budget={"calls": 200})
    assert result.teacher_calls <= 200
    assert result.starved > len(tickets) / 2
    assert any(prediction.source == "teacher" for prediction in result.predictions[-500:])


def test_estimate_is_unbiased_even_when_the_doubts_are_wrong():
    rng, errors, covered = np.random.default_rng(0), [], []
    for _ in range(200):
        estimator, doubts, propensities = HorvitzThompson(1e12), np.full(600, 0.02), rng.uniform(0.05, 0.6, 600)
        wrong, asked = rng.random(600) < 0.2, rng.random(600) < propensities
        estimator.add(doubts, propensities, asked)
        for propensity, disagreed in zip(propensities[asked], wrong[asked], strict=True):
            estimator.audit(0.02, propensity, disagreed)
        (low, middle, high), truth = estimator.interval(), 1 - (wrong & ~asked).mean()
        errors.append(middle - truth)
        covered.append(low <= truth <= high)
    assert abs(np.mean(errors)) < 0.005
    assert np.mean(covered) >= 0.9


def test_answered_text_is_not_paid_for_again(steady):
    rows = [replace(row, id=f"{turn}-{row.id}") for turn in range(8) for row in steady[:64]]
    result = run(rows, preset="linear", budget={"share": 1})
    paid = [row.text for p, row in zip(result.predictions, rows, strict=True) if p.reason == "selected"]
    assert result.teacher_calls == len(paid) == len(set(paid))
    assert sum(p.reason == "repeat" for p in result.predictions) > 300


def test_costly_label_is_missed_less(tickets):
    usual, costly = (summarise(run(tickets, budget={"share": 0.03}, costly_labels=c)) for c in ([], {"sales": 5}))
    assert costly["recall"]["sales"] > usual["recall"]["sales"] + 0.05


def test_examples_give_a_head_start(steady, tmp_path):
    path = tmp_path / "examples.tsv"
    path.write_text("Text\tLabel\n" + "".join(f"{row.text}\t{row.gold.upper()}\n" for row in steady[:200]))
    settings = {"preset": "linear", "budget": {"calls": 0}}
    cold, warm = (summarise(run(steady[200:600], examples=file, **settings)) for file in (None, path))
    assert warm["accuracy"] > cold["accuracy"] + 0.3
    path.write_text("text,label\nhello,biling\n")
    with pytest.raises(UserError, match=r"line 2.*'biling'"):
        run(steady[:10], examples=path, **settings)


@pytest.mark.parametrize("helps", [True, False])
def test_tier_works_only_where_it_helps(steady, helps):
    rng, names = random.Random(0), list(ticket_task().labels)
    rows = [row if helps else replace(row, gold=rng.choice(names)) for row in steady[:600]]
    student = make_learner(ticket_task(student={"tiers": [NGRAMS, MINILM], "store_features": True}))
    for start in range(0, 600, 20):
        student.learn(examples_of(rows[start : start + 20]))
        student.refresh(start)
    assert scores_of(student.model, ["nothing like the others"]).tier.tolist() == [int(helps)]


def test_prompted_tier_is_rebuilt_for_new_labels_while_others_carry_over(tickets):
    student = {"tiers": [NGRAMS, {"kind": "prompted", "model": SMALL_T5}]}
    examples = [Example(row.text, {QUESTION: {row.gold: 1.0}}, "teacher") for row in tickets[:40]]
    old = Training(ticket_task(student=student))
    old.learn(examples, 0)
    old.refresh(0)
    new = Training(ticket_task(student=student, labels=[*reversed(ticket_task().labels), "legal"]))
    assert new.resume(old.checkpoint(1, 0))
    new.relearn_prompted(examples[:10])
    assert new.refresh(0)
    assert new.learner.heads[0].counts.tolist() == [*old.learner.heads[0].counts[::-1], 0]
    assert new.learner.heads[1].counts.sum() == pytest.approx(10)


@given(st.lists(st.lists(st.floats(1e-9, 1), min_size=3, max_size=3), min_size=1, max_size=40), st.integers(0, 2))
def test_mix_stays_a_distribution_that_rules_no_label_out(rows, answer):
    tracker, evidence = MixTracker(3), np.array(rows)
    for _ in range(5):
        number, mixes, surges = tracker.follow(evidence)
        tracker.update([number] * len(rows), evidence, np.eye(3)[[answer] * len(rows)])
        assert mixes.sum(axis=1) == pytest.approx(np.ones(len(rows)))
        assert (mixes > 0).all()
        assert ((surges > -1e-9) & (surges < 1)).all()


def test_lasting_surge_becomes_the_usual_mix():
    tracker, evidence = MixTracker(2), np.array([[0.99, 0.01]] * 19 + [[0.01, 0.99]])
    surges = [tracker.follow(evidence)[2][-1] for _ in range(800)]
    assert surges[50] > 0.7 > 0.1 > surges[-1]
    assert tracker.usual == pytest.approx([0.95, 0.05], abs=0.06)


def test_teacher_ends_a_surge_that_only_the_students_bias_keeps_up():
    tracker, student = MixTracker(2), np.tile([0.5, 0.5], (16, 1))
    tracker.relabel(Relabelling(old=1, new=0, traded=False))
    tracker.bias = np.array([0.1, 0.9])
    for stride in range(60):
        number = tracker.follow(tracker.evidence(student))[0]
        if stride >= 5:
            tracker.update([number], student[:1], np.array([[0.9, 0.1]]))
    assert (tracker.bias * tracker.mix).argmax() == 0
