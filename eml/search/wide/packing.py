"""Layers as the descent takes them: scaled, in single precision, and with their rounding errors."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from eml.predictors.arrays import Floats, Matrix, is_sparse, nonzeros, stack_rows
from eml.search.wide.inputs import ShareBox
from eml.search.wide.layers import NeuronLayer

SINGLE = 2.0**-24 * 1.01  # the relative error of one operation, with room for their products
OPERATIONS = 24  # at most, on one neuron's own numbers
NARROWEST = 1e-4  # a neuron's unit, as a share of its size
FIRST_BLEND = 0.9
GROUP = 8


class LayerFrame(NamedTuple):
    """A layer's outputs as origin + unit * (a number of at most `size`)."""

    origin: Floats
    unit: Floats
    size: Floats


class RowGroups(NamedTuple):
    """Matrices whose rows are in groups of eight. An entry is a column of a group, unless all zero.

    A short group is filled with a row past every matrix's last.
    """

    first_group: Any  # of each matrix
    rows: Any  # (groups, 8)
    first_entry: Any  # of each group
    columns: Any
    weights: Any  # (entries, 8)


def scaled(matrix: Matrix, by_row: Floats, by_column: Floats) -> Matrix:
    if not is_sparse(matrix):
        return (matrix * by_column * by_row[:, None]).astype(np.float32)
    factors = np.repeat(by_row, np.diff(matrix.indptr)) * by_column[matrix.indices]
    entries = (matrix.data * factors).astype(np.float32), matrix.indices, matrix.indptr
    return type(matrix)(entries, matrix.shape, copy=True)


class PackedLayer:
    """Each neuron is in units of half its range, so that one length of step suits all.

    Of the sum that gives a gain in the layer before, each term has a relative error of SINGLE times
    the number of terms. The bound is short by at most that times the value that the gain is for.
    """

    def __init__(self, layer: NeuronLayer, before: LayerFrame, inputs: ShareBox | None) -> None:
        """The first layer is given the inputs."""
        knapsack = inputs if inputs is not None and inputs.has_knapsack else None
        size, (low, high) = np.maximum(-layer.lower, layer.upper), layer.outputs
        unit = np.maximum((layer.upper - layer.lower) / 2, NARROWEST * size)
        if inputs is not None:  # a row's limits may be far narrower than its values
            unit = np.where(layer.is_limited, layer.magnitudes @ before.unit / 2, unit)
        unit[unit < 1e-150] = 1.0
        self.layer, self.n_open = layer, int(layer.is_open.sum())
        self.frame = LayerFrame(origin=0 * unit, unit=unit, size=np.maximum(-low, high) / unit)
        self.matrix = scaled(layer.matrix, 1 / unit, before.unit)
        self.bend = np.where(layer.is_relu, 0.0, -np.inf).astype(np.float32)[:, None]
        bias, reach = layer.matrix @ before.origin + layer.bias, before.unit * before.size
        terms = (1 if knapsack is None else 2) * nonzeros(layer.matrix, 0) + 4
        error = layer.magnitudes @ (reach * terms) + OPERATIONS * (np.abs(bias) + size + unit)
        error = SINGLE * error + layer.error(np.abs(before.origin) + reach)
        floor = np.where(layer.is_relu, -1e30, 1.0)
        self.constants = np.column_stack([bias / unit, error / unit, floor]).astype(np.float32)
        self._product, own = self.matrix, slice(self.n_open)
        if knapsack is not None:
            planes = _planes(self.matrix[own], (bias / unit)[own], knapsack)
            self._product = stack_rows([self.matrix, planes]).astype(np.float32)
            self.constants = np.vstack([self.constants, np.maximum(self.constants[own], 0)])
        lower, upper = layer.lower[own] / unit[own], layer.upper[own] / unit[own]
        fields = *outward(lower, upper), upper > -lower, 0 * lower, 0 * lower + FIRST_BLEND
        self.root = np.column_stack(fields).astype(np.float32)
        self.n_weights = int(self._product.size)

    @cached_property
    def matrices(self) -> tuple[Matrix, Matrix]:
        matrix = self._product
        return matrix, matrix.T.tocsr() if is_sparse(matrix) else matrix.T

    @cached_property
    def groups(self) -> list[tuple[Any, Any, Any, Any]]:
        return [_grouped(matrix) for matrix in self.matrices]


def _planes(matrix: Matrix, bias: Floats, knapsack: ShareBox) -> Matrix:
    """For each ReLU, the slopes of a plane above it that meets it at the origin.

    The knapsack lies in a simplex, at each corner of which one input takes the whole capacity. A
    ReLU is convex, so it lies under the plane through its values at the corners. Where few inputs
    can move at once, that is far lower than the chord.
    """
    fills = knapsack.costs / max(knapsack.capacity, 1e-30)

    def slopes(weights: Any, at_origin: Floats, fill: Floats) -> Floats:
        return np.maximum(
            weights + np.minimum(at_origin, 0) * fill, -np.maximum(at_origin, 0) * fill
        )

    if not is_sparse(matrix):
        return slopes(matrix, bias[:, None], fills)
    data = slopes(matrix.data, np.repeat(bias, np.diff(matrix.indptr)), fills[matrix.indices])
    return type(matrix)((data, matrix.indices, matrix.indptr), matrix.shape, copy=True)


def outward(lower: Floats, upper: Floats) -> tuple[Floats, Floats]:
    """Bounds that still hold once they are rounded to single precision."""
    return lower - 4 * SINGLE * np.abs(lower), upper + 4 * SINGLE * np.abs(upper)


def _grouped(matrix: Matrix) -> tuple[Any, Any, Any, Any]:
    """The rows, the number of entries of each group, their columns and their weights."""
    count, width = matrix.shape
    n_groups = -(-count // GROUP)
    rows = np.full(n_groups * GROUP, -1)
    if not is_sparse(matrix) or not matrix.nnz:
        rows[:count], padded = np.arange(count), np.zeros((len(rows), width), np.float32)
        padded[:count] = 0.0 if is_sparse(matrix) else matrix
        weights = padded.reshape(n_groups, GROUP, width).transpose(0, 2, 1).reshape(-1, GROUP)
        return rows, np.full(n_groups, width), np.tile(np.arange(width), n_groups), weights
    # The channels of a convolution at one place read the same columns, so this order joins them.
    ends = np.clip([matrix.indptr[1:] - 1, matrix.indptr[:-1]], 0, matrix.nnz - 1)
    rows[:count] = np.lexsort(matrix.sorted_indices().indices[ends])
    place = np.repeat(np.argsort(rows[:count]), np.diff(matrix.indptr))
    keys, entry = np.unique(place // GROUP * width + matrix.indices, return_inverse=True)
    weights = np.zeros((len(keys), GROUP), np.float32)
    weights[entry, place % GROUP] = matrix.data
    return rows, np.bincount(keys // width, minlength=n_groups), keys % width, weights


def row_groups(layers: Sequence[PackedLayer], n_inputs: int) -> RowGroups:
    nothing = _grouped(np.zeros((0, 0), np.float32))
    parts = [*(part for layer in layers for part in layer.groups), nothing]
    rows, counts, columns, weights = map(np.concatenate, zip(*parts, strict=True))
    rows[rows < 0] = n_inputs + sum(len(layer.constants) for layer in layers)
    return RowGroups(
        first_group=np.cumsum([0, *(len(part[1]) for part in parts)]),
        rows=rows.reshape(-1, GROUP),
        first_entry=np.r_[0, np.cumsum(counts)],
        columns=columns.astype(np.uint32),
        weights=np.ascontiguousarray(weights),
    )
