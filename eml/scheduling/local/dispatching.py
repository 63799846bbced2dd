"""Simulate a dispatcher: whenever jobs fit, the one with the least priority starts."""

import heapq
from collections import defaultdict
from typing import NamedTuple

import numpy as np

from eml.predictors.arrays import Bools, Floats, Ints
from eml.scheduling.core.instance import Instance, Modes, distinct


class Slack(NamedTuple):
    """A job's priority is greater by `rate` for each tick that remains until its time."""

    until: Floats
    rate: float


def dispatched(
    instance: Instance, modes: Modes, priority: Floats, slack: Slack | None = None
) -> Ints:
    """The order of starts. Jobs of one shape need the same machines and capacities."""
    jobs, duration = instance.problem.jobs, modes.duration.tolist()
    first, shape = distinct(modes.group, *modes.demand.T)
    needs, free = instance.needs(modes.take(first)), instance.sizes.copy()
    waiting, blockers = _Queues(shape, priority, slack), [len(waits) + 1 for waits in jobs.after]
    events = sorted((time, False, job) for job, time in enumerate(instance.release.tolist()))
    order = []
    while events:
        now, ended, job = heapq.heappop(events)
        if ended:
            free += needs[shape[job]]
        for ready in jobs.before[job] if ended else [job]:
            blockers[ready] -= 1
            if not blockers[ready]:
                waiting.add(ready, now)
        while waiting.count and (not events or events[0][0] > now):
            if (started := waiting.take(needs <= free, now)) is None:
                break
            free -= needs[shape[started]]
            order.append(started)
            heapq.heappush(events, (now + duration[started], True, started))
    return np.array(order)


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

    def take(self, room: Bools, now: int) -> int | None:
        """The first job that fits, given whether each shape has room in each resource."""
        fits = room.all(axis=1)
        while True:
            keys = np.where(fits, self.heads, np.inf)
            keys[1] -= self.rate * now
            queue = divmod(int(keys.argmin()), len(room))
            if keys[queue] == np.inf:
                return None
            _, job = heapq.heappop(heap := self.heaps[queue])
            self.heads[queue], self.count = heap[0][0] if heap else np.inf, self.count - 1
            if not queue[0] or now < self.until[job]:
                return job
            self.add(job, now)  # its slack ran out while it waited
