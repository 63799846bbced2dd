"""The linear program of a node in double precision, for what no split of a ReLU can settle.

A ReLU is two variables, h = relu(z) and s = relu(-z), and one row: h - s = z. So nodes differ only
in bounds, and each solve starts from the last. HiGHS only proposes multipliers: the bound is
computed from them here, with an allowance for rounding.
"""

from typing import NamedTuple

import numpy as np

from eml.anytime import Budget, LinearProgram
from eml.predictors.arrays import Floats, sparse
from eml.search.wide.descent import LOWER, UPPER
from eml.search.wide.layers import EPSILON, NeuronLayer
from eml.search.wide.relaxation import NetworkRelaxation, Singles

TOLERANCE = 1e-9


class Solved(NamedTuple):
    bound: float
    point: Floats | None  # in the inputs' frame
    straying: Floats  # of each open neuron, from its ReLU


class LeafProgram:
    """Neurons are in the units of the relaxation. `aims` is the layer that follows it."""

    def __init__(self, relaxation: NetworkRelaxation, aims: NeuronLayer) -> None:
        from scipy.sparse import block_diag, diags_array, eye_array, hstack

        self._relaxation = relaxation
        layers = [packed.layer for packed in relaxation.layers]
        units = [*(packed.frame.unit for packed in relaxation.layers), np.ones(len(aims.bias))]
        blocks, biases, errors = [], [], []
        frames = [relaxation.input_frame, *(packed.frame for packed in relaxation.layers)]
        for layer, unit, before in zip([*layers, aims], units, frames, strict=True):
            blocks.append(diags_array(1 / unit) @ sparse(layer.matrix) @ diags_array(before.unit))
            biases.append((layer.matrix @ before.origin + layer.bias) / unit)
            errors.append(layer.error(np.abs(before.origin) + before.unit * before.size) / unit)
        self._unit = np.concatenate(units[:-1])
        self._n_inputs, count = len(relaxation.inputs.unit), len(self._unit)
        weights = block_diag(blocks, "csr")
        self._bias, self._offsets = np.split(np.concatenate(biases), [count])
        self._error, self._aim_error = np.split(np.concatenate(errors), [count])
        self._weights, self._aims = weights[:count], weights[count:]
        own = eye_array(count, self._n_inputs + count, k=self._n_inputs)
        self._matrix = hstack([own - self._weights, -eye_array(count)], "csr")
        self._is_relu, self._is_open, self._is_limited, lower, upper = (
            np.concatenate([getattr(layer, name) for layer in layers])
            for name in ("is_relu", "is_open", "is_limited", "lower", "upper")
        )
        self._ends = np.array([lower, upper]) / self._unit
        self._program = LinearProgram(
            maximise=True,
            presolve="off",
            small_matrix_value=1e-12,
            primal_feasibility_tolerance=TOLERANCE,
            dual_feasibility_tolerance=TOLERANCE,
        )
        self._program.add_columns(np.zeros(self._matrix.shape[1]))
        self._program.add_rows(self._bias, self._bias, matrix=self._matrix)

    def around(self, point: Floats) -> Singles:
        """The node in which every ReLU keeps the state that it has at the point."""
        values = np.r_[point, np.zeros(len(self._bias))]
        for _ in self._relaxation.layers:
            z = self._weights @ values + self._bias
            values[self._n_inputs :] = np.where(self._is_relu, np.maximum(z, 0), z)
        node, z, is_relu = self._relaxation.root.copy(), z[self._is_open], self._relaxation.is_relu
        node[is_relu & (z > 0), LOWER] = node[is_relu & (z <= 0), UPPER] = 0.0
        return node

    def solve(self, aim: int, node: Singles, floors: Floats, budget: Budget) -> Solved:
        """`floors` are the least values of the last limited neurons."""
        lower, upper = self._ends.copy()
        lower[self._is_open] = np.maximum(lower[self._is_open], node[:, LOWER])
        upper[self._is_open] = np.minimum(upper[self._is_open], node[:, UPPER])
        sides = np.flatnonzero(self._is_limited)[::-1][: len(floors)][::-1]
        lower[sides] = np.maximum(lower[sides], floors / self._unit[sides])
        nothing = np.zeros(len(node))
        if (lower > upper).any():
            return Solved(-np.inf, None, nothing)
        bend, ones = np.where(self._is_relu, 0.0, -np.inf), np.ones(self._n_inputs)
        low = np.r_[0 * ones, np.maximum(lower, bend), np.maximum(bend - upper, 0)]
        high = np.r_[ones, np.maximum(upper, bend), np.maximum(bend - lower, 0)]
        gains = np.r_[self._aims[[aim]].toarray()[0], 0 * lower]
        worth = np.abs(gains).max() or 1.0
        self._program.set_bounds(low, high)
        self._program.set_costs(gains / worth)
        found = self._program.solve(budget.with_threads(1))
        if found.status == "infeasible":
            ray = np.array(self._program.highs.getDualRay()[2])
            is_empty = any(self._bound(0 * gains, one, low, high) < 0 for one in (ray, -ray))
            return Solved(-np.inf if is_empty else np.inf, None, nothing)
        if found.x is None or found.duals is None:
            return Solved(np.inf, None, nothing)
        bound = self._bound(gains, worth * found.duals, low, high)
        point, h, s = np.split(found.x, [self._n_inputs, self._n_inputs + len(lower)])
        straying = (np.minimum(h, s) * (self._is_relu & (lower < 0) & (upper > 0)))[self._is_open]
        return Solved(
            bound + self._offsets[aim] + self._aim_error[aim], np.clip(point, 0, 1), straying
        )

    def _bound(self, gains: Floats, duals: Floats, low: Floats, high: Floats) -> float:
        reduced = gains - duals @ self._matrix
        sizes = (np.abs(gains) + np.abs(duals) @ abs(self._matrix)) @ np.maximum(-low, high)
        error = (len(gains) + 8) * EPSILON * (sizes + np.abs(duals) @ np.abs(self._bias))
        error += np.abs(duals) @ self._error
        return float(duals @ self._bias + np.maximum(reduced * low, reduced * high).sum() + error)
