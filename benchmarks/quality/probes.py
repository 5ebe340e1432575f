"""Trials that alter the method or the stream in ways that only a benchmark needs, or that measure more."""

import dataclasses
from dataclasses import dataclass
from typing import Any

import numpy as np
from msgspec.structs import replace

from driftcache.common.records import SELECTED
from driftcache.evaluation.scoring import Summary, codes, summarise
from driftcache.evaluation.trials import Trial
from driftcache.producers.shifts.base import Stream
from driftcache.task.file import PARTS


@dataclass(frozen=True)
class Probe(Trial):
    exact_teacher: bool = False
    window: tuple[int, int] | None = None
    """Where to measure recall. By default, between the stream's two changes."""

    @classmethod
    def of(cls, trials: list[Trial], **extras: Any) -> list["Probe"]:
        return [cls(**vars(trial), **extras) for trial in trials]

    @classmethod
    def with_arguments(cls, trials: list[Trial], by_part: dict[str, dict[str, Any]]) -> list["Probe"]:
        return cls.of([dataclasses.replace(trial, task=trial.task.with_arguments(**by_part)) for trial in trials])

    def key(self) -> str:
        return f"{super().key()} {[self.task.arguments(part) for part in PARTS]} {self.exact_teacher} {self.window}"

    def stream(self) -> Stream:
        stream = super().stream()
        if self.exact_teacher:
            stream.rows = [replace(row, teacher=row.gold) for row in stream.rows]
        return stream

    def summary(self, store_features: bool) -> Summary:
        run = self.run(store_features)
        answers, teacher, gold = codes(run)
        extras: Summary = {}
        if self.exact_teacher:
            inside = slice(*(self.window or run.changes))
            extras["right"] = {
                name: [int((answers[inside][gold[inside] == i] == i).sum()), int((gold[inside] == i).sum())]
                for i, name in enumerate(run.task.labels)
            }
        elif self.shift in ("concept", "concept-swap"):
            (change,), agreed = run.changes, answers == teacher
            told = np.cumsum([prediction.reason == SELECTED for prediction in run.predictions])
            told -= told[change]
            later = int(told.searchsorted(300))
            alarms = [int(told[a.position - 1]) for a in run.alarms if a.kind == "teacher" and a.position > change]
            extras["answers_to_alarm"] = min(alarms, default=None)
            extras["agreement_lost"] = agreed[change - 1000 : change].mean() - agreed[later : later + 1000].mean()
        return summarise(run) | extras
