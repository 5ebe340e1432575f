"""Turns what the engine has chosen into the records that leave it."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from driftcache.common import records
from driftcache.common.arrays import Array, normalise
from driftcache.common.records import Alarm, Place, Prediction, Request
from driftcache.learning.base import Guesses
from driftcache.task.labels import Labels


@dataclass
class Batch:
    ids: Sequence[str]
    texts: Sequence[str]
    places: Sequence[Place]

    def __len__(self) -> int:
        return len(self.ids)

    def __getitem__(self, rows: slice) -> "Batch":
        return Batch(self.ids[rows], self.texts[rows], self.places[rows])


@dataclass
class Decisions:
    predictions: list[Prediction] = field(default_factory=list)
    """The student's answer to each event, in order."""
    requests: dict[int, Request] = field(default_factory=dict)
    """By row, for the events whose answer only stands if the teacher gives none."""
    alarms: list[Alarm] = field(default_factory=list)
    earned: float = 0
    """The calls that these events have earned."""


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
    """Where there was no room for a call."""
    why_denied: str
    repeats: Sequence[tuple[str, float, str] | None]


@dataclass
class Recorder:
    labels: Labels
    tier_names: list[str]

    def write(self, batch: Batch, guesses: Guesses, choices: Choices, version: int, out: Decisions) -> None:
        answers = self._answers(batch, guesses, choices, version)
        for row in np.flatnonzero(choices.asked).tolist():
            probabilities, mix = (self.labels.named(normalise(a[row])) for a in (choices.probabilities, choices.mixes))
            guess = records.Guess(probabilities, mix, float(choices.surges[row]))
            out.requests[len(out.predictions) + row] = Request(
                text=batch.texts[row],
                student=answers[row],
                guesses={records.QUESTION: guess},
                propensity=float(choices.chances[row]),
                position=choices.position + row + 1,
                features=guesses.features_of(row),
            )
        out.predictions += answers

    def _answers(self, batch: Batch, guesses: Guesses, choices: Choices, version: int) -> list[Prediction]:
        names, tiers = self.labels.names, self.tier_names
        columns = (choices.labels, (1 - choices.doubts).round(4), guesses.tier, choices.values.round(4))
        rows = zip(batch.ids, batch.places, *(column.tolist() for column in columns), strict=True)
        answers = [
            Prediction(
                key, names[label], confidence, "student", records.NOT_SELECTED, version, tiers[tier], value, *place
            )
            for key, place, label, confidence, tier, value in rows
        ]
        for marked, reason in ((choices.denied, choices.why_denied), (guesses.hurried, records.OVERLOAD)):
            for row in np.flatnonzero(marked).tolist():
                answers[row].reason = reason
        return [a.overruled(*repeat) if repeat else a for a, repeat in zip(answers, choices.repeats, strict=True)]
