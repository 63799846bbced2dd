"""Lower bounds from work: what the jobs must use, against what there is.

Any prices on the capacities, machine groups and budgets give a valid bound: every job pays at
least for its cheapest mode, and no more is for sale than exists. A linear program finds the best
prices; the bound is then summed from them here, so it does not rest on that solver's tolerances.
"""

import heapq
from typing import NamedTuple

import numpy as np

from eml.predictors.arrays import Bools, Floats, Ints
from eml.scheduling.core.instance import NEVER, Instance, Modes
from eml.search.aside import aside

_ROUNDINGS = 5  # of each demand, the true one included
_LARGEST_PROGRAM = 6000  # modes; beyond it a sample of the jobs sets the prices


class Prices(NamedTuple):
    """What it costs to hold all of a resource for a tick, and to spend a unit of a budget.

    `capacity` and `machines` sum to 1 together, so prices are in ticks. `capacity` has a row for
    the true demands, and may have more for roundings of them.
    """

    capacity: Floats  # (roundings, capacities)
    machines: Floats  # (groups,)
    spend: Floats
    mix: Floats | None = None  # (modes,): how much of each mode the relaxation runs

    @property
    def time(self) -> Floats:
        """The price of each resource."""
        return np.concatenate([self.capacity[0], self.machines])

    def holding(self, instance: Instance, modes: Modes) -> Floats:
        """The price of the resources that each mode holds, for as long as it runs."""
        rent = _rounded_shares(instance, modes, len(self.capacity)) @ self.capacity.ravel()
        if instance.groups:
            rent = rent + (self.machines / np.diff(instance.first_machine))[modes.group]
        return modes.duration * rent

    def of_modes(self, instance: Instance) -> Floats:
        return self.holding(instance, instance.modes) + instance.modes.spend @ self.spend


def chain_bound(instance: Instance) -> float:
    """Every job as early and as fast as its releases and precedences allow."""
    end = instance.heads + instance.least(instance.modes.duration)
    if instance.makespan:
        return float(end.max())
    late = instance.problem.jobs.weight @ np.maximum(end - instance.reference, 0)
    return float(late + instance.least(instance.modes.penalty).sum())


def spans(instance: Instance) -> Ints:
    """The least makespan of any schedule that uses each mode."""
    tails = instance.tails(instance.least(instance.modes.duration))
    return (instance.heads + tails)[instance.modes.job] + instance.modes.duration


def work_bound(instance: Instance) -> float:
    """A makespan below which the modes short enough to be used hold too much work."""
    span, bound = spans(instance), chain_bound(instance)
    for _ in range(1 if len(span) == instance.n_jobs else 4):
        prices = best_prices(instance, span <= bound, _ROUNDINGS)
        found = _least_horizon(instance, prices, prices.of_modes(instance), span, bound)
        if found <= bound * (1 + 1e-5):
            return found
        bound = found
    return bound


def busy_time_bound(instance: Instance, prices: Prices) -> float:
    """Flow time or tardiness if the resources were one machine that can interrupt its jobs.

    A job ends half its duration after the mean of the moments that it runs. On one such machine,
    the weighted sum of those means is least if the job with the least work a weight always runs.
    """
    work = instance.least(prices.holding(instance, instance.modes))
    weight = instance.problem.jobs.weight * (instance.reference < NEVER)
    counted = np.flatnonzero((weight > 0) & (work > 0))
    arrivals = counted[np.argsort(-instance.heads[counted])].tolist()
    head, left, moments = instance.heads.tolist(), work.tolist(), np.zeros(len(work))
    waiting: list[tuple[float, int]] = []
    now = 0.0
    while arrivals or waiting:
        now = now if waiting else head[arrivals[-1]]
        while arrivals and head[arrivals[-1]] <= now:
            job = arrivals.pop()
            heapq.heappush(waiting, (work[job] / weight[job], job))
        job, upcoming = waiting[0][1], head[arrivals[-1]] if arrivals else np.inf
        run = min(left[job], upcoming - now)
        moments[job] += run * (now + run / 2)
        now, left[job] = upcoming if run < left[job] else now + run, left[job] - run
        if not left[job]:
            heapq.heappop(waiting)
    half = instance.least(instance.modes.duration)[counted] / 2
    end = moments[counted] / work[counted] + half
    return float(weight[counted] @ (end * (1 - 1e-12) - instance.reference[counted]))


def priced_shares(instance: Instance, modes: Modes) -> Floats:
    """What each mode holds of each resource, then of each rounded capacity that says more."""
    rounded = _rounded_shares(instance, modes, _ROUNDINGS)
    true = np.tile(modes.demand / instance.capacity, _ROUNDINGS)
    return np.hstack([instance.shares(modes), rounded[:, (rounded > 1.2 * true).any(axis=0)]])


def _rounded_shares(instance: Instance, modes: Modes, roundings: int) -> Floats:
    """Shares of the capacities, and roundings under which jobs that fit still sum to 1 or less.

    These are Fekete and Schepers' dual feasible functions. The first says that two jobs that each
    need over half of a capacity cannot overlap.
    """
    columns = [modes.demand / instance.capacity]
    for k in range(1, roundings):
        parts, rest = np.divmod((k + 1) * modes.demand, instance.capacity)
        columns.append(np.where(rest == 0, columns[0], parts / k))
    return np.hstack(columns)


def _least_horizon(
    instance: Instance, prices: Prices, price: Floats, span: Ints, known: float
) -> float:
    """Bisect for the first makespan that these prices do not rule out."""
    tails = instance.tails(instance.least(instance.modes.duration))

    def needed(horizon: float) -> float:
        work = instance.least(np.where(span <= horizon, price, np.inf))
        # The jobs that cannot start before t all work after t; tails mirror this.
        ends = [_work_after(margin, work) for margin in (instance.heads, tails)]
        return float(max(ends) - prices.spend @ instance.budget) * (1 - 1e-14)

    low, high = int(known), int(max(known, needed(known))) + 1
    while low < high:
        middle = (low + high) // 2
        low, high = (low, middle) if needed(middle) <= middle else (middle + 1, high)
    return float(low)


def _work_after(margin: Ints, work: Floats) -> float:
    latest_first = np.argsort(-margin)
    return float((margin[latest_first] + np.cumsum(work[latest_first])).max())


def best_prices(instance: Instance, allowed: Bools, roundings: int = 1) -> Prices:
    """The duals of: mix each job's allowed modes so that the busiest resource has least to do."""
    stride, n_groups = -(-allowed.sum() // _LARGEST_PROGRAM), len(instance.groups)
    used = np.flatnonzero(allowed & (instance.modes.job % stride == 0))
    modes, capacities = instance.modes.take(used), len(instance.capacity)
    shares = _rounded_shares(instance, modes, roundings)
    work = np.hstack([shares, instance.shares(modes)[:, capacities:]]) * modes.duration[:, None]
    time, spend, mix = np.zeros(work.shape[1]), np.zeros(len(instance.budget)), None
    if allowed.sum() == instance.n_jobs or len(time) + len(spend) == 1:
        time[work.sum(axis=0).argmax()] = 1.0
    elif stride == 1 or instance.n_jobs > 3 * n_groups * stride:
        least, scale = instance.least(instance.modes.spend) + 1, max(modes.duration.mean(), 1.0)
        limit = (instance.budget + 1) * least[::stride].sum(axis=0) / least.sum(axis=0)
        taken, duals = _solve_mix(modes.job // stride, work / scale, modes.spend / limit)
        time, spend = duals[: len(time)], duals[len(time) :] * scale / limit
        mix = np.bincount(used, taken, len(allowed)).astype(float) if stride == 1 else None
    if not time.any():  # no work, or too small a sample: price all machines alike
        time[len(time) - n_groups :] = np.diff(instance.first_machine)
        time[0] += not n_groups
    on_capacity, on_machines = np.split(time / time.sum(), [shares.shape[1]])
    return Prices(on_capacity.reshape(roundings, capacities), on_machines, spend / time.sum(), mix)


def _solve_mix(job: Ints, work: Floats, spend: Floats) -> tuple[Floats, Floats]:
    """Minimise T with work' x <= T, spend' x <= 1 and one mode a job. Overspending is dear."""
    import highspy

    (n_modes, n_times), n_jobs = work.shape, int(job.max()) + 1
    n_limits = n_times + spend.shape[1]
    lp = highspy.Highs()
    lp.silent()
    upper = np.concatenate([np.zeros(n_times), np.ones(spend.shape[1] + n_jobs)])
    lower = np.concatenate([np.full(n_limits, -np.inf), np.ones(n_jobs)])
    lp.addRows(len(upper), lower, upper, 0, [], [], [])
    value = np.column_stack([work, spend, np.ones(n_modes)])
    index = np.column_stack([np.tile(np.arange(n_limits), (n_modes, 1)), n_limits + job])
    kept, zeros = value != 0, np.zeros(n_modes)
    starts = np.cumsum(kept.sum(axis=1)) - kept.sum(axis=1)
    lp.addCols(n_modes, zeros, zeros, zeros + np.inf, kept.sum(), starts, index[kept], value[kept])
    for cost, rows in ((1.0, np.arange(n_times)), (1e4 * n_jobs, np.arange(n_times, n_limits))):
        lp.addCol(cost, 0.0, np.inf, len(rows), rows, -np.ones(len(rows)))
    aside(lp.run)
    solution = lp.getSolution()
    duals = np.maximum(-np.array(solution.row_dual[:n_limits]), 0.0)
    return np.array(solution.col_value[:n_modes]), duals
