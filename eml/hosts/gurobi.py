"""gurobipy."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, NamedTuple

import gurobipy as gp
import numpy as np
from scipy import sparse

from eml.anytime import Budget
from eml.bounds.interval import Interval
from eml.encoders.fragment import Abilities, Fragment, Implies, Nonlinear, Relu
from eml.errors import EmlError
from eml.hosts.copies import follow_copies, inherit
from eml.hosts.host import (
    GRACE_SECONDS,
    STRICT_TOLERANCE,
    Domain,
    Limits,
    Linear,
    MilpHost,
    Outcome,
    Placement,
    implied_rows,
    merged,
    new_columns,
    status_of,
    upper_limits,
    watching,
)
from eml.hosts.model import HostModel, named, with_infinities
from eml.predictors.arrays import Floats
from eml.predictors.curves import Functions

_FUNCTIONS = Functions(
    exp=gp.nlfunc.exp,
    log=gp.nlfunc.log,
    sqrt=gp.nlfunc.sqrt,
    tanh=gp.nlfunc.tanh,
    sigmoid=gp.nlfunc.logistic,
    abs=lambda x: gp.nlfunc.sqrt(gp.nlfunc.square(x)),
    saturates=True,
)
_GENERAL = {  # each further kind of constraint's name, and the method that lists them
    "GenConstr": ("GenConstrName", "getGenConstrs"),
    "QConstr": ("QCName", "getQConstrs"),
    "NLConstr": ("NLCName", "getNLConstrs"),
}


class _GurobiConstraints(NamedTuple):
    linear: list[Any]
    general: list[Any]


class GurobiHost(MilpHost):
    name = "Gurobi"
    solve_calls = (gp.Model, "optimize"), (gp.Model, "optimizeAsync")
    abilities = Abilities(frozenset({Implies, Nonlinear, Relu}), tolerance=1e-5)

    def __init__(self, model: Any) -> None:
        super().__init__(model)
        if not model.SolCount:
            self.update()

    def update(self) -> None:
        self.model.update()  # pending variables have no index or bounds yet

    def option(self, name: str) -> Any:
        return self.model.getParamInfo(name)[2]

    def set_option(self, name: str, value: Any) -> None:
        self.model.setParam(name, value)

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

    def frozen(self, entry: Any) -> Any:
        return entry.copy() if isinstance(entry, gp.LinExpr) else entry

    def key(self, handle: Any) -> Hashable:
        return id(handle)  # an index would confuse it with another model's variable

    def label(self, handle: Any) -> str:
        return handle.VarName

    def labels(self) -> list[str]:
        return self.model.getAttr("VarName", self.model.getVars())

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

    def place(self, fragment: Fragment, given: Mapping[int, Any]) -> Placement:
        model, own = self.model, new_columns(fragment, given)
        kinds = np.array(list("CIB"))[fragment.integer.astype(int) + fragment.binary][own]
        added = model.addMVar(len(kinds), fragment.lower[own], fragment.upper[own], vtype=kinds)
        columns, linear, general = merged(given, added.tolist()), [], []
        lower, upper = fragment.row_lower, fragment.row_upper
        stem, row_names = fragment.name, []
        names = np.array(fragment.row_names(stem) if stem else [])
        for sense, limit, rows in (
            ("=", upper, lower == upper),
            ("<", upper, (lower < upper) & (upper < np.inf)),
            (">", lower, (lower < upper) & (lower > -np.inf)),
        ):
            if rows.any():
                linear += model.addMConstr(
                    fragment.matrix[rows], columns, sense, limit[rows]
                ).tolist()
                if stem:  # a range is two rows
                    ending = np.where((sense == ">") & (upper[rows] < np.inf), "_lower", "")
                    row_names += np.char.add(names[rows], ending).tolist()

        def affine(members: list[int], coefficients: list[float], constant: float) -> Any:
            if (coefficients, constant) == ([1.0], 0.0):
                return columns[members[0]]
            return gp.LinExpr(coefficients, [columns[j] for j in members]) + constant

        for part in fragment.structured:
            if isinstance(part, Relu):
                for argument, output in zip(part.argument, part.output, strict=True):
                    general.append(model.addGenConstrMax(columns[output], [columns[argument]], 0.0))
            elif isinstance(part, Nonlinear):
                for j, value in part.expressions(_FUNCTIONS, affine):
                    general.append(model.addConstr(columns[j] == value))
            elif isinstance(part, Implies):
                for literal, row in implied_rows(part, fragment):
                    for coefficients, most in upper_limits(row):
                        body = gp.LinExpr(coefficients, [columns[j] for j in row.columns])
                        general.append(
                            model.addGenConstrIndicator(
                                columns[literal], part.when, body, "<", most
                            )
                        )
        if stem:
            model.setAttr(
                "VarName", added.tolist(), np.array(fragment.column_names(stem))[own].tolist()
            )
            model.setAttr("ConstrName", linear, row_names)
            model.update()  # a pending constraint of the other kinds takes no name
            for k, constraint in enumerate(general):
                setattr(constraint, _GENERAL[type(constraint).__name__][0], f"{stem}_native_{k}")
        model.update()
        follow_copies(self, _copy, "copy")
        return Placement(fragment, columns, _GurobiConstraints(linear, general))

    def withdraw(self, placement: Placement) -> None:
        self.model.remove([*placement.rows.linear, *placement.rows.general, *placement.inner])
        self.model.update()

    def is_present(self, placement: Placement) -> bool:
        # What was added together stays one run of indices, and what is removed has a negative one.
        inner = placement.inner_columns
        ends = [placement.columns[j] for j in inner[[0, -1]]] if len(inner) else []
        rows = placement.rows.linear
        return all(variable.index >= 0 for variable in ends) and (
            not rows or 0 <= rows[0].index == rows[-1].index - len(rows) + 1
        )

    def read(self, budget: Budget | None = None) -> HostModel:
        model = self.model
        model.update()
        ours, inner = np.zeros(model.NumConstrs, bool), np.zeros(model.NumVars, bool)
        kinds = Counter[str]()
        for placement in (embedding.placement for embedding in self.active()):
            linear, general = placement.rows
            kinds.update(type(constraint).__name__ for constraint in general)
            if linear:
                ours[linear[0].index : linear[-1].index + 1] = True
            if len(own := placement.inner_columns):
                first, last = (placement.columns[j].index for j in own[[0, -1]])
                inner[first : last + 1] = True
                inner[[placement.columns[j].index for j in placement.outputs.tolist()]] = False
        variables, constraints = model.getVars(), model.getConstrs()
        rows = [constraints[i] for i in np.flatnonzero(~ours).tolist()]
        users = [variables[j] for j in np.flatnonzero(~inner).tolist()]
        domains = np.zeros((len(inner), 3))
        domains[~inner] = np.reshape(self.domains(users), (-1, 3))
        sense, limit = (np.array(model.getAttr(name, rows)) for name in ("Sense", "RHS"))
        matrix = model.getA()[~ours] if rows and variables else (len(rows), len(inner))
        others = {
            "semi-continuous variables": {"S", "N"} & set(model.getAttr("VType", users)),
            "quadratic constraints": model.NumQConstrs - kinds["QConstr"],
            "nonlinear constraints": getattr(model, "NumNLConstrs", 0) - kinds["NLConstr"],
            "a quadratic objective": model.NumQNZs,
            "a piecewise-linear objective": model.NumPWLObjVars,
            "SOS constraints": model.NumSOS,
            "general constraints": model.NumGenConstrs - kinds["GenConstr"],
            "several objectives": model.IsMultiObj,
            "several scenarios": model.NumScenarios,
        }
        return HostModel(
            handles=variables,
            lower=with_infinities(domains[:, 0]),
            upper=with_infinities(domains[:, 1]),
            integer=domains[:, 2] > 0,
            matrix=sparse.csr_array(matrix),
            row_lower=with_infinities(np.where(sense == "<", -np.inf, limit)),
            row_upper=with_infinities(np.where(sense == ">", np.inf, limit)),
            rows=rows,
            cost=np.array(model.getAttr("Obj", variables), float),
            offset=model.ObjCon,
            maximising=self.maximising,
            unread=named(others),
        ).without(inner)

    def _adopt(self, handles: Sequence[Any], values: Floats) -> bool:
        model = self.model
        if model.IsMIP and self._take_up(handles, values):
            return True
        # Switch the embeddings' rows off. The changes that switch them on again stay pending,
        # since an update would discard the solution; the user's next one applies them.
        rows = [row for embedding in self.active() for row in embedding.placement.rows.linear]
        saved = {name: model.getAttr(name, rows) for name in ("Sense", "RHS")}
        added = [] if model.IsMIP else [model.addSOS(gp.GRB.SOS_TYPE1, list(handles[:1]))]
        try:  # only a MIP takes a start as it is, and a set of one variable restricts nothing
            model.setAttr("Sense", rows, ["<"] * len(rows))
            model.setAttr("RHS", rows, [gp.GRB.INFINITY] * len(rows))
            held = self._take_up(handles, values) or self._take_up_pinned(handles, values)
            self.embeddings.adopted = self.values(model.getVars(), None) if held else None
            return held
        finally:
            model.remove(added)
            for name, setting in saved.items():
                model.setAttr(name, rows, setting)

    def _take_up_pinned(self, handles: Sequence[Any], values: Floats) -> bool:
        """Gurobi tidies a start of 1.500001 to 1.5, across a split, unless bounds stop it."""
        model = self.model
        if not model.SolCount:
            return False
        moved = np.flatnonzero(self.values(handles, None) != values)
        variables = [handles[j] for j in moved.tolist()]
        saved = {name: model.getAttr(name, variables) for name in ("LB", "UB")}
        try:
            for name in saved:
                model.setAttr(name, variables, values[moved].tolist())
            return self._take_up(handles, values)
        finally:
            for name, setting in saved.items():
                model.setAttr(name, variables, setting)

    def _take_up(self, handles: Sequence[Any], values: Floats) -> bool:
        """Gurobi has a solution only after a run, so this one ends as soon as it has the start."""
        self.model.reset()
        self.start(handles, values)
        brief = {"SolutionLimit": 1, "Heuristics": 0, "Presolve": 0, "TimeLimit": np.inf}
        with self.options({"OutputFlag": 0, "NodeLimit": 0, "Threads": 1} | brief):
            self.model.optimize()
        return self.holds(handles, values)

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

    def redefine(self, handles: Sequence[Any], span: Interval, integer: bool) -> None:
        kinds = np.where((span.lower >= 0) & (span.upper <= 1), "B", "I")
        self.model.setAttr("VType", list(handles), np.where(integer, kinds, "C").tolist())
        self.model.setAttr("LB", list(handles), span.lower.tolist())
        self.model.setAttr("UB", list(handles), span.upper.tolist())
        self.model.update()

    def _run(self, limits: Limits) -> Outcome:
        model, budget = self.model, limits.budget
        options = {"TimeLimit": budget.left, "Threads": budget.threads}
        options |= {"MIPGap": limits.gap, "MIPGapAbs": min(self.option("MIPGapAbs"), 1e-10)}
        if limits.strict:
            tolerances = "IntFeas", "Feasibility", "Optimality"
            options |= {f"{name}Tol": STRICT_TOLERANCE for name in tolerances}
            model.reset()  # or it returns the last solution unchecked
        if not limits.presolve:
            options["Presolve"] = 0
        with self.options(options), watching(budget, model.terminate, GRACE_SECONDS):
            model.optimize()
        if model.Status == gp.GRB.INTERRUPTED and budget.left:  # Gurobi takes Ctrl-C for itself
            raise KeyboardInterrupt
        return self._outcome()

    def last_claim(self) -> Outcome | None:
        model = self.model
        if model.NumScenarios or model.NumObj > 1 or model.Params.LazyConstraints:
            return None
        outcome = self._outcome()
        if model.Params.Cutoff not in (np.inf, -np.inf) and not outcome.found:
            return None
        return outcome._replace(value=outcome.bound) if np.isfinite(outcome.bound) else outcome

    def _outcome(self) -> Outcome:
        model = self.model
        ending, found = model.Status, model.SolCount > 0
        unbounded = ending in (gp.GRB.UNBOUNDED, gp.GRB.INF_OR_UNBD)
        status = status_of(ending == gp.GRB.OPTIMAL, found, ending == gp.GRB.INFEASIBLE, unbounded)
        value = model.ObjVal if found else np.nan
        return Outcome(status, value, getattr(model, "ObjBound", np.nan))

    @contextmanager
    def _without_objective(self) -> Iterator[None]:
        variables = self.model.getVars()
        cost = self.model.getAttr("Obj", variables)
        try:
            self.model.setAttr("Obj", variables, [0.0] * len(variables))
            yield
        finally:
            self.model.setAttr("Obj", variables, cost)
            self.model.update()

    def write(self, path: str) -> None:
        try:
            self.model.write(path)
        except gp.GurobiError as error:
            raise EmlError(
                f"Gurobi could not write the model ({error}). Use .mps or .lp."
            ) from error


def _copy(host: GurobiHost, plain: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
    """A copy has the same variables and constraints in the same order, but no pending change."""
    model, adopted = host.model, host.embeddings.adopted
    variables = model.getVars()
    is_adopted = model.SolCount and np.array_equal(host.values(variables, None), adopted)  # type: ignore[arg-type]
    if is_adopted:
        model.update()  # or the embeddings' rows would stay switched off in the copy
    twin = GurobiHost(plain(*arguments, **options))
    kinds = {type(row).__name__ for each in host.active() for row in each.placement.rows.general}
    found: dict[int, Any] = {}
    for listing in ("getVars", "getConstrs", *(_GENERAL[kind][1] for kind in kinds)):
        theirs, ours = (getattr(each, listing)() for each in (model, twin.model))
        found.update(zip(map(id, theirs), ours, strict=True))

    def find(placement: Placement) -> Placement | None:
        parts = [[found.get(id(x)) for x in part] for part in (placement.columns, *placement.rows)]
        if any(x is None for part in parts for x in part):
            return None
        return replace(placement, columns=parts[0], rows=_GurobiConstraints(*parts[1:]))

    inherit(twin, host, find)
    follow_copies(twin, _copy, "copy")
    if is_adopted and adopted is not None:
        host._adopt(variables, adopted)
    return twin.model
