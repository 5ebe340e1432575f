"""What the cascade computes, and what it saves itself."""

import msgspec
import numpy as np
import pytest

from pipeline.engine import Engine
from pipeline.records import SELECTED, Outcome
from pipeline.students import make_student
from pipeline.students.cascade import SURE
from pipeline.training import Training
from tests.support.parts import ticket_task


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
    requests = Engine(task, make_student(task)).decide([r.id for r in rows], [r.text for r in rows]).requests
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
