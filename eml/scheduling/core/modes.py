"""Tabulate the model: one batched prediction gives every job's ways to run."""

import math

import numpy as np
import pandas as pd

from eml.errors import EmlError
from eml.predictors.arrays import Bools, Floats, Ints
from eml.scheduling import ways
from eml.scheduling.core.closures import check_open_long_enough, closed_times
from eml.scheduling.core.instance import Instance, Modes, cost_unit
from eml.scheduling.jobs import numbers
from eml.scheduling.objectives import TERMS
from eml.scheduling.problem import NoSchedule, Problem
from eml.scheduling.rules import ranks
from eml.scheduling.units import FIT_TOLERANCE, LONGEST_HORIZON, Gauge, Unit, allowance, tick_for

_ROWS_FOR_RANGES = 50_000  # ranges are sampled to keep the table near this size
_SAMPLED_SETTINGS = 128  # of a job, at most
_SETTINGS_IN_CONTEXT = 16  # of a job, beyond which a range is sampled if the schedule sets inputs
_PRUNING_PASSES = 60
# Under these, a job is affected by which of several like machines it shares with which jobs.
_MACHINES_APART = {"position", "machine_total", "previous", "beside", "setup", "shared", "custom"}


def tabulate(problem: Problem, resolution: float | None = None) -> Instance:
    """The problem in whole numbers. Durations round up, deadlines down."""
    axes, sampled = _axes(problem)
    listed = ways.ways_of(problem, axes)
    predicted = problem.predict(problem.typical(listed.rows))
    serial = _serial_time(problem, listed.job, predicted)
    tick = _tick(problem, predicted, serial, resolution)
    origin, groups = int(tick.up(problem.jobs.release).min()), _groups(problem)
    gauges = tuple(_gauge(problem, listed.rows, name, sampled) for name in problem.capacity)
    modes = _modes_of(problem, listed, predicted, tick, gauges)
    instance = Instance(
        problem,
        _on_groups(problem, modes, groups),
        groups,
        tick,
        origin=origin,
        gauges=gauges,
        budget=_budgets(problem, modes, tick),
        closed=closed_times(problem, tick, origin, serial),
        changeover=tick.up(np.zeros((0, 0, 0)) if problem.setup is None else problem.setup.tables),
        sampled=sampled,
    )
    _check_budgets(instance)
    check_open_long_enough(instance)
    return instance


def at_settings(instance: Instance, modes: Modes, setting: Ints) -> Modes:
    """The modes with other values of the ranges. One that would not be allowed stays as it is."""
    problem, moved = instance.problem, modes._replace(setting=setting)
    rows = instance.rows(moved)
    allowed = _fit(problem, rows, instance.kinds[modes.group])
    for k, choice in enumerate(problem.choices):
        same = setting[:, k] == modes.setting[:, k]
        allowed &= same | (True if choice.pinned is None else choice.pinned[modes.job] < 0)
        allowed &= same | (True if choice.offered is None else choice.offered[setting[:, k]])
    if not allowed.all():
        moved = moved._replace(setting=np.where(allowed[:, None], setting, modes.setting))
        rows = instance.rows(moved)
    listed = ways.Ways(modes.job, modes.entry, modes.group, moved.setting, rows)
    predicted = problem.predict(problem.typical(rows))
    changed = _modes_of(problem, listed, predicted, instance.tick, instance.gauges)
    return changed._replace(held=modes.held)


def _fit(problem: Problem, rows: pd.DataFrame, kind: Ints) -> Bools:
    """The rows for which the log can speak, and that fit the capacities and their machine."""
    needed = [name for name in problem.followers if name in problem.columns]
    fits, machines = rows[needed].notna().all(axis=1).to_numpy(copy=True), problem.machines
    own = {} if machines is None else {**machines.room, **machines.capacity}
    limits: list[tuple[str, Floats | float]] = [(name, own[name][kind]) for name in own]
    for name, most in [*problem.capacity.items(), *limits]:
        amounts = numbers(rows, name, blank=0.0)
        fits &= (amounts >= 0) & (amounts <= most)
    return fits


def prune(instance: Instance) -> Instance:
    """Drop each mode that another on the same machines matches in time and in every resource."""
    exact_modes_matter = instance.rules & {"custom", "earlier_plan"}
    if not instance.tabulated or exact_modes_matter or "modes" not in instance.rules:
        return instance
    return instance.with_modes(unbeaten(instance.modes))


def unbeaten(modes: Modes) -> Modes:
    uses = [modes.duration, modes.demand, modes.room, modes.spend, modes.expense, modes.penalty]
    costs = np.column_stack(uses)
    costs = costs[:, np.ptp(costs, axis=0) > 0]
    family = np.column_stack([modes.job, modes.group, modes.held])
    order = np.lexsort((*costs.T[::-1], *family.T[::-1]))
    costs = costs[order]
    family = np.cumsum(np.append(0, np.diff(family[order], axis=0).any(axis=1)))
    # In this order a mode can be beaten only by one before it.
    alive, lag = np.arange(len(order)), 1
    for _ in range(_PRUNING_PASSES):
        rivals = family[alive[lag:]] == family[alive[:-lag]]
        if not rivals.any():
            break
        beaten = rivals & (costs[alive[:-lag]] <= costs[alive[lag:]]).all(axis=1)
        alive = np.delete(alive, np.flatnonzero(beaten) + lag)
        lag = 1 if beaten.any() else lag + 1
    return modes.take(np.sort(order[alive]))


def _axes(problem: Problem) -> tuple[list[Ints], bool]:
    """The values of each choice to tabulate, and whether ranges were thinned."""
    if not (ranges := [len(c.values) for c in problem.choices if c.step is not None]):
        return [np.arange(len(c.values)) for c in problem.choices], False
    listed = math.prod(len(c.values) for c in problem.choices if c.step is None)
    room = _ROWS_FOR_RANGES / (ways.count(problem) * listed)
    sampled = math.prod(ranges) > (min(room, _SETTINGS_IN_CONTEXT) if problem.derived else room)
    points = max(3, int(min(room, _SAMPLED_SETTINGS) ** (1 / len(ranges))))
    axes = [
        np.unique(np.linspace(0, len(c.values) - 1, points).round().astype(int))
        if sampled and c.step is not None
        else np.arange(len(c.values))
        for c in problem.choices
    ]
    return axes, sampled


def _modes_of(
    problem: Problem, listed: ways.Ways, predicted: Floats, tick: Unit, gauges: tuple[Gauge, ...]
) -> Modes:
    """A mode for each way, with its kind of machine as the group."""
    rows, duration = listed.rows, problem.ticks(predicted, tick)
    lasts = (duration > 0)[:, None]  # a job of no length holds nothing
    demand = _columns(rows, list(problem.capacity))
    steps = [gauge.steps(amounts) for gauge, amounts in zip(gauges, demand.T, strict=True)]
    rate, amount = _columns(rows, list(problem.budget)), _columns(rows, list(problem.total))
    own = [] if problem.machines is None else list(problem.machines.capacity)
    return Modes(
        job=listed.job,
        group=listed.kind,
        entry=listed.mode,
        setting=listed.setting,
        duration=duration,
        demand=lasts * np.array(steps, np.int64).reshape(demand.T.shape).T,
        room=lasts * _columns(rows, own),
        held=np.where(lasts, ways.held(problem, rows), -1),
        rate=np.hstack([rate, 0 * amount]),
        amount=np.hstack([0 * rate, amount]),
        price=problem.cost_rate(rows),
        penalty=_penalties(problem, rows, tick),
    )


def _columns(rows: pd.DataFrame, names: list[str]) -> Floats:
    return np.array([numbers(rows, name, least=0) for name in names]).reshape(-1, len(rows)).T


def _gauge(problem: Problem, rows: pd.DataFrame, name: str, sampled: bool) -> Gauge:
    amounts = numbers(rows, name, least=0)
    for choice in problem.choices:
        if choice.name == name and sampled:
            amounts = np.concatenate([amounts, np.maximum(choice.values, 0)])
    others = sampled and name in (*problem.predicted, *problem.followers)
    return Gauge.of(amounts, problem.capacity[name], others)


def _budgets(problem: Problem, modes: Modes, tick: Unit) -> Floats:
    """Each with most of the tolerance. The rest is for the rounding of whoever adds them up."""
    budgets = [most * (1 + 0.9 * FIT_TOLERANCE) / tick.step for most in problem.budget.values()]
    for most, amounts in zip(problem.total.values(), modes.amount.T[len(budgets) :], strict=True):
        budgets.append(most + 0.9 * (allowance(most, amounts) - most))
    return np.array([max(budget, 1e-100) for budget in budgets], float)


def _groups(problem: Problem) -> tuple[Ints, ...]:
    """Interchangeable machines."""
    if problem.machines is None:
        return ()
    kind = problem.machines.kind
    most = None if problem.hint is not None or problem.constrain else len(problem.jobs)
    by_kind = np.split(np.argsort(kind, kind="stable"), np.cumsum(np.bincount(kind))[:-1])
    alike = [machines[:most] for machines in by_kind]
    return tuple(np.concatenate(alike)[:, None] if problem.rules & _MACHINES_APART else alike)


def _on_groups(problem: Problem, modes: Modes, groups: tuple[Ints, ...]) -> Modes:
    """Turn modes on kinds of machine into modes on each group of that kind."""
    if problem.machines is None or len(groups) == len(problem.machines.attributes):
        return modes
    sizes = np.bincount(problem.machines.kind[[group[0] for group in groups]])
    counts = sizes[modes.group]
    if counts.sum() > ways.MOST_WAYS:
        raise EmlError(
            f"The jobs, machines and choices combine in {counts.sum():,} ways, and the limit is "
            f"{ways.MOST_WAYS:,}. Schedule fewer jobs at once, or on fewer machines."
        )
    modes = modes.take(np.repeat(np.arange(len(counts)), counts))
    return modes._replace(group=(np.cumsum(sizes) - sizes)[modes.group] + ranks(counts))


def _serial_time(problem: Problem, job: Ints, predicted: Floats) -> float:
    """About the longest that the jobs could take one after another."""
    longest = np.maximum.reduceat(predicted, np.searchsorted(job, np.arange(len(problem.jobs))))
    changes = 0.0 if problem.setup is None else problem.setup.tables.max() * len(longest)
    return float(np.maximum(longest, 0).sum() + problem.jobs.lag.sum() + changes)


def _tick(problem: Problem, predicted: Floats, serial: float, resolution: float | None) -> Unit:
    jobs, terms = problem.jobs, [*problem.terms, *problem.limits]
    horizon = np.ptp(jobs.release) + serial
    dates = [jobs.deadline, *([jobs.due] if any(TERMS[t].uses_due_dates for t in terms) else [])]
    # Unless jobs must wait, or gain by waiting, the schedule ends before the later dates.
    if problem.closed is None and all(TERMS[name].is_regular for name in terms):
        dates = [times[times < jobs.release.max() + horizon] for times in dates]
    dates += [jobs.release, jobs.lag, jobs.since]
    dates += [] if problem.closed is None else [problem.closed.moments]
    dates += [] if problem.setup is None else [np.unique(problem.setup.tables)]
    moments = np.concatenate(dates)
    moments = moments[np.isfinite(moments)]
    if problem.is_continuous:
        # Durations off the table will not be round, even if these happen to be.
        predicted = np.append(predicted, predicted.mean() * np.pi / 3)
    if resolution is not None or jobs.calendar is None:
        return tick_for(predicted, moments, horizon, resolution)
    seconds = jobs.calendar.seconds  # dates are round in seconds, but seldom in hours or days
    in_seconds = tick_for(predicted * seconds, moments * seconds, horizon * seconds, None)
    return Unit(in_seconds.step / seconds)


def _penalties(problem: Problem, rows: pd.DataFrame, tick: Unit) -> Floats:
    if problem.penalty is None:
        return np.zeros(len(rows))
    penalty = problem.penalty(rows)
    if not penalty.max() <= LONGEST_HORIZON * tick.step:
        raise EmlError(f"A penalty of {penalty.max():g} dwarfs the durations. Lower its strength.")
    return np.asarray(tick.up(penalty) * (tick.step / cost_unit(problem, tick)), float)


def _check_budgets(instance: Instance) -> None:
    if not (instance.tabulated and len(instance.budget)):
        return
    problem, least = instance.problem, instance.least(instance.modes.spend).sum(axis=0)
    limits = [(f"{n} × time", "budget", instance.tick.step, m) for n, m in problem.budget.items()]
    limits += [(name, "total", 1.0, most) for name, most in problem.total.items()]
    for k in np.flatnonzero(least > instance.budget):
        amount, what, step, most = limits[k]
        raise NoSchedule(
            f"The jobs need at least {least[k] * step:.10g} of {amount}, but the {what} is "
            f"{most:.10g}. Raise the {what} or leave jobs out.",
            proven=True,
        )
