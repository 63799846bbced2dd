"""Solve the user's model with good settings and a start, and check the whole solution."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from eml.anytime import Budget, Status, checked_gap
from eml.bounds.interval import Interval
from eml.embedding.check import Report
from eml.embedding.embedding import refresh_embeddings
from eml.embedding.neighbourhoods import Neighbourhoods
from eml.embedding.refute import ForwardPass, counterexample
from eml.hosts import host_for
from eml.hosts.host import GRACE_SECONDS, Host, Limits, MilpHost, Outcome
from eml.hosts.model import HostModel
from eml.predictors.arrays import Floats

_FIRST_SECONDS = 1.5  # most models are solved by then, and need no search
_SEARCH_SHARE = 0.6  # of the time limit, at most, before the solver gets the whole model
_MOST_VIOLATION = 1e-5  # the loosest of the solvers' default tolerances


@dataclass(frozen=True, repr=False, kw_only=True)
class Solution:
    """The outcome of `eml.solve`. The values are in the host, or in `solver` for CP-SAT."""

    status: Status
    value: float
    bound: float
    reports: list[Report]  # one for each embedding that applies in the solution
    solver: Any = None
    violation: float = 0.0  # of the user's own rows, bounds and integrality

    @property
    def ok(self) -> bool:
        """Whether there is a solution, and it was checked against an embedded model or more."""
        return self.found and bool(self.reports) and all(self.reports)

    @property
    def found(self) -> bool:
        return self.status in ("optimal", "feasible")

    def __repr__(self) -> str:
        verdict = f"{sum(map(bool, self.reports))} of {len(self.reports)} embeddings agree"
        if not self.reports:
            verdict = "no embedding was checked"
        if self.violation > _MOST_VIOLATION:
            verdict += f"; the solver's point misses a constraint by {self.violation:.3g}"
        return (
            f"<Solution: {self.status}, value {self.value:.6g}, bound {self.bound:.6g}; {verdict}>"
        )


def solve(
    host: Any, time_limit: float | None = None, gap: float = 1e-4, threads: int | None = None
) -> Solution:
    """Solve a model that holds embeddings; set its objective first. Pyomo models run on HiGHS.

    The solution is checked against every embedded model and the user's own rows. A point that
    fails, and cannot be mended, has the status "unknown".
    """
    limits = Limits(budget=Budget.of(time_limit, threads), gap=checked_gap(gap))
    target = host_for(host)
    refresh_embeddings(target)
    if not isinstance(target, MilpHost):
        return checked(target, None, target.solve(limits))
    try:
        model = target.read(Budget(deadline=limits.budget.deadline + GRACE_SECONDS))
    except TimeoutError:
        return checked(target, None, Outcome("unknown"))
    return solve_milp(target, model, limits)


def solve_milp(host: MilpHost, model: HostModel, limits: Limits) -> Solution:
    """Solve with the host's solver, mend a point that fails its check, and test any proof."""
    began = limits.budget.elapsed
    outcome = _search(host, limits)
    seconds = limits.budget.elapsed - began
    solution = checked(host, model, outcome)
    if outcome.found and not solution.found:
        solution = _mended(host, model, outcome, limits)
    if solution.status not in ("optimal", "infeasible"):
        return solution
    claim = Outcome(solution.status, solution.value, solution.bound)
    better = counterexample(host, model, claim, limits, seconds)
    return solution if better is None else _solved_again(host, model, better, limits)


def checked(host: Host, model: HostModel | None, outcome: Outcome) -> Solution:
    """Compare the host's solution with the embedded models, and with the user's rows if given."""
    if not outcome.found:
        return Solution(
            status=outcome.status,
            value=np.nan,
            bound=outcome.bound,
            reports=[],
            solver=outcome.solver,
        )
    values = host.snapshot(outcome.solver)
    reports = [each.check(values) for each in host.active() if host.binds(each.placement)]
    violation = model.violation(host.values(model.handles, values)) if model else 0.0
    return Solution(
        status=outcome.status if all(reports) and violation <= _MOST_VIOLATION else "unknown",
        value=outcome.value,
        bound=outcome.bound,
        reports=reports,
        solver=outcome.solver,
        violation=violation,
    )


def _search(host: MilpHost, limits: Limits) -> Outcome:
    budget = limits.budget
    search = Neighbourhoods(host, budget.share(_SEARCH_SHARE))
    if not search.is_worthwhile:
        return host.solve(limits)
    outcome = host.solve(replace(limits, budget=budget.share(0.2, most=_FIRST_SECONDS)))
    if outcome.status not in ("feasible", "unknown"):
        return outcome
    outcome = host.solve(replace(limits, proving=search.find_start(outcome)))
    if search.start and not outcome.found and host.adopt(*search.start):  # no time to take it up
        return Outcome("feasible", search.value, outcome.bound)
    return outcome


def _mended(host: MilpHost, model: HostModel, outcome: Outcome, limits: Limits) -> Solution:
    """A binary within tolerance of 0 or 1 can carry an input across a split or a kink."""
    point = host.values(model.handles, None)
    if limits.budget.left and (start := _solved_with_rounded_binaries(host, limits)):
        value, handles, values = start
        close = math.isclose(value, outcome.value, rel_tol=1e-7, abs_tol=1e-12)
        if close and host.adopt(handles, values):
            solution = checked(host, model, outcome._replace(value=value))
            if solution.found:
                return solution
        host.start(handles, values)
    if limits.budget.left:
        solution = checked(host, model, host.solve(replace(limits, strict=True)))
        if solution.found:  # at such tolerances, "infeasible" is no proof
            return solution
    # The last resort is the true outputs at the solver's inputs.
    placements = [embedding.placement for embedding in host.active()]
    true = None if model.unread else ForwardPass(host, model, placements).feasible_point(point)
    if true is not None:
        return _adopted(host, model, true, outcome.bound, limits.gap)
    held = host.adopt(model.handles, point)
    return checked(host, model, outcome if held else Outcome("unknown", bound=outcome.bound))


def _solved_with_rounded_binaries(
    host: MilpHost, limits: Limits
) -> tuple[float, list[Any], Floats] | None:
    """The value, variables and their values, with the embeddings' binaries rounded and fixed."""
    rows = (row for embedding in host.active() for row in embedding.switches())
    binaries = [handle for row in rows for handle in row.handles]
    setting = np.round(host.values(binaries, None))
    try:
        host.redefine(binaries, Interval(setting, setting), integer=True)
        if not (outcome := host.solve(limits)).found:
            return None
        variables = list(host.all_variables())
        return outcome.value, variables, host.values(variables, None)
    finally:
        host.redefine(binaries, Interval.up_to(np.ones(len(binaries))), integer=True)


def _solved_again(host: MilpHost, model: HostModel, better: Floats, limits: Limits) -> Solution:
    """The solver's proof was wrong. It gets one more try, from the point that shows it."""
    sign, limits = 1 if model.maximising else -1, replace(limits, strict=True, presolve=False)
    host.start(*host.completed(model.handles, better))
    solution, value = checked(host, model, host.solve(limits)), model.objective(better)
    if solution.found and sign * (value - solution.value) <= 1e-7 * abs(value):
        return solution
    return _adopted(host, model, better, sign * np.inf, limits.gap)


def _adopted(host: MilpHost, model: HostModel, point: Floats, bound: float, gap: float) -> Solution:
    value = model.objective(point)
    if not host.adopt(model.handles, point):
        return checked(host, model, Outcome("unknown", bound=bound))
    proven = abs(bound - value) <= gap * abs(value)
    return checked(host, model, Outcome("optimal" if proven else "feasible", value, bound))
