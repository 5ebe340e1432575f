"""The tables of a task file. `docs/task-file.md` explains each key."""

import difflib
import os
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

from pipeline.errors import UserError


def suggestion(word: str, known: Iterable[str]) -> str:
    known = list(known)
    close = difflib.get_close_matches(word.casefold(), known, n=1)
    return f"did you mean {close[0]!r}?" if close else f"choose from {', '.join(known)}"


def _beside_task_file(path: Path, info: ValidationInfo) -> Path:
    return (info.context or {}).get("folder", Path.cwd()) / path.expanduser()


TaskPath = Annotated[Path, AfterValidator(_beside_task_file)]
Variable = Annotated[str, Field(pattern=r"^[A-Za-z_][A-Za-z0-9_]*$")]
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


def secret(variable: str, purpose: str) -> str:
    """Task files name environment variables, and never hold a secret themselves."""
    if not (value := os.environ.get(variable, "").strip()):
        raise UserError(f"set the environment variable {variable} to {purpose}")
    return value


class Budget(Table):
    """Every limit that is given holds at once."""

    share: Share | None = None
    calls: NonNegativeInt | None = None
    events: PositiveInt | None = None
    per_hour: NonNegativeInt | None = None
    per_day: NonNegativeInt | None = None
    per_month: NonNegativeInt | None = None
    money: NonNegativeFloat | None = None
    money_per_hour: NonNegativeFloat | None = None
    money_per_day: NonNegativeFloat | None = None
    money_per_month: NonNegativeFloat | None = None

    @model_validator(mode="after")
    def _has_a_limit(self) -> Self:
        if self.share is None and not self.caps and not self.money_caps:
            raise ValueError("give at least one limit, such as share, calls, per_day or money_per_day")
        return self

    @property
    def caps(self) -> dict[str, float]:
        """The most calls in each period."""
        return _by_period(self.calls, self.per_hour, self.per_day, self.per_month)

    @property
    def money_caps(self) -> dict[str, float]:
        return _by_period(self.money, self.money_per_hour, self.money_per_day, self.money_per_month)

    def over(self, events: int) -> "Budget":
        """This budget for a replay of known length, which counts as falling within one period."""
        limits = [*self.caps.values(), *([] if self.share is None else [self.share * events + 1e-9])]
        if not limits:
            raise UserError("recorded answers have no price, so a budget in money does not apply; give --budget")
        return Budget(calls=int(min(limits)), events=events)


def _by_period(*caps: float | None) -> dict[str, float]:
    return {period: cap for period, cap in zip(("total", "hour", "day", "month"), caps, strict=True) if cap is not None}


class TierSettings(Table):
    kind: str
    model: str = ""
    quantise: bool = True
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
    shed_load: bool = True
    shortcut_tolerance: Share = 0.003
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
    encoder: TierSettings = TierSettings(kind="encoder", model="sentence-transformers/all-MiniLM-L6-v2")


class DriftSettings(Table):
    track_mix: bool = True
    alarms: bool = True


class ShadowSettings(Table):
    share: Share = 0.1


class TeacherSettings(Table):
    kind: str = "openai"
    model: str = ""
    base_url: str = Field(default="https://api.openai.com/v1", pattern=r"^https?://[^/@\s]+(/\S*)?$")
    api_key_env: Variable | None = None
    api_version: str | None = None
    max_tokens: PositiveInt | None = None
    input_price: NonNegativeFloat | None = None
    output_price: NonNegativeFloat | None = None
    function: str = ""
    path: TaskPath | None = None
    text_column: str = "text"
    teacher_column: str = "teacher"
    concurrency: int = Field(default=8, ge=1, le=512)
    calls_per_minute: PositiveFloat | None = None
    attempts: int = Field(default=3, ge=1, le=10)
    timeout: PositiveFloat = 20
    deadline: PositiveFloat = 60


class InputSettings(Table):
    topic: str | None = Field(default=None, pattern=r"^[A-Za-z0-9._-]{1,249}$")
    start: Literal["earliest", "latest"] | None = None
    format: Literal["json", "text", "avro", "protobuf", "json-schema"] = "json"
    text: str = Field(default="text", min_length=1)
    id: str = Field(default="id", min_length=1)
    carry_fields: list[str] = Field(default=[])
    carry_headers: list[str] = Field(default=[])
    schema_registry: str | None = Field(default=None, pattern=r"^https?://[^/@\s]+(/\S*)?$")
    schema_registry_auth_env: Variable | None = None
    max_unreadable: Share = 0.95

    @model_validator(mode="after")
    def _has_its_registry(self) -> Self:
        if self.format in ("avro", "protobuf") and not self.schema_registry:
            raise ValueError(f"the format {self.format} needs the URL of a schema_registry")
        return self

    @property
    def skips_history(self) -> bool:
        """A topic that the user already had may hold years of events, so by default only new ones are read."""
        return self.start == "latest" if self.start else self.topic is not None


class FeedbackSettings(Table):
    from_people: bool = False


class KafkaSettings(Table):
    broker: str = Field(default="localhost:9092", pattern=r"^[^\s,/@]+(, ?[^\s,/@]+)*$")
    partitions: PositiveInt = 4
    fetch_wait_ms: int = Field(default=150, ge=1, le=1000)
    tls: bool | None = None
    ca_file: TaskPath | None = None
    cert_file: TaskPath | None = None
    key_file: TaskPath | None = None
    key_password_env: Variable | None = None
    sasl: Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"] | None = None
    username: str | None = None
    password_env: Variable = "KAFKA_PASSWORD"

    @model_validator(mode="after")
    def _complete(self) -> Self:
        if bool(self.sasl) != bool(self.username):
            raise ValueError("sasl and username go together")
        if bool(self.cert_file) != bool(self.key_file):
            raise ValueError("cert_file and key_file go together")
        return self

    @property
    def uses_tls(self) -> bool:
        """A password travels unencrypted only if the task file says `tls = false`."""
        return bool(self.sasl or self.ca_file or self.cert_file) if self.tls is None else self.tls

    @property
    def password(self) -> str:
        return secret(self.password_env, "the Kafka password")

    @property
    def key_password(self) -> str | None:
        return self.key_password_env and secret(self.key_password_env, "the password of the TLS key")


class MetricsSettings(Table):
    host: str = "127.0.0.1"
    port: int = Field(default=9400, ge=0, le=65000)
