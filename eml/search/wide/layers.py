"""A network of ReLUs on a box, with what is known of each neuron, less those that do not matter."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from eml.predictors.arrays import Bools, Floats, Ints, Matrix, compact, nonzeros, stack_rows

EPSILON = float(np.finfo(float).eps)
CONSTANT = 1e-12  # a neuron whose range is this share of its size counts as a constant


@dataclass(frozen=True, eq=False)
class NeuronLayer:
    """z = matrix @ (the layer before) + bias, within `drift`, and lower <= z <= upper.

    The bounds hold at every feasible point. Those of a limited neuron are what makes it feasible.
    """

    matrix: Matrix
    bias: Floats
    drift: Floats
    is_relu: Bools
    is_limited: Bools
    lower: Floats
    upper: Floats
    worth: Floats  # (neurons, 2): the nodes that its lower and its upper bound deserve, in shares

    @classmethod
    def of(cls, matrix: Matrix, bias: Floats, is_relu: Bools) -> "NeuronLayer":
        count = len(bias)
        return cls(
            matrix=matrix,
            bias=bias,
            drift=np.zeros(count),
            is_relu=is_relu,
            is_limited=np.zeros(count, bool),
            lower=np.full(count, -np.inf),
            upper=np.full(count, np.inf),
            worth=np.zeros((count, 2)),
        )

    @cached_property
    def magnitudes(self) -> Matrix:
        return abs(self.matrix)

    @property
    def is_undecided(self) -> Bools:
        return self.is_relu & (self.lower < 0) & (self.upper > 0)

    @property
    def is_open(self) -> Bools:
        """Whether a node has bounds and multipliers of its own for the neuron."""
        return self.is_undecided | self.is_limited

    @property
    def outputs(self) -> tuple[Floats, Floats]:
        return self.activated(self.lower), self.activated(self.upper)

    def activated(self, z: Floats) -> Floats:
        return np.maximum(z, np.where(self.is_relu, 0.0, -np.inf))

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
