"""gurobipy."""

from collections.abc import Hashable, Sequence
from typing import Any

import gurobipy as gp
import numpy as np

from eml.bounds.interval import Interval
from eml.encoders.fragment import Abilities, Fragment, Implies, Relu
from eml.errors import EmlError
from eml.hosts.host import (
    STRICT_TOLERANCE,
    Domain,
    Limits,
    Linear,
    MilpHost,
    Outcome,
    implied_rows,
    status_of,
    upper_limits,
)
from eml.predictors.arrays import Floats


class GurobiHost(MilpHost):
    name = "Gurobi"
    abilities = Abilities(frozenset({Implies, Relu}), tolerance=1e-5)

    def __init__(self, model: Any) -> None:
        super().__init__(model)
        model.update()  # pending variables have no index or bounds yet

    def unpack(self, container: Any) -> Any:
        if isinstance(container, gp.MVar | gp.MLinExpr):
            return (
                [container[i] for i in range(container.shape[0])]
                if container.ndim
                else container.item()
            )
        return container

    def linear(self, expression: Any) -> Linear | None:
        if isinstance(expression, gp.Var):
            return Linear([expression], [1.0], 0.0)
        if not isinstance(expression, gp.LinExpr):
            return None
        terms = range(expression.size())
        variables = [expression.getVar(i) for i in terms]
        return Linear(variables, [expression.getCoeff(i) for i in terms], expression.getConstant())

    def key(self, handle: Any) -> Hashable:
        return id(handle)  # an index would confuse it with another model's variable

    def label(self, handle: Any) -> str:
        return handle.VarName

    def domains(self, handles: Sequence[Any]) -> list[Domain]:
        try:
            found = [self.model.getAttr(name, list(handles)) for name in ("LB", "UB", "VType")]
        except gp.GurobiError:
            raise self.foreign() from None
        domains = []
        for lower, upper, kind in zip(*found, strict=True):
            if kind == "B":
                lower, upper = max(lower, 0), min(upper, 1)
            domains.append((min(lower, 0) if kind in "SN" else lower, upper, kind in "BIN"))
        return domains

    def post(self, fragment: Fragment, ports: Sequence[Any]) -> Sequence[Any]:
        model, own = self.model, slice(fragment.n_ports, None)
        kinds = np.array(list("CIB"))[fragment.integer.astype(int) + fragment.binary][own]
        added = model.addMVar(len(kinds), fragment.lower[own], fragment.upper[own], vtype=kinds)
        columns = [*ports, *added.tolist()]
        lower, upper = fragment.row_lower, fragment.row_upper
        for sense, limit, rows in (
            ("=", upper, lower == upper),
            ("<", upper, (lower < upper) & (upper < np.inf)),
            (">", lower, (lower < upper) & (lower > -np.inf)),
        ):
            if rows.any():
                model.addMConstr(fragment.matrix[rows], columns, sense, limit[rows])
        for part in fragment.structured:
            if isinstance(part, Relu):
                for argument, output in zip(part.argument, part.output, strict=True):
                    model.addGenConstrMax(columns[output], [columns[argument]], 0.0)
            elif isinstance(part, Implies):
                for literal, row in implied_rows(part, fragment):
                    for coefficients, most in upper_limits(row):
                        body = gp.LinExpr(coefficients, [columns[j] for j in row.columns])
                        model.addGenConstrIndicator(columns[literal], part.when, body, "<", most)
        model.update()
        return columns

    def values(self, handles: Sequence[Any], solver: Any) -> Floats:
        if not self.model.SolCount:
            raise self.unsolved()
        return np.array(self.model.getAttr("X", list(handles)))

    def start(self, handles: Sequence[Any], values: Floats) -> None:
        self.model.setAttr("Start", list(handles), values.tolist())

    @property
    def maximising(self) -> bool:
        return self.model.ModelSense == gp.GRB.MAXIMIZE

    def all_variables(self) -> Sequence[Any]:
        return self.model.getVars()

    def redefine(self, binaries: Sequence[Any], span: Interval, integer: bool) -> None:
        kinds = ["B" if integer else "C"] * len(binaries)
        for name, values in (
            ("LB", span.lower.tolist()),
            ("UB", span.upper.tolist()),
            ("VType", kinds),
        ):
            self.model.setAttr(name, list(binaries), values)
        self.model.update()

    def solve(self, limits: Limits) -> Outcome:
        model = self.model
        options = {"TimeLimit": limits.seconds, "MIPGap": limits.gap, "Threads": limits.threads}
        if limits.strict:
            tolerances = "IntFeas", "Feasibility", "Optimality"
            options |= {f"{name}Tol": STRICT_TOLERANCE for name in tolerances}
            model.reset()  # or it returns the last solution unchecked
        saved = {name: model.getParamInfo(name)[2] for name in options}
        try:
            for name, value in options.items():
                model.setParam(name, value)
            model.optimize()
        finally:
            for name, value in saved.items():
                model.setParam(name, value)
        if model.Status == gp.GRB.INTERRUPTED:
            raise KeyboardInterrupt
        found, proven = model.SolCount > 0, model.Status == gp.GRB.OPTIMAL
        status = status_of(proven, found, model.Status == gp.GRB.INFEASIBLE)
        return Outcome(
            status, model.ObjVal if found else np.nan, getattr(model, "ObjBound", np.nan)
        )

    def write(self, path: str) -> None:
        try:
            self.model.write(path)
        except gp.GurobiError as error:
            raise EmlError(
                f"Gurobi could not write the model ({error}). Use .mps or .lp."
            ) from error
