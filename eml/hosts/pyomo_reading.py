"""Read a Pyomo model's linear rows, and name whatever else it holds."""

from collections.abc import Container, Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import pyomo.environ as pyo
from pyomo.core.base.block import BlockData
from pyomo.dae import ContinuousSet
from pyomo.network import Port
from pyomo.repn import generate_standard_repn

from eml.anytime import Budget
from eml.hosts.model import HostModel, RowCollector, with_infinities
from eml.hosts.pyomo_guard import GUARD
from eml.predictors.arrays import Floats

Parsed = dict[int, Any]  # by a constraint's id: its sides and its terms

# Components that restrict nothing by being there.
_INERT = {
    pyo.Var,
    pyo.BooleanVar,
    pyo.Param,
    pyo.Set,
    pyo.SetOf,
    pyo.RangeSet,
    pyo.Expression,
    pyo.Suffix,
    pyo.ExternalFunction,
    pyo.BuildAction,
    pyo.BuildCheck,
    pyo.Connector,
    Port,
}


class PyomoReader:
    """Only the variables that something mentions become columns, as in Pyomo's own writers."""

    def __init__(self, budget: Budget | None, parsed: Parsed) -> None:
        self.parsed = parsed
        self.budget = budget  # reading raises a TimeoutError at its end
        self.variables: list[Any] = []
        self.rows = RowCollector()
        self.objectives: list[Any] = []
        self.unread: dict[str, None] = {}
        self._position: dict[int, int] = {}

    def columns(self, variables: Iterable[Any]) -> list[int]:
        columns = []
        for variable in variables:
            columns.append(self._position.setdefault(id(variable), len(self.variables)))
            if columns[-1] == len(self.variables):
                self.variables.append(variable)
        return columns

    def walk(self, block: Any, skipped: Container[int] = ()) -> None:
        """Read a block and those within it, except the blocks whose ids are given."""
        for kind, part in _active_parts(block):
            if kind is pyo.Constraint:
                self._add_row(part)
            elif kind is pyo.Objective:
                self.objectives.append(part)
            elif kind is not pyo.Block:
                self.unread[kind.__name__] = None
            elif id(part) not in skipped and part.local_name != GUARD:
                self.walk(part, skipped)

    def _add_row(self, constraint: Any) -> None:
        if self.budget and not self.budget.left:
            raise TimeoutError
        if id(constraint) not in self.parsed:
            lower, body, upper = constraint.to_bounded_expression(evaluate_bounds=True)
            self.parsed[id(constraint)] = (
                lower,
                generate_standard_repn(body, quadratic=False),
                upper,
            )
        lower, terms, upper = self.parsed[id(constraint)]
        if not terms.is_linear():
            self.unread["nonlinear constraints"] = None
            return
        lower = -np.inf if lower is None else lower - terms.constant
        upper = np.inf if upper is None else upper - terms.constant
        self.rows.add(constraint, self.columns(terms.linear_vars), terms.linear_coefs, lower, upper)

    def finish(self) -> HostModel:
        goal = generate_standard_repn(0)
        if len(self.objectives) > 1:
            self.unread["several objectives"] = None
        elif self.objectives:
            goal = generate_standard_repn(self.objectives[0].expr, quadratic=False)
        if not goal.is_linear():
            self.unread["a nonlinear objective"] = None
        priced = self.columns(goal.linear_vars)
        cost = np.zeros(len(self.variables))
        cost[priced] = goal.linear_coefs
        lower, upper, step = domains_of(self.variables, self.budget)
        if not np.isin(step, (0, 1)).all():
            self.unread["variables whose domain is a list of values"] = None
        return HostModel(
            handles=self.variables,
            lower=lower,
            upper=upper,
            integer=step == 1,
            matrix=self.rows.matrix(len(self.variables)),
            row_lower=with_infinities(self.rows.lower),
            row_upper=with_infinities(self.rows.upper),
            rows=self.rows.rows,
            cost=cost,
            offset=float(goal.constant),
            maximising=any(objective.sense == pyo.maximize for objective in self.objectives),
            unread=tuple(self.unread),
        )


def domains_of(variables: Sequence[Any], budget: Budget | None = None) -> Floats:
    """An array each of lower bounds, upper bounds and steps."""
    domains: list[tuple[float, float, float]] = []
    for first in range(0, len(variables), 10_000):
        if budget and not budget.left:
            raise TimeoutError
        domains += map(domain_of, variables[first : first + 10_000])
    ends = np.array(domains, float).reshape(-1, 3).T
    ends[:2] = with_infinities(ends[:2])
    return ends


def domain_of(variable: Any) -> tuple[float, float, float]:
    """Lower, upper, and the step between values: 0 for reals, 1 for integers, else NaN."""
    if variable.fixed:
        return variable.value, variable.value, 0.0 if variable.value % 1 else variable.is_integer()
    lower, upper = variable.bounds
    step = 0.0 if variable.is_continuous() else 1.0 if variable.is_integer() else np.nan
    return -np.inf if lower is None else lower, np.inf if upper is None else upper, step


def _active_parts(block: BlockData) -> Iterator[tuple[type, Any]]:
    for component in block.component_objects(active=True, descend_into=False):
        kind = component.ctype
        if kind in _INERT or (kind is ContinuousSet and component.get_discretization_info()):
            continue
        several = kind is not ContinuousSet and component.is_indexed()
        # A scalar constraint that was skipped, or never given a body, has no values.
        parts = component.values() if several or kind is pyo.Constraint else [component]
        yield from ((kind, part) for part in parts if getattr(part, "active", True))
