"""PySCIPOpt."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
import pyscipopt
from pyscipopt.scip import Expr, ExprCons, Term

from eml.bounds.interval import Interval
from eml.encoders.fragment import Abilities, Fragment, Implies
from eml.errors import EmlError
from eml.hosts.host import (
    STRICT_TOLERANCE,
    Domain,
    Embedded,
    Limits,
    Linear,
    MilpHost,
    Outcome,
    implied_rows,
    plain_rows,
    status_of,
    upper_limits,
)
from eml.predictors.arrays import Floats

# Presolve must keep these columns, and drop the ill-scaled ones that they stand for.
_KEPT = "half_scaled_input", "scaled_input", "shifted_input", "high_digit", "low_digit"


class ScipHost(MilpHost):
    name = "SCIP"
    abilities = Abilities(
        frozenset({Implies}), tolerance=1e-6, keeps_copies=True, bound_tolerance=1e-6
    )

    def linear(self, expression: Any) -> Linear | None:
        if not isinstance(expression, Expr) or expression.degree() > 1:
            return None
        terms = {term: a for term, a in expression.terms.items() if len(term)}
        return Linear([term[0] for term in terms], list(terms.values()), expression[Term()])

    def key(self, handle: Any) -> Hashable:
        return handle.ptr()

    def domains(self, handles: Sequence[Any]) -> list[Domain]:
        owned = {variable.ptr() for variable in self.model.getVars()}
        if any(variable.ptr() not in owned for variable in handles):
            raise self.foreign()
        ends = np.array([(v.getLbOriginal(), v.getUbOriginal()) for v in handles]).reshape(-1, 2)
        ends = np.where(np.abs(ends) < self.model.infinity(), ends, np.copysign(np.inf, ends))
        return [(*end, v.vtype() != "CONTINUOUS") for end, v in zip(ends, handles, strict=True)]

    def post(self, fragment: Fragment, ports: Sequence[Any]) -> Sequence[Any]:
        self._reopen()
        columns, prefix = list(ports), f"eml{self.model.getNVars()}"
        kinds = (fragment.integer.astype(int) + fragment.binary).tolist()
        for name, members, _ in fragment.column_blocks:
            for j in members.tolist():
                lower, upper = _sides(fragment.lower[j], fragment.upper[j])
                columns.append(
                    self.model.addVar(f"{prefix}_{name}_{j}", "CIB"[kinds[j]], lower, upper)
                )
                if name in _KEPT:
                    self.model.markDoNotAggrVar(columns[-1])
                    self.model.markDoNotMultaggrVar(columns[-1])
        if not self.embeddings:
            columns[-1].data = Embedded()
        terms = [Term(variable) for variable in columns]

        def total(members: list[int], coefficients: list[float]) -> Any:
            return Expr({terms[j]: a for j, a in zip(members, coefficients, strict=True)})

        for row in plain_rows(fragment):
            body = total(row.columns, row.coefficients)
            self.model.addCons(ExprCons(body, *_sides(row.lower, row.upper)))
        for implies in fragment.structured:
            assert isinstance(implies, Implies)
            for literal, row in implied_rows(implies, fragment):
                for coefficients, limit in upper_limits(row):
                    relation = ExprCons(total(row.columns, coefficients), rhs=limit)
                    self.model.addConsIndicator(relation, columns[literal], activeone=implies.when)
        return columns

    def _reopen(self) -> None:
        if self.model.getStage() != pyscipopt.SCIP_STAGE.PROBLEM:
            self.model.freeTransform()

    def values(self, handles: Sequence[Any], solver: Any) -> Floats:
        if self.model.getStage() == pyscipopt.SCIP_STAGE.PROBLEM or not self.model.getNSols():
            raise self.unsolved()
        best = self.model.getBestSol()
        return np.array([self.model.getSolVal(best, variable) for variable in handles])

    def start(self, handles: Sequence[Any], values: Floats) -> None:
        self._reopen()
        complete = len(handles) == self.model.getNVars()
        solution = self.model.createSol() if complete else self.model.createPartialSol()
        for variable, value in zip(handles, values.tolist(), strict=True):
            self.model.setSolVal(solution, variable, value)
        self.model.addSol(solution)

    @property
    def maximising(self) -> bool:
        return self.model.getObjectiveSense() == "maximize"

    def all_variables(self) -> Sequence[Any]:
        return self.model.getVars()

    def redefine(self, binaries: Sequence[Any], span: Interval, integer: bool) -> None:
        self._reopen()
        for variable, lower, upper in zip(binaries, *span, strict=True):
            self.model.chgVarType(variable, "B" if integer else "C")
            self.model.chgVarLb(variable, 0)
            self.model.chgVarUb(variable, upper)
            self.model.chgVarLb(variable, lower)

    def solve(self, limits: Limits) -> Outcome:
        self._reopen()
        model = self.model
        options = {"limits/time": min(limits.seconds, 1e20), "limits/gap": limits.gap}
        if limits.strict:
            options["numerics/feastol"] = 10 * STRICT_TOLERANCE  # its LP solver goes no lower
        saved = {name: model.getParam(name) for name in options}
        try:
            model.setParams(options)
            model.optimize()
        finally:
            status = model.getStatus()
            model.setParams(saved)
        if status == "userinterrupt":
            raise KeyboardInterrupt
        found = model.getNSols() > 0
        value = model.getObjVal() if found else np.nan
        status = status_of(status in ("optimal", "gaplimit"), found, status == "infeasible")
        return Outcome(status, value, model.getDualbound())

    def write(self, path: str) -> None:
        try:
            self.model.writeProblem(path, verbose=False)
        except Exception as error:  # PySCIPOpt raises nothing narrower
            raise EmlError(f"SCIP could not write the model ({error}). Use .mps or .lp.") from error

    @property
    def embeddings(self) -> Embedded:
        # A Model takes no attributes, so the list rides on the first variable that eml adds.
        kept = (variable.data for variable in self.model.getVars())
        return next((data for data in kept if isinstance(data, Embedded)), Embedded())


def _sides(lower: float, upper: float) -> tuple[float | None, float | None]:
    return None if lower == -np.inf else lower, None if upper == np.inf else upper
