"""The table `[input]`."""

from typing import Literal, Self

from pydantic import (
    Field,
    model_validator,
)

from driftcache.task.table import Share, Table, Variable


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
