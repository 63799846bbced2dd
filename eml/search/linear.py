"""Small linear and mixed-integer programs over the inputs, solved by HiGHS."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from eml.anytime import Budget, LinearProgram, highs_solution, run_highs
from eml.predictors import Affine, Box, Impute, Stage, evaluate, fuse
from eml.predictors.arrays import Floats
from eml.search.query import Query, Result

TOLERANCE = 1e-9  # on rows that are scaled to a largest coefficient of about 1
LEAST_SECONDS = 0.01  # of a solve, even past the deadline


def search_linear(stages: Sequence[Stage], query: Query) -> Result | None:
    """Maximise an affine function; None for any other stages."""
    box = query.box
    affine = fuse(stage for stage in stages if not isinstance(stage, Impute))
    if len(affine) != 1 or not isinstance(affine[0], Affine):
        return None
    if not np.isfinite([box.lower, box.upper]).all():
        return None
    gains, bias = affine[0].weights[0], float(affine[0].bias[0])
    corner = np.where(gains > 0, box.upper, box.lower)
    best = float(gains @ corner) + bias
    if not len(query.rows) and not query.allowed:
        return Result(corner, best, best, "optimal")
    result = maximise_linear(gains, query, bias)
    value = -np.inf if result.x is None else float(evaluate(stages, result.x[None])[0, 0])
    return replace(result, value=value, bound=max(min(result.bound, best), value))


def maximise_linear(gains: Floats, query: Query, bias: float = 0.0) -> Result:
    """Maximise `gains @ x + bias` on the query's domain. Unbounded is "unknown"."""
    origin, unit = _frame(query.box)
    worth = np.abs(gains * unit).max() or 1.0
    program = program_over(query, origin, unit)
    program.set_costs(gains * unit / worth, np.arange(len(gains)))
    program.set_offset(float(gains @ origin + bias) / worth)
    program.set_options(
        mip_heuristic_run_feasibility_jump=False,  # it costs milliseconds on the smallest model
        primal_feasibility_tolerance=TOLERANCE,
        dual_feasibility_tolerance=TOLERANCE,
        mip_feasibility_tolerance=TOLERANCE,
    )
    found = run(program.highs, replace(query, absolute_gap=query.absolute_gap / worth))
    if found.x is None:
        return replace(found, bound=worth * found.bound)
    x = snap(origin + unit * found.x[: len(gains)], query)
    value = float(gains @ x + bias)
    return Result(x, value, max(worth * found.bound, value), found.status)


def program_over(query: Query, origin: Floats, unit: Floats) -> LinearProgram:
    """A program that maximises on the query's domain. Its first columns are (x - origin) / unit."""
    box, program = query.box, LinearProgram(maximise=True, small_matrix_value=1e-12)
    lower, upper = (box.lower - origin) / unit, (box.upper - origin) / unit
    program.add_columns(lower=lower, upper=upper, integer=box.integer)
    rows, at_origin = query.rows * unit, query.rows @ origin
    # A row over a tiny box is never held to less than the rounding of its own sum.
    size = np.maximum(np.abs(rows).max(axis=1), 1e-5 * np.abs(query.rows) @ np.abs(origin))
    size[size == 0] = 1.0
    lower, upper = (query.row_lower - at_origin) / size, (query.row_upper - at_origin) / size
    program.add_rows(lower, upper, matrix=rows / size[:, None])
    for j, values in query.allowed.items():  # one binary a value, of which one is set
        picks = program.add_columns(upper=np.ones(len(values)), integer=True)
        choice = np.zeros((2, program.n_columns))
        choice[0, picks], choice[1, picks], choice[1, j] = 1, (values - origin[j]) / unit[j], -1
        program.add_rows([1, 0], [1, 0], matrix=choice)
    return program


def host_of(query: Query, origin: Floats, unit: Floats) -> Any:
    """The same as a highspy model, to embed in."""
    return program_over(query, origin, unit).highs


def run(host: Any, query: Query) -> Result:
    """Solve to the query's gaps and deadline. The point has a value for every column."""
    host.setOptionValue("mip_rel_gap", query.relative_gap / 2)
    host.setOptionValue("mip_abs_gap", query.absolute_gap / 2)
    budget = query.budget
    run_highs(host, budget if budget.left > LEAST_SECONDS else Budget.of(LEAST_SECONDS, 1))
    found = highs_solution(host)
    if found.status == "unbounded":
        return Result(None, -np.inf, np.inf, "unknown")
    return Result(found.x, found.value, found.bound, found.status, found.nodes)


def snap(x: Floats, query: Query) -> Floats:
    """A solver's point, moved exactly into the box and onto whole and allowed values."""
    x = into_box(x, query.box)
    for j, values in query.allowed.items():
        x[j] = values[np.abs(values - x[j]).argmin()]
    return x


def into_box(x: Floats, box: Box) -> Floats:
    return np.clip(np.where(box.integer, np.round(x), x), box.lower, box.upper) + 0.0


def _frame(box: Box) -> tuple[Floats, Floats]:
    """An origin and a unit for each input, in which a solver's tolerances suit its range."""
    origin = np.clip(0.0, box.lower, box.upper)
    width = box.upper - box.lower
    return origin, np.where(box.integer | (width == 0) | np.isinf(width), 1.0, width)
