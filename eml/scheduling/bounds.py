"""Lower bounds from work: what the jobs must use, against what there is.

Any prices on the capacities, machine groups and budgets give a valid bound: every job pays at
least for its cheapest mode, and no more is for sale than exists. A linear program finds the best
prices; the bound is then summed from them here, so it does not rest on that solver's tolerances.
"""

from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np

from eml.predictors.arrays import Bools, Floats, Ints
from eml.scheduling.instance import Instance

_ROUNDINGS = 4  # dual feasible functions tried on each capacity
_LARGEST_PROGRAM = 4000  # modes; beyond it a sample of the jobs sets the prices


class Prices(NamedTuple):
    """`time` weighs the columns of a table of shares and sums to 1; `spend` is ticks a unit."""

    time: Floats
    spend: Floats
    mix: Floats  # (modes,): how much of each mode the relaxation runs

    def of_modes(self, instance: Instance, shares: Floats) -> Floats:
        return instance.modes.duration * (shares @ self.time) + instance.modes.spend @ self.spend


def chain_bound(instance: Instance) -> float:
    """Every job as early and as fast as its releases and precedences allow."""
    end = instance.heads + instance.least(instance.modes.duration)
    if instance.makespan:
        return float(end.max())
    return float(instance.problem.jobs.weight @ np.maximum(end - instance.reference, 0))


def spans(instance: Instance) -> Ints:
    """The least makespan of any schedule that uses each mode."""
    tails = instance.tails(instance.least(instance.modes.duration))
    return (instance.heads + tails)[instance.modes.job] + instance.modes.duration


def work_bound(instance: Instance) -> float:
    """A makespan below which the modes short enough to be used hold too much work."""
    shares, span = _rounded_shares(instance), spans(instance)
    bound = chain_bound(instance)
    if not shares.size:
        return bound
    for _ in range(1 if len(span) == instance.n_jobs else 4):
        prices = best_prices(instance, shares, span <= bound)
        found = _least_horizon(instance, prices, prices.of_modes(instance, shares), span, bound)
        if found <= bound:
            break
        bound = found
    return bound


def _rounded_shares(instance: Instance) -> Floats:
    """The shares, and roundings of them under which jobs that fit together still sum to 1 or less.

    These are Fekete and Schepers' dual feasible functions. The first says that two jobs that each
    need over half of a capacity cannot overlap.
    """
    demand, capacity = instance.modes.demand, instance.capacity
    columns = [instance.shares]
    for k in range(1, _ROUNDINGS + 1):
        parts, rest = np.divmod((k + 1) * demand, capacity)
        columns.append(np.where(rest == 0, demand / capacity, parts / k))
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


def best_prices(instance: Instance, shares: Floats, allowed: Bools) -> Prices:
    """The duals of: mix each job's allowed modes so that the fullest column of work is least."""
    modes, n_jobs = instance.modes, instance.n_jobs
    if allowed.sum() == n_jobs or (shares.shape[1] <= 1 and not len(instance.budget)):
        load = (shares * modes.duration[:, None])[allowed].sum(axis=0)
        time = (np.arange(len(load)) == load.argmax()) * 1.0 if len(load) else load
        return Prices(time, np.zeros(len(instance.budget)), np.zeros(len(allowed)))
    stride = -(-allowed.sum() // _LARGEST_PROGRAM)
    used = np.flatnonzero(allowed & (modes.job % stride == 0))
    scale = max(modes.duration[used].mean(), 1.0)
    part = instance.least(modes.spend)[::stride].sum(axis=0) + 1
    limit = (instance.budget + 1) * part / (instance.least(modes.spend).sum(axis=0) + 1)
    work = shares[used] * modes.duration[used, None] / scale
    mix, duals = _solve_mix(modes.job[used] // stride, work, modes.spend[used] / limit)
    time, spend = duals[: shares.shape[1]], duals[shares.shape[1] :] * scale / limit
    full = np.zeros(len(allowed))
    full[used] = mix
    if time.sum() == 0:
        return Prices(time + 1 / max(len(time), 1), 0 * spend, full)
    return Prices(time / time.sum(), spend / time.sum(), full)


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
    with ThreadPoolExecutor(1) as pool:  # HiGHS fixes a thread's worker count at its first run
        pool.submit(lp.run).result()
    solution = lp.getSolution()
    duals = np.maximum(-np.array(solution.row_dual[:n_limits]), 0.0)
    return np.array(solution.col_value[:n_modes]), duals
