"""Turns what the engine has chosen into the records that leave it."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from pipeline import records
from pipeline.arrays import Array, normalise
from pipeline.labels import Labels
from pipeline.records import Alarm, Prediction, Request
from pipeline.students.base import Guesses


@dataclass
class Decisions:
    """Each event of a batch is in exactly one of `predictions` and `requests`."""

    predictions: list[Prediction] = field(default_factory=list)
    requests: list[Request] = field(default_factory=list)
    alarms: list[Alarm] = field(default_factory=list)


@dataclass
class Choices:
    """For some consecutive events, of which `position` came before. Each array has one row an event."""

    position: int
    probabilities: Array
    mixes: Array
    surges: Array
    labels: Array
    doubts: Array
    values: Array
    chances: Array
    asked: Array
    denied: Array
    """Where the budget had no room for a call."""
    repeats: Sequence[tuple[str, float, str] | None]


@dataclass
class Recorder:
    labels: Labels
    tier_names: list[str]

    def write(
        self, ids: Sequence[str], texts: Sequence[str], guesses: Guesses, choices: Choices, version: int, out: Decisions
    ) -> None:
        answers = self._answers(ids, guesses, choices, version)
        for row in np.flatnonzero(choices.asked).tolist():
            guess, mix = (self.labels.named(normalise(a[row])) for a in (choices.probabilities, choices.mixes))
            chance, surge, position = (
                float(choices.chances[row]),
                float(choices.surges[row]),
                choices.position + row + 1,
            )
            out.requests.append(
                Request(
                    texts[row], answers[row], guess, mix, chance, position, surge, features=guesses.features_of(row)
                )
            )
        out.predictions += itertools.compress(answers, (~choices.asked).tolist())

    def _answers(self, ids: Sequence[str], guesses: Guesses, choices: Choices, version: int) -> list[Prediction]:
        names, tiers = self.labels.names, self.tier_names
        columns = (choices.labels, (1 - choices.doubts).round(4), guesses.tier, choices.values.round(4))
        answers = [
            Prediction(key, names[label], confidence, "student", records.NOT_SELECTED, version, tiers[tier], value)
            for key, label, confidence, tier, value in zip(ids, *(column.tolist() for column in columns), strict=True)
        ]
        for rows, reason in ((choices.denied, records.BUDGET_EXHAUSTED), (guesses.hurried, records.OVERLOAD)):
            for row in np.flatnonzero(rows).tolist():
                answers[row].reason = reason
        return [a.overruled(*repeat) if repeat else a for a, repeat in zip(answers, choices.repeats, strict=True)]
