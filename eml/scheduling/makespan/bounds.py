"""Lower bounds on the makespan from each bottleneck, and from positions on the machines."""

from collections import Counter
from collections.abc import Iterator

import numpy as np

from eml.anytime import Budget
from eml.predictors.arrays import Floats, Ints
from eml.scheduling.core.instance import Instance
from eml.scheduling.makespan.positions import durations_by_position, most_positions
from eml.scheduling.state import SearchState

_HEADS = 128  # the most that are tried for one bottleneck
_MACHINE_SETS = 100  # the most common ones
_LOAD_PRICES = np.array([0.0, *np.geomspace(0.5, 2.0, 13), 4.0, 100.0])
_SUBGRADIENT_STEPS = 60
_MOST_STATES = 20_000_000  # of the dynamic program
_ROUNDING = 1 - 1e-9


def by_bottlenecks(state: SearchState, budget: Budget) -> None:
    """Jobs with at least some head and some tail must do their work between the two."""
    instance = state.relaxed
    for work in _bottlenecks(instance):
        jobs = np.flatnonzero(work)
        if len(jobs):
            jobs = jobs[np.argsort(-instance.tails[jobs])]
            heads, tails = instance.heads[jobs], instance.tails[jobs]
            tried = np.unique(heads)[:_HEADS, None]
            between = np.cumsum(work[jobs] * (heads >= tried), axis=1)
            state.raise_part("makespan", _ROUNDING * (tried + between + tails)[between > 0].max())
        if not budget.left:
            return


def _bottlenecks(instance: Instance) -> Iterator[Floats]:
    """The ticks for which each job needs all of a capacity, or of a set of machines."""
    modes = instance.modes
    for share in (modes.demand / instance.capacity).T:
        yield instance.least(share * modes.duration)
    if instance.groups:
        own = np.split(modes.group, instance.first_mode[1:-1])
        sets = Counter(frozenset(groups.tolist()) for groups in own)
        shortest, sizes = instance.least(modes.duration), np.diff(instance.first_machine)
        for groups, _ in sets.most_common(_MACHINE_SETS):
            confined = instance.least(np.isin(modes.group, list(groups)))
            yield confined * shortest / sizes[list(groups)].sum()


def by_positions(state: SearchState, budget: Budget) -> None:
    """A late position may be quick, but the jobs that fill the earlier ones take time too.

    No job on a machine lasts less than its `base` there times the machine's `factor` for its
    position. Factors never rise, so a set of jobs takes least if the shortest goes first.
    """
    instance, table = state.instance, durations_by_position(state)
    if table.shape[1] < most_positions(instance) or not table.all():
        return
    modes, count = instance.modes, table.shape[1]
    base = np.full((len(instance.groups), instance.n_jobs), np.inf)
    factor = np.full((len(instance.groups), count), 1.0)
    np.minimum.at(base, (modes.group, modes.job), table[:, 0])
    np.minimum.at(factor, modes.group, table / table[:, :1])
    factor = np.minimum.accumulate(factor, axis=1)
    filled = _ROUNDING * np.cumsum(np.sort(base, axis=1)[:, :count] * factor, axis=1)
    opens = np.column_stack([np.zeros(len(base)), filled[:, :-1]])
    state.raise_part("makespan", _longest_chain(instance, table, opens))
    if np.isfinite(state.best.value):
        factor = factor[:, : (filled <= state.best.value).sum(axis=1).max()]
        if factor.size * count * len(_LOAD_PRICES) <= _MOST_STATES:
            state.raise_part("makespan", _least_load(base, factor, state.best.value, budget))


def _longest_chain(instance: Instance, table: Ints, opens: Floats) -> float:
    """`opens` is the earliest start at each position of each machine."""
    jobs, end = instance.problem.jobs, np.zeros(instance.n_jobs)
    for job in jobs.topological:
        ready = end[list(jobs.after[job])].max(initial=instance.release[job])
        own = slice(instance.first_mode[job], instance.first_mode[job + 1])
        end[job] = (np.maximum(opens[instance.modes.group[own]], ready) + table[own]).min()
    return float(end.max())


def _least_load(base: Floats, factor: Floats, upper: float, budget: Budget) -> float:
    """A Lagrangian bound, in which each job pays a reward and any number of machines may run it.

    Every schedule collects each reward once. So a makespan is ruled out if the machines, each
    taking the jobs that suit it best, cannot collect that much.
    """
    jobs = np.argsort(base, axis=1)[:, : np.isfinite(base).sum(axis=1).max()]
    sizes, machines = np.take_along_axis(base, jobs, axis=1), np.arange(len(base))
    typical = base.min(axis=0) * factor[:, : -(-base.shape[1] // len(base))].mean()
    reward, best = typical, 0.0
    for step in range(_SUBGRADIENT_STEPS):
        profit, taken = _best_profits(
            np.where(np.isfinite(sizes), reward[jobs], -np.inf), sizes, factor
        )
        low, high = 0.0, upper
        while high - low > 1e-4 * upper:
            middle = (low + high) / 2
            most = (profit + middle * _LOAD_PRICES[:, None]).min(axis=1).max(axis=1).sum()
            low, high = (middle, high) if most < _ROUNDING * reward.sum() else (low, middle)
        best = max(best, low)
        if not budget.left:
            break
        collected = profit + high * _LOAD_PRICES[:, None]
        count = collected.min(axis=1).argmax(axis=1)
        price, runs = collected[machines, :, count].argmin(axis=1), np.zeros(len(reward))
        for k in reversed(range(jobs.shape[1])):
            takes = (count > 0) & taken[k, machines, price, count - 1]
            np.add.at(runs, jobs[takes, k], 1.0)
            count = count - takes
        change = np.clip(1 - runs, -2.0, 1.0) * 0.08 * 0.95**step
        reward = reward * np.exp(change - change.mean())
    return best


def _best_profits(reward: Floats, sizes: Floats, factor: Floats) -> tuple[Floats, np.ndarray]:
    """(machines, load prices, counts): the most reward, less the priced load, from that many jobs.

    Each machine's jobs come shortest first. Also returns where taking each job was the better way.
    """
    profit = np.full((len(sizes), len(_LOAD_PRICES), factor.shape[1] + 1), -np.inf)
    profit[..., 0] = 0.0
    rates = _LOAD_PRICES[:, None] * factor[:, None, :]
    taken = np.empty((sizes.shape[1], *rates.shape), bool)
    sizes = np.where(np.isfinite(sizes), sizes, 0.0)
    for k in range(sizes.shape[1]):
        with_job = profit[..., :-1] + reward[:, k, None, None] - sizes[:, k, None, None] * rates
        taken[k] = with_job > profit[..., 1:]
        np.maximum(profit[..., 1:], with_job, out=profit[..., 1:])
    return profit, taken
