"""Raises an alarm when the teacher gives another label to texts that it used to agree on."""

import numpy as np

from driftcache.common.arrays import Array, normalise
from driftcache.common.bounded import Recent
from driftcache.common.records import Alarm
from driftcache.learning.freshness import freshness

LIMIT = 10.0
MOVED = 0.95
"""The change that is tested for: this share of a label's events now get one other label."""
DOUBT = 0.08
RECENT = 0.15
TRACK_RECORD = 10
"""The teacher must first have agreed on a label this often. Before that, a surprise is the student's fault."""
LEARNED, MATURE = 30, 200
"""Lessons of a label: from the first a model's surprise counts in full, and from the second it may lack the latest."""
VERSIONS = 1000


class TeacherDetector:
    """Two CUSUMs for each pair of labels: one has taken the other's events, or the two have traded places.

    An answer that a surge of its label would explain is no surprise. Nor is a run of answers that all surprise a model
    which had yet to learn their label.
    """

    def __init__(self, labels: list[str]) -> None:
        self._labels, self._sums = labels, np.zeros((2, len(labels), len(labels)))
        self._agreed = np.zeros(len(labels), int)
        self._recent = np.full(len(labels), 1 / len(labels))
        self._answers = np.zeros(len(labels), int)
        self._known: Recent[int, Array] = Recent(VERSIONS)

    def published(self, version: int) -> None:
        """The model of this version has learned all answers so far."""
        self._known[version] = self._answers.copy()

    @property
    def score(self) -> float:
        """1 sets off the alarm."""
        return float(self._sums.max() / LIMIT)

    def update(self, guess: Array, mix: Array, version: int, answer: int) -> Alarm | None:
        """`guess` is what model `version` made of an event under `mix`. Version 0 is untrained."""
        known = self._known.get(version, self._answers)[answer]
        weight = freshness(known, self._answers[answer]) * min(known / LEARNED, 1)
        self._answers[answer] = min(self._answers[answer] + 1, MATURE)
        if not version:
            return None
        evidence, labels = guess / mix, len(guess)
        lately = normalise(evidence * (self._recent + 0.1 / labels))[answer]
        self._recent = (1 - RECENT) * self._recent + RECENT * (np.arange(labels) == answer)
        self._agreed[answer] += guess.argmax() == answer
        # A label counts as far as both the text and the mix speak for it.
        moving = MOVED * np.minimum(guess, normalise(evidence) * 2) * (self._agreed >= TRACK_RECORD)
        expected = guess[answer] + DOUBT / labels
        steady, staying = max(expected, lately), expected - MOVED * guess[answer]

        merged, traded = self._sums
        merged[:, answer] += weight * np.log((expected + moving) / steady)
        merged[answer] += weight * np.log(staying / expected)
        traded[:, answer] += weight * np.log((staying + moving) / steady)
        traded[answer] = traded[:, answer]
        self._sums[:, answer, answer] = 0
        np.maximum(self._sums, 0, out=self._sums)

        kind, old = divmod(int(self._sums[:, :, answer].argmax()), labels)
        if self._sums[kind, old, answer] < LIMIT:
            return None
        self._sums[:] = self._agreed[[old, answer]] = 0
        was, now = self._labels[old], self._labels[answer]
        change = f"{was} and {now} have traded places" if kind else f"{was} is now {now}"
        return Alarm(
            "teacher", 0, f"the teacher changed its mind: {change}", {"was": was, "now": now, "traded": bool(kind)}
        )
