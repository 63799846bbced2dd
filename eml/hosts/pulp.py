"""PuLP. A handle is a variable, and a row is its name."""

import copy
from collections.abc import Container, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import count
from typing import Any

import numpy as np
import pulp

from eml.anytime import Status
from eml.bounds.interval import Interval
from eml.encoders.fragment import Fragment
from eml.hosts.guard import OwnCall, dual_tolerance, extend
from eml.hosts.host import Domain, Embedded, Linear, Outcome, plain_rows
from eml.hosts.linear import LinearHost, UserRow
from eml.predictors.arrays import Floats

_STATUSES = {
    "optimal": (pulp.LpStatusOptimal, pulp.LpSolutionOptimal),
    "feasible": (pulp.LpStatusNotSolved, pulp.LpSolutionIntegerFeasible),
    "infeasible": (pulp.LpStatusInfeasible, pulp.LpSolutionInfeasible),
    "unbounded": (pulp.LpStatusUnbounded, pulp.LpSolutionUnbounded),
    "unknown": (pulp.LpStatusNotSolved, pulp.LpSolutionNoSolutionFound),
}
# Such an integer rounds by about CBC's tolerances. It then finds no point, or branches for ever.
_HUGE = 1e8
_FOR_HUGE = "integerTolerance 1e-6", "primalTolerance 1e-6", "preprocess off"
_FOUND: dict[int, Status] = {
    pulp.LpSolutionOptimal: "optimal",
    pulp.LpSolutionIntegerFeasible: "feasible",
}


@dataclass(frozen=True, eq=False)
class _Sum:
    """An expression, which is a dict, wrapped so that it does not pass for a row of inputs."""

    expression: Any


class PulpHost(LinearHost):
    name = "PuLP"
    solve_calls = ()

    @property
    def _constraints(self) -> dict[str, Any]:
        own = vars(self.model)
        return own["_constraints" if "_constraints" in own else "constraints"]  # renamed in 3.3

    def unpack(self, container: Any) -> Any:
        is_sum = type(container) is pulp.LpAffineExpression
        return _Sum(container.copy()) if is_sum else container

    def linear(self, expression: Any) -> Linear | None:
        if isinstance(expression, pulp.LpVariable):
            return Linear([expression], [1.0], 0.0)
        expression = self.unpack(expression)
        return _terms(expression.expression) if isinstance(expression, _Sum) else None

    def key(self, handle: Any) -> Hashable:
        return id(handle)

    def domains(self, handles: Sequence[Any]) -> list[Domain]:
        return [(*_ends(x.lowBound, x.upBound), x.cat != pulp.LpContinuous) for x in handles]

    def add_variable(self, name: str, lower: float, upper: float, integer: bool) -> Any:
        new = getattr(self.model, "add_variable", pulp.LpVariable)
        return new(name, *_bounds(lower, upper), pulp.LpInteger if integer else pulp.LpContinuous)

    def redefine(self, handles: Sequence[Any], span: Interval, integer: bool) -> None:
        for variable, lower, upper in zip(handles, *(end.tolist() for end in span), strict=True):
            variable.bounds(*_bounds(lower, upper))
            variable.cat = pulp.LpInteger if integer else pulp.LpContinuous

    def add_rows(self, stem: str, fragment: Fragment, columns: list[Any]) -> list[str]:
        extend(self.model, EmbeddingProblem)
        names: list[str] = []
        for name, row in zip(fragment.row_names(stem), plain_rows(fragment), strict=True):
            terms = list(zip([columns[j] for j in row.columns], row.coefficients, strict=True))
            sides = {pulp.LpConstraintGE: row.lower, pulp.LpConstraintLE: row.upper}
            if row.lower == row.upper:
                sides = {pulp.LpConstraintEQ: row.lower}
            for sense, limit in sides.items():
                if abs(limit) < np.inf:
                    names.append(f"{name}_upper" if names[-1:] == [name] else name)
                    self.model.addConstraint(pulp.LpConstraint(terms, sense, names[-1], limit))
        return names

    def has_rows(self, rows: list[str]) -> bool:
        return self._constraints.keys() >= set(rows)

    def remove_rows(self, rows: list[str]) -> None:
        model, constraints = self.model, self._constraints
        used = {id(x) for name in rows for x, _ in constraints.pop(name).items()}
        # CBC refuses a variable that stands in no row. PuLP lists the others again by itself.
        model._variables = [x for x in model._variables if id(x) not in used]
        model._variable_ids = {x.hash: x for x in model._variables}

    def remove_variables(self, handles: list[Any]) -> None:
        """They went with their rows, and a copy of the problem may still use them."""

    def rows(self, skipped: Container[Hashable]) -> Iterator[UserRow]:
        for name, row in self._constraints.items():
            if name not in skipped:
                yield name, _terms(row)._replace(constant=0.0), *_ends(row.getLb(), row.getUb())

    def labels(self) -> Iterable[str]:
        return self._constraints

    def row_label(self, row: str) -> str:
        return row

    def price(self, prices: Any, constraint: Any) -> Any:
        names = (name for name, row in self._constraints.items() if row is constraint)
        return super().price(prices, next(names, constraint))

    def objective(self) -> tuple[Linear, bool]:
        goal = pulp.LpAffineExpression(self.model.objective)
        return _terms(goal), self.model.sense == pulp.LpMaximize

    def unread(self) -> Iterable[str]:
        return ["SOS constraints"] if self.model.sos1 or self.model.sos2 else []

    def values(self, handles: Sequence[Any], solver: Any) -> Floats:
        values = np.array([variable.varValue for variable in handles], float)
        if self.model.status < 0 or (len(values) and np.isnan(values).all()):
            raise self.unsolved()
        lower, upper, _ = np.reshape(self.domains(handles), (-1, 3)).T
        return np.where(np.isnan(values), np.clip(0, lower, upper), values)  # it is in no row

    def store(self, handles: Sequence[Any], values: Floats) -> None:
        self.model.assignStatus(*_STATUSES["feasible"])
        for variable, value in zip(handles, values.tolist(), strict=True):
            variable.varValue = value

    def start(self, handles: Sequence[Any], values: Floats) -> None:
        super().start(handles, values)
        self.store(handles, values)  # for a solver with warmStart=True
        self.conclude(Outcome("unknown"))

    def conclude(self, outcome: Outcome) -> Any:
        self.model.assignStatus(*_STATUSES[outcome.status])

    @property
    def embeddings(self) -> Embedded:
        if "_eml_embeddings" not in vars(self.model):
            self.model._eml_embeddings = Embedded()
            # A problem that was read from a file may hold rows with eml's names.
            self.model._eml_embeddings.serial = count(len(self._constraints))
        return self.model._eml_embeddings


class EmbeddingProblem(pulp.LpProblem):
    """What a problem becomes once it holds an embedding."""

    solver: Any

    def solve(self, solver: Any = None, **options: Any) -> int:
        host, solver = PulpHost(self), solver or self.solver or pulp.LpSolverDefault
        call = OwnCall(host, (solver.options, list(solver.optionsDict), options))
        is_cbc = isinstance(solver, pulp.COIN_CMD)
        super().solve(_with_options(solver, _cbc_options(host) if is_cbc else []), **options)
        self.solver, statuses = solver, (self.status, self.sol_status)
        ending = _FOUND.get(self.sol_status, "unknown")
        if self.status == pulp.LpStatusInfeasible:
            ending = "infeasible"
        value = np.nan
        if ending in _FOUND.values():
            goal, _ = host.objective()
            value = float(host.values(goal.handles, None) @ goal.coefficients) + goal.constant
        right = call.review(Outcome(ending, value), is_cbc) if solver.mip else None
        if right is None or right.status == ending:
            self.assignStatus(*statuses)
        return self.status

    def sequentialSolve(self, *arguments: Any, **options: Any) -> Any:
        PulpHost(self).before_own_call()
        return super().sequentialSolve(*arguments, **options)

    def copy(self) -> Any:
        return self._with_embeddings(super().copy())

    def deepcopy(self) -> Any:
        return self._with_embeddings(super().deepcopy())

    def _with_embeddings(self, twin: Any) -> Any:
        """PuLP's copies have the same variables, and rows of the same names."""
        extend(twin, EmbeddingProblem)
        host, record = PulpHost(twin), PulpHost(self).embeddings
        host.embeddings.serial, host.embeddings.stems = record.serial, record.stems
        host.embeddings.is_stale = True
        for embedding in record:
            host.embeddings.append(copy.copy(embedding))
            host.embeddings[-1]._host = host
        return twin


def _cbc_options(host: PulpHost) -> list[str]:
    needed = [f"dualTolerance {tolerance}"] if (tolerance := dual_tolerance(host)) else []
    for fragment in (placement.fragment for placement in host.placements):
        if (Interval(fragment.lower, fragment.upper).magnitude[fragment.integer] > _HUGE).any():
            return [*needed, *_FOR_HUGE]
    return needed


def _with_options(cbc: Any, options: list[str]) -> Any:
    if options:
        cbc = copy.copy(cbc)
        cbc.options = [*options, *cbc.options]  # the user's own come later, and so prevail
    return cbc


def _terms(expression: Any) -> Linear:
    pairs = list(expression.items())
    return Linear([x for x, _ in pairs], [float(a) for _, a in pairs], expression.constant)


def _ends(lower: float | None, upper: float | None) -> tuple[float, float]:
    return -np.inf if lower is None else lower, np.inf if upper is None else upper


def _bounds(lower: float, upper: float) -> tuple[float | None, float | None]:
    return None if lower == -np.inf else lower, None if upper == np.inf else upper
