"""Teacher answers by text, so that no text is paid for twice."""

import hashlib
import json
from typing import Any

from pipeline.bounded import Recent
from pipeline.records import CORRECTED, REPEAT, Outcome, Place
from pipeline.task import Task

REMEMBERED = 100_000


def fingerprint(task: Task) -> str:
    """Changes with whatever decides the teacher's answers, and is the same on every machine."""
    teacher = task.teacher
    source: dict[str, Any] = {}
    if teacher.kind == "openai":
        source = {
            "base_url": None if teacher.is_openai else teacher.base_url.rstrip("/"),
            "api_version": teacher.api_version,
            "reasoning_effort": teacher.reasoning_effort,
            "extra_body": teacher.extra_body,
        }
    elif teacher.path and teacher.kind != "transformers":
        source = {"file": teacher.path.name}
        if teacher.kind == "recorded":
            source["columns"] = [teacher.text_column, teacher.teacher_column]
    return _digest(task, json.dumps(source, sort_keys=True)) if any(source.values()) else _digest(task)


def fingerprints(task: Task) -> set[str]:
    """The stored fingerprints that stand for this task's teacher.

    The first release did not record a teacher's file, so what it stored counts for any file. It did not record the
    server either, but there its fingerprint is the one that now means OpenAI's.
    """
    return {fingerprint(task)} if task.teacher.kind == "openai" else {fingerprint(task), _digest(task)}


def _digest(task: Task, *source: str) -> str:
    teacher = task.teacher
    parts = (teacher.kind, teacher.model, teacher.function, task.instruction, sorted(task.labels.items()), *source)
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:12]


class Repeats:
    """Holds hashes, not texts. A teacher's answer counts only for the teacher and prompt that gave it."""

    def __init__(self, task: Task) -> None:
        self._fingerprints = fingerprints(task)
        self._labels = task.label_set
        self._by_text = task.policy_settings.reuse_answers
        self._answers: Recent[int, tuple[str, float, str]] = Recent(REMEMBERED)

    def key(self, place: Place, text: str) -> int:
        """Where answers are not reused, only a redelivered event counts as a repeat."""
        return hash(text if self._by_text else (place, text))

    def note(self, outcome: Outcome) -> None:
        key, index = self.key(outcome.request.student.place, outcome.request.text), self._labels.stored(outcome.label)
        if index is None:
            return
        if outcome.reason == CORRECTED:
            self._answers[key] = self._labels.names[index], 1.0, CORRECTED
        elif outcome.calls and outcome.teacher in self._fingerprints:
            self._answers.setdefault(
                key, (self._labels.names[index], round(max(outcome.probabilities.values()), 4), REPEAT)
            )

    def find(self, place: Place, text: str) -> tuple[str, float, str] | None:
        """The label, its probability and the reason."""
        return self._answers.get(self.key(place, text))

    def forget_the_teachers(self) -> None:
        for key in [key for key, (*_, reason) in self._answers.items() if reason == REPEAT]:
            del self._answers[key]
