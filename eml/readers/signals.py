"""Values inside a model, as affine functions of the outputs of its nonlinear nodes.

Readers follow a model with signals in place of numbers. Linear work is done at once, and each
nonlinear operation starts a new node. `eml.readers.layering` then orders the nodes into stages.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from eml.errors import UnsupportedError
from eml.predictors import Activation, Affine, Curve, Stage
from eml.predictors.arrays import Floats
from eml.readers.limits import check_layer

Matrix = Any  # a NumPy array, or a SciPy CSR array where that would be large and mostly zero
_WIDEST_DENSE = 256


@dataclass(frozen=True, eq=False)
class Node:
    """A nonlinear stage and what it is applied to; or, with neither, a block of inputs."""

    width: int
    stage: Stage | None = None
    argument: "Signal | None" = None

    def output(self) -> "Signal":
        if self.width <= _WIDEST_DENSE:
            return Signal({self: np.eye(self.width)}, np.zeros(self.width))
        from scipy.sparse import eye_array

        return Signal({self: eye_array(self.width, format="csr")}, np.zeros(self.width))


@dataclass(frozen=True, eq=False)
class Signal:
    """A tensor equal to bias + the sum of matrix @ node's outputs, with one row an element."""

    terms: dict[Node, Matrix]
    bias: Floats
    __array_ufunc__ = None  # so that `array * signal` comes here

    @classmethod
    def of(cls, value: "Signal | ArrayLike") -> "Signal":
        return value if isinstance(value, Signal) else cls({}, np.asarray(value, float))

    @property
    def shape(self) -> tuple[int, ...]:
        return self.bias.shape

    @property
    def size(self) -> int:
        return self.bias.size

    @property
    def ndim(self) -> int:
        return self.bias.ndim

    def positions(self) -> Any:
        """Each element's flat position, in this shape."""
        return np.arange(self.size).reshape(self.shape)

    def reshape(self, shape: int | Sequence[int]) -> "Signal":
        return Signal(self.terms, self.bias.reshape(shape))

    def take(self, positions: ArrayLike) -> "Signal":
        """The elements at flat positions, in the shape of `positions`."""
        index = np.asarray(positions, np.int64)
        rows = index.ravel()
        if len(rows) == self.size and (rows == np.arange(self.size)).all():
            return self.reshape(index.shape)
        check_layer(len(rows), sum(m.shape[1] for m in self.terms.values() if _is_dense(m)))
        terms = {node: matrix[rows] for node, matrix in self.terms.items()}
        return Signal(terms, self.bias.ravel()[rows].reshape(index.shape))

    def broadcast(self, shape: tuple[int, ...]) -> "Signal":
        if shape == self.shape:
            return self
        return self.take(np.broadcast_to(self.positions(), shape))

    def linear(self, matrix: Matrix) -> "Signal":
        """matrix @ the flattened elements."""
        terms = {node: matrix @ term for node, term in self.terms.items()}
        return Signal(terms, matrix @ self.bias.ravel())

    def through(self, stage: Stage) -> "Signal":
        """The outputs of a stage that takes the flattened elements."""
        if isinstance(stage, Affine):
            return self.linear(stage.weights) + stage.bias
        if not self.terms:
            return Signal.of(stage(self.bias.reshape(1, -1))[0])
        return Node(stage.n_outputs, stage, self.reshape(-1)).output()

    def curved(self, curve: Curve) -> "Signal":
        return self.through(Activation.of(curve, self.size)).reshape(self.shape)

    def pinned(self) -> "Signal":
        """The same values, marked so that a skip carries them rather than all their parts."""
        return self.curved(Curve.IDENTITY) if len(self.terms) > 1 else self

    def __add__(self, other: "Signal | ArrayLike") -> "Signal":
        other = Signal.of(other)
        bias = np.asarray(self.bias + other.bias)
        terms = dict(self.broadcast(bias.shape).terms)
        if other.terms:
            for node, matrix in other.broadcast(bias.shape).terms.items():
                terms[node] = terms[node] + matrix if node in terms else matrix
        return Signal(terms, bias)

    def __mul__(self, factor: "Signal | ArrayLike") -> "Signal":
        factor = Signal.of(factor)
        if factor.terms:
            if self.terms:
                raise UnsupportedError("it multiplies two values that depend on the inputs")
            return factor * self
        bias = np.asarray(self.bias * factor.bias)
        scale = np.broadcast_to(factor.bias, bias.shape).reshape(-1, 1)
        terms = {node: m * scale for node, m in self.broadcast(bias.shape).terms.items()}
        return Signal({n: m if _is_dense(m) else m.tocsr() for n, m in terms.items()}, bias)

    def __truediv__(self, divisor: "Signal | ArrayLike") -> "Signal":
        divisor = Signal.of(divisor)
        if divisor.terms:
            raise UnsupportedError("it divides by a value that depends on the inputs")
        return self * (1 / divisor.bias)

    def __neg__(self) -> "Signal":
        return self * -1.0

    def __sub__(self, other: "Signal | ArrayLike") -> "Signal":
        return self + -Signal.of(other)

    __radd__ = __add__
    __rmul__ = __mul__


def join(signals: Sequence[Signal]) -> Signal:
    """The flattened signals, end to end."""
    if len(signals) == 1:
        return signals[0].reshape(-1)
    nodes = dict.fromkeys(node for signal in signals for node in signal.terms)
    bias = np.concatenate([np.zeros(0), *(signal.bias.ravel() for signal in signals)])
    return Signal({node: _stacked(node, signals) for node in nodes}, bias)


def constant(value: Any) -> Any:
    """A layer's parameter as floats, or None if it is absent."""
    if isinstance(value, Signal) and value.terms:
        raise UnsupportedError("its weights or limits depend on the inputs")
    return None if value is None else Signal.of(value).bias


def dense(matrix: Matrix) -> Floats:
    if hasattr(matrix, "toarray"):
        check_layer(*matrix.shape)
        return matrix.toarray()
    return np.asarray(matrix)


def _is_dense(matrix: Matrix) -> bool:
    return isinstance(matrix, np.ndarray)


def _stacked(node: Node, signals: Sequence[Signal]) -> Matrix:
    if all(_is_dense(s.terms[node]) for s in signals if node in s.terms):
        return np.vstack([s.terms.get(node, np.zeros((s.size, node.width))) for s in signals])
    from scipy.sparse import csr_array, vstack

    return vstack([csr_array(s.terms.get(node, (s.size, node.width))) for s in signals], "csr")
