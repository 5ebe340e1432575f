"""Teacher answers by text, so that no text is paid for twice."""

import hashlib

from pipeline.bounded import Recent
from pipeline.records import Outcome
from pipeline.task import Task

REMEMBERED = 100_000


def fingerprint(task: Task) -> str:
    """Changes when the teacher's model or prompt does."""
    teacher = task.teacher
    parts = (teacher.kind, teacher.model, teacher.function, task.instruction, sorted(task.labels.items()))
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:12]


class Repeats:
    """Holds hashes, not texts. An answer counts only under the model and prompt that gave it."""

    def __init__(self, task: Task) -> None:
        self._fingerprint, self._on = fingerprint(task), task.policy_settings.reuse_answers
        self._answers: Recent[int, tuple[str, float]] = Recent(REMEMBERED)

    def note(self, outcome: Outcome) -> None:
        label = outcome.label
        if self._on and label and outcome.calls and outcome.teacher == self._fingerprint:
            self._answers[hash(outcome.request.text)] = label, round(outcome.probabilities[label], 4)

    def find(self, text: str) -> tuple[str, float] | None:
        """The label and its probability."""
        return self._answers.get(hash(text))

    def clear(self) -> None:
        self._answers.clear()
