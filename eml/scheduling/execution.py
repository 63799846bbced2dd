"""A plan as an order to follow, whatever the jobs really take.

Each job waits for those from which it takes over its machine, its tools and its share of each
capacity. The limits then hold for any durations.
"""

import heapq
from collections import deque
from collections.abc import Iterator

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from eml.errors import EmlError, UnsupportedError
from eml.predictors.arrays import Floats, Ints
from eml.scheduling.timeline import Timeline
from eml.scheduling.ways import held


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
        for earlier, later in _handovers(line, users, demand, most):
            turns[later].add(earlier)
    return turns


def _handovers(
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


def carried_out(line: Timeline, durations: ArrayLike) -> pd.DataFrame:
    """`job`, `start` and `end` if each job starts once it may, and lasts as `durations` says."""
    jobs, lasts = line.problem.jobs, np.asarray(durations, float)
    if lasts.shape != (len(jobs),) or not (lasts >= 0).all():
        raise EmlError(f"Give {len(jobs)} durations of 0 or more, one for each job in order.")
    if line.problem.closed is not None:
        raise UnsupportedError("A plan with closed times cannot be carried out on other durations.")
    order, start, end = in_order(line), jobs.release.copy(), np.zeros(len(jobs))
    turns, first_wait = turns_of(line, order), np.cumsum([0, *map(len, jobs.after)])
    for job in order.tolist():
        lags = jobs.lag[first_wait[job] : first_wait[job + 1]]
        ready = [start[job], *(end[list(jobs.after[job])] + lags), *end[list(turns[job])]]
        if line.changeover[job]:
            ready.append(end[line.previous[job]] + line.changeover[job])
        start[job] = jobs.started[job] if jobs.running[job] else max(ready)
        end[job] = start[job] + lasts[job]
    return pd.DataFrame({"job": jobs.table["job"], "start": start, "end": end})
