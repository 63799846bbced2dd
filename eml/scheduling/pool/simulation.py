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
_RECENT = 5000  # jobs before the oldest that waits, from which the dispatcher takes its patience
_FEWEST_STEPS = 20  # between two looks at them
_JOBS_A_STEP = 16  # and more steps with more jobs, so that looking costs a fixed multiple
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
        patience, steps = 1.0, 1
        while not cluster.is_done:
            waits = cluster.waits_under_easy(cluster.advance(steps, patience))
            patience = max(waits.max(), 1.0)
            steps = max(len(waits) // _JOBS_A_STEP, min(len(waits), _FEWEST_STEPS))
    cluster.finish()
    return PolicyRun(
        start=cluster.pool.start[workload.first :],
        forecast=cluster.forecasts.runtime[workload.first :],
        longest_queue=int(cluster.pool.counts[LONGEST_QUEUE]),
    )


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

    def waits_under_easy(self, now: float) -> Floats:
        """What EASY would make recent jobs wait, with forecasts for those that have not ended."""
        pool, arrived = self.pool, self.pool.counts[ARRIVED]
        oldest = pool.queue[pool.counts[FRONT]] if pool.counts[FRONT] < arrived else arrived
        recent = slice(since := max(self.first, oldest - _RECENT), arrived)
        has_ended = np.isfinite(pool.start[recent]) & (self.future.end[recent] <= now)
        known = np.where(has_ended, self.future.runtime[recent], self.forecasts.runtime[recent])
        running = pool.running[: pool.counts[RUNNING]]
        for job in running[running >= since]:
            elapsed = now - pool.start[job]
            known[job - since] = elapsed + remaining(self.forecasts, job, elapsed)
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
        return shadow.pool.start - jobs.submit
