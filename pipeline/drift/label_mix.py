"""Raises an alarm when the tracked label mix moves far from where it had settled."""

import numpy as np

from pipeline.arrays import Array
from pipeline.records import Alarm

SETTLING, DISTANCE = 200, 0.35


class LabelMixDetector:
    def __init__(self, labels: list[str]) -> None:
        self._labels, self._settles_at = labels, SETTLING
        self._reference = np.zeros(len(labels))

    def update(self, mix: Array, position: int) -> Alarm | None:
        change = mix - self._reference
        if position <= self._settles_at:
            self._reference = mix
        elif np.abs(change).sum() / 2 > DISTANCE:
            self._settles_at, i = position + SETTLING, int(np.abs(change).argmax())
            message = f"{self._labels[i]} went from {self._reference[i]:.0%} to {mix[i]:.0%} of events"
            return Alarm("label_mix", position, message)
        return None
