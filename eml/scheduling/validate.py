"""Recheck a finished schedule from its table alone, with durations from the model's `predict`.

Nothing here is shared with the solvers: no tabulated modes, no ticks, no encodings.
"""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from eml.predictors.arrays import Bools, Floats
from eml.scheduling.jobs import numbers
from eml.scheduling.problem import RESERVED, Problem
from eml.scheduling.timeline import Timeline, later
from eml.scheduling.units import FIT_TOLERANCE, allowance
from eml.scheduling.ways import as_text, same_values

_WORK_TOLERANCE = 1e-8  # of a job's work, where its pace changes as it runs


def violations(problem: Problem, table: pd.DataFrame, resolution: float) -> list[str]:
    """Every rule that the schedule breaks. Durations may be rounded up to `resolution`."""
    if faults := list(_misnamed(problem, table)):
        return faults
    in_order = np.argsort(problem.jobs.index.get_indexer(table["job"]))
    table = table.iloc[in_order].reset_index(drop=True)
    if not np.isfinite(table["end"].to_numpy(float) - table["start"].to_numpy(float)).all():
        return ["A job has no start or no end."]
    line = Timeline(problem, table, resolution)
    if faults := list(_misplaced(line)):
        return faults
    checks = (
        _wrong_durations,
        _wrong_times,
        _broken_precedences,
        _double_bookings,
        _work_while_closed,
        _short_changeovers,
        _overuse,
        _overspending,
    )
    return [fault for check in checks for fault in check(line)]


def measures(problem: Problem, table: pd.DataFrame, resolution: float) -> dict[str, float]:
    """Each term of an objective that the problem can have, for a table in the jobs' order."""
    return Timeline(problem, table, resolution).measures


def usage(start: Floats, end: Floats, demand: Floats) -> tuple[Floats, Floats]:
    """The times at which a resource's use changes, and the use from each one on."""
    times, at = np.unique(np.concatenate([start, end]), return_inverse=True)
    return times, np.cumsum(np.bincount(at, np.concatenate([demand, -demand])))


def _misnamed(problem: Problem, table: pd.DataFrame) -> Iterator[str]:
    needed = [*RESERVED, *(choice.name for choice in problem.choices)]
    needed += [] if problem.modes is None else ["mode"]
    if missing := [name for name in needed if name not in table]:
        yield f"The schedule has no column {missing[0]!r}."
        return
    job = problem.jobs.index.get_indexer(table["job"])
    if not np.array_equal(np.sort(job), np.arange(len(problem.jobs))):
        yield "The schedule does not hold each job exactly once."
        return
    if problem.machines is not None and not table["machine"].isin(problem.machines.names).all():
        yield "The schedule uses a machine that does not exist."
    for choice in problem.choices:
        value = pd.Index(choice.values).get_indexer(table[choice.name])
        own = np.full(len(job), -1) if choice.pinned is None else choice.pinned[job]
        offered = (value >= 0) & (True if choice.offered is None else choice.offered[value])
        for name in table["job"][~np.where(own < 0, offered, value == own)]:
            yield f"Job {name} has a value of {choice.name!r} that is not allowed."
    if (modes := problem.modes) is not None:
        known = pd.MultiIndex.from_arrays([modes.job, modes.number])
        for name in table["job"][~pd.MultiIndex.from_arrays([job, table["mode"]]).isin(known)]:
            yield f"Job {name} has a mode that is not allowed."


def _named(line: Timeline, wrong: Bools) -> Iterator[tuple[int, object]]:
    return ((job, line.problem.jobs.names[job]) for job in np.flatnonzero(wrong).tolist())


def _misplaced(line: Timeline) -> Iterator[str]:
    problem, machines = line.problem, line.problem.machines
    if machines is not None:
        barred = np.zeros(len(line.mode), bool)
        if problem.allowed is not None:
            places = zip(line.machine.tolist(), line.mode.tolist(), strict=True)
            barred |= [not _may_use(problem.allowed[mode], on) for on, mode in places]
        for name, labels in machines.labels.items():
            own = as_text(problem.table[name]).to_numpy()[line.mode]
            barred |= pd.notna(own) & (own != as_text(pd.Series(labels)).to_numpy()[line.kind])
        for name, sizes in machines.room.items():
            need = numbers(line.rows, name, blank=0.0)
            barred |= need > sizes[line.kind] * allowance(1.0, need)
        for job, who in _named(line, barred):
            yield f"Job {who} may not run on machine {machines.names[line.machine[job]]}."
    for name in problem.followers if problem.runtime is not None else ():
        assert problem.runtime is not None
        own, logged = line.rows[name], problem.runtime.following(name, line.rows)
        unknown = own.isna().to_numpy() & (name in problem.columns)
        for _, who in _named(line, unknown | (logged.notna() & ~same_values(own, logged))):
            yield f"Job {who} is run in a way that the log does not show with its {name!r}."


def _may_use(allowed: tuple[int, ...] | None, machine: int) -> bool:
    return allowed is None or machine in allowed


def _wrong_durations(line: Timeline) -> Iterator[str]:
    problem, worked, resolution = line.problem, line.worked, line.resolution
    predicted = np.maximum(problem.predict(line.inputs), 0.0)
    precision = 0.0 if problem.runtime is None else problem.runtime.predictor.precision
    noise = 64 * precision * predicted.max() + 1e-10 * predicted + line.noise
    extra = worked - predicted
    wrong = (extra < -noise) | (extra > resolution + noise)
    if "beside" in problem.rules:
        done, last_step = line.progress
        slack = _WORK_TOLERANCE + 64 * precision + line.noise / np.maximum(worked, 1e-300)
        paced = ~problem.jobs.running
        wrong &= ~paced
        for job, who in _named(line, paced & ((done < 1 - slack) | (done - last_step > 1 + slack))):
            yield f"Job {who} does {done[job]:.4%} of its work in its time, beside its neighbours."
    wrong |= (worked <= 0) & problem.has_no_milestones
    for job, who in _named(line, wrong):
        yield f"Job {who} is given {worked[job]:.9g}, but lasts {predicted[job]:.9g}."


def _wrong_times(line: Timeline) -> Iterator[str]:
    jobs, shown = line.problem.jobs, line.table["start"].to_numpy(float)
    moved = later(shown, jobs.started) | later(jobs.started, shown)
    for _, who in _named(line, jobs.running & moved):
        yield f"Job {who} is running, but is given another start."
    for job, who in _named(line, later(jobs.release, line.start)):
        past = jobs.now is not None and line.start[job] < jobs.now
        yield f"Job {who} starts {'in the past' if past else 'before its release'}."
    for _, who in _named(line, later(line.end, jobs.deadline)):
        yield f"Job {who} ends after its deadline."


def _broken_precedences(line: Timeline) -> Iterator[str]:
    jobs = line.problem.jobs
    earlier, waiting = jobs.precedences.T
    for k in np.flatnonzero(later(line.end[earlier] + jobs.lag, line.start[waiting])):
        when = f"less than {jobs.lag[k]:g} after" if jobs.lag[k] else "before"
        yield f"Job {jobs.names[waiting[k]]} starts {when} job {jobs.names[earlier[k]]} ends."


def _overlapping(line: Timeline, group: pd.Series) -> Bools:
    """The jobs that start while an earlier one of their group runs. Blank is no group."""
    order = np.lexsort((line.end, line.start))
    own = group.iloc[order].reset_index(drop=True)
    busy = pd.Series(line.end[order]).groupby(own).cummax().groupby(own).shift()
    return (line.start[order] < busy.to_numpy())[np.argsort(order)]


def _double_bookings(line: Timeline) -> Iterator[str]:
    problem = line.problem
    if "shared" not in problem.rules:
        for job, who in _named(line, _overlapping(line, pd.Series(line.machine))):
            yield f"Job {who} starts while machine {line.table['machine'][job]} is busy."
    for name in problem.exclusive:
        holder = as_text(line.rows[name]).where(line.end > line.start)
        for job, who in _named(line, _overlapping(line, holder)):
            yield f"Job {who} starts while {name} {holder[job]} is busy."


def _work_while_closed(line: Timeline) -> Iterator[str]:
    if line.problem.closed is None:
        return
    if not line.problem.resumable:
        shut = line.end - line.start - line.open_time(line.kind, line.start, line.end)
        for _, who in _named(line, shut > line.noise):
            yield f"Job {who} overlaps a closed time."
        return
    lasts, half = line.end > line.start, line.resolution / 2
    for moment, verb in ((line.start + half, "starts"), (line.end - half, "ends")):
        is_shut = line.open_time(line.kind, moment - half / 2, moment + half / 2) < half / 2
        for _, who in _named(line, lasts & is_shut):
            yield f"Job {who} {verb} in a closed time."


def _short_changeovers(line: Timeline) -> Iterator[str]:
    if line.problem.setup is None:
        return
    before = np.maximum(line.previous, 0)
    gap = line.open_time(line.kind, line.end[before], line.start)
    for job, who in _named(line, (line.changeover > 0) & (gap < line.changeover - line.noise)):
        yield (
            f"Job {who} starts {max(gap[job], 0):g} of open time after job "
            f"{line.problem.jobs.names[before[job]]}, but the changeover takes "
            f"{line.changeover[job]:g}."
        )


def _overuse(line: Timeline) -> Iterator[str]:
    problem, machines = line.problem, line.problem.machines
    everyone = np.arange(len(line.start))
    pools = [(name, everyone, limit, "") for name, limit in problem.capacity.items()]
    if machines is not None and machines.capacity:
        for machine, jobs in line.on_machines.items():
            kind, where = machines.kind[machine], f" on machine {machines.names[machine]}"
            pools += [(n, jobs, sizes[kind], where) for n, sizes in machines.capacity.items()]
    demands = {name: line.rows[name].to_numpy(float) for name in {pool[0] for pool in pools}}
    for name, jobs, limit, where in pools:
        demand = demands[name][jobs]
        times, used = usage(line.start[jobs], line.end[jobs], demand)
        if not used.max() <= allowance(limit, demand):
            when = times[used.argmax()]
            yield f"{used.max():.12g} of {name!r} are in use{where} at {when:g}, over {limit:.12g}."


def _overspending(line: Timeline) -> Iterator[str]:
    problem = line.problem
    for name, limit in problem.budget.items():
        rate = line.rows[name].to_numpy(float)
        if not (spent := rate @ line.worked) <= limit * (1 + FIT_TOLERANCE) + rate @ line.noise:
            yield f"{spent:g} of {name} × time are spent, over the budget of {limit:g}."
    for name, limit in problem.total.items():
        amount = line.rows[name].to_numpy(float)
        if not amount.sum() <= allowance(limit, amount):
            yield f"{name!r} sums to {amount.sum():.12g}, over the total of {limit:.12g}."
    for name, limit in problem.limits.items():
        if not (value := line.measures[name]) <= limit + 1e-7 * abs(limit):
            yield f"The schedule's {name} is {value:.9g}, over the limit of {limit:.9g}."
