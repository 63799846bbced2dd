"""A plan as an order to follow, whatever the jobs really take.

Each job waits for those from which it takes over its machine, its tools and its share of each
capacity. The limits then hold for any durations.
"""

import heapq
from collections import deque
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from eml.errors import EmlError
from eml.predictors.arrays import Floats, Ints
from eml.scheduling.running_order import RunningOrder
from eml.scheduling.timeline import Timeline
from eml.scheduling.ways import held

_OVERRUN = 4  # closed times are written out this many times the plan's length past its end


def in_order(line: Timeline) -> Ints:
    """The jobs by start, each behind those that it waits for."""
    return np.lexsort((np.argsort(line.problem.jobs.topological), line.end, line.start))


def turns_of(line: Timeline, order: Ints) -> list[set[int]]:
    """For each job, those that must end to make room for it."""
    problem, machines = line.problem, line.problem.machines
    turns: list[set[int]] = [set() for _ in order]
    ones = np.ones(len(order))
    pools = [(order, line.rows[n].to_numpy(float), most) for n, most in problem.capacity.items()]
    for tools in held(problem, line.rows).T:
        users = pd.Series(tools[order]).groupby(tools[order]).indices
        pools += [(order[places], ones, 1.0) for tool, places in users.items() if tool >= 0]
    if machines is not None:
        demands = {name: line.rows[name].to_numpy(float) for name in machines.capacity}
        for machine, places in pd.Series(order).groupby(line.machine[order]).indices.items():
            own = [
                (demands[n], most[machines.kind[machine]]) for n, most in machines.capacity.items()
            ]
            pools += [(order[places], demand, most) for demand, most in own or [(ones, 1.0)]]
    for users, demand, most in pools:
        for earlier, later in _passed_on(line, users, demand, most):
            turns[later].add(earlier)
    return turns


def _passed_on(
    line: Timeline, users: Ints, demand: Floats, most: float
) -> Iterator[tuple[int, int]]:
    """Follow a resource from job to job. Each takes what has been free the longest."""
    free, crumb = deque([[-1, most]]), 1e-9 * most
    running: list[tuple[float, int]] = []
    for job in users[(demand[users] > 0) & (line.end[users] > line.start[users])].tolist():
        while running and running[0][0] <= line.start[job]:
            done = heapq.heappop(running)[1]
            free.append([done, demand[done]])
        need = demand[job]
        while need > crumb and free:
            giver, taken = int(free[0][0]), min(need, free[0][1])
            need, free[0][1] = need - taken, free[0][1] - taken
            if free[0][1] <= crumb:
                free.popleft()
            if giver >= 0:
                yield giver, job
        heapq.heappush(running, (line.end[job], job))


def running_order(line: Timeline) -> RunningOrder:
    problem, jobs, order = line.problem, line.problem.jobs, in_order(line)
    waits = np.concatenate([jobs.precedences, handovers(line)]).astype(np.int64)
    # Under these a job may be held back on purpose.
    keeps_starts = "earliness" in problem.terms or problem.rules & {"custom", "start", "beside"}
    return RunningOrder(
        order=order,
        earlier=waits[:, 0],
        later=waits[:, 1],
        gap=np.pad(jobs.lag, (0, len(waits) - len(jobs.lag))),
        previous=line.previous,
        changeover=line.changeover,
        earliest=line.start if keeps_starts else jobs.release,
        started=jobs.started,
        planned=line.worked,
        calendar=line.kind if problem.closed is not None else 0 * order,
        closed=_closed_times(line),
        resumable=problem.resumable,
        group=jobs.order,
        since=jobs.since,
        due=jobs.due,
        deadline=jobs.deadline,
        weight=jobs.weight,
        price=problem.cost_rate(line.rows),
        setup=line.measures.get("setup", 0.0),
        terms=problem.terms,
    )


def first_free(line: Timeline, turn: Ints) -> RunningOrder:
    """The jobs by `turn`, each on the first of the identical machines to come free."""
    jobs, machines = line.problem.jobs, line.problem.machines
    assert machines is not None
    return replace(
        running_order(line),
        order=np.argsort(turn),
        earlier=jobs.precedences[:, 0],
        later=jobs.precedences[:, 1],
        gap=jobs.lag,
        machines=min(len(machines.names), len(jobs)),
    )


def handovers(line: Timeline) -> Ints:
    """(pairs, 2): a job, and one that takes over something from it."""
    turns = turns_of(line, in_order(line))
    pairs = [(earlier, later) for later, own in enumerate(turns) for earlier in own]
    return np.array(pairs, np.int64).reshape(-1, 2)


def _closed_times(line: Timeline) -> tuple[Floats, ...]:
    if (closed := line.problem.closed) is None:
        return ()
    kinds, end = range(line.kind.max() + 1), line.end.max()
    longest = closed.every[np.isfinite(closed.every)].max(initial=0.0)
    try:
        until = end + _OVERRUN * max(end - line.start.min(), longest)
        return tuple(np.array(closed.windows(kind, until)) for kind in kinds)
    except EmlError:  # too many to write out
        return tuple(np.array(closed.windows(kind, end)) for kind in kinds)


def carried_out(line: Timeline, plan: RunningOrder, durations: ArrayLike) -> pd.DataFrame:
    """`job`, `start` and `end` if each job starts once it may, and lasts as `durations` says."""
    jobs, lasts = line.problem.jobs, np.asarray(durations, float)
    if lasts.shape != (len(jobs),) or not (lasts >= 0).all():
        raise EmlError(f"Give {len(jobs)} durations of 0 or more, one for each job in order.")
    start, end = plan.times(lasts[:, None])
    return pd.DataFrame({"job": jobs.table["job"], "start": start[:, 0], "end": end[:, 0]})
