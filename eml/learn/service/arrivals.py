"""Arrivals as a point process: a trained recurrent network, run in NumPy.

A GRU reads the logarithm of each gap, and the clock. Its state represents the history so far, and
gives the next gap's distribution as a mixture of log-normals.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from scipy.special import expit, softmax

from eml.learn.service.history import ArrivalHistory
from eml.predictors.arrays import Floats

LEAST_SPREAD = 0.05  # of a component, so that tied gaps cannot make the likelihood infinite


class Gaps(NamedTuple):
    """How gaps in seconds become the network's standardised logarithms."""

    floor: float  # added first, since ties have no logarithm
    centre: float
    spread: float
    longest: float

    @classmethod
    def of(cls, times: Floats) -> Self:
        gaps = np.diff(times)
        floor = float(np.quantile(gaps[gaps > 0], 0.001) / 2) if gaps.any() else 1.0
        logs = np.log(gaps + floor)
        return cls(floor, float(logs.mean()), max(float(logs.std()), 1e-3), float(gaps.max()))

    def encode(self, gaps: Floats) -> Floats:
        return (np.log(gaps.clip(max=self.longest) + self.floor) - self.centre) / self.spread

    def decode(self, value: float) -> float:
        gap = np.exp(self.centre + self.spread * value) - self.floor
        return float(np.clip(gap, 0, self.longest))

    def inputs(self, times: Floats, history: ArrivalHistory) -> Floats:
        gaps = np.diff(times, prepend=times[0] - history.gap)
        return np.column_stack([self.encode(gaps), *history.clock(times).values()])


class Weights(NamedTuple):
    """As torch lays them out: the gates are reset, update and new, and a last column is a bias."""

    inputs: Floats  # (3 × state, inputs + 1)
    state: Floats  # (3 × state, state + 1)
    mixture: Floats  # (3 × components, state + 1): logits, means, and spreads before softplus


@dataclass(frozen=True, eq=False)
class ArrivalProcess:
    history: ArrivalHistory
    gaps: Gaps
    weights: Weights

    def states(self, times: Floats) -> Floats:
        """The representation just after each of some arrivals in order."""
        driven = _affine(self.weights.inputs, self.gaps.inputs(times, self.history))
        states = np.empty((len(times), len(self.weights.state) // 3))
        state = np.zeros(states.shape[1])
        for row, drive in enumerate(driven):
            state = states[row] = self._advanced(state, drive)
        return states

    def generate(self, past: Floats, count: int, rng: np.random.Generator) -> Floats:
        """The times of `count` further arrivals."""
        state, times = self.states(past)[-1], [past[-1]]
        for pick, noise in zip(rng.random(count), rng.normal(size=count), strict=True):
            logits, means, spreads = _affine(self.weights.mixture, state).reshape(3, -1)
            k = np.searchsorted(softmax(logits).cumsum()[:-1], pick)
            value = means[k] + (np.logaddexp(0, spreads[k]) + LEAST_SPREAD) * noise
            times.append(times[-1] + self.gaps.decode(value))
            newest = self.gaps.inputs(np.array(times[-2:]), self.history)[-1]
            state = self._advanced(state, _affine(self.weights.inputs, newest))
        return np.array(times[1:])

    def _advanced(self, state: Floats, drive: Floats) -> Floats:
        size, echo = len(state), _affine(self.weights.state, state)
        gates = expit(drive[: 2 * size] + echo[: 2 * size])
        new = np.tanh(drive[2 * size :] + gates[:size] * echo[2 * size :])
        return new + gates[size:] * (state - new)


def _affine(weights: Floats, x: Floats) -> Floats:
    return x @ weights[:, :-1].T + weights[:, -1]
