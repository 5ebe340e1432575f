"""Teacher answers by text, so that no text is paid for twice."""

import hashlib
import json
from typing import Any, NamedTuple

from driftcache.common.bounded import Recent
from driftcache.common.records import CORRECTED, REPEAT, Outcome, Place, text_key
from driftcache.task.file import Task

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


class Known(NamedTuple):
    label: str
    confidence: float
    reason: str


class Repeats:
    """Holds keys, not texts. A teacher's answer counts only for the teacher and prompt that gave it."""

    def __init__(self, task: Task) -> None:
        self.corrections: dict[str, str] = {}
        """People's labels, by text key. They outrank the teacher's, and none is forgotten."""
        self._fingerprints = fingerprints(task)
        self._labels = task.label_set
        self._by_text = task.policy_settings.reuse_answers
        self._answers: Recent[str, tuple[Known, float]] = Recent(REMEMBERED)
        self._changed_at = 0.0

    def key(self, place: Place, text_key: str) -> str:
        """Where answers are not reused, only a redelivered event counts as a repeat."""
        return text_key if self._by_text else f"{place} {text_key}"

    def note(self, outcome: Outcome) -> None:
        index = self._labels.stored(outcome.label)
        current = outcome.teacher in self._fingerprints and outcome.asked_at >= self._changed_at
        if index is not None and outcome.calls and current:
            known = Known(self._labels.names[index], outcome.confidence, REPEAT)
            self._answers.setdefault(self.key(outcome.place, outcome.text_key), (known, outcome.asked_at))

    def correct(self, text_key: str, label: str | None) -> None:
        """None takes the correction back, and so does a name that is no longer a label."""
        self.corrections.pop(text_key, None)
        if (index := self._labels.stored(label)) is not None:
            self.corrections[text_key] = self._labels.names[index]

    def find(self, place: Place, text: str) -> Known | None:
        key = text_key(text)
        if key in self.corrections:
            return Known(self.corrections[key], 1.0, CORRECTED)
        found = self._answers.get(self.key(place, key))
        return found and found[0]

    def forget_before(self, moment: float) -> None:
        """The teacher changed its mind then."""
        self._changed_at = max(self._changed_at, moment)
        for key in [key for key, (_, asked_at) in self._answers.items() if asked_at < moment]:
            del self._answers[key]
