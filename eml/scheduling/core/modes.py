"""Tabulate the model: one batched prediction gives every job's ways to run."""

import math

import numpy as np
import pandas as pd

from eml.errors import EmlError
from eml.predictors.arrays import Bools, Floats, Ints
from eml.scheduling.core.instance import NEVER, Instance, Modes
from eml.scheduling.jobs import numbers
from eml.scheduling.problem import Problem
from eml.scheduling.units import LONGEST_HORIZON, Unit, amount_unit, tick_for

MOST_MODES = 2_000_000
_ROWS_FOR_RANGES = 50_000  # ranges are sampled to keep the table near this size
_SAMPLED_SETTINGS = 128  # a job's settings, where a table is only the search's guide
_PRUNING_PASSES = 60


def tabulate(problem: Problem, resolution: float | None = None) -> Instance:
    """The problem in whole numbers. Durations and demands round up, limits round down."""
    groups = _groups(problem)
    job, kind, setting, sampled = _combinations(problem, len(groups))
    chosen = {c.name: c.values[setting[:, k]] for k, c in enumerate(problem.choices)}
    rows = problem.rows(job, kind, chosen)
    usable = _usable(problem, rows, job)
    job, kind, setting, rows = job[usable], kind[usable], setting[usable], rows[usable]

    predicted = problem.predict(rows.assign(**_typical_context(problem, job)))
    tick = _tick(problem, job, predicted, resolution)
    demand, demand_units = _amounts(problem, rows, list(problem.capacity))
    rate, rate_units = _amounts(problem, rows, list(problem.budget))
    capacities = zip(demand_units, problem.capacity.values(), demand.T, strict=True)
    budgets = zip(rate_units, problem.budget.values(), strict=True)
    # A capacity above all the demands together is no limit, and would only risk an overflow.
    capacity = [u.down(min(c, u.step * (int(d.sum()) + 1))) for u, c, d in capacities]
    budget = [u.down(min(limit / tick.step, u.step * NEVER)) for u, limit in budgets]
    penalty = _penalties(problem, rows, tick)
    modes = Modes(job, kind, setting, problem.ticks(predicted, tick), demand, rate, penalty)
    modes = modes._replace(demand=np.minimum(demand, np.array(capacity, np.int64)))
    instance = Instance(
        problem,
        _on_groups(problem, modes, groups),
        groups,
        tick,
        origin=int(tick.up(problem.jobs.release).min()),
        capacity=np.array(capacity, np.int64),
        budget=np.array(budget, np.int64),
        demand_units=demand_units,
        rate_units=rate_units,
        sampled=sampled,
    )
    _check_budgets(instance)
    return instance


def prune(instance: Instance) -> Instance:
    """Drop each mode that another on the same machines matches in time and in every resource."""
    if instance.problem.derived or instance.sampled:
        return instance
    modes = instance.modes
    costs = np.column_stack([modes.duration, modes.demand, modes.spend, modes.penalty])
    order = np.lexsort((*costs.T[::-1], modes.group, modes.job))
    costs, family = costs[order], (modes.job * (len(instance.groups) + 1) + modes.group)[order]
    # In this order a mode can be beaten only by one before it.
    alive, lag = np.arange(len(order)), 1
    for _ in range(_PRUNING_PASSES):
        rivals = family[alive[lag:]] == family[alive[:-lag]]
        if not rivals.any():
            break
        beaten = rivals & (costs[alive[:-lag]] <= costs[alive[lag:]]).all(axis=1)
        alive = np.delete(alive, np.flatnonzero(beaten) + lag)
        lag = 1 if beaten.any() else lag + 1
    return instance.with_modes(modes.take(np.sort(order[alive])))


def _groups(problem: Problem) -> tuple[Ints, ...]:
    """Interchangeable machines. Where neighbours matter to the model, each stands alone."""
    if problem.machines is None:
        return ()
    kind = problem.machines.kind
    alike = [np.flatnonzero(kind == k)[: len(problem.jobs)] for k in range(kind.max() + 1)]
    if any(derived.quantity != "start" for derived in problem.derived):
        return tuple(np.concatenate(alike)[:, None])
    return tuple(alike)


def _combinations(problem: Problem, n_groups: int) -> tuple[Ints, Ints, Ints, bool]:
    """Every job on every kind of machine with every setting, and whether ranges were thinned."""
    n_kinds = 1 if problem.machines is None else len(problem.machines.attributes)
    listed = math.prod(len(c.values) for c in problem.choices if c.step is None)
    ranges = [len(c.values) for c in problem.choices if c.step is not None]
    room = _ROWS_FOR_RANGES / (len(problem.jobs) * n_kinds * listed)
    sampled = bool(ranges) and math.prod(ranges) > (min(room, 16) if problem.derived else room)
    points = max(3, int(min(room, _SAMPLED_SETTINGS) ** (1 / max(len(ranges), 1))))
    axes = [
        np.unique(np.linspace(0, len(c.values) - 1, points).round().astype(int))
        if sampled and c.step is not None
        else np.arange(len(c.values))
        for c in problem.choices
    ]
    size = len(problem.jobs) * max(n_groups, 1) * math.prod(map(len, axes))
    if size > MOST_MODES:
        raise EmlError(
            f"The jobs, machines and choices combine in {size:,} ways, and the limit is "
            f"{MOST_MODES:,}. List fewer values for the choices, or schedule fewer jobs at once."
        )
    grid = np.meshgrid(np.arange(len(problem.jobs)), np.arange(n_kinds), *axes, indexing="ij")
    table = np.column_stack([axis.ravel() for axis in grid])
    return table[:, 0], table[:, 1], table[:, 2:], sampled


def _usable(problem: Problem, rows: pd.DataFrame, job: Ints) -> Bools:
    """The rows that the log supports and that fit the capacities. Each job must keep one."""
    needed = [name for name in problem.followers if name in problem.columns]
    usable = rows[needed].notna().all(axis=1).to_numpy().copy()
    for lost in np.setdiff1d(job, job[usable]):
        raise EmlError(
            f"The log does not show what {', '.join(needed)} would be for job "
            f"{problem.jobs.names[lost]} under these choices. Choose values seen together."
        )
    for name, limit in problem.capacity.items():
        owner, demand = job[usable], numbers(rows[usable], name, least=0)
        for lost in np.setdiff1d(owner, owner[demand <= limit]):
            raise EmlError(
                f"Job {problem.jobs.names[lost]} needs {demand[owner == lost].min():g} of "
                f"{name!r}, but the capacity is {limit:g}. Raise the capacity or leave the job out."
            )
        usable[usable] = demand <= limit
    return usable


def _typical_context(problem: Problem, job: Ints) -> dict[str, Floats]:
    """A plausible value of each input that the schedule will set."""
    jobs = problem.jobs
    count = 1 if problem.machines is None else min(len(problem.machines.names), len(jobs))
    context = {}
    for derived in problem.derived:
        if derived.attribute is not None:
            values = np.full(len(job), numbers(jobs.table, derived.attribute).sum() / count)
        elif derived.quantity == "position":
            values = np.full(len(job), (len(jobs) // count + 1) // 2, float)
        else:
            values = jobs.release[job]
        context[derived.name] = values
    return context


def _tick(problem: Problem, job: Ints, predicted: Floats, resolution: float | None) -> Unit:
    jobs = problem.jobs
    starts = np.searchsorted(job, np.arange(len(jobs)))
    horizon = np.ptp(jobs.release) + np.maximum.reduceat(predicted, starts).sum()
    due = jobs.due[jobs.due < jobs.release.max() + horizon]
    dates = np.concatenate([jobs.release, due if problem.objective == "tardiness" else []])
    if problem.is_continuous:
        # Durations off the table will not be round, even if these happen to be.
        predicted = np.append(predicted, predicted.mean() * np.pi / 3)
    if resolution is not None or jobs.calendar is None:
        return tick_for(predicted, dates, horizon, resolution)
    seconds = jobs.calendar.seconds  # dates are round in seconds, but seldom in hours or days
    in_seconds = tick_for(predicted * seconds, dates * seconds, horizon * seconds, None)
    return Unit(in_seconds.step / seconds)


def _penalties(problem: Problem, rows: pd.DataFrame, tick: Unit) -> Ints:
    if problem.penalty is None:
        return np.zeros(len(rows), np.int64)
    penalty = problem.penalty(rows)
    if not penalty.max() <= LONGEST_HORIZON * tick.step:
        raise EmlError(f"A penalty of {penalty.max():g} dwarfs the durations. Lower its strength.")
    return tick.up(penalty)


def _amounts(
    problem: Problem, rows: pd.DataFrame, names: list[str]
) -> tuple[Ints, tuple[Unit, ...]]:
    columns = [numbers(rows, name, least=0) for name in names]
    ranges = {choice.name: choice.values for choice in problem.choices if choice.step}
    units = tuple(amount_unit(ranges.get(n, c)) for n, c in zip(names, columns, strict=True))
    steps = [unit.up(column) for unit, column in zip(units, columns, strict=True)]
    return np.array(steps, np.int64).reshape(len(names), len(rows)).T.copy(), units


def _on_groups(problem: Problem, modes: Modes, groups: tuple[Ints, ...]) -> Modes:
    """Turn modes on kinds of machine into modes on each group of that kind."""
    if problem.machines is None:
        return modes
    kinds = problem.machines.kind[[group[0] for group in groups]]
    row, group = np.nonzero(modes.group[:, None] == kinds)
    return modes.take(row)._replace(group=group)


def _check_budgets(instance: Instance) -> None:
    if not instance.tabulated:
        return
    least = instance.least(instance.modes.spend).sum(axis=0)
    for k, (name, limit) in enumerate(instance.problem.budget.items()):
        if least[k] > instance.budget[k]:
            needed = least[k] * instance.rate_units[k].step * instance.tick.step
            raise EmlError(
                f"The jobs need at least {needed:.10g} of {name} × time, but the budget is "
                f"{limit:.10g}. Raise the budget or leave jobs out."
            )
