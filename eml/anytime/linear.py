"""Linear and mixed-integer programs as arrays, which HiGHS solves again after each change."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from eml.anytime.budget import Budget
from eml.anytime.incumbent import Status
from eml.anytime.threads import Hook, run_all
from eml.errors import EmlError
from eml.predictors.arrays import Floats, Ints

Matrix = Any  # (rows, columns): a NumPy array or a SciPy sparse one


@dataclass(frozen=True)
class LinearSolution:
    """`x` is None without a feasible point. A dual is the objective's rate in its row's limit.

    Without a point or a bound, `value` or `bound` is the infinity that claims nothing.
    """

    status: Status
    x: Floats | None
    value: float
    bound: float
    duals: Floats | None = None  # of an LP; optimal only if the status is
    reduced_costs: Floats | None = None
    nodes: int = 0


class LinearProgram:
    """Optimise cost @ x with lower <= x <= upper and row_lower <= matrix @ x <= row_upper.

    A number stands for an array of it. `options` are HiGHS's own, and `highs` is its model.
    A solve after a change starts from the last basis.
    """

    def __init__(self, *, maximise: bool = False, **options: Any) -> None:
        import highspy

        self.highs: Any = highspy.Highs()
        self.highs.silent()
        self.set_options(**options)
        if maximise:
            self.highs.changeObjectiveSense(highspy.ObjSense.kMaximize)

    @property
    def n_columns(self) -> int:
        return int(self.highs.getNumCol())

    @property
    def n_rows(self) -> int:
        return int(self.highs.getNumRow())

    def add_columns(
        self,
        cost: ArrayLike = 0.0,
        lower: ArrayLike = 0.0,
        upper: ArrayLike = math.inf,
        *,
        matrix: Matrix = None,
        integer: ArrayLike = False,
    ) -> Ints:
        """Returns their positions. `matrix` holds their entries in the rows that there are."""
        count = np.broadcast(cost, lower, upper).size if matrix is None else matrix.shape[1]
        added = self.n_columns + np.arange(count)
        entries = _by_row(np.zeros((count, 0)) if matrix is None else matrix.T)
        _check(self.highs.addCols(count, *_filled(count, cost, lower, upper), *entries))
        if np.any(integer):
            self.set_integer(integer, added)
        return added

    def add_rows(
        self, lower: ArrayLike = -math.inf, upper: ArrayLike = math.inf, *, matrix: Matrix = None
    ) -> Ints:
        """Returns their positions. `matrix` holds their entries in the first columns."""
        count = np.broadcast(lower, upper).size if matrix is None else matrix.shape[0]
        added = self.n_rows + np.arange(count)
        entries = _by_row(np.zeros((count, 0)) if matrix is None else matrix)
        _check(self.highs.addRows(count, *_filled(count, lower, upper), *entries))
        return added

    def delete_columns(self, columns: ArrayLike) -> None:
        """Later columns move up."""
        chosen = np.unique(_positions(columns, self.n_columns))
        _check(self.highs.deleteCols(len(chosen), chosen))

    def delete_rows(self, rows: ArrayLike) -> None:
        chosen = np.unique(_positions(rows, self.n_rows))
        _check(self.highs.deleteRows(len(chosen), chosen))

    def set_costs(self, cost: ArrayLike, columns: ArrayLike | None = None) -> None:
        chosen = _positions(columns, self.n_columns)
        _check(self.highs.changeColsCost(len(chosen), chosen, *_filled(len(chosen), cost)))

    def set_offset(self, offset: float) -> None:
        self.highs.changeObjectiveOffset(offset)

    def set_bounds(
        self, lower: ArrayLike, upper: ArrayLike, columns: ArrayLike | None = None
    ) -> None:
        chosen = _positions(columns, self.n_columns)
        sides = _filled(len(chosen), lower, upper)
        _check(self.highs.changeColsBounds(len(chosen), chosen, *sides))

    def set_row_bounds(
        self, lower: ArrayLike, upper: ArrayLike, rows: ArrayLike | None = None
    ) -> None:
        chosen = _positions(rows, self.n_rows)
        for row, low, high in zip(chosen, *_filled(len(chosen), lower, upper), strict=True):
            _check(self.highs.changeRowBounds(row, low, high))

    def set_integer(self, integer: ArrayLike, columns: ArrayLike | None = None) -> None:
        chosen = _positions(columns, self.n_columns)
        kinds = np.full(len(chosen), integer, np.uint8)
        _check(self.highs.changeColsIntegrality(len(chosen), chosen, kinds))

    def set_start(self, x: Floats) -> None:
        """A point for a MILP to start from. HiGHS completes the entries that are NaN."""
        known = np.flatnonzero(~np.isnan(x)).astype(np.int32)
        self.highs.setSolution(len(known), known, x[known])

    def set_options(self, **options: Any) -> None:
        for name, value in options.items():
            if self.highs.setOptionValue(name, value).name == "kError":
                raise ValueError(f"HiGHS has no option {name} that takes {value!r}.")

    def solve(self, budget: Budget | None = None, poll: Hook | None = None) -> LinearSolution:
        run_highs(self.highs, budget or Budget(), poll)
        return highs_solution(self.highs)

    def solve_here(self, budget: Budget) -> LinearSolution:
        """For many small LPs, from a thread of `run_all`. Only the deadline ends one early."""
        spent = self.highs.getRunTime()
        self.highs.setOptionValue("time_limit", spent + budget.left)
        self.highs.setOptionValue("threads", 1)
        self.highs.run()
        return highs_solution(self.highs)


def run_highs(highs: Any, budget: Budget, poll: Hook | None = None) -> None:
    """Run any HiGHS model within a budget, and leave its options and callbacks as they were.

    It runs on a new thread: HiGHS fixes a thread's number of workers at its first run.
    """
    part = budget.within(math.inf)
    # An LP's limit counts the model's earlier runs too, and a MILP's does not.
    spent = highs.getRunTime()
    spent *= not (spent and _is_milp(highs))
    options = {"threads": budget.threads, "time_limit": spent + budget.left}
    saved = {name: highs.getOptionValue(name)[1] for name in options}
    hooks = highs.cbMipInterrupt, highs.cbIpmInterrupt

    def interrupt(event: Any) -> None:
        event.interrupt(not part.left)

    def cancel() -> None:
        # The simplex rereads its limit. A callback at each of its iterations would cost too much.
        highs.setOptionValue("time_limit", 0.0)

    try:
        for name, value in options.items():
            highs.setOptionValue(name, value)
        for hook in hooks:
            hook.subscribe(interrupt)
        run_all([highs.run], part, cancel=cancel, poll=poll)
    finally:
        for hook in hooks:
            hook.unsubscribe(interrupt)
        for name, value in saved.items():
            highs.setOptionValue(name, value)


def highs_solution(highs: Any) -> LinearSolution:
    """What a HiGHS model's last run found and proved."""
    import highspy

    outcome, info, solution = highs.getModelStatus().name, highs.getInfo(), highs.getSolution()
    best = math.inf if highs.getObjectiveSense()[1] == highspy.ObjSense.kMaximize else -math.inf
    if outcome == "kInfeasible":
        return LinearSolution(status="infeasible", x=None, value=-best, bound=-best)
    if outcome == "kUnbounded":
        return LinearSolution(status="unbounded", x=None, value=best, bound=best)
    solved, value = outcome == "kOptimal", info.objective_function_value
    if not (solved or outcome in _STOPPED_EARLY):
        return LinearSolution(status="unknown", x=None, value=-best, bound=best)
    found = solved or info.primal_solution_status == highspy.kSolutionStatusFeasible
    searched = info.valid and info.mip_node_count >= 0
    return LinearSolution(
        status="optimal" if solved else "feasible" if found else "unknown",
        x=np.array(solution.col_value) if found else None,
        value=value if found else -best,
        bound=info.mip_dual_bound if searched else value if solved else best,
        duals=np.array(solution.row_dual) if solution.dual_valid else None,
        reduced_costs=np.array(solution.col_dual) if solution.dual_valid else None,
        nodes=max(info.mip_node_count, 0),
    )


_STOPPED_EARLY = "kTimeLimit", "kIterationLimit", "kSolutionLimit", "kObjectiveTarget", "kInterrupt"


def _is_milp(highs: Any) -> bool:
    return any(kind.value for kind in highs.getLp().integrality_)


def _by_row(matrix: Matrix) -> tuple[int, NDArray[np.int32], NDArray[np.int32], Floats]:
    """The number of entries, each row's first entry, and the entries' columns and values."""
    if isinstance(matrix, np.ndarray):
        row, column = np.nonzero(matrix)
        starts, values = np.searchsorted(row, np.arange(len(matrix))), matrix[row, column]
    else:
        rows = matrix.tocsr(copy=True)
        rows.sum_duplicates()
        starts, column, values = rows.indptr[:-1], rows.indices, rows.data
    return len(values), starts.astype(np.int32), column.astype(np.int32), values.astype(float)


def _filled(count: int, *arrays: ArrayLike) -> list[Floats]:
    return [np.full(count, array, float) for array in arrays]


def _positions(chosen: ArrayLike | None, count: int) -> NDArray[np.int32]:
    """All of them, those of a mask, or those listed."""
    listed = np.arange(count) if chosen is None else np.atleast_1d(chosen)
    return (np.flatnonzero(listed) if listed.dtype == bool else listed).astype(np.int32)


def _check(status: Any) -> None:
    if status.name == "kError":
        raise EmlError("HiGHS refused numbers this large. Narrow the bounds, or rescale the data.")
