"""A network on a box, with what is known of each neuron, less those that do not matter."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from eml.bounds.interval import Interval
from eml.bounds.lines import chord_slope, intercept
from eml.predictors import Curve
from eml.predictors.arrays import (
    Bools,
    Floats,
    Ints,
    Matrix,
    compact,
    from_entries,
    is_sparse,
    matrix_product,
    nonzeros,
    stack_rows,
)
from eml.predictors.curves import SHAPES

EPSILON = float(np.finfo(float).eps)
SMOOTH = Curve.TANH, Curve.SIGMOID, Curve.SOFTPLUS, Curve.EXP  # all of which rise
CURVE_ERROR = 1e-13  # of a computed curve, relative to 1 or its size
CONSTANT = 1e-12  # a neuron whose range is this share of its size counts as a constant


@dataclass(frozen=True, eq=False)
class NeuronLayer:
    """z = matrix @ (the layer before) + bias, within `drift`, and lower <= z <= upper.

    The bounds hold at every feasible point. Those of a limited neuron are what makes it feasible.
    """

    matrix: Matrix
    bias: Floats
    drift: Floats
    curves: Ints
    is_limited: Bools
    lower: Floats
    upper: Floats
    worth: Floats  # (neurons, 2): the nodes that its lower and its upper bound deserve, in shares

    def __post_init__(self) -> None:
        if is_sparse(self.matrix):
            self.matrix.sum_duplicates()  # now, or SciPy sorts it in place at some later use

    @classmethod
    def of(cls, matrix: Matrix, bias: Floats, curves: Ints | None = None) -> "NeuronLayer":
        count = len(bias)
        return cls(
            matrix=matrix,
            bias=bias,
            drift=np.zeros(count),
            curves=np.zeros(count, np.int64) if curves is None else curves,
            is_limited=np.zeros(count, bool),
            lower=np.full(count, -np.inf),
            upper=np.full(count, np.inf),
            worth=np.zeros((count, 2)),
        )

    @cached_property
    def magnitudes(self) -> Matrix:
        return abs(self.matrix)

    @cached_property
    def is_relu(self) -> Bools:
        return self.curves == Curve.RELU

    @property
    def is_undecided(self) -> Bools:
        return self.is_relu & (self.lower < 0) & (self.upper > 0)

    @property
    def is_open(self) -> Bools:
        """Whether a node has bounds and multipliers of its own for the neuron."""
        return self.is_undecided | self.is_limited

    @property
    def outputs(self) -> tuple[Floats, Floats]:
        ends = np.maximum([self.lower, self.upper], np.where(self.is_relu, 0.0, -np.inf))
        for curve, chosen in self._smooth():
            values = SHAPES[curve].value(ends[:, chosen])
            ends[:, chosen] = values + [[-CURVE_ERROR], [CURVE_ERROR]] * (1 + np.abs(values))
        return ends[0], ends[1]

    def _smooth(self) -> list[tuple[Curve, Bools]]:
        kinds = np.unique(self.curves[self.curves > Curve.RELU]).tolist()
        return [(Curve(kind), self.curves == kind) for kind in kinds]

    def straightened(self) -> "NeuronLayer":
        """With each smooth neuron as a line along its chord, from which it drifts."""
        if not (smooth := self._smooth()):
            return self
        count = len(self.bias)
        slope, below, above = np.ones(count), np.zeros(count), np.zeros(count)
        for curve, chosen in smooth:
            span = Interval(self.lower[chosen], self.upper[chosen])
            slope[chosen] = np.maximum(chord_slope(curve, span), 0.0)
            below[chosen], above[chosen] = (
                intercept(curve, slope[chosen], span, sign)[0] for sign in (-1, 1)
            )
        is_smooth, (low, high), own = self.curves > Curve.RELU, self.outputs, np.arange(count)
        size = 1 + np.abs(high) + slope * (np.abs(self.bias) + np.maximum(-self.lower, self.upper))
        return replace(
            self,
            matrix=matrix_product(from_entries(slope, own, own, (count, count)), self.matrix),
            bias=slope * self.bias + (below + above) / 2,
            drift=slope * self.drift + (above - below) / 2 + is_smooth * CURVE_ERROR * size,
            curves=self.curves * ~is_smooth,
            lower=np.where(is_smooth, low, self.lower),
            upper=np.where(is_smooth, high, self.upper),
        )

    def only(self, neurons: Ints) -> "NeuronLayer":
        return NeuronLayer(**{name: getattr(self, name)[neurons] for name in self.__match_args__})

    def joined(self, other: "NeuronLayer") -> "NeuronLayer":
        names = [name for name in self.__match_args__ if name != "matrix"]
        rest = {name: np.concatenate([getattr(self, name), getattr(other, name)]) for name in names}
        return NeuronLayer(matrix=stack_rows([self.matrix, other.matrix]), **rest)

    def error(self, largest: Floats) -> Floats:
        """Of z in double precision, where the layer before has at most those sizes."""
        size = self.magnitudes @ largest + np.abs(self.bias)
        return self.drift + (len(largest) + 8) * EPSILON * size

    def within(self, lower: Floats, upper: Floats) -> "NeuronLayer":
        layer = replace(self, lower=np.fmax(self.lower, lower), upper=np.fmin(self.upper, upper))
        vars(layer)["magnitudes"] = self.magnitudes
        return layer

    def after(self, lower: Floats, upper: Floats) -> "NeuronLayer":
        """With the bounds that follow from those of the layer before."""
        middle = self.matrix @ ((lower + upper) / 2) + self.bias
        reach = self.magnitudes @ ((upper - lower) / 2) + self.error(np.maximum(-lower, upper))
        return self.within(middle - reach, middle + reach)

    def reading(self, kept: Ints, lower: Floats, upper: Floats) -> "NeuronLayer":
        """Reading only some of the layer before. The rest are near constants, in those bounds."""
        lower, upper = lower.copy(), upper.copy()
        lower[kept] = upper[kept] = 0.0
        bias, drift = self.bias, self.drift
        if lower.any() or upper.any():
            bias = bias + self.matrix @ ((lower + upper) / 2)
            drift = self.error(np.maximum(-lower, upper)) + self.magnitudes @ ((upper - lower) / 2)
        return replace(self, matrix=compact(self.matrix[:, kept]), bias=bias, drift=drift)


def varying(lower: Floats, upper: Floats) -> Bools:
    return upper - lower > CONSTANT * np.maximum(-lower, upper)


def settled(layer: NeuronLayer, following: NeuronLayer) -> tuple[NeuronLayer, NeuronLayer]:
    """Without the first layer's constant and unread neurons, and with its open ones first."""
    lower, upper = layer.outputs
    needed = (varying(lower, upper) & (nonzeros(following.matrix, 0) > 0)) | layer.is_limited
    kept = np.r_[np.flatnonzero(needed & layer.is_open), np.flatnonzero(needed & ~layer.is_open)]
    if np.array_equal(kept, np.arange(len(lower))):
        return layer, following
    return layer.only(kept), following.reading(kept, lower, upper)
