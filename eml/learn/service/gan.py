"""Train the conditional Wasserstein GAN. This needs torch.

The critic scores a time beside its inputs, under a penalty on slopes above 1. The generator turns
the same inputs and one normal number into a time. Besides the critic's verdict it lowers a quantile
loss with the same optimum, which keeps the game from circling and the tails from shrinking. What
is checked and kept is a running average of its weights.
"""

import copy
import math
from collections.abc import Callable

import numpy as np
import pandas as pd
import torch
from torch import nn

from eml.learn.forecasting.spread import stratified_levels
from eml.learn.service.descent import lower
from eml.learn.service.samplers import NOISE, Generator, scaled
from eml.learn.service.scales import ScoreScale
from eml.learn.service.scoring import crps
from eml.predictors import Activation, Affine, Curve, Feature, Predictor, Stage
from eml.predictors.arrays import Floats

_WIDTH, _CRITIC_WIDTH = 32, 48
_BATCH, _DRAWS = 256, 4
_RATE, _BETAS, _DECAY, _AVERAGING = 0.01, (0.5, 0.99), 0.2, 0.02
_SLOPE_PENALTY, _QUANTILE_WEIGHT = 1.0, 10.0
_REACH = 1.5  # the spread of the noise in the draws that the critic does not see
_JITTER = 0.05  # on the inputs, so that no burst of arrivals can be learned by heart
_FEWEST_STEPS, _MOST_STEPS = 600, 3000
_CHECKS, _CHECKED_ROWS, _CHECKED_DRAWS = 20, 8000, 16
_CALIBRATED_ROWS = 50_000
_INPUT_KNOTS, _OUTPUT_KNOTS = 13, 65


class _Game:
    def __init__(self, inputs: int) -> None:
        self.generator, self.critic = _network(inputs, _WIDTH), _network(inputs, _CRITIC_WIDTH)
        self.average = copy.deepcopy(self.generator).requires_grad_(False)
        self._generating, self._criticising = (
            torch.optim.AdamW(player.parameters(), betas=_BETAS, weight_decay=_DECAY, fused=True)
            for player in (self.generator, self.critic)
        )

    def play(self, x: torch.Tensor, real: torch.Tensor, rate: float) -> None:
        """One move of each player on a batch."""
        noise = torch.randn(_DRAWS, len(x))
        noise[1:] *= _REACH
        fakes = _apply(self.generator, x, noise)
        lower(self._criticising, self._critic_loss(x, real, fakes[0].detach()), rate)
        verdict = _apply(self.critic, x, fakes[:1]).mean()
        loss = _QUANTILE_WEIGHT * _quantile_loss(real, fakes, noise) - verdict
        lower(self._generating, loss, rate)
        for mean, now in zip(self.average.parameters(), self.generator.parameters(), strict=True):
            mean.lerp_(now.detach(), _AVERAGING)

    def _critic_loss(self, x: torch.Tensor, real: torch.Tensor, fake: torch.Tensor) -> torch.Tensor:
        """The time is one number, so a difference gives the slope without a second derivative."""
        between, step = torch.lerp(real, fake, torch.rand(len(x))), 0.05
        verdicts = _apply(self.critic, x, torch.stack([real, fake, between, between + step]))
        steepness = ((verdicts[3] - verdicts[2]).abs() / step - 1).relu()
        return (verdicts[1] - verdicts[0] + _SLOPE_PENALTY * steepness**2).mean()


def _quantile_loss(real: torch.Tensor, fakes: torch.Tensor, noise: torch.Tensor) -> torch.Tensor:
    """The pinball loss at each noise value's own level, with more weight on the tails."""
    excess = real - fakes
    pinball = excess * torch.special.ndtr(noise) + (-excess).relu()
    return (pinball * (1 + noise**2)).mean()


def train_generator(
    inputs: pd.DataFrame,
    stays: Floats,
    training: int,
    numbers: list[str],
    progress: Callable[[str], None],
) -> Generator:
    """Learn from the first `training` rows, and keep the generator with the least CRPS on the rest.

    `numbers` are the inputs that come in the user's units.
    """
    rng, known = np.random.default_rng(torch.initial_seed()), inputs.iloc[:training]
    scales = {
        name: ScoreScale.onto_scores(known[name].to_numpy(), _INPUT_KNOTS) for name in numbers
    }
    seconds = ScoreScale.from_scores(stays[:training], _OUTPUT_KNOTS)
    x = torch.tensor(scaled(known, scales), dtype=torch.float32).contiguous()
    real = torch.tensor(seconds.spread_score(stays[:training], rng), dtype=torch.float32)
    checked = slice(training, None, 1 + (len(stays) - training) // _CHECKED_ROWS)
    levels = stratified_levels(len(stays[checked]), _CHECKED_DRAWS, rng)
    features = tuple(map(Feature, [*inputs.columns, NOISE]))
    steps = int(np.clip(training // 5, _FEWEST_STEPS, _MOST_STEPS))
    game, least, best = _Game(x.shape[1]), math.inf, None
    for step in range(steps):
        batch = torch.randint(training, (_BATCH,))
        blurred = x[batch] + _JITTER * torch.randn(_BATCH, x.shape[1])
        game.play(blurred, real[batch], _RATE * min(1, 1.5 * (1 - step / steps)))
        if (steps - 1 - step) % (steps // _CHECKS) == 0:
            current = Generator(Predictor(features, _stages(game.average)), scales, seconds)
            if (score := crps(stays[checked], current.draw(inputs.iloc[checked], levels))) < least:
                least, best = score, current
            progress(f"GAN, step {step + 1} of {steps}, best CRPS {least:.4g}")
    assert best is not None
    known = known.iloc[:: 1 + training // _CALIBRATED_ROWS]
    return best.calibrated(known, stratified_levels(len(known), _CHECKED_DRAWS, rng))


def _network(inputs: int, width: int) -> nn.Sequential:
    """Its last input, the noise or the time, starts with as much say as all the others."""
    first = nn.Linear(inputs + 1, width)
    nn.init.normal_(first.weight[:, -1], std=0.7)
    return nn.Sequential(first, nn.ReLU(), nn.Linear(width, width), nn.ReLU(), nn.Linear(width, 1))


def _apply(network: nn.Sequential, x: torch.Tensor, last: torch.Tensor) -> torch.Tensor:
    """(draws, rows) outputs for as many last inputs. The first layer meets each row once."""
    first, *rest = network
    layer = nn.functional.linear(x, first.weight[:, :-1], first.bias)
    layer = torch.addcmul(layer, last[..., None], first.weight[:, -1].contiguous())
    for module in rest:
        layer = module(layer)
    return layer[..., 0]


def _stages(network: nn.Sequential) -> tuple[Stage, ...]:
    return tuple(
        Affine(module.weight.numpy(), module.bias.numpy())
        if isinstance(module, nn.Linear)
        else Activation.of(Curve.RELU, _WIDTH)
        for module in network
    )
