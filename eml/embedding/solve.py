"""Solve the user's model with good settings and a start, and check every embedding in it."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from eml.bounds.interval import Interval
from eml.embedding.embedding import Report
from eml.embedding.neighbourhoods import Neighbourhoods
from eml.embedding.options import checked_limits
from eml.hosts import host_for
from eml.hosts.host import Host, Limits, MilpHost, Outcome
from eml.search.query import Status

_FIRST_SECONDS = 1.5  # most models are solved by then, and need no search
_TINY_OUTPUT = 1e-2  # a range against which a solver's absolute tolerances exceed the usual gap
_SEARCH_SHARE = 0.6  # of the time limit, at most, before the solver gets the whole model


@dataclass(frozen=True, repr=False)
class Solution:
    """The outcome of `eml.solve`. The values are in the host, or in `solver` for CP-SAT."""

    status: Status
    value: float
    bound: float
    reports: list[Report]  # one an embedding
    solver: Any = None

    @property
    def ok(self) -> bool:
        """Whether there is a solution, and every embedded model agrees with it."""
        return self.status in ("optimal", "feasible") and all(self.reports)

    def __repr__(self) -> str:
        agreeing = f"{sum(map(bool, self.reports))} of {len(self.reports)} embeddings agree"
        return (
            f"<Solution: {self.status}, value {self.value:.6g}, bound {self.bound:.6g}; {agreeing}>"
        )


def solve(
    host: Any, time_limit: float | None = None, gap: float = 1e-4, threads: int | None = None
) -> Solution:
    """Solve a model that holds embeddings; set its objective first. Pyomo models run on HiGHS.

    If a MILP host does not finish quickly, a start comes from its relaxation and improves by
    re-solving a few embedded rows at a time. Then the solver takes the whole model again, so the
    status and the bound are its own.
    """
    deadline, threads = checked_limits(time_limit, gap, threads)
    target = host_for(host)

    widths = [embedding.output_bounds.width.max() for embedding in target.embeddings]
    tiny = any(0 < width < _TINY_OUTPUT for width in widths)

    def run(seconds: float, proving: bool = False, strict: bool = tiny) -> Outcome:
        left = max(min(seconds, deadline - time.monotonic()), 0.01)
        return target.solve(Limits(left, gap, threads, proving, strict))

    now = time.monotonic()
    last_step = now + _SEARCH_SHARE * (deadline - now)
    search = Neighbourhoods(target, threads, last_step) if isinstance(target, MilpHost) else None
    if search is None or not search.is_worthwhile:
        outcome = run(np.inf)
    else:
        outcome = run(min(_FIRST_SECONDS, (deadline - now) / 5))
        if outcome.status in ("feasible", "unknown"):
            outcome = run(np.inf, proving=search.find_start(outcome))
    solution = _checked(target, outcome)
    if not isinstance(target, MilpHost) or all(solution.reports) or time.monotonic() > deadline:
        return solution
    # A binary within tolerance of 0 or 1 can carry an input across a split or a kink.
    if _start_from_rounded(target, lambda: run(np.inf)):
        # Given no time, a solver takes up the start, and cannot trade it for a blurred twin.
        mended = _checked(target, target.solve(Limits(0.0, gap, threads)))
        if mended.ok and math.isclose(mended.value, outcome.value, rel_tol=1e-7, abs_tol=1e-12):
            return replace(mended, status=outcome.status, bound=outcome.bound)
    return _checked(target, run(np.inf, strict=True))


def _start_from_rounded(host: MilpHost, run: Callable[[], Outcome]) -> bool:
    """Solve with the embeddings' binaries fixed at whole numbers. Whether that gave a start."""
    rows = (row for embedding in host.embeddings for row in embedding.switches())
    binaries = [handle for row in rows for handle in row.handles]
    setting, start = np.round(host.values(binaries, None)), None
    try:
        host.redefine(binaries, Interval(setting, setting), integer=True)
        if run().found:
            variables = host.all_variables()
            start = variables, host.values(variables, None)
    finally:
        host.redefine(binaries, Interval.up_to(np.ones(len(binaries))), integer=True)
    if start:
        host.start(*start)
    return start is not None


def _checked(target: Host, outcome: Outcome) -> Solution:
    found = outcome.found
    reports = [embedding.check(outcome.solver) for embedding in target.embeddings if found]
    return Solution(
        outcome.status, outcome.value if found else np.nan, outcome.bound, reports, outcome.solver
    )
