"""A linear program in which some variables are the outputs of models, kept whole."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from eml.anytime import LinearProgram
from eml.bounds.chain import lagrangian, propagate
from eml.bounds.interval import Interval
from eml.predictors import Stage, evaluate
from eml.predictors.arrays import Bools, Floats, Ints

CONSTANT = -1  # in place of an input's variable
_BY_ROW = "variable", "coefficient", "constant", "outputs"
_FEW_ROWS = 100
LP_OPTIONS: dict[str, Any] = {
    "primal_feasibility_tolerance": 1e-9,
    "dual_feasibility_tolerance": 1e-9,
    "mip_feasibility_tolerance": 1e-8,
    "mip_rel_gap": 1e-7,
    "mip_abs_gap": 1e-9,
    "small_matrix_value": 1e-12,
    "mip_heuristic_run_feasibility_jump": False,  # it costs milliseconds on the smallest model
}


@dataclass(frozen=True, eq=False, kw_only=True)
class ModelRows:
    """One model on some rows. An input is `coefficient * z[variable] + constant`."""

    stages: tuple[Stage, ...]
    variable: Ints  # (rows, inputs)
    coefficient: Floats
    constant: Floats
    outputs: Ints  # (rows, outputs): the variables that equal the predictions
    precision: float  # of the source model's arithmetic
    samples: Floats | None = None  # inputs that are worth trying first, such as training rows

    def at(self, rows: Ints) -> "ModelRows":
        return replace(self, **{name: getattr(self, name)[rows] for name in _BY_ROW})

    def inputs_at(self, z: Floats) -> Floats:
        """(..., rows, inputs) for points (..., variables)."""
        values = np.where(self.variable == CONSTANT, 0.0, z[..., self.variable])
        return self.coefficient * values + self.constant

    def predict(self, inputs: Floats) -> Floats:
        with np.errstate(all="ignore"):
            flat = evaluate(self.stages, inputs.reshape(-1, inputs.shape[-1]))
        return flat.reshape(*inputs.shape[:-1], self.outputs.shape[1])

    def input_box(self, bounds: Interval) -> Interval:
        ends = self.inputs_at(np.array(bounds))
        return Interval(ends.min(axis=0), ends.max(axis=0))


def stacked(parts: Sequence[ModelRows]) -> ModelRows:
    """Rows of one model, together."""
    arrays: dict[str, Any] = {
        name: np.vstack([getattr(p, name) for p in parts]) for name in _BY_ROW
    }
    return replace(parts[0], **arrays)


def reach_of(rows: ModelRows, bounds: Interval) -> Interval:
    """Bounds on the outputs. Many rows share those of one box around them all."""
    box = rows.input_box(bounds)
    if len(box.lower) > _FEW_ROWS and not np.isnan(box.lower).any():
        box = Interval(box.lower.min(axis=0, keepdims=True), box.upper.max(axis=0, keepdims=True))
    tighteners = [lagrangian(rows.stages, 0)] if len(box.lower) <= _FEW_ROWS else []
    with np.errstate(all="ignore"):
        reach = propagate(rows.stages, box, tighteners)[-1]
    return Interval(*(np.broadcast_to(end, rows.outputs.shape) for end in reach))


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


@dataclass(frozen=True, eq=False, kw_only=True)
class ModelProgram(LinearPart):
    """An output's bounds are limits that it must keep. Without any they are infinite."""

    models: tuple[ModelRows, ...]

    @cached_property
    def is_input(self) -> Bools:
        return self._marked([rows.variable for rows in self.models])

    @cached_property
    def is_output(self) -> Bools:
        return self._marked([rows.outputs for rows in self.models])

    def _marked(self, numbers: list[Ints]) -> Bools:
        marked = np.zeros(self.n_variables + 1, bool)  # the last place takes CONSTANT
        for some in numbers:
            marked[some] = True
        return marked[:-1]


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
