"""Online Cascade Learning (Nie et al., ICML 2024): each tier has a learned function that says when to defer."""

import zlib
from collections.abc import Sequence

import numpy as np
import torch
from torch import nn

from driftcache.common.arrays import Array, Tensors, cross_entropy, nest, unnest
from driftcache.learning.base import Guesses
from driftcache.papers.online import OnlineTiers
from driftcache.task.file import Task

WARM_UP_UPDATES = 10
GATE_UNITS, GATE_LEARNING_RATE, GATE_STEPS = 128, 7e-4, 4


def expected_cost(deferrals: torch.Tensor, losses: torch.Tensor, prices: torch.Tensor) -> torch.Tensor:
    """The paper's objective J, for each event. Inputs are (tiers, events); a price is mu times the next cost."""
    reached = torch.cat([torch.ones_like(deferrals[:1]), deferrals[:-1].cumprod(dim=0)])
    return (reached * (deferrals * prices[:, None] + (1 - deferrals) * losses)).sum(dim=0)


def _gate(labels: int) -> nn.Module:
    return nn.Sequential(nn.Linear(labels, GATE_UNITS), nn.ReLU(), nn.Linear(GATE_UNITS, 1), nn.Sigmoid())


class OnlineCascade(OnlineTiers):
    """`deferral` is the last gate's output for events that reached it, and 0 for the others."""

    def __init__(self, task: Task) -> None:
        super().__init__(task)
        torch.manual_seed(task.seed)
        self._gates = nn.ModuleList(_gate(len(task.labels)) for _ in self.learners)
        self._optimiser = torch.optim.Adam(self._gates.parameters(), lr=GATE_LEARNING_RATE, fused=True)
        self._prices = torch.tensor([self.settings.mu * tier.cost for tier in self.settings.tiers])

    def guess(self, texts: Sequence[str], mix: Array) -> Guesses:
        deferral, rows = np.zeros(len(texts)), np.arange(len(texts))
        guesses = Guesses(np.empty((len(texts), len(mix))), np.empty(len(texts), int), deferral)
        for tier, learner in enumerate(self.learners):
            reached = [texts[row] for row in rows.tolist()]
            guesses.probabilities[rows], guesses.tier[rows] = learner.predict(reached), tier
            wish = self._deferral(tier, reached, guesses.probabilities[rows])
            if learner is self.learners[-1]:
                deferral[rows] = wish
            rows = rows[wish > 0.5]
            if not len(rows):
                break
        return guesses

    @torch.no_grad()
    def _deferral(self, tier: int, texts: list[str], probabilities: Array) -> Array:
        """Gates stay open during the warm-up, and after it open by chance, ever more rarely."""
        if self.updates.min() < WARM_UP_UPDATES:
            return np.ones(len(texts))
        salt = f"{self.task.seed} {tier} {self.updates[tier]} "
        draws = np.array([zlib.crc32((salt + text).encode()) for text in texts]) / 2**32
        learned = self._gates[tier](torch.tensor(probabilities, dtype=torch.float32))[:, 0].numpy()
        return np.where(draws < self.settings.tiers[tier].decay ** self.updates[tier], 1.0, learned)

    def calibrate(self, probabilities: Array, targets: Array) -> None:
        """The cost objective, plus a squared error against "this tier disagreed with the teacher"."""
        wrong = probabilities.argmax(axis=2) != targets.argmax(axis=1)
        inputs, losses, disagreed = (
            torch.tensor(array, dtype=torch.float32)
            for array in (probabilities, cross_entropy(probabilities, targets), wrong)
        )
        for _ in range(GATE_STEPS):
            deferrals = torch.stack([gate(rows)[:, 0] for gate, rows in zip(self._gates, inputs, strict=True)])
            loss = expected_cost(deferrals, losses, self._prices) + ((deferrals - disagreed) ** 2).sum(dim=0)
            loss.mean().backward()
            self._optimiser.step()
            self._optimiser.zero_grad()

    def export(self) -> Tensors:
        return super().export() | nest("gates", {k: v.numpy().copy() for k, v in self._gates.state_dict().items()})

    def restore(self, model: Tensors) -> None:
        super().restore(model)
        self._gates.load_state_dict({name: torch.tensor(value) for name, value in unnest("gates", model).items()})
