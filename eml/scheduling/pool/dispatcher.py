"""eml's dispatcher, which plans afresh whenever a job arrives or ends.

A second of a job's waiting has a cost: its expected effect on the job's bounded slowdown, plus a
term that rises steeply as the wait nears the `patience`. Three rules follow from it.

1. Jobs are ranked by that cost over the room that they take, as in Smith's rule.
2. The best job that does not fit gets a reservation. A lesser one may start if it is expected to
   save more than it costs the reserved job.
3. A long job leaves some of the pool free for short ones that are yet to come.

docs/replay.md says what the constants were tuned on.
"""

import math

from eml.predictors.arrays import Ints
from eml.scheduling.pool.forecasts import remaining
from eml.scheduling.pool.records import (
    EVERYONE,
    RUNNING,
    Experience,
    Forecasts,
    Pool,
    Submissions,
)
from eml.scheduling.pool.reservations import fits, reserve, start

_COST_AT_PATIENCE = 0.05  # as much as a job of 20 seconds has
_OVERDUE = 1.15  # times the patience; past it, jobs go first in order of submission
_FIRST = 1e30  # an overdue job's cost and rank
_CAUTION = 15.0  # a reservation expects a job that has run for a while to use most of its request
_HARM = 0.35  # the weight of a reserved job's delay, of which most would have happened anyway
_HEADROOM = 0.12  # of the pool, left by the longest jobs
_LONG = 8.0  # a job this many times as long as the usual one leaves none
_LONGEST = 400.0  # and one this many times as long leaves all


def dispatch(
    jobs: Submissions,
    pool: Pool,
    seen: Experience,
    forecasts: Forecasts,
    waiting: Ints,
    now: float,
    patience: float,
) -> None:
    for job in waiting:
        wait, width = now - jobs.submit[job], jobs.width[job]
        if wait > _OVERDUE * patience:
            pool.cost[job] = pool.rank[job] = _FIRST
        else:
            age = wait / patience * (1 + width)  # room for a wide job comes slowly
            pool.cost[job] = forecasts.weight[job] + _COST_AT_PATIENCE * age**6
            pool.rank[job] = pool.cost[job] / (forecasts.runtime[job] * math.sqrt(width) + 1e-9)
    while True:
        job = next_to_start(jobs, pool, seen, forecasts, waiting, now)
        if job < 0:
            break
        start(jobs, pool, job, now)
        pool.rank[job] = 0.0


def next_to_start(
    jobs: Submissions, pool: Pool, seen: Experience, forecasts: Forecasts, waiting: Ints, now: float
) -> int:
    """The best job that may start now, the oldest of equals, or -1. Started jobs have rank 0."""
    best, best_rank, reserved, reserved_rank = -1, 0.0, -1, 0.0
    for job in waiting:
        if not fits(jobs, job, pool.free):
            if pool.rank[job] > reserved_rank:
                reserved, reserved_rank = job, pool.rank[job]
        elif pool.rank[job] > best_rank and leaves_room(jobs, pool, seen, forecasts, job):
            best, best_rank = job, pool.rank[job]
    if best < 0 or best_rank > reserved_rank or (best_rank == reserved_rank and best < reserved):
        return best

    for job in pool.running[: pool.counts[RUNNING]]:
        pool.remaining[job] = remaining(forecasts, job, now - pool.start[job], _CAUTION)
    wait = reserve(jobs, pool, reserved)
    # A job that is held back loses at least the time until the reservation.
    price = _HARM * pool.cost[reserved] / (wait + 1)
    best, best_rank = -1, 0.0
    for job in waiting:
        if pool.rank[job] <= best_rank or not fits(jobs, job, pool.free):
            continue
        harm = 0.0 if fits(jobs, job, pool.spare) else price * overhang(forecasts, job, wait)
        saving = pool.cost[job] if pool.cost[job] < _FIRST else 0.0  # the overdue keep their order
        if harm <= saving and leaves_room(jobs, pool, seen, forecasts, job):
            best, best_rank = job, pool.rank[job]
    return best


def overhang(forecasts: Forecasts, job: int, time: float) -> float:
    """How long a job is expected to run beyond `time`.

    Its runtime is taken to follow a beta distribution up to its limit, with the forecast mean.
    """
    runtime = forecasts.runtime[job]
    limit = max(forecasts.limit[job], runtime)
    return runtime * (1 - time / limit) ** (limit / runtime) if time < limit else 0.0


def leaves_room(
    jobs: Submissions, pool: Pool, seen: Experience, forecasts: Forecasts, job: int
) -> bool:
    """Whether the job would leave its headroom, in whole jobs of the narrowest kind so far."""
    everyone = jobs.groups[job, EVERYONE]
    usual_weight = seen.weight[everyone] / max(seen.jobs[everyone], 1.0)
    # A likely early end, or a long wait, makes a job count as shorter.
    length = usual_weight * math.sqrt(forecasts.runtime[job] / pool.cost[job])
    if length <= _LONG:
        return True
    share = _HEADROOM * min(math.log(length / _LONG) / math.log(_LONGEST / _LONG), 1.0)
    for resource in range(len(pool.free)):
        demand = jobs.demand[job, resource]
        headroom = share * (jobs.capacity[resource] - demand)
        if demand and pool.free[resource] - demand + pool.narrowest[resource] <= headroom:
            return False
    return True


HELPERS = (dispatch, next_to_start, overhang, leaves_room)
