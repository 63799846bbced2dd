"""Small linear and mixed-integer programs over the inputs, solved by HiGHS."""

import threading
import time
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from eml.predictors import Affine, Box, Impute, Stage, evaluate, fuse
from eml.predictors.arrays import Floats
from eml.search.aside import aside
from eml.search.query import Query, Result

TOLERANCE = 1e-9  # on rows that are scaled to a largest coefficient of about 1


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
    host = host_of(query, origin, unit)
    host.changeColsCost(len(gains), np.arange(len(gains), dtype=np.int32), gains * unit / worth)
    host.changeObjectiveOffset((gains @ origin + bias) / worth)
    # Feasibility jump costs milliseconds on the smallest model.
    host.setOptionValue("mip_heuristic_run_feasibility_jump", False)
    for kind in "primal", "dual", "mip":
        host.setOptionValue(f"{kind}_feasibility_tolerance", TOLERANCE)
    found = run(host, replace(query, absolute_gap=query.absolute_gap / worth))
    if found.x is None:
        return replace(found, bound=worth * found.bound)
    x = snap(origin + unit * found.x[: len(gains)], query)
    value = float(gains @ x + bias)
    return Result(x, value, max(worth * found.bound, value), found.status)


def host_of(query: Query, origin: Floats, unit: Floats) -> Any:
    """A HiGHS model of the query's domain, whose first columns are (x - origin) / unit."""
    import highspy

    box, host = query.box, highspy.Highs()
    host.silent()
    host.setOptionValue("small_matrix_value", 1e-12)
    host.changeObjectiveSense(highspy.ObjSense.kMaximize)
    host.addVars(len(unit), (box.lower - origin) / unit, (box.upper - origin) / unit)
    whole = np.flatnonzero(box.integer).astype(np.int32)
    host.changeColsIntegrality(len(whole), whole, np.ones(len(whole), np.uint8))
    rows, at_origin = query.rows * unit, query.rows @ origin
    # A row over a tiny box is never held to less than the rounding of its own sum.
    size = np.maximum(np.abs(rows).max(axis=1), 1e-5 * np.abs(query.rows) @ np.abs(origin))
    size[size == 0] = 1.0
    row, column = np.nonzero(rows)
    host.addRows(
        len(rows),
        (query.row_lower - at_origin) / size,
        (query.row_upper - at_origin) / size,
        len(row),
        np.searchsorted(row, np.arange(len(rows))).astype(np.int32),
        column.astype(np.int32),
        rows[row, column] / size[row],
    )
    for j, values in query.allowed.items():
        picks = np.array([host.addBinary().index for _ in values], np.int32)
        host.addRow(1, 1, len(picks), picks, np.ones(len(picks)))
        terms = np.append((values - origin[j]) / unit[j], -1)
        host.addRow(0, 0, len(terms), np.append(picks, np.int32(j)), terms)
    return host


def run(host: Any, query: Query) -> Result:
    """Solve to the query's gaps and deadline. The point has a value for every column."""
    import highspy

    host.setOptionValue("mip_rel_gap", query.relative_gap / 2)
    host.setOptionValue("mip_abs_gap", query.absolute_gap / 2)
    host.setOptionValue("time_limit", max(query.deadline - time.monotonic(), 0.01))
    if threading.current_thread() is threading.main_thread():
        run_aside(host, query.threads)
    else:
        host.run()
    status, info, statuses = host.getModelStatus(), host.getInfo(), highspy.HighsModelStatus
    if status == statuses.kInfeasible:
        return Result(None, -np.inf, -np.inf, "infeasible")
    if status not in (statuses.kOptimal, statuses.kTimeLimit, statuses.kObjectiveTarget):
        return Result(None, -np.inf, np.inf, "unknown")
    solved, value = status == statuses.kOptimal, info.objective_function_value
    is_mip = info.mip_node_count >= 0
    bound = info.mip_dual_bound if is_mip else value if solved else np.inf
    if info.primal_solution_status != highspy.kSolutionStatusFeasible:
        return Result(None, -np.inf, bound, "unknown")
    x = np.array(host.getSolution().col_value)
    return Result(x, value, bound, "optimal" if solved else "feasible", max(info.mip_node_count, 0))


def run_aside(host: Any, threads: int) -> None:
    """On a new thread, so that Ctrl-C works and the caller's own HiGHS keeps its thread count."""
    host.setOptionValue("threads", threads)
    host.HandleUserInterrupt = True
    aside(host.run, cancel=host.cancelSolve)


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
