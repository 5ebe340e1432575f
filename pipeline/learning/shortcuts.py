"""Lets events leave a cascade early, where a cheap imitation of the costlier tiers has lately been safe.

That is distillation from the cascade itself, so it costs no teacher calls. Each agent learns from its own events.
"""

import copy
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from driftcache.common.arrays import Array, normalise, softmax
from driftcache.common.state import Kept, Stateful
from driftcache.features.batch import Features
from driftcache.features.ngrams import BITS, NGRAMS, without_unused

LEARNING_RATE = 1.5
SETTLING = 0.1
SETTLED = 20
"""An n-gram's steps shrink once its summed squares pass `SETTLING`, until they reach this."""
STEP_EVENTS = 32
CHECKED = 0.2
"""The share of events that go on although the shortcut was safe, to show whether it still is."""
JUDGED_AFTER = 800
JUDGED_EVERY = 100
JUDGED_OVER = 10_000
"""All three are in events that went on to the costlier tiers."""
RANKED = 500
LEAST_PROBABILITY = 1e-4


@dataclass
class Shortcut:
    """Predicts from n-grams how the costlier tiers would change a stage's logits, and knows when to believe that."""

    weights: Array
    squares: Array
    record: Array
    unjudged: list[list[float]] = field(default_factory=list)
    safe_lead: float = np.inf

    @classmethod
    def untrained(cls, labels: int) -> "Shortcut":
        return cls(np.zeros((1 << BITS, labels), np.float32), np.zeros(1 << BITS, np.float32), np.zeros((0, 4)))

    def predict(self, grams: csr_array) -> Array:
        return grams @ self.weights

    def learn(self, grams: csr_array, changes: Array) -> None:
        """Adagrad on the squared error. A step is cut where it would overshoot, as it would on many like texts."""
        for start in range(0, len(changes), STEP_EVENTS):
            used, some = without_unused(grams[start : start + STEP_EVENTS])
            dense = some.toarray()
            self.squares[used] = np.minimum(self.squares[used] + (dense**2).sum(axis=0), SETTLED)
            errors = changes[start : start + STEP_EVENTS] - dense @ self.weights[used]
            step = (LEARNING_RATE / np.sqrt(1 + self.squares[used] / SETTLING))[:, None] * (dense.T @ errors)
            moved = dense @ step
            self.weights[used] += step * min((moved * errors).sum() / ((moved**2).sum() + 1e-12), 1)

    def note(self, leads: Array, *, changed: Array, doubts: Array, odds: Array) -> None:
        """For events that went on: how far its own label led, the cost if that was changed, and the final doubt.

        Each stands for `odds` events.
        """
        self.unjudged += np.column_stack([leads, changed, doubts, odds]).tolist()

    def judge(self, tolerance: float, teachers_doubt: float) -> None:
        """Find the lead above which its answers would have altered the outcome of at most that share of events.

        An outcome is altered where the label differs, or where the final doubt would have called for the teacher. One
        more check is taken to have failed than did, as in conformal risk control (Angelopoulos et al., 2022).
        """
        if len(self.unjudged) < (JUDGED_EVERY if len(self.record) else JUDGED_AFTER):
            return
        self.record = np.vstack([self.record, self.unjudged])[-JUDGED_OVER:]
        self.unjudged = []
        leads, changed, doubts, odds = self.record[np.argsort(-self.record[:, 0])].T
        altered = np.cumsum(odds * np.maximum(changed, doubts >= teachers_doubt)) + 1 / CHECKED
        safe = altered.searchsorted(tolerance * odds.sum(), "right")
        self.safe_lead = leads[safe - 1] if safe else np.inf


class _Offer(NamedTuple):
    """What a shortcut made of the events that went on from its stage."""

    stage: int
    rows: Array
    logits: Array
    labels: Array
    leads: Array
    odds: Array


@dataclass
class Route:
    """One batch's way past the shortcuts. It gathers what they can learn, and changes none of them."""

    by_stage: dict[int, Shortcut]
    grams: csr_array
    weights: Array
    """What each label's evidence is multiplied by."""
    teacher_share: float
    checked: Array
    rng: np.random.Generator
    """The shortcuts' generator as it is after drawing `checked`."""
    offers: list[_Offer] = field(default_factory=list)
    final: Array | None = None
    """The cascade's probabilities in the end. None where load shedding cut it short."""

    def take(self, stage: int, rows: Array, logits: Array, probabilities: Array) -> Array:
        """Answer those of the rows that are safe, in `probabilities`, and give back the others."""
        shortcut = self.by_stage[stage]
        evidence = softmax(logits + shortcut.predict(self.grams[rows]))
        weighed = evidence * self.weights
        labels = weighed.argmax(axis=1)
        leads = np.diff(np.log(np.sort(weighed, axis=1)[:, -2:] + 1e-30))[:, 0]
        safe = leads >= shortcut.safe_lead
        on = ~safe | self.checked[rows, stage]
        odds = np.where(safe, 1 / CHECKED, 1)
        probabilities[rows[~on]] = evidence[~on]
        self.offers.append(_Offer(stage, *(column[on] for column in (rows, logits, labels, leads, odds))))
        return rows[on]


class Shortcuts(Stateful):
    """A `Shortcut` for each stage but the last.

    Args:
        costs: What it costs to miss each label.
        tolerance: The share of events whose outcome all shortcuts together may alter.
    """

    _by_stage: Kept[dict[int, Shortcut]]
    _doubts: Kept[Array]
    _rng: Kept[np.random.Generator]

    def __init__(self, costs: Sequence[float], tolerance: float, seed: int) -> None:
        self._costs = np.array(costs)
        self._tolerance = tolerance
        self._rng = np.random.default_rng([seed, 1])
        self._doubts = np.zeros(0)
        self._by_stage = {}

    def forget(self) -> None:
        """The model or the texts have changed so much that what was distilled is void."""
        self._by_stage = {}

    def route(self, features: Features, mix: Array, stages: list[int], teacher_share: float) -> Route | None:
        """None where there is no shortcut to take or to learn."""
        if not self._tolerance or len(stages) < 2:
            return None
        rng = copy.deepcopy(self._rng)
        return Route(
            by_stage={stage: self._by_stage.get(stage) or Shortcut.untrained(len(mix)) for stage in stages[:-1]},
            grams=features.of(NGRAMS),
            weights=mix * self._costs,
            teacher_share=teacher_share,
            checked=rng.random((len(features), stages[-1])) < CHECKED,
            rng=rng,
        )

    def update(self, route: Route) -> None:
        """Learn from the cascade's last word on each event."""
        self._by_stage = route.by_stage
        self._rng = route.rng
        if route.final is None:
            return
        final = normalise(route.final * route.weights)
        doubts = 1 - final.max(axis=1)
        targets = np.log(route.final + LEAST_PROBABILITY)
        self._doubts = np.concatenate([self._doubts, doubts])[-RANKED:]
        ranked = np.sort(np.append(self._doubts, 0))
        teachers_doubt = ranked[int((1 - route.teacher_share) * len(self._doubts))]
        for stage, rows, logits, labels, leads, odds in route.offers:
            shortcut = self._by_stage[stage]
            changes = targets[rows] - np.log(softmax(logits) + LEAST_PROBABILITY)
            answers = final[rows].argmax(axis=1)
            shortcut.note(leads, changed=(answers != labels) * self._costs[answers], doubts=doubts[rows], odds=odds)
            shortcut.judge(self._tolerance / len(self._by_stage), teachers_doubt)
            shortcut.learn(route.grams[rows], changes - changes.mean(axis=1, keepdims=True))
