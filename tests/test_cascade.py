"""What the cascade computes, and what it saves itself."""

import msgspec
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from driftcache.common.records import Example
from driftcache.consumers.engine import Engine
from driftcache.consumers.training import Training
from driftcache.evaluation.scoring import summarise
from driftcache.evaluation.simulation import Timing, simulate
from driftcache.features.batch import Features
from driftcache.features.ngrams import hashed_ngrams
from driftcache.learning import make_model
from driftcache.learning.shortcuts import JUDGED_AFTER, Shortcut
from driftcache.producers.shifts import shifted
from tests.support.parts import answered, decide, scores_of, ticket_task


def taught(task, examples):
    """Some scores after these examples have crossed a topic, and the texts that the dense tier had to encode."""
    training, encoded = Training(task), []
    tier = training.learner.model.tiers[1]
    encode = tier.encoder.encode
    tier.encoder.encode = lambda texts: encoded.extend(texts) or encode(texts)
    training.learn(msgspec.json.decode(msgspec.json.encode(examples), type=list[Example]), 0)
    training.refresh(0)
    tier.encoder.encode = encode
    return tier.scores(Features(["my invoice is wrong", "the app crashes"])), encoded


def test_trainer_uses_the_agents_features_unless_they_are_unsound(tickets):
    task, rows = ticket_task(preset="fast", budget={"share": 1}, policy={"name": "front-loading"}), tickets[:32]
    requests = list(decide(Engine(task), rows).requests.values())
    gold = {row.id: row.gold for row in rows}
    examples = [answered(request, gold[request.student.id])[1] for request in requests]
    scores, encoded = taught(task, examples)
    assert (len(examples), encoded) == (32, [])

    ((key, packed),) = requests[0].features.items()
    unsound = [{}, {"another": packed}, {key: packed[:-1]}, {key: b"\xff" * len(packed)}]
    for example, features in zip(examples, unsound, strict=False):
        example.features = features
    again, encoded = taught(task, examples)
    assert encoded == [request.text for request in requests[:4]]
    assert again == pytest.approx(scores, abs=0.02 * float(np.abs(scores).max()))


def test_chance_of_a_costly_label_keeps_an_event_moving():
    guess, even = np.array([[0.97, 0.03, 0, 0, 0, 0]]), np.full(6, 1 / 6)
    second = list(ticket_task().labels)[1]
    usual, costly = (make_model(ticket_task(costly_labels=c)).sureness(guess, even) for c in ({}, {second: 20}))
    assert costly < make_model(ticket_task()).exit_at < usual


def judged(tolerance, wrong_below, events=2000):
    """A shortcut whose leads are spread evenly from 0 to 1, and whose label was changed below a given lead."""
    shortcut, leads = Shortcut.untrained(2), np.linspace(0, 1, events)
    shortcut.note(leads, changed=leads < wrong_below, doubts=np.zeros(events), odds=np.ones(events))
    shortcut.judge(tolerance, teachers_doubt=0.5)
    return shortcut.safe_lead


def test_shortcut_is_safe_only_as_far_as_its_record_shows():
    assert judged(0.05, 0.6) == pytest.approx(0.55, abs=0.005)
    assert judged(0.05, 1.1) == pytest.approx(0.95, abs=0.005)
    assert judged(0.05, 0, events=JUDGED_AFTER - 1) == np.inf
    assert judged(0.001, 0) == np.inf, "2,000 events cannot show that one in a thousand is safe"


@given(st.lists(st.text("ab ", max_size=20), min_size=1, max_size=32), st.integers(0, 9))
def test_shortcut_never_learns_its_way_to_a_larger_error(texts, seed):
    shortcut, grams = Shortcut.untrained(3), hashed_ngrams(texts)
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


@pytest.mark.parametrize("shedding", [0, 0.25, 0.5, 1])
def test_load_shedding_keeps_its_share_of_events_from_the_costly_tier(shedding, tickets):
    scores = scores_of(make_model(ticket_task(preset="fast")), [row.text for row in tickets[:40]], shedding)
    assert scores.shed.sum() == 40 * shedding
    assert (scores.tier == 0).tolist() == scores.shed.tolist()
