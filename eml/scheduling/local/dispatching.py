"""Simulate a dispatcher: whenever jobs fit, the one with the least priority starts."""

import heapq
from collections import defaultdict
from typing import NamedTuple

import numpy as np

from eml.predictors.arrays import Bools, Floats, Ints
from eml.scheduling.core.instance import Instance, Modes, distinct

_MOST_SHAPES = 1000  # each start compares them all


class Slack(NamedTuple):
    """A job's priority is greater by `rate` for each tick that remains until its time."""

    until: Floats
    rate: float


def dispatched(
    instance: Instance, modes: Modes, priority: Floats, slack: Slack | None = None
) -> Ints:
    """The order of starts. Jobs of one shape need the same machines and about the same room."""
    jobs, duration, group = instance.problem.jobs, modes.duration.tolist(), modes.group.tolist()
    first, shape = _shapes(modes)
    need, group_of = np.zeros((len(instance.capacity), len(first)), np.int64), modes.group[first]
    for most, demand in zip(need, modes.demand.T, strict=True):
        np.maximum.at(most, shape, demand)
    free = instance.capacity.copy()
    idle = np.diff(instance.first_machine) if instance.groups else np.array([len(shape)])
    waiting, blockers = _Queues(shape, priority, slack), [len(waits) + 1 for waits in jobs.after]
    events = sorted((time, False, job) for job, time in enumerate(instance.release.tolist()))
    order = []
    while events:
        now, ended, job = heapq.heappop(events)
        if ended:
            free += modes.demand[job]
            idle[group[job]] += 1
        for ready in jobs.before[job] if ended else [job]:
            blockers[ready] -= 1
            if not blockers[ready]:
                waiting.add(ready, now)
        while waiting.count and (not events or events[0][0] > now):
            fits = idle[group_of] > 0
            for most, room in zip(need, free.tolist(), strict=True):
                fits &= most <= room
            if (started := waiting.take(fits, now)) is None:
                break
            free -= modes.demand[started]
            idle[group[started]] -= 1
            order.append(started)
            heapq.heappush(events, (now + duration[started], True, started))
    return np.array(order)


def _shapes(modes: Modes) -> tuple[Ints, Ints]:
    """A job of each shape, and each job's shape. Many demands are put in classes of equal size."""
    first, shape = distinct(modes.group, *modes.demand.T)
    if len(first) <= _MOST_SHAPES or not modes.demand.size:
        return first, shape
    levels = np.linspace(0, 1, max(int(_MOST_SHAPES ** (1 / modes.demand.shape[1])), 2))
    classes = (np.searchsorted(np.quantile(own, levels), own) for own in modes.demand.T)
    return distinct(modes.group, *classes)


class _Queues:
    """Two heaps for each shape of job, so that only their heads are compared.

    Jobs with slack have a heap of their own, since their priorities all fall at one rate.
    """

    def __init__(self, shape: Ints, priority: Floats, slack: Slack | None) -> None:
        slack = slack or Slack(np.zeros(len(shape)), 0.0)
        priority = np.minimum(priority, np.finfo(float).max / 2)
        self.keys = priority.tolist(), (priority + slack.rate * slack.until).tolist()
        self.shape, self.until, self.rate = shape.tolist(), slack.until.tolist(), slack.rate
        self.heaps: dict[tuple[int, int], list[tuple[float, int]]] = defaultdict(list)
        self.heads, self.count = np.full((2, shape.max() + 1), np.inf), 0

    def add(self, job: int, now: int) -> None:
        has_slack = int(now < self.until[job])
        heap = self.heaps[has_slack, self.shape[job]]
        heapq.heappush(heap, (self.keys[has_slack][job], job))
        self.heads[has_slack, self.shape[job]] = heap[0][0]
        self.count += 1

    def take(self, fits: Bools, now: int) -> int | None:
        """The first job of a shape that fits."""
        while True:
            keys = np.where(fits, self.heads, np.inf)
            keys[1] -= self.rate * now
            queue = divmod(int(keys.argmin()), len(fits))
            if keys[queue] == np.inf:
                return None
            _, job = heapq.heappop(heap := self.heaps[queue])
            self.heads[queue], self.count = heap[0][0] if heap else np.inf, self.count - 1
            if not queue[0] or now < self.until[job]:
                return job
            self.add(job, now)  # its slack ran out while it waited
