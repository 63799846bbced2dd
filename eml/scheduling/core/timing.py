"""Time an order of jobs, under every rule and with the model's own durations."""

import heapq
from itertools import pairwise
from operator import add, gt, sub

import numpy as np

from eml.predictors.arrays import Ints
from eml.scheduling.core.decoding import Decoder, solution_of
from eml.scheduling.core.instance import Instance, Modes, Plan
from eml.scheduling.core.rulesets import PLAIN


def timed(instance: Instance, modes: Modes, order: Ints, earliest: Ints | None = None) -> Plan:
    """Schedule the jobs in `order`, each in its row of `modes`, and none before `earliest`."""
    if instance.rules <= PLAIN | {"fine_range", "sum", "limits", "deadline", "order_ends"}:
        return in_list_order(instance, modes, order, earliest)
    if earliest is None:
        order = running_first(instance, order)
    solution = solution_of(order, np.arange(len(order)), earliest)
    return Decoder(instance.with_modes(modes)).decoded(solution)


def running_first(instance: Instance, order: Ints) -> Ints:
    return order[np.argsort(~instance.problem.jobs.running[order], kind="stable")]


def in_list_order(
    instance: Instance, modes: Modes, order: Ints, earliest: Ints | None = None
) -> Plan:
    """The rule of `kernels.plain`. Heaps make it quick without compilation, at any size."""
    release = instance.release if earliest is None else np.maximum(instance.release, earliest)
    ready, waits_for, group = release.tolist(), instance.problem.jobs.after, modes.group.tolist()
    duration, pool = modes.duration.tolist(), _Pool(instance.capacity, modes.demand)
    free = [[(0, m) for m in range(*span)] for span in pairwise(instance.first_machine.tolist())]
    end, machine = [0] * len(order), [0] * len(order)
    for job in order.tolist():
        begin = ready[job]
        for earlier in waits_for[job]:
            if end[earlier] > begin:
                begin = end[earlier]
        if free:
            idle_from, machine[job] = free[group[job]][0]
            begin = max(begin, idle_from)
        if pool.capacity:
            begin = pool.take(job, begin, duration[job])
        end[job] = begin + duration[job]
        if free:
            heapq.heapreplace(free[group[job]], (end[job], machine[job]))
    return Plan(modes, np.array(machine), np.array(end) - modes.duration, np.array(end))


class _Pool:
    """The shared capacities. Jobs take from them in order of time."""

    def __init__(self, capacity: Ints, demand: Ints) -> None:
        self.capacity, self.demand = capacity.tolist(), demand.tolist()
        self.clock, self.used = 0, [0] * len(capacity)
        self.running: list[tuple[int, int]] = []

    def take(self, job: int, ready: int, duration: int) -> int:
        """Start the job at the first time that there is room for it, and return that time."""
        clock, used = max(self.clock, ready), list(map(add, self.used, self.demand[job]))
        while any(map(gt, used, self.capacity)):
            end, done = heapq.heappop(self.running)
            clock, used = max(clock, end), list(map(sub, used, self.demand[done]))
        self.clock, self.used = clock, used
        heapq.heappush(self.running, (clock + duration, job))
        return clock
