"""What the engine takes and gives. The same records travel on the topics, as JSON.

Records outlive releases, so each carries its `format`. A new field needs a default; any other change
needs a new format number and a migration.
"""

from typing import Any, Literal

import msgspec
from msgspec import UNSET, UnsetType

SELECTED, NOT_SELECTED, REPEAT, SHADOW = "selected", "not_selected", "repeat", "shadow"
BUDGET_EXHAUSTED, STUDENT_ERROR, OVERLOAD, CORRECTED = "budget_exhausted", "student_error", "overload", "corrected"
REFUSED, FAILED, INVALID, LATE = "teacher_refused", "teacher_failed", "teacher_invalid", "teacher_late"
UNAVAILABLE = "teacher_unavailable"
REASONS = {
    "student": (
        NOT_SELECTED,
        OVERLOAD,
        CORRECTED,
        BUDGET_EXHAUSTED,
        REFUSED,
        FAILED,
        INVALID,
        LATE,
        UNAVAILABLE,
        STUDENT_ERROR,
    ),
    "teacher": (SELECTED, REPEAT, SHADOW),
}
ALARM_KINDS = ("label_mix", "inputs", "teacher")
MAX_TEACHER_CHARACTERS = 20_000
Place = tuple[int, int]
"""An event's partition and offset. Unlike its id, no other event has them."""


class Prediction(msgspec.Struct, gc=False):
    id: str
    label: str
    confidence: float
    source: Literal["student", "teacher"]
    reason: str
    model_version: int
    tier: str = ""
    policy_value: float = 0.0
    partition: int | UnsetType = UNSET
    offset: int | UnsetType = UNSET
    fields: dict[str, Any] | UnsetType = UNSET
    format: Literal[1] = 1

    @property
    def place(self) -> Place:
        return self.partition or 0, self.offset or 0

    def overruled(self, label: str, confidence: float, reason: str) -> "Prediction":
        source = {"tier": "feedback"} if reason == CORRECTED else {"source": "teacher", "tier": "teacher"}
        return msgspec.structs.replace(self, label=label, confidence=confidence, reason=reason, **source)


class Request(msgspec.Struct):
    """A question for the teacher, with the answer to fall back on."""

    text: str
    student: Prediction
    probabilities: dict[str, float]
    mix: dict[str, float]
    """The label mix that the student assumed."""
    chance: float
    """How likely the policy was to ask."""
    position: int = 0
    surge: float = 0.0
    shadow: bool = False
    """Asked only because of shadow mode. Nothing learns from the answer."""
    event_time: float = 0.0
    asked_at: float = 0.0
    features: dict[str, bytes] = {}
    """What the agent's encoders made of the text, so that the trainer need not encode it again."""
    agent: str = ""
    number: int = 0
    """The asking process's key on the ledger, and how many requests it had made by this one."""
    account: str = ""
    """Where on the ledger the call was earned."""
    format: Literal[1] = 1


class Outcome(msgspec.Struct):
    """How a request ended or, with the reason `corrected`, a person's label for a text."""

    request: Request
    reason: str
    probabilities: dict[str, float] = {}
    """Empty unless the teacher gave a valid label."""
    calls: int = 0
    teacher: str = ""
    """A fingerprint of the model and the prompt that answered."""
    cost: float = 0.0
    format: Literal[1] = 1

    @property
    def label(self) -> str | None:
        return max(self.probabilities, key=self.probabilities.__getitem__, default=None)

    def prediction(self) -> Prediction:
        """A valid teacher label is always the answer."""
        student, label = self.request.student, self.label
        if label is None:
            return msgspec.structs.replace(student, reason=self.reason)
        return student.overruled(label, round(self.probabilities[label], 4), self.reason)


class Alarm(msgspec.Struct):
    kind: str
    position: int
    """How many events this agent had seen."""
    message: str
    details: dict[str, Any] = {}
    event_id: str = ""
    format: Literal[1] = 1


class Feedback(msgspec.Struct):
    label: str
    id: str | int | None = None
    text: str | None = None
    gold: bool = False
    """A replay's gold label. It is scored, and never trains."""
