"""First schedules, built by rules: pick a mode for each job, then dispatch by priority."""

import heapq
from collections.abc import Iterator

import numpy as np

from eml.predictors.arrays import Floats, Ints
from eml.scheduling.bounds.work import Prices, best_prices, spans
from eml.scheduling.core.instance import NEVER, Instance, Modes, Plan, distinct
from eml.scheduling.core.shop import timed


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
        for priority in _priorities(instance, modes, work):
            yield timed(instance, modes, dispatched(instance, modes, priority))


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


def _priorities(instance: Instance, modes: Modes, work: Floats) -> Iterator[Floats]:
    """Keys by which to start jobs, the least first."""
    jobs = instance.problem.jobs
    if instance.makespan:
        chain = modes.duration + instance.tails(modes.duration)
        yield -chain.astype(float)
        if len(instance.capacity):
            yield -work - (chain - modes.duration)
        return
    ratio = (work + 1e-9 * modes.duration) / (jobs.weight + 1e-12)
    if jobs.weight.any() and instance.problem.objective == "tardiness":
        yield _inherited(instance, instance.reference.astype(float))
        ratio = np.where(instance.reference < NEVER, ratio, np.inf)
    yield _inherited(instance, ratio)
    if len(jobs.precedences):
        yield ratio


def _inherited(instance: Instance, priority: Floats) -> Floats:
    """Make each job as urgent as the most urgent one that waits for it."""
    jobs, urgency = instance.problem.jobs, priority.tolist()
    for job in jobs.topological[::-1].tolist():
        for earlier in jobs.after[job]:
            urgency[earlier] = min(urgency[earlier], urgency[job])
    return np.array(urgency)


def dispatched(instance: Instance, modes: Modes, priority: Floats) -> Ints:
    """The order of starts if, whenever something fits, the most urgent such job starts."""
    jobs, by_urgency = instance.problem.jobs, np.argsort(priority, kind="stable")
    place = np.argsort(by_urgency).tolist()
    # Jobs with equal needs queue together, so that only the head of each queue is looked at.
    first, queue_of = distinct(modes.group, *modes.demand.T)
    needs, free = instance.needs(modes.take(first)), instance.sizes.copy()
    queues: list[list[int]] = [[] for _ in needs]
    heads, blockers = np.full(len(needs), NEVER), [len(waits) + 1 for waits in jobs.after]
    events = sorted((time, False, job) for job, time in enumerate(instance.release.tolist()))
    order = []
    while events:
        now, ended, job = heapq.heappop(events)
        if ended:
            free += needs[queue_of[job]]
        for ready in jobs.before[job] if ended else [job]:
            blockers[ready] -= 1
            if not blockers[ready]:
                heapq.heappush(queues[queue_of[ready]], place[ready])
                heads[queue_of[ready]] = queues[queue_of[ready]][0]
        while not events or events[0][0] > now:
            urgent = np.where((needs <= free).all(axis=1), heads, NEVER)
            if urgent[queue := urgent.argmin()] == NEVER:
                break
            job = int(by_urgency[heapq.heappop(queues[queue])])
            heads[queue] = queues[queue][0] if queues[queue] else NEVER
            free -= needs[queue]
            order.append(job)
            heapq.heappush(events, (now + int(modes.duration[job]), True, job))
    return np.array(order)
