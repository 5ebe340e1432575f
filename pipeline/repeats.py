"""Teacher answers by text, so that no text is paid for twice."""

import hashlib

from pipeline.bounded import Recent
from pipeline.records import CORRECTED, REPEAT, Outcome
from pipeline.task import Task

REMEMBERED = 100_000


def fingerprint(task: Task) -> str:
    """Changes when the teacher's model or prompt does."""
    teacher = task.teacher
    parts = (teacher.kind, teacher.model, teacher.function, task.instruction, sorted(task.labels.items()))
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:12]


class Repeats:
    """Holds hashes, not texts. A teacher's answer counts only under the model and prompt that gave it."""

    def __init__(self, task: Task) -> None:
        self._fingerprint, self._labels = fingerprint(task), task.label_set
        self._by_text = task.policy_settings.reuse_answers
        self._answers: Recent[int, tuple[str, float, str]] = Recent(REMEMBERED)

    def key(self, event_id: str, text: str) -> int:
        """Where answers are not reused, only a redelivered event counts as a repeat."""
        return hash(text if self._by_text else (event_id, text))

    def note(self, outcome: Outcome) -> None:
        key, index = self.key(outcome.request.student.id, outcome.request.text), self._labels.stored(outcome.label)
        if index is None:
            return
        if outcome.reason == CORRECTED:
            self._answers[key] = self._labels.names[index], 1.0, CORRECTED
        elif outcome.calls and outcome.teacher == self._fingerprint:
            self._answers.setdefault(
                key, (self._labels.names[index], round(max(outcome.probabilities.values()), 4), REPEAT)
            )

    def find(self, event_id: str, text: str) -> tuple[str, float, str] | None:
        """The label, its probability and the reason."""
        return self._answers.get(self.key(event_id, text))

    def forget_the_teachers(self) -> None:
        for key in [key for key, (*_, reason) in self._answers.items() if reason == REPEAT]:
            del self._answers[key]
