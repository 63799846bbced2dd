"""Recheck a finished schedule from its table alone, with durations from the model's `predict`.

Nothing here is shared with the solvers: no modes, no ticks, no encodings.
"""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from eml.predictors.arrays import Floats
from eml.scheduling.jobs import numbers
from eml.scheduling.problem import RESERVED, Problem


def violations(problem: Problem, table: pd.DataFrame, resolution: float) -> list[str]:
    """Every rule that the schedule breaks. Durations may be rounded up to `resolution`."""
    if faults := list(_misnamed(problem, table)):
        return faults
    table = table.set_index("job").loc[problem.jobs.names].reset_index()
    start, end = table["start"].to_numpy(float), table["end"].to_numpy(float)
    if not np.isfinite(end - start).all():
        return ["A job has no start or no end."]
    rows = model_rows(problem, table)
    return [
        *_wrong_durations(problem, rows, start, end, resolution),
        *_early_starts(problem, start, end),
        *_double_bookings(table),
        *_overuse(problem, rows, start, end),
    ]


def model_rows(problem: Problem, table: pd.DataFrame) -> pd.DataFrame:
    """What the model is asked about each job of a schedule that is in the jobs' order."""
    kind = np.zeros(len(table), int)
    if problem.machines is not None:
        kinds = dict(zip(problem.machines.names, problem.machines.kind, strict=True))
        kind = np.array([kinds[machine] for machine in table["machine"]])
    chosen = {choice.name: table[choice.name].to_numpy() for choice in problem.choices}
    rows = problem.rows(np.arange(len(table)), kind, chosen)
    machine = pd.factorize(table["machine"])[0]
    for rule in problem.derived:
        if rule.attribute is not None:
            amount = numbers(problem.jobs.table, rule.attribute)
            rows[rule.name] = np.bincount(machine, amount)[machine]
        elif rule.quantity == "position":
            rows[rule.name] = table["start"].groupby(machine).rank(method="first").astype(int)
        else:
            rows[rule.name] = table["start"].to_numpy(float)
    return rows


def _misnamed(problem: Problem, table: pd.DataFrame) -> Iterator[str]:
    needed = [*RESERVED, *(choice.name for choice in problem.choices)]
    if missing := [name for name in needed if name not in table]:
        yield f"The schedule has no column {missing[0]!r}."
        return
    if len(table) != len(problem.jobs) or set(table["job"]) != set(problem.jobs.names):
        yield "The schedule does not hold each job exactly once."
    if problem.machines is not None and not set(table["machine"]) <= set(problem.machines.names):
        yield "The schedule uses a machine that does not exist."
    for choice in problem.choices:
        if not table[choice.name].isin(choice.values).all():
            yield f"The schedule has a value of {choice.name!r} that is not allowed."


def _wrong_durations(
    problem: Problem, rows: pd.DataFrame, start: Floats, end: Floats, resolution: float
) -> Iterator[str]:
    predicted = np.maximum(problem.predict(rows), 0.0)
    precision = 0.0 if problem.runtime is None else problem.runtime.predictor.precision
    noise = 64 * precision * predicted.max() + 1e-10 * predicted + 4 * np.spacing(np.abs(end))
    extra = end - start - predicted
    vanished = (end <= start) & (problem.runtime is not None)
    for job in np.flatnonzero((extra < -noise) | (extra > resolution + noise) | vanished):
        name, given = problem.jobs.names[job], end[job] - start[job]
        yield f"Job {name} is given {given:.9g}, but lasts {predicted[job]:.9g}."


def _early_starts(problem: Problem, start: Floats, end: Floats) -> Iterator[str]:
    jobs = problem.jobs
    for job in np.flatnonzero(start < jobs.release - 1e-12 * np.abs(start)).tolist():
        yield f"Job {jobs.names[job]} starts before its release."
    for job, waits in enumerate(jobs.after):
        for earlier in waits:
            if start[job] < end[earlier]:
                yield f"Job {jobs.names[job]} starts before job {jobs.names[earlier]} ends."


def _double_bookings(table: pd.DataFrame) -> Iterator[str]:
    ordered = table.sort_values(["start", "end"])
    previous = ordered.groupby("machine", sort=False)["end"].shift()
    for job, machine in ordered.loc[ordered["start"] < previous, ["job", "machine"]].to_numpy():
        yield f"Job {job} starts while machine {machine} is busy."


def usage(start: Floats, end: Floats, demand: Floats) -> tuple[Floats, Floats]:
    """The times at which a resource's use changes, and the use from each one on."""
    times, at = np.unique(np.concatenate([start, end]), return_inverse=True)
    return times, np.cumsum(np.bincount(at, np.concatenate([demand, -demand])))


def _overuse(problem: Problem, rows: pd.DataFrame, start: Floats, end: Floats) -> Iterator[str]:
    for name, limit in problem.capacity.items():
        times, used = usage(start, end, rows[name].to_numpy(float))
        if not used.max() <= limit * (1 + 1e-9):
            when = times[used.argmax()]
            yield f"{used.max():g} of {name!r} are in use at {when:g}, over {limit:g}."
    for name, limit in problem.budget.items():
        rate = rows[name].to_numpy(float)
        if not (spent := rate @ (end - start)) <= limit * (1 + 1e-9) + rate @ np.spacing(abs(end)):
            yield f"{spent:g} of {name} × time are spent, over the budget of {limit:g}."
