"""Ways to turn a row's inputs and uniform levels into service times."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd
from scipy.special import ndtr, ndtri

from eml.learn.forecasting.spread import Spread
from eml.learn.service.scales import ScoreScale, hinge_weights
from eml.predictors import Activation, Affine, Curve, Feature, Predictor, Stage, evaluate, fuse
from eml.predictors.arrays import Floats

NOISE = "noise"
_KEPT_TIMES = 20_000
_DRAWS_AT_ONCE = 4096  # keeps the network's layers in cache


@dataclass(frozen=True, eq=False)
class Resampling:
    """Past service times, whatever the arrival."""

    times: Floats  # in order

    @classmethod
    def of(cls, stays: Floats) -> Self:
        count = min(len(stays), _KEPT_TIMES)
        return cls(np.sort(stays)[((np.arange(count) + 0.5) * len(stays) / count).astype(int)])

    def draw(self, inputs: pd.DataFrame, levels: Floats) -> Floats:
        return self.times[(levels * len(self.times)).astype(int)]


@dataclass(frozen=True)
class LogNormal:
    """One log-normal for all arrivals, fitted to the positive times."""

    centre: float
    spread: float

    @classmethod
    def of(cls, stays: Floats) -> Self:
        logs = np.log(stays[stays > 0])
        return cls(float(logs.mean()), float(logs.std()))

    def draw(self, inputs: pd.DataFrame, levels: Floats) -> Floats:
        return np.exp(self.centre + self.spread * ndtri(levels))


@dataclass(frozen=True, eq=False)
class ForestSampler:
    """Past service times of arrivals that reach the same leaves."""

    names: list[str]
    spread: Spread

    def draw(self, inputs: pd.DataFrame, levels: Floats) -> Floats:
        x = np.ascontiguousarray(inputs[self.names], float)
        return self.spread.quantiles(x, np.ones(len(x)), levels)


@dataclass(frozen=True, eq=False)
class Generator:
    """The GAN's generator: a ReLU network from scaled inputs and noise to a normal score."""

    network: Predictor  # its last input is the noise
    scales: dict[str, ScoreScale]  # of the inputs that come in the user's units
    seconds: ScoreScale

    def scaled(self, inputs: pd.DataFrame) -> Floats:
        return scaled(inputs[self.network.feature_names[:-1]], self.scales)

    def draw(self, inputs: pd.DataFrame, levels: Floats) -> Floats:
        return self.seconds.value(self._scores(inputs, levels))

    def calibrated(self, inputs: pd.DataFrame, levels: Floats) -> Self:
        """Move the knots so that the training rows together get their real distribution.

        This restores rare long times, which the network hardly reaches by itself.
        """
        scores = np.quantile(self._scores(inputs, levels), ndtr(self.seconds.scores))
        scores += 1e-6 * np.arange(len(scores))  # no two knots may meet
        return replace(self, seconds=self.seconds._replace(scores=scores))

    def _scores(self, inputs: pd.DataFrame, levels: Floats) -> Floats:
        first, *rest = self.network.stages
        assert isinstance(first, Affine)
        quiet = self.scaled(inputs) @ first.weights[:, :-1].T + first.bias
        scores, step = np.empty(levels.shape), max(1, _DRAWS_AT_ONCE // levels.shape[1])
        for start in range(0, len(levels), step):
            rows = slice(start, start + step)
            layer = quiet[rows, None] + ndtri(levels[rows, :, None]) * first.weights[:, -1]
            drawn = evaluate(rest, layer.reshape(-1, first.n_outputs))
            scores[rows] = drawn.reshape(layer.shape[:2])
        return scores

    def predictor(self) -> Predictor:
        """The same function as one ReLU network, from the user's units to seconds."""
        names = self.network.feature_names
        bends = [self.scales.get(name) for name in names]
        front = _piecewise([bend and (bend.values, bend.scores) for bend in bends])
        back = _piecewise([(self.seconds.scores, self.seconds.values)])
        return Predictor(tuple(map(Feature, names)), fuse((*front, *self.network.stages, *back)))


Sampler = Resampling | LogNormal | ForestSampler | Generator


def scaled(inputs: pd.DataFrame, scales: dict[str, ScoreScale]) -> Floats:
    scores = {name: scale.score(inputs[name].to_numpy()) for name, scale in scales.items()}
    return inputs.assign(**scores).to_numpy(float)


def _piecewise(curves: list[tuple[Floats, Floats] | None]) -> tuple[Stage, ...]:
    """One layer that sends each input through the points of its curve, or on as it is."""
    passing = (np.zeros(1), np.zeros(1))
    knots, heights = zip(*(curve or passing for curve in curves), strict=True)
    source = np.repeat(np.arange(len(curves)), list(map(len, knots)))
    slopes = [np.ones(1) if curve is None else hinge_weights(*curve) for curve in curves]
    spread_out = np.eye(len(curves))[source]
    is_bent = np.array([curve is not None for curve in curves])[source]
    return (
        Affine(spread_out, -np.concatenate(knots)),
        Activation(np.where(is_bent, Curve.RELU, Curve.IDENTITY)),
        Affine(spread_out.T * np.concatenate(slopes), np.array([y[0] for y in heights])),
    )
