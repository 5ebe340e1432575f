"""What the cascade computes, and what it saves itself."""

import msgspec
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from driftcache.common.records import SELECTED, Outcome
from driftcache.consumers.engine import Engine
from driftcache.consumers.training import Training
from driftcache.evaluation.scoring import summarise
from driftcache.evaluation.simulation import Timing, simulate
from driftcache.features.ngrams import hashed_ngrams
from driftcache.learning import make_student
from driftcache.learning.cascade import SURE
from driftcache.learning.shortcut import JUDGED_AFTER, Shortcut
from driftcache.producers.shifts import shifted
from tests.support.parts import decide, ticket_task


def taught(task, outcomes):
    """Some scores after these outcomes have crossed a topic, and the texts that its dense tier had to encode."""
    student, encoded = make_student(task), []
    encode = student.tiers[1].encoder.encode
    student.tiers[1].encoder.encode = lambda texts: encoded.extend(texts) or encode(texts)
    Training(task, student).learn(msgspec.json.decode(msgspec.json.encode(outcomes), type=list[Outcome]))
    student.refresh(0)
    tier = student.tiers[1]
    return tier.scores(encode(["my invoice is wrong", "the app crashes"])), encoded


def test_trainer_uses_the_agents_features_unless_they_are_unsound(tickets):
    task, rows = ticket_task(preset="fast", budget={"share": 1}, policy={"name": "front-loading"}), tickets[:32]
    requests = list(decide(Engine(task, make_student(task)), rows).requests.values())
    gold = {row.id: row.gold for row in rows}
    outcomes = [Outcome(request, SELECTED, {gold[request.student.id]: 1}, calls=1) for request in requests]
    scores, encoded = taught(task, outcomes)
    assert (len(outcomes), encoded) == (32, [])

    ((key, packed),) = requests[0].features.items()
    unsound = [{}, {"another": packed}, {key: packed[:-1]}, {key: b"\xff" * len(packed)}]
    for request, features in zip(requests, unsound, strict=False):
        request.features = features
    again, encoded = taught(task, outcomes)
    assert encoded == [request.text for request in requests[:4]]
    assert again == pytest.approx(scores, abs=0.02 * float(np.abs(scores).max()))


def test_chance_of_a_costly_label_keeps_an_event_moving():
    guess, even = np.array([[0.97, 0.03, 0, 0, 0, 0]]), np.full(6, 1 / 6)
    second = list(ticket_task().labels)[1]
    usual, costly = (make_student(ticket_task(costly_labels=c)).sureness(guess, even) for c in ({}, {second: 20}))
    assert costly < SURE < usual


def judged(tolerance, wrong_below, events=2000):
    """A shortcut whose leads are spread evenly from 0 to 1, and whose label was changed below a given lead."""
    shortcut, leads = Shortcut(2), np.linspace(0, 1, events)
    shortcut.note(leads, leads < wrong_below, np.zeros(events), np.ones(events))
    shortcut.judge(tolerance, teachers_doubt=0.5)
    return shortcut.safe_lead


def test_shortcut_is_safe_only_as_far_as_its_record_shows():
    assert judged(0.05, 0.6) == pytest.approx(0.55, abs=0.005)
    assert judged(0.05, 1.1) == pytest.approx(0.95, abs=0.005)
    assert judged(0.05, 0, events=JUDGED_AFTER - 1) == np.inf
    assert judged(0.001, 0) == np.inf, "2,000 events cannot show that one in a thousand is safe"


@given(st.lists(st.text("ab ", max_size=20), min_size=1, max_size=32), st.integers(0, 9))
def test_shortcut_never_learns_its_way_to_a_larger_error(texts, seed):
    shortcut, grams = Shortcut(3), hashed_ngrams(texts)
    changes = np.random.default_rng(seed).normal(3, 1, (len(texts), 3))
    errors = []
    for _ in range(4):
        errors.append(((shortcut.predict(grams) - changes) ** 2).sum())
        shortcut.learn(grams, changes)
    assert (np.diff(errors) < 1e-3).all()


def test_shortcuts_spare_the_encoder_within_their_tolerance(tickets):
    def run(tolerance):
        task = ticket_task(preset="fast", student={"shortcut_tolerance": tolerance}, budget={"share": 0.05})
        rows = shifted(tickets, "none", 0, task.label_set).rows
        return summarise(simulate(task, rows, store_features=True))

    whole, short = run(0), run(0.03)
    assert short["tier_shares"]["ngrams"] > whole["tier_shares"].get("ngrams", 0) + 0.15
    assert short["agreement"] > whole["agreement"] - 0.03


def test_untaught_student_raises_no_alarm_when_its_first_answers_come_late(tickets):
    task = ticket_task(preset="fast", budget={"share": 0.1})
    rows = shifted(tickets, "none", 0, task.label_set).rows[:1500]
    assert simulate(task, rows, store_features=True, timing=Timing(400)).alarms == []


@pytest.mark.parametrize("haste", [0, 0.25, 0.5, 1])
def test_haste_keeps_its_share_of_events_from_the_costly_tier(haste, tickets):
    student = make_student(ticket_task(preset="fast"))
    student.haste = haste
    guesses = student.guess([row.text for row in tickets[:40]], np.full(6, 1 / 6))
    assert guesses.hurried.sum() == 40 * haste
    assert (guesses.tier == 0).tolist() == guesses.hurried.tolist()
