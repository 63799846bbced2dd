"""First schedules, built by rules: pick a mode for each job, then dispatch by priority."""

import heapq
from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from eml.predictors.arrays import Bools, Floats, Ints
from eml.scheduling.bounds.work import Prices, best_prices, spans
from eml.scheduling.core.instance import Instance, Modes, Plan, distinct
from eml.scheduling.core.timing import timed

_FORESIGHTS = (0.7, 0.2, 2.0)  # how early a due date starts to count, in mean durations


class Slack(NamedTuple):
    """A job's priority is greater by `rate` for each tick that remains until its time."""

    until: Floats
    rate: float


def prices_for(instance: Instance, horizon: float = np.inf) -> Prices:
    """What time on each resource is worth, among modes that can end by `horizon`."""
    span = spans(instance)
    return best_prices(instance, span <= max(horizon, instance.least(span).max()))


def constructed(instance: Instance, prices: Prices, horizon: float) -> Iterator[Plan]:
    """A few plans, the likeliest first. `horizon` is a bound on the makespan, if there is one."""
    tried: set[bytes] = set()
    for picked in _mode_rules(instance, prices, horizon):
        if picked.tobytes() in tried:
            continue
        tried.add(picked.tobytes())
        modes = instance.modes.take(picked)
        work = prices.holding(instance, modes)
        for order in _orders(instance, modes, work):
            yield timed(instance, modes, order)


def _mode_rules(instance: Instance, prices: Prices, horizon: float) -> Iterator[Ints]:
    """Thrifty modes first, then ever faster ones."""
    modes, span = instance.modes, spans(instance)
    work = prices.of_modes(instance)
    too_long = span > max(horizon, instance.least(span).max())
    if instance.makespan and len(instance.groups) > 1 and prices.mix is not None:
        yield _affordable(instance, -prices.mix * work.max())
    # The fewer jobs wait at a time, the more a job's own speed is worth beside its thrift.
    for haste in (0.0, 0.3, 1.5, 0.03 * instance.n_jobs, 0.2 * instance.n_jobs, 1e6):
        cost = work + haste / instance.n_jobs * modes.duration + 1e-9 * modes.duration
        cost = cost + too_long * cost.max()
        if len(instance.groups) > 1:
            yield _affordable(instance, _balanced(instance, cost, haste))
        else:
            yield _affordable(instance, cost)


def _balanced(instance: Instance, cost: Floats, haste: float) -> Floats:
    """Costs that lead each job in turn to a group where it is cheap and would not wait long."""
    modes, sizes = instance.modes, np.diff(instance.first_machine)
    shortest, load = instance.least(modes.duration), np.zeros(len(sizes))
    order = np.lexsort((-shortest if instance.makespan else shortest, instance.heads))
    waste = (cost - instance.least(cost)[modes.job]) * sizes.sum() * 4 / (1 + haste)
    balanced, first = np.zeros(len(cost)), instance.first_mode
    for job in order.tolist():
        own = slice(first[job], first[job + 1])
        start = np.maximum(load[modes.group[own]], instance.heads[job])
        balanced[own] = start + modes.duration[own] + waste[own]
        best = balanced[own].argmin()
        group = modes.group[own][best]
        load[group] = start[best] + modes.duration[own][best] / sizes[group]
    return balanced


def _affordable(instance: Instance, cost: Floats) -> Ints:
    """Each job's cheapest mode, with tolls on the budgets raised until they hold, if they can."""
    spend = instance.modes.spend / (instance.budget + 1e-9)
    toll = np.full(len(instance.budget), 1e-2 * np.ptp(cost) + 1e-9)
    picked = instance.cheapest(cost)
    for _ in range(80):
        over = spend[picked].sum(axis=0) > 1
        if not over.any():
            break
        toll[over] *= 1.5
        picked = instance.cheapest(cost + spend @ toll)
    return picked


def _orders(instance: Instance, modes: Modes, work: Floats) -> Iterator[Ints]:
    """The orders of starts under a few rules that suit the objective."""
    jobs, dispatch = instance.problem.jobs, partial(dispatched, instance, modes)
    if instance.makespan:
        tails = instance.tails(modes.duration)
        chain = (modes.duration + tails).astype(float)
        if len(instance.capacity):  # wide jobs that are left to the end find none to run beside
            width = (modes.demand / instance.capacity).max(axis=1)
            urgent = chain > 0.5 * work.sum()
            yield dispatch(-chain - np.where(urgent, 1.0, width) * 1e3 * chain.max())
            yield dispatch(-work - tails)
        yield dispatch(-chain)
        return
    ratio = (work + 1e-9 * (modes.duration + 1)) / (jobs.weight + 1e-12)
    if instance.problem.objective == "tardiness":
        latest = _inherited(instance, (instance.reference - modes.duration).astype(float))
        for foresight in _FORESIGHTS:  # the rule of apparent tardiness cost
            slack = Slack(latest, 1 / (foresight * modes.duration.mean() + 1))
            yield dispatch(_inherited(instance, np.log(ratio)), slack)
        yield dispatch(_inherited(instance, instance.reference.astype(float)))
        return
    yield dispatch(_inherited(instance, ratio))
    if len(jobs.precedences):
        yield dispatch(ratio)


def _inherited(instance: Instance, priority: Floats) -> Floats:
    """Make each job as urgent as the most urgent one that waits for it."""
    jobs, urgency = instance.problem.jobs, priority.tolist()
    for job in jobs.topological[::-1].tolist():
        for earlier in jobs.after[job]:
            urgency[earlier] = min(urgency[earlier], urgency[job])
    return np.array(urgency)


def dispatched(
    instance: Instance, modes: Modes, priority: Floats, slack: Slack | None = None
) -> Ints:
    """The order of starts if, whenever jobs fit, the one with the least priority starts."""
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
            if (started := waiting.take((needs <= free).all(axis=1), now)) is None:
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
