"""Train the recurrent network on the likelihood of each next gap. This needs torch."""

import math
from collections.abc import Callable

import numpy as np
import torch
from torch import nn

from eml.learn.service.arrivals import LEAST_SPREAD, ArrivalProcess, Gaps, Weights
from eml.learn.service.descent import lower
from eml.learn.service.history import ArrivalHistory
from eml.predictors.arrays import Floats

_STATE, _COMPONENTS = 8, 6
_LANES, _WINDOW = 64, 32  # stretches of the log side by side, and arrivals between updates
_MOST_UPDATES, _MOST_PASSES = 400, 60
_RATE = 0.02
_CHECKS = 10
_CHECKED_ROWS = 8000


class _PointProcess(nn.Module):
    def __init__(self, inputs: int) -> None:
        super().__init__()
        self.gru = nn.GRU(inputs, _STATE)
        self.mixture = nn.Linear(_STATE, 3 * _COMPONENTS)

    def forward(
        self, stretch: torch.Tensor, state: torch.Tensor | None = None
    ) -> tuple[torch.Tensor, torch.Tensor]:
        """The negative log-likelihood of all gaps but the first, and the state before the last."""
        states, last = self.gru(stretch[:-1], state)
        logits, means, spreads = self.mixture(states).chunk(3, -1)
        spreads = nn.functional.softplus(spreads) + LEAST_SPREAD
        densities = -0.5 * ((stretch[1:, :, :1] - means) / spreads) ** 2 - spreads.log()
        return -(logits.log_softmax(-1) + densities).logsumexp(-1).mean(), last.detach()

    def weights(self) -> Weights:
        gru, head = self.gru, self.mixture
        pairs = [(gru.weight_ih_l0, gru.bias_ih_l0), (gru.weight_hh_l0, gru.bias_hh_l0)]
        pairs.append((head.weight, head.bias))
        return Weights(*(torch.column_stack(pair).detach().double().numpy() for pair in pairs))


def train_process(
    times: Floats, training: int, history: ArrivalHistory, progress: Callable[[str], None]
) -> ArrivalProcess:
    """Learn from the first `training` arrivals, and keep the weights that suit the rest best."""
    gaps = Gaps.of(times[:training])
    inputs = gaps.inputs(times, history)
    lanes, checked = _lanes(inputs[:training]), _lanes(inputs[training:][:_CHECKED_ROWS])
    starts = range(0, len(lanes) - 1, _WINDOW)
    updates = min(_MOST_UPDATES, _MOST_PASSES * len(starts))
    network = _PointProcess(inputs.shape[1])
    optimiser = torch.optim.AdamW(network.parameters(), weight_decay=0, fused=True)
    least, best, state = math.inf, network.weights(), None
    for update in range(updates):
        start = starts[update % len(starts)]
        loss, state = network(lanes[start : start + _WINDOW + 1], state if start else None)
        lower(optimiser, loss, _RATE * min(1, 2 * (1 - update / updates)), longest_gradient=1.0)
        if (update + 1) % (updates // _CHECKS) == 0:
            with torch.no_grad():
                if (held_out := float(network(checked)[0])) < least:
                    least, best = held_out, network.weights()
            progress(f"arrival process, step {update + 1} of {updates}")
    return ArrivalProcess(history, gaps, best)


def _lanes(inputs: Floats) -> torch.Tensor:
    """(steps, lanes, inputs): consecutive stretches of the log, side by side."""
    count = int(np.clip(len(inputs) // (4 * _WINDOW), 1, _LANES))
    stretches = inputs[len(inputs) % count :].reshape(count, -1, inputs.shape[1])
    return torch.tensor(stretches, dtype=torch.float32).transpose(0, 1).contiguous()
