"""Solve a model that holds embeddings, and check the whole solution."""

from collections.abc import Callable
from dataclasses import replace
from numbers import Integral
from typing import Any

from eml.anytime import Budget, checked_gap
from eml.embedding.beyond_chords import coarse_embeddings, without_proof
from eml.embedding.embedding import refresh_embeddings
from eml.embedding.progress import Progress, Reporter
from eml.embedding.solution import Solution, checked, concluded
from eml.errors import EmlError
from eml.hosts import host_for
from eml.hosts.host import GRACE_SECONDS, Limits, MilpHost, Outcome

MOST_SOLUTIONS = 100


def solve(
    host: Any,
    time_limit: float | None = None,
    gap: float = 1e-4,
    threads: int | None = None,
    *,
    solutions: int = 1,
    progress: bool | None = None,
    callback: Callable[[Progress], object] | None = None,
) -> Solution:
    """Solve a model that holds embeddings; set its objective first. For CVXPY, pass the Problem.

    The solution is left in the host's variables, and checked against every embedded model and the
    user's own rows. A point that fails, and cannot be mended, has the status "unknown". Up to that
    many distinct `solutions` are returned as `alternatives`. `progress` is shown on a terminal by
    default. `callback` gets each new value and bound, and stops the solve by returning True.
    """
    limits = Limits(budget=Budget.of(time_limit, threads), gap=checked_gap(gap))
    if not (isinstance(solutions, Integral) and 1 <= int(solutions) <= MOST_SOLUTIONS):
        raise EmlError(f"`solutions` must be from 1 to {MOST_SOLUTIONS}, not {solutions!r}.")
    if not (callback is None or callable(callback)):
        raise EmlError(f"`callback` must be a function of one argument, not {callback!r}.")
    return solve_within(host, limits, solutions, Reporter(limits.budget, progress, callback))


def solve_within(host: Any, limits: Limits, solutions: int, reporter: Reporter) -> Solution:
    target = host_for(host)
    target.require_solvable()
    refresh_embeddings(target)
    if isinstance(target, MilpHost):
        from eml.embedding.portfolio import Portfolio

        try:
            model = target.read(Budget(deadline=limits.budget.deadline + GRACE_SECONDS))
        except TimeoutError:
            return concluded(target, checked(target, None, Outcome("unknown")))
        # Handing a solution back and checking it take about twice as long as reading.
        budget = limits.budget.until(limits.budget.deadline - 2 * limits.budget.elapsed)
        budget = max(budget, limits.budget.share(0.5), key=lambda part: part.deadline)
        portfolio = Portfolio(target, model, replace(limits, budget=budget), solutions, reporter)
        solution = portfolio.solve()
    else:
        outcome = target.solve(limits)
        is_coarse = bool(coarse_embeddings(target))
        solution = checked(target, None, without_proof(outcome) if is_coarse else outcome)
    reporter.finish(solution.value, solution.bound)
    return concluded(target, solution)
