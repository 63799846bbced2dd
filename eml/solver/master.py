"""The master of a Dantzig-Wolfe decomposition: an LP that mixes known points of each block.

Thousands of blocks are mixed in groups, of which a column holds a point for every block. That
keeps the LP small, and a group is split only once the LP mixes it.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from eml.anytime import Budget, LinearProgram
from eml.bounds.interval import Interval
from eml.predictors.arrays import Bools, Floats, Ints, spans
from eml.search.linear_part import LP_OPTIONS, add_slacks
from eml.solver.blocks import Blocks

GROUPS = 48  # at least, and this many more for each row:
GROUPS_A_ROW = 4
FIRST_PENALTY = 30.0
COLUMNS_A_ROW = 30  # past this, those that were used longest ago go
USED = 1e-9


class Mixture(NamedTuple):
    value: float
    slack: float  # by which it misses the rows
    prices: Floats
    group_prices: Floats
    mean: Floats  # of the coordinates, then the kept variables
    hull: Interval  # of the coordinates of the points in use
    heaviest: Floats  # the coordinates of the points with the most weight


class Master:
    """Entry k of the stored points is `values[k]`, at a coordinate of a column."""

    def __init__(self, blocks: Blocks) -> None:
        self.blocks, self.part, self.penalty = blocks, blocks.master, FIRST_PENALTY
        self.n_rows, self.size = len(self.part.row_lower), len(blocks.owner)
        self.rows = self.part.matrix[:, : self.size].tocsc()
        groups = min(blocks.count, GROUPS + GROUPS_A_ROW * self.n_rows)
        self._group(np.linspace(0, blocks.count, groups + 1).astype(np.int64))

    def _group(self, ends: Ints) -> None:
        """Start an LP with no points, for groups of blocks that begin at these."""
        part, kept = self.part, slice(self.size, None)
        self.ends, self.starts = ends, self.blocks.layout.start[ends]
        self.group_of = np.repeat(np.arange(len(ends) - 1), np.diff(self.starts))
        self.program = program = LinearProgram(maximise=True, presolve="off", **LP_OPTIONS)
        program.add_rows(part.row_lower, part.row_upper)
        program.add_columns(part.gains[kept], *part.bounds.at(kept), matrix=part.matrix[:, kept])
        program.add_rows(np.ones(len(ends) - 1), 1.0)
        program.set_offset(part.offset)
        self.slacks = add_slacks(program, np.arange(self.n_rows), self.penalty)
        self.first = program.n_columns
        self.values, self.coordinate, self.column = np.zeros(0), *np.zeros((2, 0), np.int64)
        self.is_open, self.last_used, self.solves = np.zeros(0, bool), np.zeros(0), 0

    def add(self, point: Floats, chosen: Bools) -> None:
        """A column for each chosen group, from a point of every block."""
        groups = np.flatnonzero(chosen)
        sizes, count = np.diff(self.starts)[groups], len(groups)
        coordinate, column = spans(self.starts[groups], sizes), np.repeat(np.arange(count), sizes)
        values, terms = point[coordinate], np.diff(self.rows.indptr)[coordinate]
        entry = spans(self.rows.indptr[coordinate], terms)
        data = np.append(self.rows.data[entry] * np.repeat(values, terms), np.ones(count))
        at_rows = np.append(self.rows.indices[entry], self.n_rows + groups)
        at_columns = np.append(np.repeat(column, terms), np.arange(count))
        shape = self.program.n_rows, count
        if shape[0] * count < 50_000:  # quicker than SciPy's constructors
            matrix = np.bincount(at_rows * count + at_columns, data, shape[0] * count).reshape(
                shape
            )
        else:
            matrix = sparse.csc_array((data, (at_rows, at_columns)), shape)
        gains = np.bincount(column, self.part.gains[coordinate] * values, count)
        self.program.add_columns(gains, matrix=matrix)
        self.values = np.append(self.values, values)
        self.coordinate = np.append(self.coordinate, coordinate)
        self.column = np.append(self.column, len(self.is_open) + column)
        self.is_open = np.append(self.is_open, np.ones(count, bool))
        self.last_used = np.append(self.last_used, np.full(count, self.solves))

    def improving(self, point: Floats, mixture: Mixture, least: float) -> Bools:
        """The groups in which this point has a reduced gain above `least`."""
        weights = (self.part.gains - self.part.transposed @ mixture.prices)[: self.size]
        gains = np.bincount(self.group_of, weights * point, len(self.ends) - 1)
        return np.asarray(gains - mixture.group_prices > least)

    def restrict(self, bounds: Interval) -> None:
        """Switch off the points outside these bounds."""
        if len(self.is_open) > COLUMNS_A_ROW * self.program.n_rows:
            self._delete(self.last_used < np.median(self.last_used))
        lower, upper = bounds.at(self.coordinate)
        outside = (self.values < lower) | (self.values > upper)
        is_open = np.bincount(self.column, outside, len(self.is_open)) == 0
        changed = np.flatnonzero(is_open != self.is_open)
        self.program.set_bounds(0.0, np.where(is_open[changed], np.inf, 0.0), self.first + changed)
        self.is_open = is_open
        if len(self.blocks.kept):
            kept = bounds.at(slice(self.size, None))
            self.program.set_bounds(kept.lower, kept.upper, np.arange(len(kept.lower)))

    def _delete(self, chosen: Bools) -> None:
        self.program.delete_columns(self.first + np.flatnonzero(chosen))
        kept = ~chosen[self.column]
        self.values, self.coordinate = self.values[kept], self.coordinate[kept]
        self.column = (np.cumsum(~chosen) - 1)[self.column[kept]]
        self.is_open, self.last_used = self.is_open[~chosen], self.last_used[~chosen]

    def raise_penalty(self) -> None:
        self.penalty *= 30
        self.program.set_costs(-self.penalty, self.slacks)

    def solve(self, budget: Budget) -> Mixture | None:
        """None if the LP is unbounded, or HiGHS gave up."""
        found = self.program.solve_here(budget)
        if found.status != "optimal" and budget.left:
            self.program.highs.clearSolver()
            found = self.program.solve_here(budget)
        if found.status != "optimal" or found.x is None or found.duals is None:
            return None
        self.solves += 1
        self.weights = weights = found.x[self.first :]
        self.last_used[weights > USED] = self.solves
        used = np.flatnonzero(weights[self.column] > USED)
        used = used[np.argsort(weights[self.column[used]], kind="stable")]
        coordinate, values = self.coordinate[used], self.values[used]
        lower, upper, heaviest = (
            np.full(self.size, np.inf),
            np.full(self.size, -np.inf),
            np.zeros(self.size),
        )
        np.minimum.at(lower, coordinate, values)
        np.maximum.at(upper, coordinate, values)
        heaviest[coordinate] = values
        mean = np.bincount(coordinate, values * weights[self.column[used]], self.size)
        return Mixture(
            value=found.value,
            slack=float(found.x[self.slacks].sum()),
            prices=self.part.usable(found.duals[: self.n_rows]),
            group_prices=found.duals[self.n_rows :],
            mean=np.append(np.clip(mean, lower, upper), found.x[: len(self.blocks.kept)]),
            hull=Interval(lower, upper),
            heaviest=heaviest,
        )

    def isolate(self, blocks: Ints) -> bool:
        """Give these blocks groups of their own. False if they had them."""
        ends = np.union1d(self.ends, [*blocks, *(blocks + 1)])
        if len(ends) == len(self.ends):
            return False
        rounds: list[Floats] = []
        taken = np.zeros(len(self.ends) - 1, int)
        bounds = np.searchsorted(self.column, np.arange(len(self.weights) + 1))
        for column in np.flatnonzero(self.weights > USED):
            entries = slice(bounds[column], bounds[column + 1])
            group = self.group_of[self.coordinate[entries][:1]]
            if taken[group].sum() == len(rounds):
                rounds.append(np.full(self.size, np.nan))
            rounds[taken[group].sum()][self.coordinate[entries]] = self.values[entries]
            taken[group] += 1
        self._group(ends)
        for point in rounds:
            self.add(point, np.bincount(self.group_of, np.isnan(point), len(ends) - 1) == 0)
        return True
