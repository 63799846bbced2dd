"""OR-Tools' MathOpt. A handle is a variable's id, and a row is a constraint's."""

import sys
from collections.abc import Container, Hashable, Iterable, Iterator, Sequence
from itertools import count
from typing import Any

import numpy as np
from ortools.math_opt.elemental.python.enums import BoolAttr1, DoubleAttr1, DoubleAttr2, ElementType
from ortools.math_opt.python import mathopt, result
from scipy import sparse

from eml.anytime import Status
from eml.bounds.interval import Interval
from eml.encoders.fragment import Fragment
from eml.errors import EmlError, UnsupportedError
from eml.hosts.guard import OwnCall, scip_options
from eml.hosts.host import Domain, Embedded, Linear, Outcome
from eml.hosts.linear import LinearHost, UserRow
from eml.hosts.model import named
from eml.predictors.arrays import Floats

_ROW, _VARIABLE = ElementType.LINEAR_CONSTRAINT, ElementType.VARIABLE
_CONTINUOUS = "GLOP", "PDLP", "OSQP", "ECOS", "SCS"
_DOMAIN = (
    DoubleAttr1.VARIABLE_LOWER_BOUND,
    DoubleAttr1.VARIABLE_UPPER_BOUND,
    BoolAttr1.VARIABLE_INTEGER,
)
_ENDINGS: dict[str, Status] = {
    "OPTIMAL": "optimal",
    "FEASIBLE": "feasible",
    "INFEASIBLE": "infeasible",
    "INFEASIBLE_OR_UNBOUNDED": "infeasible",
}
_SIDES = DoubleAttr1.LINEAR_CONSTRAINT_LOWER_BOUND, DoubleAttr1.LINEAR_CONSTRAINT_UPPER_BOUND


class MathOptHost(LinearHost):
    """It writes to the model's storage, which takes whole arrays, unlike the model itself."""

    name = "MathOpt"
    solve_calls = ()

    def linear(self, expression: Any) -> Linear | None:
        if not isinstance(expression, mathopt.LinearBase):
            return None
        flat = mathopt.as_flat_linear_expression(expression)
        if any(x.elemental is not self.model._elemental for x in flat.terms):
            raise self.foreign()
        return Linear([x.id for x in flat.terms], list(flat.terms.values()), flat.offset)

    def variable(self, handle: int) -> Any:
        return self.model.get_variable(handle)

    def variables(self) -> Iterable[int]:
        return sorted(self.model._elemental.get_elements(_VARIABLE).tolist())

    def domains(self, handles: Sequence[int]) -> list[Domain]:
        if not self.model._elemental.elements_exist(_VARIABLE, _ids(handles)).all():
            raise EmlError("A variable of an embedding was deleted. Call the embedding's remove().")
        return list(zip(*self._get(_DOMAIN, handles), strict=True))

    def _get(self, attributes: Sequence[Any], ids: Sequence[int]) -> list[list[Any]]:
        get = self.model._elemental.get_attrs
        return [get(attribute, _ids(ids)[:, None]).tolist() for attribute in attributes]

    def _set(self, attributes: Sequence[Any], ids: Sequence[int], values: Iterable[Any]) -> None:
        for attribute, column in zip(attributes, values, strict=False):
            self.model._elemental.set_attrs(attribute, _ids(ids)[:, None], np.array(column))

    def _add(self, kind: Any, names: list[str]) -> list[int]:
        return self.model._elemental.add_named_elements(kind, np.array(names, str)).tolist()

    def add_variables(self, names: list[str], domains: list[Domain]) -> list[int]:
        added = self._add(_VARIABLE, names)
        self._set(_DOMAIN, added, zip(*domains, strict=True))
        return added

    def redefine(self, handles: Sequence[int], span: Interval, integer: bool) -> None:
        self._set(_DOMAIN, handles, (*span, np.full(len(handles), integer)))

    def add_rows(self, stem: str, fragment: Fragment, columns: list[int]) -> list[int]:
        added, terms = self._add(_ROW, fragment.row_names(stem)), fragment.matrix.tocoo()
        self._set(_SIDES, added, (fragment.row_lower, fragment.row_upper))
        keys = np.column_stack([_ids(added)[terms.row], _ids(columns)[terms.col]])
        self.model._elemental.set_attrs(DoubleAttr2.LINEAR_CONSTRAINT_COEFFICIENT, keys, terms.data)
        return added

    def has_rows(self, rows: list[int]) -> bool:
        return bool(self.model._elemental.elements_exist(_ROW, _ids(rows)).all())

    def remove_rows(self, rows: list[int]) -> None:
        self.model._elemental.delete_elements(_ROW, _ids(rows))

    def remove_variables(self, handles: list[int]) -> None:
        self.model._elemental.delete_elements(_VARIABLE, _ids(handles))

    def rows(self, skipped: Container[Hashable]) -> Iterator[UserRow]:
        model, storage = self.model, self.model._elemental
        own = [i for i in sorted(storage.get_elements(_ROW).tolist()) if i not in skipped]
        keys = storage.get_attr_non_defaults(DoubleAttr2.LINEAR_CONSTRAINT_COEFFICIENT)
        keys = keys[np.isin(keys[:, 0], own)]
        entries = storage.get_attrs(DoubleAttr2.LINEAR_CONSTRAINT_COEFFICIENT, keys), tuple(keys.T)
        shape = model.get_next_linear_constraint_id(), model.get_next_variable_id()
        matrix = sparse.csr_array(entries, shape=shape)
        for i, lower, upper in zip(own, *self._get(_SIDES, own), strict=True):
            part = slice(*matrix.indptr[i : i + 2])
            terms = Linear(matrix.indices[part].tolist(), matrix.data[part].tolist(), 0.0)
            yield i, terms, lower, upper

    def row_label(self, row: int) -> str:
        return self.model.get_linear_constraint(row).name

    def price(self, prices: Any, constraint: Any) -> Any:
        is_row = isinstance(constraint, mathopt.LinearConstraint)
        return super().price(prices, constraint.id if is_row else constraint)

    def objective(self) -> tuple[Linear, bool]:
        goal = self.model.objective
        terms = {term.variable.id: term.coefficient for term in goal.linear_terms()}
        return Linear(list(terms), list(terms.values()), goal.offset), goal.is_maximize

    def unread(self) -> Iterable[str]:
        return named(
            {
                "a quadratic objective": list(self.model.objective.quadratic_terms()),
                "quadratic constraints": self.model.get_num_quadratic_constraints(),
                "indicator constraints": self.model.get_num_indicator_constraints(),
                "several objectives": self.model.num_auxiliary_objectives(),
            }
        )

    def values(self, handles: Sequence[int], solver: Any) -> Floats:
        if isinstance(solver, mathopt.SolveResult):
            if not solver.has_primal_feasible_solution():
                raise self.unsolved()
            return np.array(solver.variable_values(map(self.variable, handles)), float)
        if (point := self.embeddings.adopted) is None or max(handles, default=0) >= len(point):
            raise EmlError(
                "A MathOpt model holds no solution. Solve it, and pass the result: "
                "embedding.check(mathopt.solve(model, ...))."
            )
        return point[_ids(handles)]

    def store(self, handles: Sequence[int], values: Floats) -> None:
        self.embeddings.adopted = np.zeros(self.model.get_next_variable_id())
        self.embeddings.adopted[_ids(handles)] = values

    def conclude(self, outcome: Outcome) -> Any:
        reason = "NO_SOLUTION_FOUND" if outcome.status == "unknown" else outcome.status.upper()
        ending = mathopt.Termination(
            reason=mathopt.TerminationReason[reason],
            objective_bounds=mathopt.ObjectiveBounds(outcome.value, outcome.bound),
        )
        if not outcome.found:
            self.embeddings.adopted = None
            return mathopt.SolveResult(termination=ending)
        variables = list(self.model.variables())
        values = self.values([x.id for x in variables], None).tolist()
        point = mathopt.PrimalSolution(
            variable_values=dict(zip(variables, values, strict=True)),
            objective_value=outcome.value,
            feasibility_status=mathopt.SolutionStatus.FEASIBLE,
        )
        return mathopt.SolveResult(termination=ending, solutions=[mathopt.Solution(point)])

    @property
    def embeddings(self) -> Embedded:
        """A model takes no attributes, so it gets a class of its own to hold them."""
        if not hasattr(self.model, "_eml_embeddings"):
            kind, record = type(self.model), Embedded()
            # A model that was read from a file may hold rows with eml's names.
            record.serial = count(self.model.get_next_linear_constraint_id())
            members: dict[str, Any] = {"__slots__": (), "_eml_embeddings": record}
            members |= {"export_model": _export_guarded, "add_update_tracker": _add_guarded_tracker}
            self.model.__class__ = type(kind.__name__, (kind,), members)
        return self.model._eml_embeddings


def _export_guarded(model: Any, **options: Any) -> Any:
    """Each of MathOpt's ways to solve begins here, and only that caller knows the solver."""
    host, given = MathOptHost(model), sys._getframe(1).f_locals
    if isinstance(solver := given.get("solver_type"), mathopt.SolverType) and host.active():
        _begin(host, solver, given)
    return super(type(model), model).export_model(**options)


def _add_guarded_tracker(model: Any) -> Any:
    """An `IncrementalSolver` asks its tracker for the changes, as each solve begins."""
    MathOptHost(model).follow_bounds()  # now, or the first export's changes count twice
    tracker = super(type(model), model).add_update_tracker()
    plain = type(tracker).export_update

    def export_update(self: Any, **options: Any) -> Any:
        host, given = MathOptHost(model), sys._getframe(1).f_locals
        if isinstance(caller := given.get("self"), mathopt.IncrementalSolver) and host.active():
            _begin(host, caller._solver_type, given)
        return plain(self, **options)

    members = {"__slots__": (), "export_update": export_update}
    tracker.__class__ = type(type(tracker).__name__, (type(tracker),), members)
    return tracker


def _begin(host: MathOptHost, solver: Any, given: dict[str, Any]) -> None:
    parameters = given.get("params") or mathopt.SolveParameters()
    options = str(parameters.to_proto()) + " callback" * bool(given.get("cb"))
    host.embeddings.call = OwnCall(host, options)
    _refuse_unfit(host, solver.name)
    _tune(host, solver.name, parameters)
    host.embeddings.adopted = None  # so that no check passes on an earlier solution


def _parse_reviewed(proto: Any, model: Any, **options: Any) -> Any:
    """Each solve ends here. The model has no part in that, so MathOpt's function is wrapped."""
    found = mathopt.parse_solve_result(proto, model, **options)
    record = getattr(model, "_eml_embeddings", None)
    if record is None or (call := record.call) is None:
        return found
    record.call, ending = None, _ENDINGS.get(found.termination.reason.name, "unknown")
    if found.has_primal_feasible_solution():
        values = found.variable_values()
        call.host.store([x.id for x in values], np.array(list(values.values())))
    bounds = found.termination.objective_bounds
    if right := call.review(Outcome(ending, bounds.primal_bound, bounds.dual_bound)):
        found.termination, found.solutions = right.solver.termination, right.solver.solutions
    return found


result.parse_solve_result = _parse_reviewed


def _refuse_unfit(host: MathOptHost, solver: str) -> None:
    if solver == "CP_SAT":
        raise UnsupportedError(
            "CP-SAT rounds continuous variables to a grid, and would give wrong answers. Solve "
            "with SolverType.GSCIP or eml.solve, or embed into a cp_model.CpModel."
        )
    if solver in _CONTINUOUS and any(each.fragment.integer.any() for each in host.placements):
        raise UnsupportedError(
            f"An embedding has integer variables, which {solver} does not take. Solve with "
            "SolverType.GSCIP or eml.solve."
        )


def _tune(host: MathOptHost, solver: str, parameters: Any) -> None:
    """Set the options that a solver needs, where the user has left them alone."""
    if solver == "HIGHS" and parameters.presolve is None:
        parameters.presolve = mathopt.Emphasis.OFF  # in HiGHS 1.12 it can cut off the optimum
    for name, value in scip_options(host).items() if solver == "GSCIP" else ():
        own = parameters.gscip
        (own.int_params if isinstance(value, int) else own.real_params).setdefault(name, value)


def _ids(handles: Sequence[int]) -> Any:
    return np.array(handles, np.int64)
