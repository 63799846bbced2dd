"""What a policy may see. No record here has the runtime of a job that has not ended."""

from typing import NamedTuple

import numpy as np

from eml.predictors.arrays import Floats, Ints

EVERYONE, USER = 0, 2  # columns of `Submissions.groups`
FRONT, ARRIVED, RUNNING, LONGEST_QUEUE = range(4)  # places in `Pool.counts`


class Submissions(NamedTuple):
    """Jobs in order of submission. A policy reads only those that have arrived."""

    submit: Floats
    request: Floats  # NaN for none
    demand: Ints  # (jobs, resources)
    capacity: Ints
    width: Floats  # the largest share of a capacity that the job holds
    # (jobs, 5): a job's ever narrower groups. They are all jobs; those of like request and width;
    # the user's; those with this request too; and those with this demand and name too. Jobs with
    # and without a request are never in one group.
    groups: Ints


class Experience(NamedTuple):
    """Sums over each group's ended jobs, in which older ones fade."""

    jobs: Floats
    used: Floats  # shares of the request
    weight: Floats
    longest: Floats
    ended: Ints

    @classmethod
    def none(cls, jobs: Submissions) -> "Experience":
        size = jobs.groups.max() + 1
        count, used, weight, longest = np.zeros((4, size))
        ended = np.zeros(size, np.int64)
        return cls(jobs=count, used=used, weight=weight, longest=longest, ended=ended)


class Forecasts(NamedTuple):
    runtime: Floats  # the mean
    weight: Floats  # the mean of what a second of waiting adds to the job's bounded slowdown
    limit: Floats  # the request, or what stands in for it
    made_after: Ints  # so many of the user's jobs had ended

    @classmethod
    def none(cls, jobs: Submissions) -> "Forecasts":
        runtime, weight, limit = np.zeros((3, len(jobs.submit)))
        never = np.full(len(runtime), -1, np.int64)
        return cls(runtime=runtime, weight=weight, limit=limit, made_after=never)


class Pool(NamedTuple):
    free: Ints
    narrowest: Ints  # the least positive demand so far, of each resource
    start: Floats  # NaN until the job starts
    queue: Ints  # the jobs from FRONT up to ARRIVED wait, the oldest first
    running: Ints  # the first RUNNING of them
    place: Ints  # each running job's place in `running`
    counts: Ints
    # Room for a policy's working, each by job but for the last two.
    cost: Floats
    rank: Floats
    remaining: Floats
    heap: Ints
    spare: Ints  # of each resource, beside the reserved job

    @classmethod
    def empty(cls, jobs: Submissions, first: int) -> "Pool":
        size = len(jobs.submit)
        return cls(
            free=jobs.capacity.copy(),
            narrowest=jobs.capacity.copy(),
            start=np.full(size, np.nan),
            queue=np.arange(size, dtype=np.int64),
            running=np.zeros(size, np.int64),
            place=np.zeros(size, np.int64),
            counts=np.array([first, first, 0, 0], np.int64),
            cost=np.zeros(size),
            rank=np.zeros(size),
            remaining=np.zeros(size),
            heap=np.zeros(size, np.int64),
            spare=jobs.capacity.copy(),
        )
