"""The tables of a task file. `docs/task-file.md` explains each key."""

import difflib
from collections.abc import Iterable
from pathlib import Path, PurePath
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    ValidationInfo,
    model_validator,
)


def suggestion(word: str, known: Iterable[str]) -> str:
    known = list(known)
    close = difflib.get_close_matches(word.casefold(), known, n=1)
    return f"did you mean {close[0]!r}?" if close else f"choose from {', '.join(known)}"


def _beside_task_file(path: Path, info: ValidationInfo) -> Path:
    return (info.context or {}).get("folder", Path.cwd()) / path.expanduser()


TaskPath = Annotated[Path, AfterValidator(_beside_task_file)]
Share = Annotated[float, Field(ge=0, le=1)]


class Table(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, given: Any) -> Any:
        for key in given if isinstance(given, dict) else ():
            if key not in cls.model_fields:
                raise ValueError(f"unknown key {key!r}; {suggestion(key, cls.model_fields)}")
        return given

    def but(self, **changes: Any) -> Self:
        """A checked copy with these keys changed. None leaves a key as it is."""
        given = {key: getattr(self, key) for key in self.model_fields_set}
        return self.model_validate(given | {key: new for key, new in changes.items() if new is not None})


class Budget(Table):
    """Every limit that is given holds at once."""

    share: Share | None = None
    calls: NonNegativeInt | None = None
    events: PositiveInt | None = None
    per_hour: NonNegativeInt | None = None
    per_day: NonNegativeInt | None = None
    per_month: NonNegativeInt | None = None

    @model_validator(mode="after")
    def _has_a_limit(self) -> Self:
        if self.share is None and not self.caps:
            raise ValueError("give at least one of share, calls, per_hour, per_day and per_month")
        return self

    @property
    def caps(self) -> dict[str, int]:
        """The most calls in each period."""
        caps = {"total": self.calls, "hour": self.per_hour, "day": self.per_day, "month": self.per_month}
        return {period: cap for period, cap in caps.items() if cap is not None}

    def over(self, events: int) -> "Budget":
        """This budget for a replay of known length, which counts as falling within one period."""
        limits = [*self.caps.values(), *([] if self.share is None else [int(self.share * events)])]
        return Budget(calls=min(limits), events=events)


class TierSettings(Table):
    kind: str
    model: str = ""
    file: str = "onnx/model_quantized.onnx"
    # The rest is for tiers that are trained by gradient descent.
    prompt: bool = False
    learning_rate: PositiveFloat | None = None
    batch: PositiveInt = 16
    epochs: PositiveInt = 30
    patience: PositiveInt = 5
    rank: PositiveInt = 16
    scaling: PositiveFloat = 0.25
    # The rest is for tiers of an online cascade.
    cost: NonNegativeFloat = 1
    decay: Share = 0.9

    @property
    def name(self) -> str:
        return PurePath(self.model).name or self.kind


class StudentSettings(Table):
    kind: str = "cascade"
    tiers: list[TierSettings] = Field(default=[], max_length=8)
    store_features: bool = False
    retrain_every: PositiveInt = 1000
    first_training: PositiveInt = 100
    window: int = Field(default=20_000, ge=1, le=100_000)
    mu: NonNegativeFloat = 0.0018


class PolicySettings(Table):
    name: str = "auto"
    rule: Literal["paced", "fixed", "dynamic", "pressure", "scaled"] = "paced"
    threshold: float | None = None
    z: float | None = None
    history: int = Field(default=50, ge=2, le=10_000)
    smoothing: float = Field(default=1, gt=0, le=1)
    warm_up: NonNegativeInt = 0
    spend_leftover: bool = False
    reuse_answers: bool = True
    encoder: TierSettings = TierSettings(kind="onnx", model="Xenova/all-MiniLM-L6-v2")


class DriftSettings(Table):
    track_mix: bool = True
    alarms: bool = True


class TeacherSettings(Table):
    kind: Literal["openai", "transformers", "python", "recorded"] = "openai"
    model: str = ""
    base_url: str = "https://api.openai.com/v1"
    api_key_env: str | None = None
    function: str = ""
    path: TaskPath | None = None
    text_column: str = "text"
    teacher_column: str = "teacher"
    concurrency: int = Field(default=8, ge=1, le=512)
    timeout: PositiveFloat = 30
    deadline: PositiveFloat = 120


class KafkaSettings(Table):
    broker: str = "localhost:9092"
    partitions: PositiveInt = 4


class MetricsSettings(Table):
    host: str = "127.0.0.1"
    port: int = Field(default=9400, ge=0, le=65000)
