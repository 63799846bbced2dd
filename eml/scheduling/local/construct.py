"""First schedules, built by rules: pick a mode for each job, then dispatch by priority."""

from collections.abc import Iterator
from functools import partial
from itertools import product

import numpy as np

from eml.predictors.arrays import Floats, Ints
from eml.scheduling.bounds.work import Prices, best_prices, spans
from eml.scheduling.core.instance import Instance, Modes, Plan
from eml.scheduling.core.timing import timed
from eml.scheduling.local.dispatching import Slack, dispatched

_FORESIGHTS = (0.7, 0.2, 2.0)  # how early a due date starts to count, in mean durations
_FAVOURS = (2.5, 0.0, 5.0)  # powers of a job's width that divide its work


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
        for order in _ORDERS[instance.problem.objective](instance, modes, work):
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


def _makespan_orders(instance: Instance, modes: Modes, work: Floats) -> Iterator[Ints]:
    """The orders of starts if the widest job goes first, the largest, or the longest chain."""
    dispatch, tails = partial(dispatched, instance, modes), instance.tails(modes.duration)
    chain = (modes.duration + tails).astype(float)
    if len(instance.capacity):
        width = np.where(chain > work.sum() / 2, 1.0, _widths(instance, modes))
        yield dispatch(np.argsort(np.lexsort((-chain, -width))).astype(float))
        yield dispatch(-work - tails)
    yield dispatch(-chain)


def _flow_orders(instance: Instance, modes: Modes, work: Floats) -> Iterator[Ints]:
    """The orders of starts if the job with the least work for its weight goes first."""
    ratios = _ratios(instance, modes, work)
    for ratio in ratios:
        yield dispatched(instance, modes, _inherited(instance, ratio))
    if len(instance.problem.jobs.precedences):
        yield dispatched(instance, modes, ratios[0])


def _tardiness_orders(instance: Instance, modes: Modes, work: Floats) -> Iterator[Ints]:
    """The orders of starts by apparent tardiness cost, and by due date."""
    latest = _inherited(instance, (instance.reference - modes.duration).astype(float))
    for foresight, ratio in product(_FORESIGHTS, _ratios(instance, modes, work)):
        slack = Slack(latest, 1 / (foresight * modes.duration.mean() + 1))
        yield dispatched(instance, modes, _inherited(instance, ratio), slack)
    yield dispatched(instance, modes, _inherited(instance, instance.reference.astype(float)))


_ORDERS = {"makespan": _makespan_orders, "flow": _flow_orders, "tardiness": _tardiness_orders}


def _ratios(instance: Instance, modes: Modes, work: Floats) -> list[Floats]:
    """The logarithm of work over weight. Where widths are given, also with wide jobs favoured."""
    ratio = np.log((work + 1e-9 * (modes.duration + 1)) / (instance.problem.jobs.weight + 1e-12))
    width = _widths(instance, modes)
    if len(instance.modes.job) > instance.n_jobs or not np.ptp(width):
        return [ratio]
    return [ratio - favour * np.log(width) for favour in _FAVOURS]


def _widths(instance: Instance, modes: Modes) -> Floats:
    """Each job's largest share of a capacity. Wide jobs left to the end find none to run beside."""
    return (modes.demand / instance.capacity).max(axis=1, initial=1e-9)


def _inherited(instance: Instance, priority: Floats) -> Floats:
    """Make each job as urgent as the most urgent one that waits for it."""
    jobs, urgency = instance.problem.jobs, priority.tolist()
    for job in jobs.topological[::-1].tolist():
        for earlier in jobs.after[job]:
            urgency[earlier] = min(urgency[earlier], urgency[job])
    return np.array(urgency)
