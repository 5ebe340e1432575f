"""Raises an alarm when the teacher gives another label to texts that it used to agree on."""

import numpy as np

from driftcache.common.arrays import Array, normalise
from driftcache.common.bounded import Recent
from driftcache.common.records import Alarm
from driftcache.common.state import Kept
from driftcache.drift.base import Answer, Detector
from driftcache.learning.freshness import freshness

DOUBT = 0.08
RECENT = 0.15
TRACK_RECORD = 10
"""The teacher must first have agreed on a label this often. Before that, a surprise is the student's fault."""
LEARNED = 30
MATURE = 200
"""Examples of a label: from the first a model's surprise counts in full, and from the second it may lack the latest."""
VERSIONS = 1000


class TeacherDetector(Detector[Answer]):
    """Two CUSUMs for each pair of labels: one has taken the other's events, or the two have traded places.

    An answer that a surge of its label would explain is no surprise. Nor is a run of answers that all surprise a model
    which had yet to learn their label.

    Args:
        limit: The log-likelihood ratio that sets off the alarm.
        moved: The change that is tested for: this share of a label's events now get one other label.
    """

    kind = "teacher"
    watches = Answer
    _sums: Kept[Array]
    _agreed: Kept[Array]
    _recent: Kept[Array]
    _answers: Kept[Array]
    _known: Kept[dict[int, Array]]
    """For each model version, how many answers of each label it had learned."""

    def __init__(self, labels: list[str], *, limit: float = 10, moved: float = 0.95) -> None:
        self._labels = labels
        self._limit = limit
        self._moved = moved
        self._sums = np.zeros((2, len(labels), len(labels)))
        self._agreed = np.zeros(len(labels), int)
        self._recent = np.full(len(labels), 1 / len(labels))
        self._answers = np.zeros(len(labels), int)
        self._known = Recent(VERSIONS)

    def published(self, version: int) -> None:
        self._known[version] = self._answers.copy()

    @property
    def score(self) -> float:  # type: ignore[override]
        return float(self._sums.max() / self._limit)

    def update(self, seen: Answer) -> Alarm | None:
        """Version 0 is untrained, so nothing surprises it."""
        guess, mix, version, answer = seen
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
        moving = self._moved * np.minimum(guess, normalise(evidence) * 2) * (self._agreed >= TRACK_RECORD)
        expected = guess[answer] + DOUBT / labels
        steady, staying = max(expected, lately), expected - self._moved * guess[answer]

        merged, traded = self._sums
        merged[:, answer] += weight * np.log((expected + moving) / steady)
        merged[answer] += weight * np.log(staying / expected)
        traded[:, answer] += weight * np.log((staying + moving) / steady)
        traded[answer] = traded[:, answer]
        self._sums[:, answer, answer] = 0
        np.maximum(self._sums, 0, out=self._sums)

        kind, old = divmod(int(self._sums[:, :, answer].argmax()), labels)
        if self._sums[kind, old, answer] < self._limit:
            return None
        self._sums[:] = self._agreed[[old, answer]] = 0
        was, now = self._labels[old], self._labels[answer]
        change = f"{was} and {now} have traded places" if kind else f"{was} is now {now}"
        return Alarm(
            "teacher", 0, f"the teacher changed its mind: {change}", {"was": was, "now": now, "traded": bool(kind)}
        )
