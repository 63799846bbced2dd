"""What `eml.solve` returns, once the host's solution has been checked."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from operator import getitem
from typing import Any, NamedTuple

import numpy as np

from eml.anytime import Status
from eml.embedding.check import Report
from eml.errors import EmlError
from eml.hosts.host import Host, MilpHost, Outcome
from eml.hosts.model import HostModel
from eml.predictors.arrays import Floats

_MOST_VIOLATION = 1e-5  # the loosest of the solvers' default tolerances


class Alternative(NamedTuple):
    """`load()` puts it in the host's variables, and returns it checked."""

    value: float
    load: Callable[[], "Solution"]


@dataclass(frozen=True, repr=False, kw_only=True)
class Solution:
    """The outcome of `eml.solve`. The values are in the host, or else in `solver`."""

    status: Status
    value: float
    bound: float
    reports: list[Report]  # one for each embedding that applies in the solution
    solver: Any = None
    violation: float = 0.0  # of the user's own rows, bounds and integrality
    alternatives: tuple[Alternative, ...] = ()  # distinct solutions, this one first
    _prices: Callable[[], Mapping[Any, float]] = dict
    _look_up: Callable[[Mapping[Any, float], Any], float] = getitem

    def price(self, constraint: Any) -> float:
        """The rate at which the objective changes with the limit of one of the host's rows."""
        prices = self._prices()
        if not prices:
            raise EmlError(
                "This solution has no prices. They need a solution, and a MILP of linear rows."
            )
        return self._look_up(prices, constraint)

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


def concluded(host: Host, solution: Solution) -> Solution:
    """Leave the status in the host too, now and whenever an alternative is loaded."""
    outcome = Outcome(solution.status, solution.value, solution.bound, solution.solver)
    others = (
        each._replace(load=partial(_loaded, host, each.load)) for each in solution.alternatives
    )
    return replace(
        solution, solver=host.conclude(outcome), alternatives=tuple(others), _look_up=host.price
    )


def _loaded(host: Host, load: Callable[[], Solution]) -> Solution:
    return concluded(host, load())


def adopted(host: MilpHost, model: HostModel, point: Floats, bound: float, gap: float) -> Solution:
    value = model.objective(point)
    if not host.adopt(model.handles, point):
        return checked(host, model, Outcome("unknown", bound=bound))
    proven = abs(bound - value) <= gap * abs(value)
    return checked(host, model, Outcome("optimal" if proven else "feasible", value, bound))
