"""The time-indexed model on HiGHS, for jobs of fixed duration on identical machines.

A binary says that job j starts at time t. The machines need no index: they are units that flow
through time, along a job's arc or idly. Arcs whose reduced cost at the Lagrangian prices exceeds
the gap are left out. If too many remain, time is counted in coarser buckets; the model then only
suggests an order, which is timed exactly, and proves nothing.
"""

import numpy as np

from eml.anytime import Budget
from eml.predictors.arrays import Floats, Ints
from eml.scheduling.bounds.lagrangian import Multipliers
from eml.scheduling.core.best import BestPlan
from eml.scheduling.core.timing import timed
from eml.scheduling.identical.flow import Arcs, flow_model
from eml.scheduling.identical.states import DynamicProgram
from eml.scheduling.rules import ranks
from eml.scheduling.state import SearchState

_MOST_ARCS = 40_000
_FIRST_WIDTH = 5


def search(state: SearchState, budget: Budget) -> None:
    instance, best = state.instance, state.best
    if state.subgradient is None:
        return
    multipliers = state.subgradient.multipliers()
    # The better the first schedule, the fewer arcs remain.
    DynamicProgram(best, multipliers).sweep(_FIRST_WIDTH, budget.share(0.5))
    if not budget.left:
        return
    duration, latest = instance.modes.duration, _latest_starts(best, multipliers)
    exact = int(np.gcd.reduce(np.append(instance.release, duration))) or 1
    bucket = exact * max(1, int(np.ceil((latest - instance.release).sum() / exact / _MOST_ARCS)))
    length = np.maximum(-(-duration // bucket), 1) * bucket
    arcs = _arcs(best, multipliers, latest, length, bucket)
    grid = np.unique(np.append(arcs.start, arcs.start + length[arcs.job]))
    program = flow_model(instance, grid, arcs, length)
    program.set_integer(True)
    program.set_options(mip_rel_gap=0.0, random_seed=budget.seed % 2**31)
    solution = program.solve(budget.with_threads(1), best.report)
    if solution.x is not None:
        taken = np.flatnonzero(solution.x[: len(arcs.job)] > 0.5)
        best.consider(
            timed(instance, instance.modes, arcs.job[taken[np.argsort(arcs.start[taken])]])
        )
        if bucket == exact and duration.all():
            best.raise_bound(solution.bound)
    if solution.status == "optimal":
        best.exhaust()


def _room(best: BestPlan, multipliers: Multipliers) -> Floats:
    """The most that each job can cost, at these prices, in a schedule as good as the best."""
    least = multipliers.least[:, 0]
    return (
        least
        + best.value
        - (least.sum() - multipliers.worth)
        + 1e-9 * (multipliers.worth + best.value)
    )


def _latest_starts(best: BestPlan, multipliers: Multipliers) -> Ints:
    instance = best.instance
    drained = instance.release.max() + instance.modes.duration.sum() // instance.sizes[0]
    cells = (multipliers.least <= _room(best, multipliers)[:, None]).sum(axis=1)
    latest = np.append(multipliers.grid, np.inf)[cells]
    return np.clip(latest, instance.release, drained).astype(np.int64)


def _arcs(
    best: BestPlan, multipliers: Multipliers, latest: Ints, length: Ints, bucket: int
) -> Arcs:
    """The best plan's own arcs keep the model feasible."""
    instance, duration = best.instance, best.instance.modes.duration
    first = -(-instance.release // bucket)
    counts = np.maximum(latest // bucket - first + 1, 0)
    job = np.repeat(np.arange(instance.n_jobs), counts)
    start = (first[job] + ranks(counts)) * bucket

    def cost(job: Ints, start: Ints) -> Floats:
        return instance.end_cost(job, start + duration[job]) + instance.mode_cost[job]

    rent = (
        multipliers.up_to(0, start + duration[job]) - multipliers.up_to(0, start)
    ) / instance.sizes[0]
    kept = cost(job, start) + rent <= _room(best, multipliers)[job]
    rounded = instance.modes._replace(duration=length)
    own = timed(instance, rounded, best.plan.order(instance.rank), earliest=first * bucket).start
    kept &= start != own[job]
    job, start = np.append(job[kept], np.arange(len(first))), np.append(start[kept], own)
    return Arcs(job, start.astype(float), cost(job, start))
