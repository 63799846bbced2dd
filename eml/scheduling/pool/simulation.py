"""One policy's run through a workload."""

from types import SimpleNamespace
from typing import NamedTuple

import numpy as np

from eml.anytime import Budget
from eml.predictors.arrays import Floats
from eml.scheduling.pool import events
from eml.scheduling.pool.forecasts import remaining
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
from eml.scheduling.pool.workload import Workload

POLICIES = {
    "fcfs": events.FIRST_COME,
    "easy": events.EASY,
    "easy_forecast": events.EASY_ON_FORECASTS,
    "eml": events.EML,
}
_RECENT = 5000  # jobs before the oldest that has not ended, from which patience is taken
_JOBS_A_STEP = 16  # the more jobs a look at them takes in, the more steps until the next
_TRUST = 0.5  # the share that counts of a wait that is only forecast, since too long a one starves
_CHECKS = 16  # between two looks
_STEPS_AT_ONCE = 5000  # between which Ctrl-C is noticed


class PolicyRun(NamedTuple):
    start: Floats  # of the replayed jobs
    forecast: Floats  # each job's, as it started
    longest_queue: int


def simulate(workload: Workload, policy: str) -> PolicyRun:
    size = len(workload.runtime)
    seconds = 1e-3 * size + 1e-5 * size**2  # to interpret, if the queue is long
    kernels = events.KERNELS.pick(seconds, seconds, Budget())
    assert kernels is not None  # only a budget that ends gives none
    cluster = _Cluster(kernels, workload.jobs, workload.runtime, POLICIES[policy], workload.first)
    kernels.recall(workload.jobs, workload.runtime, cluster.seen, workload.past)
    if policy == "eml":
        _dispatch(cluster)
    else:
        cluster.finish()
    return PolicyRun(
        start=cluster.pool.start[workload.first :],
        forecast=cluster.forecasts.runtime[workload.first :],
        longest_queue=int(cluster.pool.counts[LONGEST_QUEUE]),
    )


def _dispatch(cluster: "_Cluster") -> None:
    """The dispatcher's patience is the longest wait that EASY would lately have caused."""
    now = cluster.advance(1)
    while not cluster.is_done:
        waits = cluster.waits_under_easy(now)
        patience = max(waits.max(), 1.0)
        # A wait beyond this shows that the queue has changed, and calls for another look at once.
        surprise = max(patience, 2 * cluster.longest_wait(now))
        for _ in range(_CHECKS):
            now = cluster.advance(1 + len(waits) // (_JOBS_A_STEP * _CHECKS), patience)
            if cluster.is_done or cluster.longest_wait(now) > surprise:
                break


class _Cluster:
    def __init__(
        self, kernels: SimpleNamespace, jobs: Submissions, runtime: Floats, policy: int, first: int
    ) -> None:
        self.kernels, self.jobs, self.future = kernels, jobs, events.Future.of(runtime)
        self.policy, self.first = policy, first
        self.pool = Pool.empty(jobs, first)
        self.seen, self.forecasts = Experience.none(jobs), Forecasts.none(jobs)

    @property
    def is_done(self) -> bool:
        return bool(self.pool.counts[FRONT] == len(self.jobs.submit))

    def advance(self, steps: int, patience: float = 1.0) -> float:
        state = self.pool, self.seen, self.forecasts
        return self.kernels.advance(self.jobs, self.future, *state, self.policy, patience, steps)

    def finish(self) -> None:
        while not self.is_done:
            self.advance(_STEPS_AT_ONCE)

    def longest_wait(self, now: float) -> float:
        """Of the jobs that wait now."""
        front, arrived = self.pool.counts[FRONT], self.pool.counts[ARRIVED]
        return now - self.jobs.submit[self.pool.queue[front]] if front < arrived else 0.0

    def waits_under_easy(self, now: float) -> Floats:
        """What EASY would make recent jobs wait, with forecasts for those that have not ended."""
        pool, arrived = self.pool, self.pool.counts[ARRIVED]
        running = pool.running[: pool.counts[RUNNING]]
        waiting = pool.queue[pool.counts[FRONT] : arrived]
        oldest = min(running.min(initial=arrived), waiting[:1].min(initial=arrived))
        recent = slice(since := max(self.first, oldest - _RECENT), arrived)
        has_ended = np.isfinite(pool.start[recent]) & (self.future.end[recent] <= now)
        known = np.where(has_ended, self.future.runtime[recent], self.forecasts.runtime[recent])
        for job in running:
            elapsed = now - pool.start[job]
            known[job - since] = elapsed + remaining(self.forecasts, job, elapsed, caution=1.0)
        groups = self.jobs.groups[recent]
        jobs = Submissions(
            submit=self.jobs.submit[recent],
            request=self.forecasts.limit[recent],
            demand=self.jobs.demand[recent],
            capacity=self.jobs.capacity,
            width=self.jobs.width[recent],
            groups=np.zeros_like(groups),
        )
        shadow = _Cluster(self.kernels, jobs, known, events.EASY, first=0)
        shadow.finish()
        to_come = (shadow.pool.start - now).clip(0)
        return shadow.pool.start - (1 - _TRUST) * to_come - jobs.submit
