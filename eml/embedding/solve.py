"""Solve the user's model with good settings and a start, and check every embedding in it."""

import time
from dataclasses import dataclass
from typing import Any

import numpy as np

from eml.embedding.embedding import Report
from eml.embedding.neighbourhoods import Neighbourhoods
from eml.embedding.options import checked_limits
from eml.hosts import host_for
from eml.hosts.host import Limits, MilpHost
from eml.search.query import Status

_SEARCH_SHARE = 0.5  # of the time limit, at most, before the solver gets the whole model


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

    On a MILP host, a start comes from the relaxation and improves by re-solving a few embedded rows
    at a time. Then the solver takes the whole model, so the status and the bound are its own.
    """
    deadline, threads = checked_limits(time_limit, gap, threads)
    target, started = host_for(host), False
    if isinstance(target, MilpHost):
        now = time.monotonic()
        search = Neighbourhoods(target, threads, now + _SEARCH_SHARE * (deadline - now))
        started = search.find_start()
    outcome = target.solve(Limits(max(deadline - time.monotonic(), 0.01), gap, threads, started))
    found = outcome.status in ("optimal", "feasible")
    reports = [embedding.check(outcome.solver) for embedding in target.embeddings if found]
    return Solution(
        outcome.status, outcome.value if found else np.nan, outcome.bound, reports, outcome.solver
    )
