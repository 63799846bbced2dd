"""OR-Tools' `pywraplp`. A handle is a variable's index, and a row is its index and name."""

from collections.abc import Container, Hashable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from ortools.linear_solver import linear_solver_pb2 as messages
from ortools.linear_solver import pywraplp

from eml.anytime import Status
from eml.bounds.interval import Interval
from eml.encoders.fragment import Fragment
from eml.errors import EmlError, UnsupportedError
from eml.hosts.guard import OwnCall, dual_tolerance, extend
from eml.hosts.host import Domain, Linear, Outcome, Placement
from eml.hosts.linear import LinearHost, UserRow
from eml.predictors.arrays import Floats

_FOUND = {"optimal": messages.MPSOLVER_OPTIMAL, "feasible": messages.MPSOLVER_FEASIBLE}
_CODES: dict[Status, int] = {
    "optimal": pywraplp.Solver.OPTIMAL,
    "feasible": pywraplp.Solver.FEASIBLE,
    "infeasible": pywraplp.Solver.INFEASIBLE,
    "unbounded": pywraplp.Solver.UNBOUNDED,
}
_ENDINGS = {code: status for status, code in _CODES.items()}
_INSTEAD = 'Create the solver with pywraplp.Solver.CreateSolver("SCIP")'


class PywraplpHost(LinearHost):
    name = "pywraplp"
    solve_calls = ()

    def linear(self, expression: Any) -> Linear | None:
        if isinstance(expression, pywraplp.Variable):
            return Linear([self._index(expression)], [1.0], 0.0)
        if not isinstance(expression, pywraplp.LinearExpr):
            return None
        terms = expression.GetCoeffs()
        constant = terms.pop(pywraplp.OFFSET_KEY, 0.0)
        return Linear(list(map(self._index, terms)), list(terms.values()), constant)

    def _index(self, variable: Any) -> int:
        index = variable.index()
        if index >= self.model.NumVariables() or self.variable(index).this != variable.this:
            raise self.foreign()
        return index

    def variable(self, handle: int) -> Any:
        return self.model.variable(handle)

    def variables(self) -> Iterable[int]:
        return range(self.model.NumVariables())

    def domains(self, handles: Sequence[int]) -> list[Domain]:
        return [(x.lb(), x.ub(), x.integer()) for x in map(self.variable, handles)]

    def place(self, fragment: Fragment, given: Mapping[int, int]) -> Placement:
        version = self.model.SolverVersion()
        if version.startswith(("CP-SAT", "Bop")):
            raise UnsupportedError(
                f"{version} rounds continuous variables to a grid, and would give wrong answers. "
                f"{_INSTEAD}, or embed into a cp_model.CpModel."
            )
        has_integers = fragment.integer[fragment.n_ports :].any()
        if has_integers and self.model.IsMip() and version.startswith("PDLP"):  # so HiGHS says
            raise UnsupportedError(
                "The HiGHS behind pywraplp can cut off an embedding's optimum in its presolve, and "
                f"call a worse point optimal. {_INSTEAD}; eml.solve then runs a newer HiGHS."
            )
        if has_integers and not self.model.IsMip():
            raise UnsupportedError(
                "This embedding needs integer variables, which a solver for linear programs, such "
                f"as GLOP, CLP or PDLP, ignores. {_INSTEAD}."
            )
        extend(self.model, EmbeddingSolver)
        return super().place(fragment, given)

    def add_variable(self, name: str, lower: float, upper: float, integer: bool) -> int:
        return self.model.Var(lower, upper, integer, name).index()

    def redefine(self, handles: Sequence[int], span: Interval, integer: bool) -> None:
        for handle, lower, upper in zip(handles, *(end.tolist() for end in span), strict=True):
            self.variable(handle).SetInteger(integer)
            self.variable(handle).SetBounds(lower, upper)

    def add_rows(self, stem: str, fragment: Fragment, columns: list[int]) -> list[Any]:
        return super().add_rows(stem, fragment, list(map(self.variable, columns)))

    def add_row(self, name: str, terms: Linear, lower: float, upper: float) -> tuple[int, str]:
        """The terms hold the variables themselves, which are slow to look up each time."""
        row = self.model.RowConstraint(lower, upper, name)
        for variable, coefficient in zip(terms.handles, terms.coefficients, strict=True):
            row.SetCoefficient(variable, coefficient)
        return row.index(), name

    def has_rows(self, rows: list[tuple[int, str]]) -> bool:
        """Rows go only all at once, when the solver is cleared."""
        count, constraint = self.model.NumConstraints(), self.model.constraint
        return all(i < count and constraint(i).name() == name for i, name in rows[-1:])

    def remove_rows(self, rows: list[tuple[int, str]]) -> None:
        for index, _ in rows:
            self.model.constraint(index).Clear()
            self.model.constraint(index).SetBounds(-np.inf, np.inf)

    def _exported(self) -> Any:
        self.model.ExportModelToProto(model := messages.MPModelProto())
        return model

    def rows(self, skipped: Container[Hashable]) -> Iterator[UserRow]:
        for index, row in enumerate(self._exported().constraint):
            if (index, row.name) not in skipped:
                terms = Linear(list(row.var_index), list(row.coefficient), 0.0)
                yield (index, row.name), terms, row.lower_bound, row.upper_bound

    def row_label(self, row: tuple[int, str]) -> str:
        return row[1]

    def price(self, prices: Any, constraint: Any) -> Any:
        is_row = isinstance(constraint, pywraplp.Constraint)
        return super().price(prices, (constraint.index(), constraint.name()) if is_row else None)

    def objective(self) -> tuple[Linear, bool]:
        model = self._exported()
        cost = [variable.objective_coefficient for variable in model.variable]
        return Linear(list(range(len(cost))), cost, model.objective_offset), model.maximize

    def unread(self) -> Iterable[str]:
        return ["indicator constraints"] if self._exported().general_constraint else []

    def note_solution(self) -> None:
        """Keep a copy, since the solver gives zeros and an error each once its model changes."""
        self.model.FillSolutionResponseProto(response := messages.MPSolutionResponse())
        found = response.status in _FOUND.values()
        self.embeddings.adopted = np.array(response.variable_value) if found else None

    def values(self, handles: Sequence[int], solver: Any) -> Floats:
        if (point := self.embeddings.adopted) is None or max(handles, default=-1) >= len(point):
            raise self.unsolved()
        return point[np.array(handles, np.int64)]

    def store(self, handles: Sequence[int], values: Floats) -> None:
        point = np.zeros(self.model.NumVariables())
        point[np.array(handles, np.int64)] = values
        goal, _ = self.objective()
        self._load(point, Outcome("feasible", float(point @ goal.coefficients) + goal.constant))

    def conclude(self, outcome: Outcome) -> Any:
        if outcome.found:
            self._load(self.values(range(self.model.NumVariables()), None), outcome)
        else:
            self.embeddings.adopted = None

    def _load(self, point: Floats, outcome: Outcome) -> None:
        response = messages.MPSolutionResponse(
            status=_FOUND[outcome.status],
            objective_value=outcome.value,
            best_objective_bound=outcome.bound,
            variable_value=point.tolist(),
        )
        if not self.model.LoadSolutionFromProto(response, np.inf):
            raise EmlError("pywraplp refused the solution. Solve the model with its own Solve().")
        self.embeddings.adopted = point

    def start(self, handles: Sequence[int], values: Floats) -> None:
        super().start(handles, values)
        self.model.SetHint(list(map(self.variable, handles)), values.tolist())


class EmbeddingSolver(pywraplp.Solver):
    """What a solver becomes once it holds an embedding."""

    def Solve(self, parameters: Any = None) -> int:
        host, parameters = PywraplpHost(self), parameters or pywraplp.MPSolverParameters()
        # A solver's own options cannot be read back, so its bound must tell what gap it had.
        call, dual = OwnCall(host, "gap"), parameters.DUAL_TOLERANCE
        is_left_alone = parameters.GetDoubleParam(dual) == parameters.kDefaultDualTolerance
        if is_left_alone and self.SolverVersion().startswith("SCIP"):
            parameters.SetDoubleParam(
                dual, dual_tolerance(host) or parameters.kDefaultDualTolerance
            )
        code = super().Solve(parameters)
        host.note_solution()
        claim = Outcome(_ENDINGS.get(code, "unknown"))
        if claim.found and self.IsMip():
            claim = Outcome(claim.status, self.Objective().Value(), self.Objective().BestBound())
        right = call.review(claim) if self.IsMip() else None
        return _CODES[right.status] if right else code

    def NextSolution(self) -> bool:
        if found := super().NextSolution():
            PywraplpHost(self).note_solution()
        return found

    def LoadSolutionFromProto(self, *response_and_tolerance: Any) -> bool:
        if loaded := super().LoadSolutionFromProto(*response_and_tolerance):
            PywraplpHost(self).note_solution()
        return loaded
