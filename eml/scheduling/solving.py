"""From a `Problem` to a checked `Schedule`."""

import itertools
import time
from collections.abc import Callable, Iterator
from typing import NamedTuple, get_args

import numpy as np
import pandas as pd

from eml.embedding.options import cores
from eml.errors import EmlError
from eml.scheduling.baseline import Baseline, find_baseline
from eml.scheduling.core.instance import Instance
from eml.scheduling.core.modes import prune, tabulate
from eml.scheduling.core.session import Session
from eml.scheduling.problem import Problem
from eml.scheduling.result import Schedule, table_of
from eml.scheduling.search import LOADING_SECONDS, Search, Solver
from eml.scheduling.validate import model_rows, violations

DEFAULT_TIME_LIMIT = 10.0
_UNNOTICED = 0.1  # seconds
_short_runs = itertools.count()


class Progress(NamedTuple):
    objective: float
    bound: float


def solve(
    problem: Problem,
    time_limit: float = DEFAULT_TIME_LIMIT,
    *,
    solver: Solver = "auto",
    threads: int | None = None,
    seed: int = 0,
    resolution: float | None = None,
    progress: Callable[[Progress], object] | None = None,
) -> Schedule:
    """The best schedule found in `time_limit` seconds, or by Ctrl-C. Any limit gives a schedule.

    solver: "auto" combines them all. "search" leaves out CP-SAT;
        "cpsat", "milp" (Pyomo and HiGHS) and "time-indexed" (HiGHS) each run alone from a
        constructed schedule.
    resolution: the step to which times are rounded up. By default it is chosen from the durations.
    progress: called now and then with the best objective and bound so far.
    """
    began = time.monotonic()
    check_settings(time_limit, solver, threads, seed)
    full = tabulate(problem, resolution)
    instance = prune(full)
    # Checking the best plan will take about as long as tabulating did.
    deadline = began + time_limit - min(time.monotonic() - began, 0.2 * time_limit)
    session = Session(instance, deadline, thread_count(threads), seed)
    # Loading would outlast a short run, and hold up a command's exit. A second run suggests more.
    session.loads_numba = session.left > LOADING_SECONDS or next(_short_runs) > 0
    if progress is not None:
        session.on_progress = lambda s: progress(Progress(full.value(s.cost), full.value(s.bound)))
    with session.listening():
        search = Search(session, solver)
        search.begin()
        baseline = _compared(full, session, time.monotonic() - began, time_limit)
        search.run()
        return checked(session, baseline, began)


def _compared(full: Instance, session: Session, spent: float, time_limit: float) -> Baseline | None:
    """The baseline takes about as long as the first plan did. It is left out if time is short."""
    if spent > max(session.deadline - time.monotonic(), _UNNOTICED):
        return None
    baseline = find_baseline(full, session, min(0.04 * time_limit, 1.0))
    if baseline is not None:
        session.offer(baseline.plan)
    return baseline


def check_settings(time_limit: float, solver: str, threads: int | None, seed: int) -> None:
    if not 0 <= time_limit < np.inf:
        raise EmlError(
            f"The time limit is {time_limit:g}. Give a finite number of seconds, 0 or more."
        )
    if solver not in get_args(Solver):
        raise EmlError(f"{solver!r} is not a solver. Use one of {', '.join(get_args(Solver))}.")
    if threads is not None and not 1 <= threads <= 256:
        raise EmlError(f"Give from 1 to 256 threads, not {threads}.")
    if not 0 <= seed < 2**31:
        raise EmlError(f"Give a seed from 0 to {2**31 - 1}, not {seed}.")


def thread_count(threads: int | None) -> int:
    return threads or min(cores(), 8)


def checked(session: Session, baseline: Baseline | None, began: float) -> Schedule:
    instance, problem, plan = session.instance, session.instance.problem, session.plan
    if plan is None or session.cost == np.inf:
        verdict = (
            "No schedule" if session.bound == np.inf else "No schedule found in the time given"
        )
        raise EmlError(f"{verdict} keeps within the budgets. Raise them or leave jobs out.")
    table = table_of(instance, plan)
    if faults := violations(problem, table, instance.tick.step):
        raise RuntimeError(f"The schedule failed its check, which is a fault in eml: {faults[0]}")
    objective = instance.objective(plan)
    gap = 0.0 if session.within(1e-12) else float(instance.tick.value(session.cost - session.bound))
    return Schedule(
        problem,
        table,
        status="optimal" if session.proven else "feasible",
        objective=objective,
        bound=objective - gap,
        resolution=instance.tick.step,
        seconds=time.monotonic() - began,
        interrupted=session.interrupted,
        baseline=None if baseline is None else baseline.scored(instance),
        notes=tuple(_notes(problem, table)),
    )


def _notes(problem: Problem, table: pd.DataFrame) -> Iterator[str]:
    """Where the schedule rests on predictions that deserve less trust."""
    calendar, busy = problem.jobs.calendar, (table["end"] - table["start"]).sum()
    if calendar and calendar.unit == "seconds" and busy < 0.02 * problem.jobs.release.max():
        yield (
            "The durations were taken as seconds, and are then very short beside the time between "
            "releases. If they are minutes or hours, say so (--unit)."
        )
    if problem.runtime is None:
        return
    yield from problem.runtime.notes
    rows = model_rows(problem, table)
    if vanished := int((problem.predict(rows) <= 0).sum()):
        yield (
            f"The model predicts no positive duration for {vanished} of the jobs as scheduled; "
            "each was given the shortest step of time."
        )
    for name, seen in problem.runtime.seen.items():
        if name in rows and rows[name].dtype.kind in "iuf":
            outside = int(((rows[name] < seen.low) | (rows[name] > seen.high)).sum())
            if outside:
                yield (
                    f"{name} lies outside the log's range ({seen.low:g} to {seen.high:g}) for "
                    f"{outside} of the jobs, so their durations are extrapolated."
                )
