"""highspy. A handle is a column's index."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import highspy
import numpy as np
from scipy import sparse

from eml.anytime import Budget, highs_solution, run_highs
from eml.bounds.interval import Interval
from eml.encoders.fragment import Abilities, Fragment
from eml.errors import EmlError
from eml.hosts.highs_process import solve_apart
from eml.hosts.highs_rows import RowBlock, relocate, rows_at
from eml.hosts.host import (
    GRACE_SECONDS,
    STRICT_TOLERANCE,
    Domain,
    Limits,
    Linear,
    MilpHost,
    Outcome,
    Placement,
    merged,
    new_columns,
    status_of,
)
from eml.hosts.model import HostModel, named, with_infinities
from eml.predictors.arrays import Floats

_Kind = highspy.HighsVarType
_MOST_LENIENT = 0.1  # near a feasibility tolerance of 1, HiGHS can loop for ever
_LARGE = 50_000  # coefficients, from which HiGHS may overrun a time limit by seconds
_UNBOUNDED = "kUnbounded", "kUnboundedOrInfeasible"


def _options_for(limits: Limits, abs_gap: float) -> dict[str, Any]:
    options: dict[str, Any] = {"mip_rel_gap": float(limits.gap), "mip_abs_gap": min(abs_gap, 1e-6)}
    options |= {"threads": limits.budget.threads, "solve_relaxation": False}
    if not limits.presolve:
        options["presolve"] = "off"
    if limits.proving:
        heuristics = "rins", "rens", "root_reduced_cost", "feasibility_jump"
        options |= {f"mip_heuristic_run_{name}": False for name in heuristics}
    if limits.strict:
        tolerances = "mip_feasibility", "primal_feasibility", "dual_feasibility"
        options |= {f"{name}_tolerance": STRICT_TOLERANCE for name in tolerances}
        options["mip_abs_gap"] = 0.0
    return options | {"mip_pscost_minreliable": 2}  # strong branching on neurons seldom pays


class HighsHost(MilpHost):
    name = "HiGHS"
    solve_calls = tuple((highspy.Highs, call) for call in ("run", "solve", "startSolve"))
    abilities = Abilities(tolerance=1e-6, raw_integers=True)

    def option(self, name: str) -> Any:
        return self.model.getOptionValue(name)[1]

    def set_option(self, name: str, value: Any) -> None:
        self.model.setOptionValue(name, value)

    def linear(self, expression: Any) -> Linear | None:
        if isinstance(expression, highspy.highs_var):
            if expression.highs != self.model:
                raise self.foreign()
            return Linear([int(expression.index)], [1.0], 0.0)
        if isinstance(expression, highspy.highs_linear_expression) and expression.bounds is None:
            indices = [int(index) for index in expression.idxs]
            return Linear(indices, list(expression.vals), expression.constant or 0.0)
        return None

    def frozen(self, entry: Any) -> Any:
        if isinstance(entry, highspy.highs_var):
            return self.variable(entry.index)
        return entry.copy() if isinstance(entry, highspy.highs_linear_expression) else entry

    def variable(self, handle: int) -> Any:
        return highspy.highs_var(handle, self.model)

    def label(self, handle: int) -> str:
        names = self.model.getLp().col_names_
        return (names[handle] if handle < len(names) else "") or f"column {handle}"

    def labels(self) -> list[str]:
        return self.model.allVariableNames()

    def domains(self, handles: Sequence[int]) -> list[Domain]:
        if max(handles, default=-1) >= self.model.getNumCol():
            raise self.foreign()
        columns, position = np.unique(np.array(handles, np.int32), return_inverse=True)
        _, _, _, lower, upper, _ = self.model.getCols(len(columns), columns)
        domains = []
        for handle, low, high in zip(handles, lower[position], upper[position], strict=True):
            kind = self.model.getColIntegrality(handle)[1]
            may_be_zero = kind in (_Kind.kSemiContinuous, _Kind.kSemiInteger)
            whole = kind in (_Kind.kInteger, _Kind.kSemiInteger)
            domains.append((min(low, 0.0) if may_be_zero else low, high, whole))
        return domains

    def place(self, fragment: Fragment, given: Mapping[int, int]) -> Placement:
        model, own = self.model, new_columns(fragment, given)
        added = model.getNumCol() + np.arange(len(own), dtype=np.int32)
        columns = merged(given, added.tolist())
        block = RowBlock(model.getNumRow(), fragment, columns)
        matrix, whole = block.matrix(columns), added[fragment.integer[own]]
        rows = len(fragment.row_lower), fragment.row_lower, fragment.row_upper
        statuses = (
            model.addVars(len(added), fragment.lower[own], fragment.upper[own]),
            model.addRows(*rows, matrix.nnz, matrix.indptr[:-1], matrix.indices, matrix.data),
        )
        if highspy.HighsStatus.kError in statuses:
            model.deleteVars(len(added), added)
            raise EmlError("HiGHS refused coefficients this large. Narrow the inputs' bounds.")
        if len(whole):
            model.changeColsIntegrality(len(whole), whole, np.ones(len(whole), np.uint8))
        if fragment.name:
            names = fragment.column_names(fragment.name)
            for column, j in zip(added.tolist(), own.tolist(), strict=True):
                model.passColName(column, names[j])
            for row, name in enumerate(fragment.row_names(fragment.name), block.first):
                model.passRowName(row, name)
        self.embeddings.newest = Placement(fragment, columns, block)
        return self.embeddings.newest

    def withdraw(self, placement: Placement) -> None:
        """Deleting would renumber the user's objects, so rows are freed and columns fixed at 0."""
        rows, inner = placement.rows.indices, placement.inner
        self.embeddings.newest = None
        if len(rows) and rows[-1] == self.model.getNumRow() - 1:
            self.model.deleteRows(len(rows), rows)
        else:
            free = np.full(len(rows), np.inf)
            self.model.changeRowsBounds(len(rows), rows, -free, free)
        self.redefine(inner, Interval.up_to(np.zeros(len(inner))), integer=False)

    def follow(self) -> None:
        record = self.embeddings
        if record.newest and record.newest.rows.is_in_place(self.model):
            return
        present = [embedding for embedding in record if not embedding.placement.rows.lost]
        present.sort(key=lambda embedding: embedding.placement.rows.first)
        if present and not present[-1].placement.rows.is_in_place(self.model):
            relocate(self.model, [embedding.placement for embedding in present])
            present = [embedding for embedding in present if not embedding.placement.rows.lost]
            record.ranges.clear()
            record.held.clear()
            for embedding in present:
                embedding.renumber()
        record.newest = present[-1].placement if present else None

    def is_present(self, placement: Placement) -> bool:
        return not placement.rows.lost

    def active(self) -> list[Any]:
        self.follow()
        return super().active()

    def read(self, budget: Budget | None = None) -> HostModel:
        model = self.model
        ours, inner = np.zeros(model.getNumRow(), bool), np.zeros(model.getNumCol(), bool)
        for embedding in self.active():
            block = embedding.placement.rows
            ours[block.first : block.first + block.count] = True
            inner[block.columns[embedding.placement.inner_columns]] = True
        rows = np.flatnonzero(~ours).astype(np.int32)
        matrix, row_lower, row_upper = rows_at(model, rows)
        binding = np.isfinite(row_lower) | np.isfinite(row_upper)
        count = len(inner)
        cost, lower, upper = (
            part[:count] for part in model.getCols(count, np.arange(count, dtype=np.int32))[2:5]
        )
        kinds = np.zeros(count, int)
        users = np.flatnonzero(~inner).tolist()
        kinds[users] = [model.getColIntegrality(j)[1].value for j in users]
        may_be_zero = np.isin(kinds, (_Kind.kSemiContinuous.value, _Kind.kSemiInteger.value))
        others = {
            "semi-continuous variables": may_be_zero.any(),
            "a quadratic objective": model.getHessianNumNz(),
            "several objectives": model.getNumLinearObjectives(),
            "lazy constraints": model.cbMipDefineLazyConstraints.callbacks,
        }
        return HostModel(
            handles=range(count),  # type: ignore[arg-type]  # `without` makes it a list
            lower=with_infinities(np.where(may_be_zero, np.minimum(lower, 0), lower)),
            upper=with_infinities(upper),
            integer=np.isin(kinds, (_Kind.kInteger.value, _Kind.kSemiInteger.value)),
            matrix=sparse.csr_array(matrix[np.flatnonzero(binding)]),
            row_lower=row_lower[binding],
            row_upper=row_upper[binding],
            rows=rows[binding].tolist(),
            cost=cost,
            offset=model.getObjectiveOffset()[1],
            maximising=self.maximising,
            unread=named(others),
        ).without(inner)

    def snapshot(self, solver: Any) -> Floats:
        if isinstance(solver, np.ndarray):
            return solver
        values = np.array(self.model.getSolution().col_value)
        feasible = self.model.getInfo().primal_solution_status == highspy.kSolutionStatusFeasible
        optimal = self.model.getModelStatus() == highspy.HighsModelStatus.kOptimal
        if not (feasible or optimal or np.array_equal(values, self.embeddings.adopted)):  # type: ignore[arg-type]
            raise self.unsolved()
        return values

    def values(self, handles: Sequence[int], solver: Any) -> Floats:
        return self.snapshot(solver)[np.array(handles, np.int64)]

    def _adopt(self, handles: Sequence[int], values: Floats) -> bool:
        point, solution = np.zeros(self.model.getNumCol()), highspy.HighsSolution()
        point[np.array(handles, np.int64)] = values
        solution.col_value = point
        self.model.clearSolver()
        self.model.setSolution(solution)
        # Given no time, HiGHS takes up the start and works out its objective value.
        name = "mip_feasibility_tolerance"
        lenient = {name: max(self.option(name), 2 * self._largest_miss(point))}
        self.embeddings.adopted = None
        if is_near := lenient[name] <= _MOST_LENIENT:
            with self.options({"output_flag": False, "presolve": "off"} | lenient):
                run_highs(self.model, Budget().within(0))
        if not (is_near and self.holds(handles, values)):
            self.model.clearSolver()
            self.model.setSolution(solution)
            self.embeddings.adopted = point
        return True

    def _largest_miss(self, point: Floats) -> float:
        """By how much a point misses a row or a bound."""
        model, columns = self.model, np.arange(len(point), dtype=np.int32)
        matrix, row_lower, row_upper = rows_at(model, np.arange(model.getNumRow(), dtype=np.int32))
        lower, upper = model.getCols(len(point), columns)[3:5]
        activity = matrix @ point
        misses = row_lower - activity, activity - row_upper, lower - point, point - upper
        return float(np.concatenate(misses).max(initial=0))

    def start(self, handles: Sequence[int], values: Floats) -> None:
        self.model.setSolution(len(handles), np.array(handles, np.int32), values)

    @property
    def maximising(self) -> bool:
        return self.model.getObjectiveSense()[1] == highspy.ObjSense.kMaximize

    def all_variables(self) -> Sequence[int]:
        return range(self.model.getNumCol())

    def redefine(self, handles: Sequence[int], span: Interval, integer: bool) -> None:
        count, columns = len(handles), np.array(handles, np.int32)
        self.model.changeColsBounds(count, columns, *span)
        self.model.changeColsIntegrality(count, columns, np.full(count, integer, np.uint8))

    def _run(self, limits: Limits) -> Outcome:
        model = self.model
        self.embeddings.adopted = None
        with self.options(_options_for(limits, self.option("mip_abs_gap"))):
            if model.getNumNz() >= _LARGE and (arrays := self._plain_milp()):
                return self._run_apart(arrays, limits.budget)
            run_highs(model, limits.budget)
        ending = model.getModelStatus().name
        if ending in _UNBOUNDED:
            return Outcome("unbounded")
        if ending == "kNotset" and model.getHessianNumNz():
            raise EmlError(
                "HiGHS takes a quadratic objective only if it is convex and no variable is an "
                "integer, and most embeddings add integers. Use SCIP or Gurobi."
            )
        found = highs_solution(model)
        if found.x is not None and model.getNumLinearObjectives():
            value = self._leading_objective(found.x)
            return Outcome(found.status, value, value if found.status == "optimal" else np.nan)
        return Outcome(found.status, found.value, found.bound)

    def last_claim(self) -> Outcome | None:
        return None if highs_solution(self.model).x is None else Outcome("feasible")

    def _leading_objective(self, x: Floats) -> float:
        """Of several objectives, HiGHS reports no value: take their blend, or else the first."""
        goals = list(map(self.model.getLinearObjective, range(self.model.getNumLinearObjectives())))
        values = [float(x @ goal.coefficients + goal.offset) for goal in goals]
        if self.option("blend_multi_objectives"):
            return sum(goal.weight * value for goal, value in zip(goals, values, strict=True))
        return values[np.argmax([goal.priority for goal in goals])]

    def _plain_milp(self) -> dict[str, Any] | None:
        """The model as arrays, if it has integers, and arrays are all there is to it."""
        model, count = self.model, self.model.getNumCol()
        if model.getHessianNumNz() or model.getNumLinearObjectives():
            return None
        kinds = np.array([model.getColIntegrality(j)[1].value for j in range(count)], np.uint8)
        if not kinds.any() or any(hook.callbacks for hook in model.callbacks):
            return None
        matrix, row_lower, row_upper = rows_at(model, np.arange(model.getNumRow(), dtype=np.int32))
        cost, lower, upper = model.getCols(count, np.arange(count, dtype=np.int32))[2:5]
        solution = model.getSolution()
        return {
            "cost": cost,
            "lower": lower,
            "upper": upper,
            "kinds": kinds,
            "indptr": matrix.indptr,
            "indices": matrix.indices,
            "data": matrix.data,
            "row_lower": row_lower,
            "row_upper": row_upper,
            "offset": model.getObjectiveOffset()[1],
            "sense": model.getObjectiveSense()[1].value,
            "start": np.array(solution.col_value if solution.value_valid else [], float),
            "verbose": self.option("output_flag"),
        }

    def _run_apart(self, arrays: dict[str, Any], budget: Budget) -> Outcome:
        overdue = Budget(deadline=budget.deadline + GRACE_SECONDS)
        try:
            heard = solve_apart(
                self.model, arrays, budget.left, lambda: budget.stopped or not overdue.left
            )
        except OSError as error:
            raise EmlError(
                f"The process that runs HiGHS failed ({error}). Check that there is memory and "
                "temporary disk space for this model."
            ) from error
        ending, value = heard.get("ending"), np.nan
        if "x" in heard:
            self._adopt(range(len(heard["x"])), heard["x"])
            value = float(arrays["cost"] @ heard["x"] + arrays["offset"])
        status = status_of(
            ending == "kOptimal", "x" in heard, ending == "kInfeasible", ending in _UNBOUNDED
        )
        return Outcome(status, value, float(heard.get("bound", -arrays["sense"] * np.inf)))

    @contextmanager
    def _without_objective(self) -> Iterator[None]:
        columns = np.arange(self.model.getNumCol(), dtype=np.int32)
        cost = self.model.getCols(len(columns), columns)[2]
        try:
            self.model.changeColsCost(len(columns), columns, np.zeros_like(cost))
            yield
        finally:
            self.model.changeColsCost(len(columns), columns, cost)

    def write(self, path: str) -> None:
        if self.model.writeModel(path) == highspy.HighsStatus.kError:
            raise EmlError("HiGHS could not write the model. Name the file .mps or .lp.")
