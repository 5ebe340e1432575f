"""What all tables of a task file share."""

import os
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    ValidationInfo,
    model_validator,
)

from driftcache.common.errors import UserError, suggestion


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
