"""A PyTorch optimiser that can be saved."""

import torch

from driftcache.common.arrays import Tensors
from driftcache.common.state import Kept, Stateful

MOST_SAVED_WEIGHTS = 10_000_000


class Optimiser(Stateful):
    """Adam's moments are twice the size of the weights, so past `MOST_SAVED_WEIGHTS` a restart begins them afresh."""

    steps: Kept[int]

    def __init__(self, optimiser: torch.optim.Optimizer) -> None:
        self._optimiser = optimiser
        self.steps = 0

    def reset(self) -> None:
        self._optimiser.state.clear()

    def descend(self, loss: torch.Tensor) -> None:
        loss.backward()
        self._optimiser.step()
        self._optimiser.zero_grad()
        self.steps += 1

    def state(self) -> Tensors:
        state = super().state()
        if sum(weights.numel() for weights in self._optimiser.state) <= MOST_SAVED_WEIGHTS:
            for number, moments in self._optimiser.state_dict()["state"].items():
                state |= {f"{number}.{name}": moment.cpu().numpy().flatten() for name, moment in moments.items()}
        return state

    def restore(self, state: Tensors) -> None:
        super().restore(state)
        (group,) = self._optimiser.param_groups
        moments: dict[int, dict[str, torch.Tensor]] = {}
        for key in state.keys() - {"steps"}:
            number, name = key.split(".")
            shape = () if name == "step" else group["params"][int(number)].shape
            moments.setdefault(int(number), {})[name] = torch.tensor(state[key]).reshape(shape)
        self._optimiser.load_state_dict(self._optimiser.state_dict() | {"state": moments})
