"""PySCIPOpt."""

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cache
from itertools import count
from typing import Any
from weakref import WeakValueDictionary

import numpy as np
import pyscipopt
from pyscipopt.scip import Expr, ExprCons, Term

from eml.anytime import Budget
from eml.bounds.interval import Interval
from eml.encoders.fragment import Abilities, Fragment, Implies, Nonlinear
from eml.errors import EmlError
from eml.hosts.copies import inherit
from eml.hosts.host import (
    GRACE_SECONDS,
    STRICT_TOLERANCE,
    Domain,
    Embedded,
    Limits,
    Linear,
    MilpHost,
    Outcome,
    Placement,
    implied_rows,
    new_columns,
    plain_rows,
    status_of,
    upper_limits,
    watching,
)
from eml.hosts.model import INFINITE, HostModel, RowCollector, with_infinities
from eml.hosts.scip_copies import counterparts, is_marked, mark, original_of
from eml.hosts.scip_nonlinear import FUNCTIONS, STARTS, add_starts
from eml.hosts.scip_rounding import keep_exact
from eml.predictors.arrays import Floats

_LARGE = 10_000  # variables, from which finding symmetries takes seconds that nothing can end
_EMBEDDED: WeakValueDictionary[int, Embedded] = WeakValueDictionary()  # by the model's id


@dataclass
class _ScipConstraints:
    all: list[Any] = field(default_factory=list)
    slacks: list[tuple[Any, Any]] = field(default_factory=list)  # an indicator's, with its row
    addresses: set[int] = field(default_factory=set)  # of all these
    inner: set[int] | None = None  # the addresses of the inner variables, once asked for


class ScipHost(MilpHost):
    name = "SCIP"
    abilities = Abilities(
        frozenset({Implies, Nonlinear}),
        tolerance=1e-6,
        keeps_copies=True,
        nests_sums=True,
        bound_tolerance=1e-6,
    )

    def __init__(self, model: Any) -> None:
        super().__init__(model)
        # A Model takes no attributes. The list lives on in the `data` of eml's constraints.
        self._embeddings = _EMBEDDED.setdefault(id(model), Embedded())
        if not self._embeddings and (original := original_of(model)):
            self._inherit(original[0]._host)

    @property
    def embeddings(self) -> Embedded:
        return self._embeddings

    def option(self, name: str) -> Any:
        return self.model.getParam(name)

    def set_option(self, name: str, value: Any) -> None:
        self.model.setParam(name, value)

    def linear(self, expression: Any) -> Linear | None:
        if not isinstance(expression, Expr) or expression.degree() > 1:
            return None
        terms = {term: a for term, a in expression.terms.items() if len(term)}
        return Linear([term[0] for term in terms], list(terms.values()), expression[Term()])

    def frozen(self, entry: Any) -> Any:
        return Expr(dict(entry.terms)) if type(entry) is Expr else entry

    def key(self, handle: Any) -> Hashable:
        return handle.ptr()

    def domains(self, handles: Sequence[Any]) -> list[Domain]:
        addresses, known = {variable.ptr() for variable in handles}, self.embeddings.known
        if not addresses <= known:
            known.update(variable.ptr() for variable in self.model.getVars())
        if not addresses <= known:
            raise self.foreign()
        return [_domain(variable) for variable in handles]

    def place(self, fragment: Fragment, given: Mapping[int, Any]) -> Placement:
        self._reopen()
        model, record = self.model, _ScipConstraints()
        columns = [given.get(j) for j in range(len(fragment.lower))]
        stem = fragment.name or f"eml{next(self.embeddings.serial)}"
        names, kinds = fragment.column_names(stem), fragment.integer.astype(int) + fragment.binary
        for j in new_columns(fragment, given).tolist():
            lower, upper = _sides(fragment.lower[j], fragment.upper[j])
            columns[j] = model.addVar(names[j], "CIB"[kinds[j]], lower, upper)
        terms = [Term(variable) for variable in columns]

        def total(members: list[int], coefficients: list[float], constant: float = 0.0) -> Any:
            linear = Expr({terms[j]: a for j, a in zip(members, coefficients, strict=True)})
            return linear + constant if constant else linear

        for row, name in zip(plain_rows(fragment), fragment.row_names(stem), strict=True):
            body = total(row.columns, row.coefficients)
            record.all.append(model.addCons(ExprCons(body, *_sides(row.lower, row.upper)), name))
        native = (f"{stem}_native_{k}" for k in count())
        for part in (part for part in fragment.structured if isinstance(part, Nonlinear)):
            for j, value in part.expressions(FUNCTIONS, total):
                record.all.append(model.addCons(value - columns[j] == 0, next(native)))
        for implies in (part for part in fragment.structured if isinstance(part, Implies)):
            for literal, row in implied_rows(implies, fragment):
                for coefficients, limit in upper_limits(row):
                    relation = ExprCons(total(row.columns, coefficients), rhs=limit)
                    rule = model.addConsIndicator(
                        relation, columns[literal], activeone=implies.when, name=next(native)
                    )
                    record.all += [rule, model.getLinearConsIndicator(rule)]
                    record.slacks.append((model.getSlackVarIndicator(rule), record.all[-1]))
        return self._noted(Placement(fragment, columns, record))

    def _noted(self, placement: Placement) -> Placement:
        record = placement.rows
        for j in placement.fragment.kept.tolist():
            self.model.markDoNotAggrVar(placement.columns[j])
            self.model.markDoNotMultaggrVar(placement.columns[j])
        if len(placement.fragment.kept):
            keep_exact(self)
        mark(self.model, self.embeddings)
        record.addresses = {constraint.ptr() for constraint in record.all}
        for constraint in record.all[:1]:
            constraint.data = self.embeddings
        return placement

    def _inherit(self, original: "ScipHost") -> None:
        variable = counterparts(original.model.getVars(), self.model.getVars())
        row = counterparts(original.model.getConss(False), self.model.getConss(False))

        def find(placement: Placement) -> Placement | None:
            columns, rows = (
                list(map(variable, placement.columns)),
                list(map(row, placement.rows.all)),
            )
            if any(x is None for x in (*columns, *rows)):
                return None
            slacks = [(variable(slack), row(own)) for slack, own in placement.rows.slacks]
            return self._noted(
                replace(placement, columns=columns, rows=_ScipConstraints(rows, slacks))
            )

        inherit(self, original, find)

    def refuse_lost(self) -> None:
        if (
            is_marked(self.model)
            and original_of(self.model) is not self.embeddings
            and any(
                "_output_rows_" in row.name or "_needs_eml_solve_" in row.name
                for row in self.model.getConss(False)
            )
        ):
            raise EmlError(
                "This copy has lost its embeddings. Copy with Model(sourceModel=model, "
                "origcopy=True), and call eml.embeddings(copy) before the original changes or goes."
            )

    def labels(self) -> list[str]:
        return [variable.name for variable in self.model.getVars()]

    def withdraw(self, placement: Placement) -> None:
        self._forget_solutions()
        self.embeddings.known.clear()
        for constraint in placement.rows.all:
            self.model.delCons(constraint)
        for variable in (*placement.inner, *(slack for slack, _ in placement.rows.slacks)):
            self.model.delVar(variable)

    def is_present(self, placement: Placement) -> bool:
        constraints = placement.rows.all
        return all(constraint.ptr() for constraint in constraints[:1] + constraints[-1:])

    def read(self, budget: Budget | None = None) -> HostModel:
        model, ours, inner = self.model, set[int](), set[int]()
        for placement in (embedding.placement for embedding in self.active()):
            record = placement.rows
            if record.inner is None:
                variables = *placement.inner, *(slack for slack, _ in record.slacks)
                record.inner = {variable.ptr() for variable in variables}
            ours |= record.addresses
            inner |= record.inner
        variables = model.getVars()
        handles = [variable for variable in variables if variable.ptr() not in inner]
        position = {variable.ptr(): j for j, variable in enumerate(handles)}
        rows, unread = RowCollector(), dict.fromkeys(_plugins(model) - _standard_plugins())
        for row in (row for row in model.getConss(False) if row.ptr() not in ours):
            if not row.isLinear() or not row.isChecked():
                unread[f"{row.getConshdlrName()} constraints"] = None
                continue
            columns = [position.get(variable.ptr(), -1) for variable in model.getConsVars(row)]
            if -1 in columns:
                unread["a row on negated variables, or on an embedding's inner ones"] = None
                continue
            rows.add(row, columns, model.getConsVals(row), model.getLhs(row), model.getRhs(row))
        cost = np.array([variable.getObj() for variable in handles])
        if sum(1 for variable in variables if variable.getObj()) > np.count_nonzero(cost):
            unread["an objective on an embedding's inner variables"] = None
        if abs(model.getObjlimit()) < model.infinity():
            unread["a limit on the objective"] = None
        lower, upper, whole = np.array(list(map(_domain, handles)), float).reshape(-1, 3).T
        return HostModel(
            handles=handles,
            lower=lower,
            upper=upper,
            integer=whole > 0,
            matrix=rows.matrix(len(handles)),
            row_lower=with_infinities(rows.lower),
            row_upper=with_infinities(rows.upper),
            rows=rows.rows,
            cost=cost,
            offset=model.getObjoffset(),
            maximising=self.maximising,
            unread=tuple(unread),
        )

    def _adopt(self, handles: Sequence[Any], values: Floats) -> bool:
        if self._take_up(handles, values):
            return True
        self._forget_solutions()
        rows = [row for embedding in self.active() for row in embedding.placement.rows.all]
        try:
            for row in rows:
                self.model.setCheck(row, False)
            return self._take_up(handles, values)
        finally:
            transformed = self.model.getStage() != pyscipopt.SCIP_STAGE.PROBLEM
            for row in rows:
                self.model.setCheck(row, True)
                if transformed:
                    self.model.setCheck(self.model.getTransformedCons(row), True)

    def _take_up(self, handles: Sequence[Any], values: Floats) -> bool:
        self._forget_solutions()  # or SCIP would prefer one that only its tolerances make better
        self.start(handles, values)
        self._take_up_starts()
        return self.holds(handles, values)

    def _take_up_starts(self) -> None:
        with self.options({"limits/time": 0.0, "display/verblevel": 0}):
            self.model.optimize()

    def _forget_solutions(self) -> None:
        if self.model.getStage() == pyscipopt.SCIP_STAGE.PROBLEM and self.model.getNSols():
            self._take_up_starts()
        with self.options({"misc/transsolsorig": False}):
            self._reopen()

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
        self.model.addSol(self.solution(handles, values))

    def solution(self, handles: Sequence[Any], values: Floats, finder: Any = None) -> Any:
        """SCIP's own record of a point, which is partial unless it has every variable."""
        model = self.model
        slacks = [pair for each in self.active() for pair in each.placement.rows.slacks]
        complete = len(handles) + len(slacks) >= model.getNVars(transformed=False)
        solution = model.createOrigSol(finder) if complete or finder else model.createPartialSol()
        for variable, value in zip(handles, values.tolist(), strict=True):
            model.setSolVal(solution, variable, value)
        for slack, row in slacks if complete else ():
            model.setSolVal(solution, slack, 0.0)
            terms = zip(model.getConsVars(row), model.getConsVals(row), strict=True)
            activity = sum(a * model.getSolVal(solution, variable) for variable, a in terms)
            model.setSolVal(solution, slack, max(activity - model.getRhs(row), 0.0))
        return solution

    def find_starts_with(self, search: Callable[[MilpHost, float], Any]) -> None:
        add_starts(self, search)

    @property
    def maximising(self) -> bool:
        return self.model.getObjectiveSense() == "maximize"

    def all_variables(self) -> Sequence[Any]:
        return self.model.getVars()

    def redefine(self, handles: Sequence[Any], span: Interval, integer: bool) -> None:
        self._reopen()
        model = self.model
        for variable, lower, upper in zip(handles, *span, strict=True):
            model.chgVarType(variable, "C")
            model.chgVarLb(variable, None)
            model.chgVarUb(variable, _sides(lower, upper)[1])
            model.chgVarLb(variable, _sides(lower, upper)[0])
            if integer:
                model.chgVarType(variable, "B" if lower >= 0 and upper <= 1 else "I")

    def _run(self, limits: Limits) -> Outcome:
        self._reopen()
        model, budget = self.model, limits.budget
        options = {"limits/time": min(budget.left, 1e20), "limits/gap": limits.gap}
        options["limits/absgap"] = 0.0
        if limits.strict:
            options["numerics/feastol"] = 10 * STRICT_TOLERANCE  # its LP solver goes no lower
        if model.getNVars() >= _LARGE:
            options["propagating/symmetry/maxgenerators"] = 1
        if STARTS in model.getParams():  # eml.solve has given its own
            options[STARTS] = -1
        if not limits.presolve:
            options["presolving/maxrounds"] = 0
        with self.options(options), watching(budget, model.interruptSolve, GRACE_SECONDS):
            model.optimizeNogil()
            ending = model.getStatus()
        if ending == "userinterrupt" and budget.left:  # SCIP takes Ctrl-C for itself
            raise KeyboardInterrupt
        found, unbounded = model.getNSols() > 0, ending in ("unbounded", "inforunbd")
        status = status_of(
            ending in ("optimal", "gaplimit"), found, ending == "infeasible", unbounded
        )
        bound = float(with_infinities(model.getDualbound()))
        return Outcome(status, model.getObjVal() if found else np.nan, bound)

    @contextmanager
    def _without_objective(self) -> Iterator[None]:
        self._forget_solutions()
        model = self.model
        objective, sense = model.getObjective(), model.getObjectiveSense()
        try:
            model.setObjective(Expr(), sense)
            yield
        finally:
            self._forget_solutions()
            model.setObjective(objective, sense)

    def write(self, path: str) -> None:
        nonlinear = any(each.placement.fragment.is_nonlinear for each in self.active())
        if nonlinear and not path.endswith((".cip", ".nl", ".gms")):  # it would leave them out
            raise EmlError(
                "SCIP writes nonlinear constraints only to .cip, .nl and .gms files. Use one of "
                'those, or embed with encoding="piecewise".'
            )
        try:
            self.model.writeProblem(path, verbose=False)
        except Exception as error:  # PySCIPOpt raises nothing narrower
            raise EmlError(f"SCIP could not write the model ({error}). Use .mps or .lp.") from error


def _domain(variable: Any) -> Domain:
    lower, upper = variable.getLbOriginal(), variable.getUbOriginal()
    return (
        lower if lower > -INFINITE else -np.inf,
        upper if upper < INFINITE else np.inf,
        variable.vtype() != "CONTINUOUS",
    )


def _plugins(model: Any) -> set[str]:
    """Plugins that can add rows or columns while solving. Each shows in SCIP's parameters."""
    kinds = "constraints/", "pricers/", "benders/", "propagating/"
    names = (name.split("/") for name in model.getParams() if name.startswith(kinds))
    return {f"the plugin {parts[0]}/{parts[1]}" for parts in names if len(parts) > 2}


@cache
def _standard_plugins() -> set[str]:
    return _plugins(pyscipopt.Model())


def _sides(lower: float, upper: float) -> tuple[float | None, float | None]:
    return None if lower == -np.inf else lower, None if upper == np.inf else upper
