"""Write a fragment into a Pyomo block, with one component a family."""

from collections import defaultdict
from collections.abc import Mapping
from itertools import islice
from typing import Any

import numpy as np
import pyomo.environ as pyo
from pyomo.core.expr import (
    EqualityExpression,
    InequalityExpression,
    LinearExpression,
    MonomialTermExpression,
    ProductExpression,
    RangedExpression,
    SumExpression,
)
from pyomo.gdp import Disjunction

from eml.encoders.fragment import Fragment, Implies, Inlined, Layer, Nonlinear
from eml.hosts.host import Row, implied_rows, plain_rows
from eml.predictors.curves import Functions

_FUNCTIONS = Functions(
    exp=pyo.exp,
    log=pyo.log,
    sqrt=pyo.sqrt,
    tanh=pyo.tanh,
    sigmoid=lambda x: 1 / (1 + pyo.exp(-x)),
)


def fill(block: Any, fragment: Fragment, given: Mapping[int, Any]) -> list[Any]:
    """Returns each column's variable, or the named expression that stands for it."""
    writer = _BlockWriter(block, fragment, given)
    writer.add_constraints()
    writer.add_disjunctions()
    if layers := [part for part in fragment.structured if isinstance(part, Layer)]:
        from eml.hosts.omlt import add_layers

        add_layers(block, layers, fragment, writer.columns)
    if fragment.is_nonlinear:
        writer.initialise()
    return writer.columns


class _BlockWriter:
    def __init__(self, block: Any, fragment: Fragment, given: Mapping[int, Any]) -> None:
        self.block, self.fragment = block, fragment
        self.columns: list[Any] = [given.get(j) for j in range(len(fragment.lower))]
        inlined = (part for part in fragment.structured if isinstance(part, Inlined))
        self.inlined = {j for part in inlined for j in part.outputs.tolist()}
        families: dict[str, list[int]] = defaultdict(list)
        for name, columns, _ in fragment.column_blocks:
            families[name] += [j for j in columns.tolist() if j not in given]
        for name, members in families.items():
            if members:
                self._add_family(name, members)

    def _add_family(self, name: str, members: list[int]) -> None:
        fragment, places = self.fragment, range(len(members))
        if members[0] in self.inlined:
            self.block.add_component(name, family := pyo.Expression(places, initialize=0))
        else:
            kinds = (fragment.integer[members].astype(int) + fragment.binary[members]).tolist()
            domains = pyo.Reals, pyo.Integers, pyo.Binary
            self.block.add_component(name, family := pyo.Var(places, domain=domains[kinds[0]]))
            ends = fragment.lower[members].tolist(), fragment.upper[members].tolist()
            for variable, kind, lower, upper in zip(family.values(), kinds, *ends, strict=True):
                if kind != kinds[0]:
                    variable.domain = domains[kind]
                variable.lower, variable.upper = lower, upper
        for column, member in zip(members, family.values(), strict=True):
            self.columns[column] = member

    def add_constraints(self) -> None:
        families: dict[str, list[Any]] = defaultdict(list)
        rows = plain_rows(self.fragment)
        for name, size in self.fragment.row_blocks:
            families[name] += map(self._relation, islice(rows, size))
        for part in (part for part in self.fragment.structured if isinstance(part, Nonlinear)):
            for j, value in part.expressions(_FUNCTIONS, self._sum):
                if isinstance(part, Inlined):
                    self.columns[j].set_value(value)
                else:
                    families["nonlinear"].append(EqualityExpression((value - self.columns[j], 0)))
        for name, relations in families.items():
            constraint = pyo.Constraint(range(len(relations)), rule=dict(enumerate(relations)))
            self.block.add_component(f"{name}_rows", constraint)

    def add_disjunctions(self) -> None:
        sides: dict[int, list[list[Any]]] = {}
        for implies in (part for part in self.fragment.structured if isinstance(part, Implies)):
            for literal, row in implied_rows(implies, self.fragment):
                if literal not in sides:
                    sides[literal] = [[self.columns[literal] == 0], [self.columns[literal] == 1]]
                sides[literal][implies.when].append(self._relation(row))
        if sides:
            self.block.either = Disjunction(list(sides), rule=lambda _, literal: sides[literal])

    def initialise(self) -> None:
        """A local solver starts from the inputs' values, or from zero, and from what follows."""
        fragment, n_ports = self.fragment, self.fragment.n_ports
        ports = [port.value or 0.0 for port in self.columns[:n_ports]]
        with np.errstate(all="ignore"):
            inside = np.clip(ports, fragment.lower[:n_ports], fragment.upper[:n_ports])
            values = fragment.complete(inside)
        for j in (n_ports + np.flatnonzero(np.isfinite(values[n_ports:]))).tolist():
            if j not in self.inlined and not self.columns[j].fixed:
                self.columns[j].set_value(values.item(j), skip_validation=True)

    def _sum(self, members: list[int], coefficients: list[float], constant: float = 0.0) -> Any:
        columns, pairs = self.columns, zip(coefficients, members, strict=True)
        linear = self.inlined.isdisjoint(members)
        times = MonomialTermExpression if linear else ProductExpression
        terms = [columns[j] if a == 1 else times((a, columns[j])) for a, j in pairs]
        if constant:
            terms.append(constant)
        return LinearExpression(terms) if linear else SumExpression(terms)

    def _relation(self, row: Row) -> Any:
        body = self._sum(row.columns, row.coefficients)
        if row.lower == row.upper:
            return EqualityExpression((body, row.upper))
        if row.lower == -np.inf:
            return InequalityExpression((body, row.upper), False)
        if row.upper == np.inf:
            return InequalityExpression((row.lower, body), False)
        return RangedExpression((row.lower, body, row.upper), (False, False))
