"""How long each running job will still take."""

from dataclasses import replace

import numpy as np
import pandas as pd

from eml.errors import EmlError
from eml.predictors.arrays import Floats, Ints
from eml.scheduling.problem import Problem
from eml.scheduling.rules import closed_before

_OVERRUN = 0.1  # of its time so far: what an overdue job still gets, where no spread is known


def with_remaining(problem: Problem) -> Problem:
    jobs, runtime = problem.jobs, problem.runtime
    if not len(running := np.flatnonzero(jobs.running)):
        return problem
    kind = np.array([_kind_of(problem, job) for job in running.tolist()])
    chosen = {c.name: c.values[c.pinned[running]] for c in problem.choices if c.pinned is not None}
    rows = problem.typical(problem.rows(running, kind, chosen))
    elapsed, notes = _worked(problem, running, kind), problem.notes
    if runtime is not None and runtime.source is not None:
        left = runtime.source.remaining_at(runtime.encoded(rows, [])[0], elapsed)
    else:
        left = problem.predict(rows) - elapsed
        if overdue := int((left <= 0).sum()):
            notes += (
                f"{overdue} running job(s) should have ended by now. Each is given a further "
                f"{_OVERRUN:.0%} of the time that it has run.",
            )
        left = np.where(left > 0, left, _OVERRUN * elapsed)
    remaining = np.full(len(jobs), np.nan)
    remaining[running] = left
    return replace(problem, remaining=remaining, notes=notes)


def _kind_of(problem: Problem, job: int) -> int:
    """Nothing about a running job is open to choice."""
    mode, machines = problem.first_mode[job], problem.machines
    unknown = [c.name for c in problem.choices if c.pinned is None or c.pinned[job] < 0]
    unknown += ["mode"] * int(problem.first_mode[job + 1] - mode > 1)
    kinds = np.zeros(1, np.int64)
    if machines is not None:
        allowed = None if problem.allowed is None else problem.allowed[mode]
        kinds = machines.kind if allowed is None else machines.kind[list(allowed)]
    if unknown := ["machine"] * int(np.ptp(kinds) > 0) + unknown:
        raise EmlError(
            f"Job {problem.jobs.names[job]} is running, so its {unknown[0]!r} is settled. Fill "
            "that in among the jobs."
        )
    return int(kinds[0])


def _worked(problem: Problem, running: Ints, kind: Ints) -> Floats:
    started, now = problem.jobs.started[running], problem.jobs.release[running]
    elapsed = now - started
    if problem.resumable and problem.closed is not None:
        for own_kind, own in pd.Series(kind).groupby(kind).indices.items():
            windows = problem.closed.windows(own_kind, now.max())
            elapsed[own] -= closed_before(now[own], *windows) - closed_before(
                started[own], *windows
            )
    return elapsed
