"""The detectors that an agent runs, joined so that one change gives one alarm."""

from collections.abc import Sequence

from driftcache.common.records import Alarm
from driftcache.drift.inputs import InputDetector
from driftcache.drift.label_mix import LabelMixDetector
from driftcache.learning.mix import MixTracker

SAMPLED = 16
"""Texts from each stride. Under heavy load strides are longer, so this keeps the cost down."""


class Watch:
    def __init__(self, labels: list[str], tracker: MixTracker) -> None:
        self.label_mix, self.inputs = LabelMixDetector(labels, tracker), InputDetector()

    def update(self, texts: Sequence[str], position: int) -> Alarm | None:
        """Other labels come with other texts, so a label-mix alarm starts the input reference afresh."""
        if alarm := self.label_mix.update(position):
            self.inputs.reset()
            return alarm
        return self.inputs.update(texts[:SAMPLED], position)
