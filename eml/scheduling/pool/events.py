"""The simulated cluster. It alone holds the runtimes, and reveals each as its job ends."""

import math
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np

from eml.anytime import Kernels
from eml.predictors.arrays import Floats, Ints
from eml.scheduling.pool import dispatcher
from eml.scheduling.pool.backfilling import backfill, first_come, may_pass
from eml.scheduling.pool.forecasts import learn, refresh, remaining
from eml.scheduling.pool.heaps import pop, precedes, push
from eml.scheduling.pool.records import (
    ARRIVED,
    FRONT,
    LONGEST_QUEUE,
    RUNNING,
    Experience,
    Forecasts,
    Pool,
    Submissions,
)
from eml.scheduling.pool.reservations import fits, give_back, reserve, start, take

FIRST_COME, EASY, EASY_ON_FORECASTS, EML = range(4)
DEPTH = 10_000  # a policy sees this many of the oldest waiting jobs, so an event's cost is bounded


class Future(NamedTuple):
    """What no policy is shown."""

    runtime: Floats
    end: Floats
    ending: Ints  # the running jobs, as a heap by `end`

    @classmethod
    def of(cls, runtime: Floats) -> "Future":
        return cls(runtime, end=np.zeros(len(runtime)), ending=np.zeros(len(runtime), np.int64))


def advance(
    jobs: Submissions,
    future: Future,
    pool: Pool,
    seen: Experience,
    forecasts: Forecasts,
    policy: int,
    patience: float,
    steps: int,
) -> float:
    """Go through so many moments at which jobs end or arrive, and return the last of them."""
    counts, size, now = pool.counts, len(jobs.submit), -math.inf
    for _ in range(steps):
        if counts[FRONT] == size:
            break
        now = jobs.submit[counts[ARRIVED]] if counts[ARRIVED] < size else math.inf
        while counts[RUNNING] and future.end[future.ending[0]] <= now:
            job = pop(future.ending, counts[RUNNING], future.end)
            now = future.end[job]
            end(jobs, pool, job)
            learn(jobs, seen, job, future.runtime[job])
        while counts[ARRIVED] < size and jobs.submit[counts[ARRIVED]] <= now:
            refresh(jobs, seen, forecasts, counts[ARRIVED])
            arrive(jobs, pool)
        before = counts[RUNNING]
        decide(jobs, pool, seen, forecasts, policy, patience, now)
        for place in range(before, counts[RUNNING]):
            job = pool.running[place]
            future.end[job] = now + future.runtime[job]
            push(future.ending, place, future.end, job)
        counts[LONGEST_QUEUE] = max(counts[LONGEST_QUEUE], counts[ARRIVED] - counts[FRONT])
    return now


def arrive(jobs: Submissions, pool: Pool) -> None:
    for resource, demand in enumerate(jobs.demand[pool.counts[ARRIVED]]):
        if 0 < demand < pool.narrowest[resource]:
            pool.narrowest[resource] = demand
    pool.counts[ARRIVED] += 1


def end(jobs: Submissions, pool: Pool, job: int) -> None:
    give_back(jobs, job, pool.free)
    pool.counts[RUNNING] -= 1
    last = pool.running[pool.counts[RUNNING]]
    pool.running[pool.place[job]], pool.place[last] = last, pool.place[job]


def decide(
    jobs: Submissions,
    pool: Pool,
    seen: Experience,
    forecasts: Forecasts,
    policy: int,
    patience: float,
    now: float,
) -> None:
    """Let the policy start jobs, and again if that brings further ones into its view."""
    counts = pool.counts
    while counts[FRONT] < counts[ARRIVED]:
        stop, before = min(counts[ARRIVED], counts[FRONT] + DEPTH), counts[RUNNING]
        waiting = pool.queue[counts[FRONT] : stop]
        if policy == FIRST_COME:
            counts[FRONT] += first_come(jobs, pool, waiting, now)
        elif any_fits(jobs, waiting, pool.free):
            if policy != EASY:
                for job in waiting:
                    refresh(jobs, seen, forecasts, job)
            if policy == EML:
                dispatcher.dispatch(jobs, pool, seen, forecasts, waiting, now, patience)
            else:
                blocked = waiting[first_come(jobs, pool, waiting, now) :]
                if any_fits(jobs, blocked, pool.free):
                    backfill(jobs, pool, forecasts, blocked, now, policy == EASY_ON_FORECASTS)
            counts[FRONT] += close_up(waiting, pool.start)
        if stop == counts[ARRIVED] or counts[RUNNING] == before:
            break


def any_fits(jobs: Submissions, waiting: Ints, room: Ints) -> bool:
    for job in waiting:  # noqa: SIM110, since numba compiles no generators here
        if fits(jobs, job, room):
            return True
    return False


def close_up(waiting: Ints, start: Floats) -> int:
    """Move the jobs that still wait to the back, in order, and count the places left in front."""
    gaps = 0
    for place in range(len(waiting) - 1, -1, -1):
        if math.isnan(start[waiting[place]]):
            waiting[place + gaps] = waiting[place]
        else:
            gaps += 1
    return gaps


def recall(jobs: Submissions, runtime: Floats, seen: Experience, ended: Ints) -> None:
    """Learn from jobs that ended before the replay."""
    for job in ended:
        learn(jobs, seen, job, runtime[job])


def _rehearse(compiled: SimpleNamespace) -> None:
    one = np.ones(1)
    jobs = Submissions(
        submit=one,
        request=one,
        demand=np.ones((1, 1), np.int64),
        capacity=np.ones(1, np.int64),
        width=one,
        groups=np.zeros((1, 5), np.int64),
    )
    seen = Experience.none(jobs)
    compiled.recall(jobs, one, seen, np.zeros(0, np.int64))
    pool, forecasts = Pool.empty(jobs, 0), Forecasts.none(jobs)
    compiled.advance(jobs, Future.of(one), pool, seen, forecasts, EASY, 1.0, 0)


KERNELS = Kernels(
    f"{__name__}:KERNELS",
    entries=[advance, recall],
    helpers=[
        *(arrive, end, decide, any_fits, close_up, first_come, backfill, learn, refresh),
        *(remaining, fits, give_back, reserve, start, take, may_pass),
        *(pop, precedes, push, *dispatcher.HELPERS),
    ],
    rehearse=_rehearse,
    options={"_nrt": False, "error_model": "numpy"},
    helper_options={"forceinline": True, "no_cpython_wrapper": True},
)
