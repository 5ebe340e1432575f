"""The table `[teacher]`."""

from pydantic import (
    Field,
    NonNegativeFloat,
    PositiveFloat,
    PositiveInt,
)

from pipeline.settings.table import Table, TaskPath, Variable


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
