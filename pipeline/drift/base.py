"""What every drift detector provides."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Generic, NamedTuple, TypeVar

from driftcache.common.arrays import Array
from driftcache.common.records import Alarm
from driftcache.common.state import Stateful
from driftcache.features.batch import Features
from driftcache.learning.mix import MixTracker


class Events(NamedTuple):
    """Some consecutive events, as an agent saw them."""

    features: Features
    tracker: MixTracker
    """It has followed these events."""
    position: int
    """How many events the agent has seen, with these."""
    unsettled_at: int = 0
    """The last position at which the tracker could not be trusted."""


class Answer(NamedTuple):
    """The teacher's `label` for an event, to which the model of this `version` gave `probabilities` under `mix`."""

    probabilities: Array
    mix: Array
    version: int
    label: int


Seen = TypeVar("Seen", Events, Answer)


class Detector(Stateful, ABC, Generic[Seen]):
    """Watches for one kind of drift, and says in its alarm what changed. It changes nothing but itself.

    It is made from the names of the labels, and its state holds no text.
    """

    kind: str
    watches: type[Seen]
    score: float
    """How near the alarm is. It goes off at 1."""

    @abstractmethod
    def update(self, seen: Seen) -> Alarm | None: ...

    def reset(self) -> None:
        """Another detector has explained the change, so what is usual must be learned afresh."""

    def published(self, version: int) -> None:
        """The model of this version has learned all answers so far."""


def first_alarm(detectors: Sequence[Detector[Seen]], seen: Seen) -> Alarm | None:
    """Update each in turn. After an alarm, the rest are reset instead."""
    alarm = None
    for detector in detectors:
        if alarm:
            detector.reset()
        else:
            alarm = detector.update(seen)
    return alarm
