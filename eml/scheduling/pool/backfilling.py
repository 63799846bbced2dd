"""The usual policies: first come first served, and EASY backfilling.

EASY starts jobs in order until one does not fit, and reserves that one the earliest time at which
it will. A later job may start if it will end by then, or needs only what is spare then.
"""

from eml.predictors.arrays import Ints
from eml.scheduling.pool.heaps import pop, push
from eml.scheduling.pool.records import RUNNING, Forecasts, Pool, Submissions
from eml.scheduling.pool.reservations import fits, reserve, start, take


def first_come(jobs: Submissions, pool: Pool, waiting: Ints, now: float) -> int:
    """Start the oldest jobs while they fit, and count them."""
    count = 0
    while count < len(waiting) and fits(jobs, waiting[count], pool.free):
        start(jobs, pool, waiting[count], now)
        count += 1
    return count


def backfill(
    jobs: Submissions,
    pool: Pool,
    forecasts: Forecasts,
    waiting: Ints,
    now: float,
    on_forecasts: bool,
) -> None:
    """Start jobs beside the first of `waiting`, which does not fit.

    On forecasts, the shortest is tried first, and a job that outlives its forecast is expected to
    use its request. One past its request may end at any time.
    """
    estimate = forecasts.runtime if on_forecasts else forecasts.limit
    for job in pool.running[: pool.counts[RUNNING]]:
        elapsed = now - pool.start[job]
        length = estimate[job] if estimate[job] > elapsed else forecasts.limit[job]
        pool.remaining[job] = max(length - elapsed, 0.0)
    wait, count = reserve(jobs, pool, waiting[0]), 0
    turn = estimate if on_forecasts else jobs.submit
    for job in waiting:
        if may_pass(jobs, pool, job, estimate[job] <= wait):
            push(pool.heap, count, turn, job)
            count += 1
    for size in range(count, 0, -1):
        job = pop(pool.heap, size, turn)
        if may_pass(jobs, pool, job, estimate[job] <= wait):
            start(jobs, pool, job, now)
            if estimate[job] > wait:
                take(jobs, job, pool.spare)


def may_pass(jobs: Submissions, pool: Pool, job: int, ends_in_time: bool) -> bool:
    return fits(jobs, job, pool.free) and (ends_in_time or fits(jobs, job, pool.spare))
