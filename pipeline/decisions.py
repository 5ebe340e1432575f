"""Turns what the engine has chosen into the records that leave it."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from pipeline import records
from pipeline.arrays import Array, normalise
from pipeline.labels import Labels
from pipeline.records import Alarm, Place, Prediction, Request
from pipeline.students.base import Guesses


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
            out.requests[len(out.predictions) + row] = Request(
                text=batch.texts[row],
                student=answers[row],
                probabilities=self.labels.named(normalise(choices.probabilities[row])),
                mix=self.labels.named(normalise(choices.mixes[row])),
                chance=float(choices.chances[row]),
                position=choices.position + row + 1,
                surge=float(choices.surges[row]),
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
