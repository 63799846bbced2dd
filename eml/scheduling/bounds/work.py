"""Lower bounds from work: what the jobs must use, against what there is.

Any prices on the capacities, machine groups and budgets give a valid bound: every job pays at
least for its cheapest mode, and all of a resource is worth no more than its price. The bound is
summed from the prices here, so it does not rest on the tolerances of the solver that found them.
"""

import heapq

import numpy as np

from eml.anytime import Budget
from eml.predictors.arrays import Floats, Ints
from eml.scheduling.bounds.chains import latest_ends
from eml.scheduling.bounds.prices import ROUNDINGS, WorkPrices, best_prices, spans
from eml.scheduling.core.instance import Instance
from eml.scheduling.core.kernels.calendars import finish
from eml.scheduling.objectives import NEVER
from eml.scheduling.state import SearchState

_REPRICINGS = 4
_SECONDS_A_JOB = 1e-6  # of the busy-time bound, at least
_QUICK = 20_000  # jobs; with more, this bound is left out if there is no time


def bound(state: SearchState, budget: Budget) -> None:
    instance, terms = state.relaxed, list(state.instance.problem.terms)
    if instance.n_jobs > _QUICK and not budget.left:
        return
    if "makespan" in (*terms, *instance.limits):
        state.raise_part("makespan", work_bound(instance))
    has_time = instance.n_jobs <= max(_QUICK, budget.left / _SECONDS_A_JOB)
    if terms in (["flow"], ["tardiness"]) and has_time:
        state.raise_part("jobs", busy_time_bound(instance, state.prices))
    if "deadline" in instance.rules and _is_overloaded(instance, state.prices):
        state.best.prove_infeasible()


def work_bound(instance: Instance) -> float:
    """A makespan below which the modes short enough to be used hold too much work."""
    span = spans(instance)
    found = float(instance.least(span).max())
    for _ in range(1 if len(span) == instance.n_jobs else _REPRICINGS):
        prices, known = best_prices(instance, span <= found, ROUNDINGS), found
        found = _least_horizon(instance, prices, prices.of_modes(instance), span, known)
        if found <= known * (1 + 1e-5):
            break
    return max(found, _in_open_time(instance), _busiest_tool(instance))


def _in_open_time(instance: Instance) -> float:
    """When the machine that is open most has been open for long enough to do its share."""
    if instance.closed is None:
        return 0.0
    prices = best_prices(instance, np.ones(len(instance.modes.job), bool), ROUNDINGS)
    work = instance.least(prices.of_modes(instance)).sum() - prices.spend @ instance.budget
    ticks, calendars = max(int(np.ceil(work * (1 - 1e-12))), 0), instance.closed.calendars
    return float(min(finish(calendars, own, 0, ticks) for own in set(instance.closed.of_kind)))


def _busiest_tool(instance: Instance) -> float:
    """The jobs that need one operator or tool, whatever their mode, run one after another."""
    shortest, longest = instance.least(instance.modes.duration), 0.0
    for held in instance.modes.held.T:
        tool = instance.least(held)
        sure = (tool >= 0) & (tool == -instance.least(-held))
        longest = max(longest, np.bincount(tool[sure], shortest[sure]).max(initial=0.0))
    return longest


def _is_overloaded(instance: Instance, prices: WorkPrices) -> bool:
    """Whether the jobs that must end by some time hold more work than can be done by then."""
    latest = latest_ends(instance)
    order = np.argsort(latest)[: (latest < NEVER // 2).sum()]
    work = np.cumsum(instance.least(prices.holding(instance, instance.modes))[order])
    window = latest[order] - np.minimum.accumulate(instance.heads[order])
    return bool((work * (1 - 1e-12) > window).any())


def busy_time_bound(instance: Instance, prices: WorkPrices) -> float:
    """Flow time or tardiness if the resources were one machine that can interrupt its jobs.

    A job ends half its duration after the mean of the moments that it runs. On one such machine,
    the weighted sum of those means is least if the job with the least work a weight always runs.
    """
    work = instance.least(prices.holding(instance, instance.modes))
    weight = instance.problem.jobs.weight * (instance.reference < NEVER)
    counted = np.flatnonzero((weight > 0) & (work > 0))
    arrivals = counted[np.argsort(-instance.heads[counted])].tolist()
    head, left, moments = instance.heads.tolist(), work.tolist(), [0.0] * len(work)
    ratio = (work / np.where(weight > 0, weight, 1.0)).tolist()
    waiting: list[tuple[float, int]] = []
    now = 0.0
    while arrivals or waiting:
        now = now if waiting else head[arrivals[-1]]
        while arrivals and head[arrivals[-1]] <= now:
            job = arrivals.pop()
            heapq.heappush(waiting, (ratio[job], job))
        job, upcoming = waiting[0][1], head[arrivals[-1]] if arrivals else np.inf
        run = min(left[job], upcoming - now)
        moments[job] += run * (now + run / 2)
        now, left[job] = upcoming if run < left[job] else now + run, left[job] - run
        if not left[job]:
            heapq.heappop(waiting)
    half = instance.least(instance.modes.duration)[counted] / 2
    end = np.array(moments)[counted] / work[counted] + half
    return float(weight[counted] @ (end * (1 - 1e-12) - instance.reference[counted]))


def _least_horizon(
    instance: Instance, prices: WorkPrices, price: Floats, span: Ints, known: float
) -> float:
    """Bisect for the first makespan that these prices do not rule out."""

    def needed(horizon: float) -> float:
        work = instance.least(np.where(span <= horizon, price, np.inf))
        # The jobs that cannot start before t all work after t; tails mirror this.
        ends = [_work_after(margin, work) for margin in (instance.heads, instance.tails)]
        return float(max(ends) - prices.spend @ instance.budget) * (1 - 1e-14)

    low, high = int(known), int(max(known, needed(known))) + 1
    while low < high:
        middle = (low + high) // 2
        low, high = (low, middle) if needed(middle) <= middle else (middle + 1, high)
    return float(low)


def _work_after(margin: Ints, work: Floats) -> float:
    latest_first = np.argsort(-margin)
    return float((margin[latest_first] + np.cumsum(work[latest_first])).max())
