"""What all policies do to the pool: start a job, and find when one that does not fit will."""

from eml.predictors.arrays import Ints
from eml.scheduling.pool.heaps import pop, push
from eml.scheduling.pool.records import RUNNING, Pool, Submissions


def fits(jobs: Submissions, job: int, room: Ints) -> bool:
    for resource in range(len(room)):  # noqa: SIM110, since numba compiles no generators here
        if jobs.demand[job, resource] > room[resource]:
            return False
    return True


def take(jobs: Submissions, job: int, room: Ints) -> None:
    for resource in range(len(room)):
        room[resource] -= jobs.demand[job, resource]


def give_back(jobs: Submissions, job: int, room: Ints) -> None:
    for resource in range(len(room)):
        room[resource] += jobs.demand[job, resource]


def start(jobs: Submissions, pool: Pool, job: int, now: float) -> None:
    take(jobs, job, pool.free)
    pool.start[job], pool.place[job] = now, pool.counts[RUNNING]
    pool.running[pool.counts[RUNNING]] = job
    pool.counts[RUNNING] += 1


def reserve(jobs: Submissions, pool: Pool, job: int) -> float:
    """How long until the job fits, if the running jobs end after `pool.remaining`.

    `pool.spare` gets what will then be left beside it.
    """
    for resource in range(len(pool.spare)):
        pool.spare[resource] = pool.free[resource]
    count, wait = pool.counts[RUNNING], 0.0
    for place in range(count):
        push(pool.heap, place, pool.remaining, pool.running[place])
    for size in range(count, 0, -1):
        ending = pop(pool.heap, size, pool.remaining)
        if pool.remaining[ending] > wait and fits(jobs, job, pool.spare):
            break
        wait = pool.remaining[ending]
        give_back(jobs, ending, pool.spare)
    take(jobs, job, pool.spare)
    return wait
