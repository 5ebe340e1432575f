"""The table `[policy]`."""

from typing import Literal

from pydantic import (
    Field,
    NonNegativeInt,
)

from driftcache.task.student import TierSettings
from driftcache.task.table import Table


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
