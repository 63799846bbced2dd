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
from eml.predictors import Activation, Affine, Curve, Product, Stage
from eml.predictors.arrays import (
    Floats,
    Ints,
    Matrix,
    compact,
    dense,
    has_weights,
    is_small,
    is_sparse,
    matrix_product,
    picking,
    sparse,
    stack_rows,
    thinned,
)
from eml.readers.limits import MOST_NUMBERS, check_limit


@dataclass(frozen=True, eq=False)
class Node:
    """A nonlinear stage and what it is applied to; or, with neither, a block of inputs."""

    width: int
    stage: Stage | None = None
    argument: "Signal | None" = None

    def output(self) -> "Signal":
        return Signal({self: picking(np.arange(self.width), self.width)}, np.zeros(self.width))


@dataclass(frozen=True, eq=False)
class Unfinished(Node):
    """A part that has no stage, and is refused unless a later operation makes something of it."""

    refusal: str = ""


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
        terms = {node: _rows(matrix, rows) for node, matrix in self.terms.items()}
        terms = {node: matrix for node, matrix in terms.items() if has_weights(matrix)}
        return Signal(terms, self.bias.ravel()[rows].reshape(index.shape))

    def __getitem__(self, index: Any) -> "Signal":
        return self.take(self.positions()[index])

    def transposed(self, axes: Sequence[int] | None = None) -> "Signal":
        return self.take(self.positions().transpose(axes))

    def broadcast(self, shape: tuple[int, ...]) -> "Signal":
        if shape == self.shape:
            return self
        return self.take(np.broadcast_to(self.positions(), shape))

    def linear(self, matrix: Matrix) -> "Signal":
        """matrix @ the flattened elements."""
        matrix = compact(matrix)
        terms = {node: matrix_product(matrix, term) for node, term in self.terms.items()}
        return Signal(terms, matrix @ self.bias.ravel())

    def through(self, stage: Stage) -> "Signal":
        """The outputs of a stage that takes the flattened elements."""
        if isinstance(stage, Affine):
            return self.linear(stage.matrix) + stage.bias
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
        if factor.terms and not self.terms:
            return factor * self
        bias = np.asarray(self.bias * factor.bias)
        if factor.terms:
            left, right = np.arange(2 * bias.size).reshape(2, -1)
            factors = join([self.broadcast(bias.shape), factor.broadcast(bias.shape)])
            return factors.through(Product(factors.size, left, right)).reshape(bias.shape)
        scale = np.broadcast_to(factor.bias, bias.shape).ravel()
        terms = self.broadcast(bias.shape).terms if scale.any() else {}
        return Signal({node: _scaled(matrix, scale) for node, matrix in terms.items()}, bias)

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
    bias = np.concatenate([np.zeros(0), *(signal.bias.ravel() for signal in signals)])
    parts: dict[Node, list[tuple[Ints, Matrix]]] = {}
    start = 0
    for signal in signals:
        rows = np.arange(start, start := start + signal.size)
        for node, matrix in signal.terms.items():
            parts.setdefault(node, []).append((rows, matrix))
    return Signal({node: _placed(own, len(bias)) for node, own in parts.items()}, bias)


def constant(value: Any) -> Any:
    """A layer's parameter as floats, or None if it is absent."""
    if isinstance(value, Signal) and value.terms:
        raise UnsupportedError("its weights or limits depend on the inputs")
    return None if value is None else Signal.of(value).bias


def _placed(parts: list[tuple[Ints, Matrix]], height: int) -> Matrix:
    """Matrices at their rows, which rise, with zeros between them."""
    rows = np.concatenate([rows for rows, _ in parts])
    matrix = stack_rows([matrix for _, matrix in parts])
    if len(rows) == height:
        return matrix
    if is_small(height, matrix.shape[1]):
        placed = np.zeros((height, matrix.shape[1]))
        placed[rows] = dense(matrix)
        return placed
    matrix, counts = sparse(matrix), np.zeros(height + 1, np.int64)
    counts[rows + 1] = np.diff(matrix.indptr)
    return type(matrix)((matrix.data, matrix.indices, counts.cumsum()), (height, matrix.shape[1]))


def _rows(matrix: Matrix, rows: Ints) -> Matrix:
    if not is_small(len(rows), matrix.shape[1]):
        matrix = thinned(matrix)
    count = np.diff(matrix.indptr)[rows].sum() if is_sparse(matrix) else rows.size * matrix.shape[1]
    check_limit(count, MOST_NUMBERS, "weights in one layer")
    return matrix[rows]


def _scaled(matrix: Matrix, factors: Floats) -> Matrix:
    """Each row times its factor."""
    if (factors == 1).all():
        return matrix
    if not is_sparse(matrix):
        return matrix * factors[:, None]
    values = matrix.data * np.repeat(factors, np.diff(matrix.indptr))
    return type(matrix)((values, matrix.indices.copy(), matrix.indptr.copy()), matrix.shape)
