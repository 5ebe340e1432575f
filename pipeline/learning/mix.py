"""Tracks the stream's label mix with a hidden Markov model.

The stream is either in its usual mix or in a surge, where one label takes a share of the events on top
of it. Every event's evidence and every teacher answer weighs these states. With no surge the belief stays
on the usual mix, so a steady stream loses nothing.
"""

from dataclasses import dataclass

import numpy as np

from driftcache.common.arrays import TINY, Array, normalise, softmax
from driftcache.common.state import Kept, Stateful
from driftcache.learning.relabelling import Relabelling

SURGES = np.array([0.25, 0.5, 0.75, 0.95])
REMEMBERED_STRIDES = 64
USUAL_START = 500.0
"""The even mix that it starts from counts for so many events."""
REFUTED_BY = 2
REFUTED_OVER = 10
"""A surge is refuted where, over about so many answers, another label came `REFUTED_BY` times as often."""


@dataclass
class Stride:
    """Some consecutive events. A late answer counts at the stride it belongs to, or else at the oldest that is kept."""

    number: int
    before: Array
    weight: Array
    size: int


class MixTracker(Stateful):
    """State 0 is the usual mix. The others are each label at each size of surge.

    Args:
        switch: The probability, at each event, that the state is drawn anew.
        trust: The student's evidence counts for this much, or its own biases would pass for drift.
        longest_surge: A surge of more events than this becomes the usual mix.
        usual_memory: The usual mix is that of about so many events.
        bias_start: How sure it is at first that the student has no bias, as a count of answers.
        bias_memory: How much surer of the bias it can become.
    """

    usual: Kept[Array]
    belief: Kept[Array]
    bias: Kept[Array]
    """Corrects the student's lean towards some labels, which must not be taken for a mix."""
    _usual_counts: Kept[Array]
    _certainty: Kept[Array]
    _instead: Kept[Array]
    """For each label, what the teacher has lately said of events that were given it in its surge."""
    _surging: Kept[int]
    _surge_age: Kept[float]
    _strides: Kept[list[Stride]]

    def __init__(
        self,
        labels: int,
        *,
        switch: float = 1 / 1000,
        trust: float = 0.35,
        longest_surge: int = 4000,
        usual_memory: float = 3000,
        bias_start: float = 10,
        bias_memory: float = 300,
    ) -> None:
        self._switch = switch
        self._trust = trust
        self._longest_surge = longest_surge
        self._usual_memory = usual_memory
        self._bias_start = bias_start
        self._bias_memory = bias_memory
        self._prior = normalise(np.concatenate([[labels * len(SURGES)], np.ones(labels * len(SURGES))]))
        self.usual = np.full(labels, 1 / labels)
        self.belief = self._prior
        self.bias = np.ones(labels)
        self._usual_counts = self.usual * (USUAL_START + labels)
        self._certainty = np.full(labels, bias_start, float)
        self._instead = np.eye(labels)
        self._surging = 0
        self._surge_age = 0.0
        self._strides = []

    @property
    def mix(self) -> Array:
        return self.mixes(self.belief)

    @property
    def surge(self) -> float:
        return float(self._surge(self.mix))

    def evidence(self, guesses: Array) -> Array:
        return normalise(guesses * self.bias + TINY)

    def mixes(self, beliefs: Array) -> Array:
        surge = beliefs[..., 1:].reshape(*beliefs.shape[:-1], -1, len(SURGES)) @ SURGES
        return (1 - surge.sum(axis=-1, keepdims=True)) * self.usual + surge

    def _surge(self, mixes: Array) -> Array:
        """From 0 to 1, how far a label stands above its usual share."""
        return np.minimum((mixes - self.usual).max(axis=-1) / (1 - 1 / len(self.usual)), SURGES[-1])

    def _log_ratios(self, evidence: Array) -> Array:
        """For each event, how much likelier it is in each state than in the usual mix."""
        lift = evidence / (evidence @ self.usual)[:, None]
        ratios = np.zeros((len(evidence), len(self._prior)))
        ratios[:, 1:] = np.log(1 - SURGES + SURGES * lift[:, :, None]).reshape(len(evidence), -1)
        return ratios

    def _after(self, stride: Stride) -> Array:
        switched = 1 - (1 - self._switch) ** stride.size
        return (1 - switched) * softmax(stride.before + stride.weight) + switched * self._prior

    def follow(self, evidence: Array, trust: float = 1) -> tuple[int, Array, Array]:
        """The number to quote in `update`, and each event's mix and surge, from the events before it."""
        steps = trust * self._trust * self._log_ratios(evidence)
        totals = steps.cumsum(axis=0)
        stride = Stride(
            self._strides[-1].number + 1 if self._strides else 0, np.log(self.belief), totals[-1], len(steps)
        )
        self._strides = [*self._strides, stride][-REMEMBERED_STRIDES:]
        self.belief = self._after(stride)
        mixes = self.mixes(softmax(stride.before + totals - steps))
        surges, latest = self._surge(mixes), self.mix
        self._learn_usual(latest, normalise(evidence * latest).sum(axis=0))
        return stride.number, mixes, surges

    def update(self, numbers: list[int], guesses: Array, targets: Array, freshness: Array | float = 1) -> None:
        """Only what a label adds to the evidence counts, so it does not matter which events were asked about.

        The student's `guesses` get the present bias. With their own, each late answer would correct one fault again.
        """
        if not self._strides:
            return
        evidence = self.evidence(guesses)
        surprises = self._log_ratios(targets) - self._log_ratios(evidence)
        first = self._strides[0].number
        for number, surprise in zip(numbers, surprises, strict=True):
            self._strides[max(number - first, 0)].weight += surprise
        belief, mixes = None, {}
        for stride in self._strides[max(min(numbers) - first, 0) :]:
            stride.before = stride.before if belief is None else np.log(belief)
            self.belief = belief = self._after(stride)
            mixes[stride.number] = self.mix
        then = np.array([mixes.get(number, self.mix) for number in numbers])
        self._learn_bias(then, evidence, targets, freshness)

    def _learn_usual(self, mix: Array, counts: Array) -> None:
        """Count the events that no surge explains, and those of a surge so long that it is the new usual."""
        calm, label = (mix / self.usual).min(), int((mix / self.usual).argmax())
        self._surge_age = self._surge_age + counts.sum() if calm < 0.9 and label == self._surging else 0
        self._surging = label
        self._usual_counts += counts * (1 if self._surge_age > self._longest_surge else calm * self.usual / mix)
        self._usual_counts *= min(self._usual_memory / self._usual_counts.sum(), 1)
        self.usual = self._smoothed_usual()

    def _smoothed_usual(self) -> Array:
        """No label is ever so rare that a few of its events would pass for a surge."""
        return 0.95 * normalise(self._usual_counts) + 0.05 / len(self._usual_counts)

    def _learn_bias(self, mixes: Array, evidence: Array, targets: Array, freshness: Array | float) -> None:
        """A Newton step for each label, from how much more often the teacher gave it than was expected.

        Answers in a surge count for little: they say more about the surge than about the student. But where the
        teacher keeps giving one other label instead, a wrong bias has caused the surge, and they count in full.
        """
        expected = normalise(evidence * mixes)
        calm, surging = (1 - self._surge(mixes)) ** 2, (self.mix - self.usual).argmax()
        for target in targets[expected.argmax(axis=1) == surging]:
            self._instead[surging] += (target - self._instead[surging]) / REFUTED_OVER
        if self._instead[surging].max() > REFUTED_BY * self._instead[surging, surging]:
            calm = np.ones_like(calm)
        calm = calm * freshness
        self._certainty = np.minimum(
            self._certainty + calm @ (expected * (1 - expected)), self._bias_start + self._bias_memory
        )
        self.bias = normalise(self.bias * np.exp((calm @ (targets - expected) / self._certainty).clip(-1, 1)) + 1e-6)

    def relabel(self, change: Relabelling) -> None:
        change.move(self._usual_counts)
        self.usual, self.bias = self._smoothed_usual(), np.ones_like(self.bias)
        self._certainty[:] = self._bias_start
