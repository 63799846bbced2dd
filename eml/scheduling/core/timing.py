"""Time an order of jobs with the model's own durations.

The rule is the annealing kernel's: each job in turn starts as early as it can, on the first machine
of its group to come free, and where capacities are shared, not before the job ahead of it. Heaps
make this form quick without compilation, whatever the number of machines.
"""

import heapq
from collections.abc import Callable
from itertools import pairwise
from operator import add, gt, sub

import numpy as np
import pandas as pd

from eml.predictors.arrays import Floats, Ints
from eml.scheduling.core.instance import Instance, Modes, Plan
from eml.scheduling.jobs import numbers

Duration = Callable[[int, int], int]  # of a job, given its start


def timed(instance: Instance, modes: Modes, order: Ints, earliest: Ints | None = None) -> Plan:
    """Schedule the jobs in `order`, each in its row of `modes`, and none before `earliest`."""
    release = instance.release if earliest is None else np.maximum(instance.release, earliest)
    ready, waits_for, group = release.tolist(), instance.problem.jobs.after, modes.group.tolist()
    lasts, pool = _durations(instance, modes, order), _Pool(instance.capacity, modes.demand)
    free = [[(0, m) for m in range(*span)] for span in pairwise(instance.first_machine.tolist())]
    start, end, machine = ([0] * len(order) for _ in range(3))
    for job in order.tolist():
        begin = ready[job]
        for earlier in waits_for[job]:
            begin = max(begin, end[earlier])
        if free:
            idle_from, machine[job] = free[group[job]][0]
            begin = max(begin, idle_from)
        if pool.capacity:
            begin = pool.take(job, begin)
        start[job], end[job] = begin, begin + lasts(job, begin)
        if free:
            heapq.heapreplace(free[group[job]], (end[job], machine[job]))
        if pool.capacity:
            pool.give_back(job, end[job])
    lasting = modes._replace(duration=np.subtract(end, start))
    return Plan(lasting, np.array(machine), np.array(start))


class _Pool:
    """The shared capacities. Jobs take from them in order of time."""

    def __init__(self, capacity: Ints, demand: Ints) -> None:
        self.capacity, self.demand = capacity.tolist(), demand.tolist()
        self.clock, self.used = 0, [0] * len(capacity)
        self.running: list[tuple[int, int]] = []

    def take(self, job: int, ready: int) -> int:
        """Returns the first time at which there is room for the job."""
        self.clock, self.used = max(self.clock, ready), list(map(add, self.used, self.demand[job]))
        while any(map(gt, self.used, self.capacity)):
            end, done = heapq.heappop(self.running)
            self.clock = max(self.clock, end)
            self.used = list(map(sub, self.used, self.demand[done]))
        return self.clock

    def give_back(self, job: int, end: int) -> None:
        heapq.heappush(self.running, (end, job))


def _durations(instance: Instance, modes: Modes, order: Ints) -> Duration:
    """Only a model that takes the start has to be asked one job at a time."""
    problem, duration = instance.problem, modes.duration
    if problem.derived:
        inputs = _neighbours(instance, modes.group, order)
        if any(rule.quantity == "start" for rule in problem.derived):
            return _by_start(instance, modes, inputs)
        named = {rule.name: inputs[:, axis] for axis, rule in enumerate(problem.derived)}
        rows = instance.rows(modes).assign(**named)
        duration = problem.ticks(problem.predict(rows), instance.tick)
    listed = duration.tolist()
    return lambda job, _: listed[job]


def _neighbours(instance: Instance, machine: Ints, order: Ints) -> Floats:
    """(jobs, derived inputs): each job's position, or its machine's total where a rule has one."""
    position = np.ones(len(order))
    position[order] += pd.Series(order).groupby(machine[order]).cumcount()
    table = instance.problem.jobs.table
    return np.column_stack(
        [
            position
            if rule.attribute is None
            else np.bincount(machine, numbers(table, rule.attribute))[machine]
            for rule in instance.problem.derived
        ]
    )


def _by_start(instance: Instance, modes: Modes, inputs: Floats) -> Duration:
    problem = instance.problem
    assert problem.runtime is not None
    predict = problem.runtime.completing(instance.rows(modes), [r.name for r in problem.derived])
    is_start = np.array([rule.quantity == "start" for rule in problem.derived])

    def duration(job: int, start: int) -> int:
        predicted = predict(job, np.where(is_start, instance.time(start), inputs[job]))
        return int(problem.ticks(predicted, instance.tick))

    return duration
