"""One set of checks over every registered student, policy and shift."""

import math
from collections import Counter

import numpy as np
import pytest
import safetensors.numpy

from driftcache.consumers.engine import Engine
from driftcache.evaluation.simulation import simulate
from driftcache.features import ENCODERS
from driftcache.learning import STUDENTS, make_student
from driftcache.learning.gradient import LEARNERS
from driftcache.producers.shifts import SHIFTS, shifted
from driftcache.selection import POLICIES
from driftcache.selection.budget import Allowance, Bucket
from driftcache.task.labels import Labels
from tests.support.parts import SMALL_STUDENTS, decide, lessons_of, ticket_task

EVEN = np.full(6, 1 / 6)
RULES = ["fixed", "dynamic", "pressure", "scaled"]
POLICY_SETTINGS = [{"name": name} for name in POLICIES] + [{"name": "entropy", "rule": rule} for rule in RULES]


def over_the_wire(tensors):
    return safetensors.numpy.load(safetensors.numpy.save({k: np.ascontiguousarray(v) for k, v in tensors.items()}))


def test_every_kind_of_student_and_tier_is_under_contract():
    assert {student["kind"] for student in SMALL_STUDENTS.values()} == set(STUDENTS)
    assert {tier["kind"] for student in SMALL_STUDENTS.values() for tier in student["tiers"]} == {*ENCODERS, *LEARNERS}


@pytest.mark.parametrize("name", SMALL_STUDENTS)
def test_student_learns_and_travels(name, tickets):
    task = ticket_task(student=SMALL_STUDENTS[name], budget={"calls": 96})
    student, copy = make_student(task), make_student(task)
    lessons = lessons_of(tickets[:96])
    texts = [*lessons.texts[:40], "?", "naïve 日本語 </s> " * 400]

    def guess(student):
        guesses = student.guess(texts, EVEN)
        assert guesses.probabilities.sum(axis=1) == pytest.approx(np.ones(len(texts)), abs=1e-4)
        assert set(guesses.tier) <= set(range(len(student.tier_names)))
        return guesses.probabilities

    def loss(probabilities):
        return -np.log((probabilities[:40] * lessons.targets[:40]).sum(axis=1)).mean()

    before = guess(student)
    assert not student.refresh(0)
    student.learn(lessons)
    assert student.refresh(1000)
    assert not student.refresh(1001)
    after = guess(student)
    assert loss(after) < loss(before)

    copy.restore(over_the_wire(student.export()))
    assert guess(copy) == pytest.approx(after, abs=2e-3)
    copy.resume(over_the_wire(student.checkpoint()))
    assert guess(copy) == pytest.approx(after, abs=2e-3)
    assert copy.checkpoint().keys() == student.checkpoint().keys()


@pytest.mark.parametrize("policy", POLICY_SETTINGS, ids=lambda policy: "-".join(policy.values()))
@pytest.mark.parametrize("student", ["linear", "logistic"])
def test_policy_is_seeded_causal_and_within_budget(policy, student, tickets):
    task = ticket_task(student=SMALL_STUDENTS[student], policy=policy, budget={"calls": 60})
    rows = tickets[:400]
    first = simulate(task, rows, store_features=True)
    assert 0 < first.teacher_calls <= 60
    assert all(math.isfinite(prediction.policy_value) for prediction in first.predictions)
    other_future = simulate(task, rows[:203] + tickets[1200:1397], store_features=True)
    assert other_future.predictions[:203] == first.predictions[:203]


@pytest.mark.parametrize("name", POLICIES)
def test_policy_stops_where_the_ledger_says(name, tickets):
    task = ticket_task(policy={"name": name, "warm_up": 50}, budget={"per_day": 1000})
    decisions = decide(Engine(task, make_student(task)), tickets[:99], Allowance(buckets=[Bucket("per_day", 7, 7)]))
    assert (len(decisions.requests), len(decisions.predictions)) == (7, 99)


@pytest.mark.parametrize("name", SHIFTS)
def test_shift_is_seeded_and_keeps_every_event(name, tickets):
    rows, labels = tickets[:500], Labels(ticket_task().labels)
    stream = shifted(rows, name, 1, labels)
    assert rows == tickets[:500]
    assert Counter(row.id for row in stream.rows) == Counter(row.id for row in rows)
    assert stream == shifted(rows, name, 1, labels) != shifted(rows, name, 2, labels)
    assert stream.changes == sorted(set(stream.changes) & set(range(1, 500)))
