"""The LP that proposes a node's next prices, and a point, in the search over trees' cells.

Beside the program's own rows it has one more: the weighted scores are at most the node's bound,
less a concave curve for each input. A score may leave its relaxed value at a further cost, which
lets the weights shift from one score to another. Each curve is a first corner, plus segments.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from eml.anytime import Budget, LinearSolution
from eml.predictors.arrays import Floats
from eml.search.linear_part import LinearPart, linear_program

LARGEST_STEP = 2.0  # the factor by which one LP can scale the weights
SHIFTS = np.array([0.6, 0.2, 0.05, -0.05, -0.2, -0.6])  # of a weight, on its score's segments,
REACHES = 0.1 * np.array([1e3, 2, 1, 1, 2, 1e3])  # whose lengths are these shares of the gap
SEGMENTS = len(SHIFTS)


class NodeModel(NamedTuple):
    """What a node's relaxation suggests about the scores and the inputs."""

    weights: Floats
    bound: float  # on the weighted scores, plus the linear term
    gap: float
    scores: Floats
    corner_x: Floats  # (inputs, SEGMENTS + 1)
    corner_y: Floats


class PriceProposer:
    """For one thread. `part` is over `n` inputs, `k` scores and then the other variables."""

    def __init__(self, part: LinearPart, n: int, k: int) -> None:
        self.part, self.n, self.signs = part, n, np.zeros(k)
        self.program = program = linear_program(part)
        program.set_options(presolve="off", simplex_scale_strategy=0)
        self.segments = program.add_columns(np.zeros((n + k) * SEGMENTS))
        corners = program.add_columns(np.zeros(n + k))
        (self.together,) = program.add_columns(0.0, -np.inf, np.inf).tolist()  # moves all scores
        slacks = program.add_columns([-LARGEST_STEP, 1 / LARGEST_STEP])
        each = sparse.eye_array(n + k)
        own = sparse.eye_array(n + k, part.n_variables)
        ties = sparse.hstack([own, -sparse.kron(each, np.ones((1, SEGMENTS))), -each])
        self.ties = program.add_rows(0.0, 0.0, matrix=ties)[n:]
        self.sum = program.add_rows(0.0, 0.0).astype(np.int32)
        self.in_sum = np.concatenate([np.arange(n, n + k), self.segments, slacks]).astype(np.int32)
        self.bounded = np.append(self.segments, corners)

    def solve(self, model: NodeModel, budget: Budget) -> LinearSolution:
        highs, size, half = self.program.highs, np.abs(model.weights)[:, None], SEGMENTS // 2
        lengths = np.diff(model.corner_x)
        slopes = np.clip(np.diff(model.corner_y) / np.maximum(lengths, 1e-9), -1e5, 1e5)
        reaches, costs = np.minimum(REACHES * model.gap / size, 1e3), size * SHIFTS
        first = np.append(model.corner_x[:, 0], model.scores - reaches[:, :half].sum(axis=1))
        limit = model.bound + model.corner_y[:, 0].sum() - (reaches * costs)[:, :half].sum()
        lower = np.append(np.zeros(len(self.segments)), first)
        upper = np.concatenate([lengths.ravel(), reaches.ravel(), first])
        self.program.set_bounds(lower, upper, self.bounded)
        signs = np.sign(model.weights)
        for i in np.flatnonzero(signs != self.signs):
            highs.changeCoeff(int(self.ties[i]), self.together, -signs[i])
        self.signs, basis = signs, highs.getBasis()
        highs.deleteRows(1, self.sum)
        entries = np.concatenate([model.weights, -slopes.ravel(), -costs.ravel(), [-1.0, 1.0]])
        highs.addRow(limit, limit, len(entries), self.in_sum, entries)
        if basis.valid:
            highs.setBasis(basis)
        return self.program.solve_here(budget)

    def prices(self, duals: Floats, weights: Floats) -> Floats:
        """Those of the rows, then the scores' weights."""
        rows = self.part.usable(duals[: len(self.part.row_lower)])
        return np.append(rows, duals[-1] * weights + duals[self.ties])
