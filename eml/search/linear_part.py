"""The linear rows and objective around some models, in units in which ranges are near 1."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from eml.anytime import LinearProgram
from eml.bounds.interval import Interval
from eml.predictors.arrays import Bools, Floats, Ints

_FAR = 1e9  # stands in for the least of an objective that has none
LP_OPTIONS: dict[str, Any] = {
    "primal_feasibility_tolerance": 1e-9,
    "dual_feasibility_tolerance": 1e-9,
    "mip_feasibility_tolerance": 1e-8,
    "mip_rel_gap": 1e-7,
    "mip_abs_gap": 1e-9,
    "small_matrix_value": 1e-12,
    "mip_heuristic_run_feasibility_jump": False,  # it costs milliseconds on the smallest model
}


class Floor(NamedTuple):
    """A cutoff for as long as there is no solution. If proven, no feasible point lies below it."""

    value: float
    is_proven: bool


@dataclass(frozen=True, eq=False, kw_only=True)
class LinearPart:
    """Maximise gains @ z + offset, with row_lower <= matrix @ z <= row_upper and z in bounds."""

    lower: Floats
    upper: Floats
    integer: Bools
    matrix: sparse.csr_array
    row_lower: Floats
    row_upper: Floats
    gains: Floats
    offset: float = 0.0

    @property
    def n_variables(self) -> int:
        return len(self.lower)

    @property
    def bounds(self) -> Interval:
        return Interval(self.lower, self.upper)

    @cached_property
    def magnitudes(self) -> sparse.csr_array:
        return abs(self.matrix)

    @cached_property
    def transposed(self) -> sparse.csr_array:
        return self.matrix.T.tocsr()

    def value(self, z: Floats) -> float:
        return float(self.gains @ z + self.offset)

    def floor(self) -> Floor:
        least = -float(best_gains(-self.gains, self.bounds).sum())
        clear = least - 1e-3 * (1 + abs(least))
        return Floor(self.offset + max(clear, -_FAR), is_proven=clear >= -_FAR)

    def usable(self, prices: Floats) -> Floats:
        """Prices with none on an open side of a row, where a solver may leave a trace."""
        is_open = np.isinf(np.where(prices > 0, self.row_upper, self.row_lower))
        return np.where(is_open, 0.0, prices)

    def priced_limits(self, prices: Floats) -> Floats:
        return prices * np.where(
            prices > 0, self.row_upper, np.where(prices < 0, self.row_lower, 0)
        )


def best_gains(gains: Floats, bounds: Interval) -> Floats:
    """The most that each variable adds. Where it is unbounded, an LP's rounding counts as zero."""
    ends = np.where(gains > 0, bounds.upper, bounds.lower)
    return gains * np.where(np.isinf(ends) & (np.abs(gains) < 1e-9), 0.0, ends)


def linear_program(part: LinearPart, integer: bool = False) -> LinearProgram:
    """The linear part alone, in HiGHS."""
    program = LinearProgram(maximise=True, **LP_OPTIONS)
    program.add_columns(part.gains, part.lower, part.upper, integer=integer & part.integer)
    program.add_rows(part.row_lower, part.row_upper, matrix=part.matrix)
    program.set_offset(part.offset)
    return program


def add_slacks(program: LinearProgram, rows: Ints, penalty: float) -> Ints:
    """Columns that let these rows be missed either way, at a penalty."""
    signs, columns = np.repeat([1.0, -1.0], len(rows)), np.arange(2 * len(rows))
    matrix = sparse.csc_array((signs, (np.tile(rows, 2), columns)), (program.n_rows, len(columns)))
    return program.add_columns(-penalty, matrix=matrix)


def power_of_two(size: Floats) -> Floats:
    """The nearest at or above, or 1 for zero and infinity. Scaling by it loses no digit."""
    usable = np.where((size > 0) & np.isfinite(size), size, 1.0)
    return np.exp2(np.ceil(np.log2(usable)))


def origin_for(bounds: Interval) -> Floats:
    """Zero, unless a range lies far from it. There the subtraction is exact."""
    nearest = np.clip(0.0, *bounds)
    return np.where(np.abs(nearest) > 8 * bounds.width, nearest, 0.0)
