"""A kernel model as one stage, which keeps what a search needs to know of its kernel."""

from collections.abc import Iterable
from dataclasses import dataclass
from enum import IntEnum
from typing import TYPE_CHECKING

import numpy as np

from eml.errors import EmlError
from eml.predictors.arrays import Floats, Ints, freeze
from eml.predictors.curves import SHAPES, Curve

if TYPE_CHECKING:
    from eml.predictors.stages import Stage


class Profile(IntEnum):
    """A kernel as a function of a squared distance q. Model files store these numbers."""

    GAUSSIAN = 0  # exp(-q)
    MATERN_3 = 1  # as the curves of these names
    MATERN_5 = 2
    RATIONAL = 3  # (1 + q) ** -exponent
    EXPONENTIAL = 4  # exp(-√q)


@dataclass(frozen=True, eq=False, kw_only=True)
class KernelSum:
    """`weights @ k`, with k the kernel between the input and each point.

    The kernel is `constant + slope * x·p`, plus radial terms: an amplitude times a profile of
    `rates @ (x - p)²`. With `whitening`, a last output is a Gaussian process's variance,
    `kernel(x, x) + noise - |whitening @ k|²`.

    `layers` are plain stages that compute all this. Only eml's own solver reads the rest:
    `Predictor.stages_for` puts the layers in this stage's place for all others.
    """

    layers: tuple["Stage", ...]
    points: Floats  # (points, inputs)
    weights: Floats  # (sums, points)
    constant: float
    slope: float
    profiles: Ints  # of each term
    amplitudes: Floats
    exponents: Floats
    rates: Floats  # (terms, inputs)
    noise: float = 0.0
    whitening: Floats | None = None  # lower triangular

    def __post_init__(self) -> None:
        freeze(self, points=float, weights=float, profiles=np.int64)
        freeze(self, amplitudes=float, exponents=float, rates=float)
        count, terms = len(self.points), self.profiles.shape
        sums = self.n_outputs - (self.whitening is not None)
        if not (
            self.points.shape == (count, self.n_inputs)
            and self.weights.shape == (sums, count)
            and self.amplitudes.shape == self.exponents.shape == terms
            and self.rates.shape == (*terms, self.n_inputs)
            and np.isin(self.profiles, list(Profile)).all()
            and (self.whitening is None or self.whitening.shape == (count, count))
        ):
            raise EmlError("A kernel sum's points, weights and terms do not fit its layers.")

    @property
    def n_inputs(self) -> int:
        return self.layers[0].n_inputs

    @property
    def n_outputs(self) -> int:
        return self.layers[-1].n_outputs

    def __call__(self, x: Floats) -> Floats:
        for layer in self.layers:
            x = layer(x)
        return x

    def extremes(self) -> tuple[Floats, Floats]:
        """Bounds on the outputs at any input, with a margin for rounding."""
        top = self.constant + self.amplitudes.sum()
        ends = np.sort([self.weights * self.constant, self.weights * top], axis=0).sum(axis=2)
        sizes = top * np.abs(self.weights).sum(axis=1)
        if self.whitening is not None:
            ends, sizes = np.hstack([ends, [[0.0], [top + self.noise]]]), np.append(sizes, top)
        margin = np.inf if self.slope else 1e-6 * sizes
        return ends[0] - margin, ends[1] + margin

    def radial(self, x: Floats) -> Floats:
        """The sum of the radial terms, as (rows, points)."""
        from scipy.spatial.distance import cdist

        total = np.zeros((len(x), len(self.points)))
        for t, profile in enumerate(self.profiles.tolist()):
            q = cdist(x, self.points, "sqeuclidean", w=self.rates[t])
            if profile in (Profile.MATERN_3, Profile.MATERN_5):
                values = SHAPES[Curve[Profile(profile).name]].value(q)
            elif profile == Profile.RATIONAL:
                values = np.exp(-self.exponents[t] * np.log1p(q))
            else:
                values = np.exp(-q if profile == Profile.GAUSSIAN else -np.sqrt(q))
            total += self.amplitudes[t] * values
        return total


def unfolded(stages: Iterable["Stage"]) -> list["Stage"]:
    """The stages, with each kernel sum's layers in its place."""
    return [one for s in stages for one in (s.layers if isinstance(s, KernelSum) else [s])]
