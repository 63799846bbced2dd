"""First schedules, built by rules: pick a mode for each job, then dispatch by priority."""

from collections.abc import Iterator
from functools import partial
from itertools import product

import numpy as np

from eml.anytime import Budget
from eml.predictors.arrays import Floats, Ints
from eml.scheduling.bounds.chains import latest_ends
from eml.scheduling.bounds.prices import WorkPrices, spans
from eml.scheduling.core.instance import Instance, Modes
from eml.scheduling.core.timing import timed
from eml.scheduling.local.dispatching import Slack, dispatched
from eml.scheduling.objectives import TERMS
from eml.scheduling.state import SearchState

_FORESIGHTS = (0.7, 0.2, 2.0)  # how early a due date starts to count, in mean durations
_FAVOURS = (2.5, 0.0, 5.0)  # powers of a job's width that divide its work


def search(state: SearchState, budget: Budget) -> None:
    plans = (timed(state.instance, modes, order) for modes, order in ruled_orders(state))
    state.best.consider_each(plans, budget)


def ruled_orders(state: SearchState) -> Iterator[tuple[Modes, Ints]]:
    """A few choices of modes on merged machines, with orders for each. The likeliest come first."""
    instance, tried = state.coarse, set()
    terms = [TERMS[name] for name in instance.problem.terms]
    rules = [_deadline_orders] if "deadline" in instance.rules else []
    if any(term.uses_due_dates for term in terms):
        rules.append(_tardiness_orders)
    else:
        rules.append(_flow_orders if any(term.by_end for term in terms) else _makespan_orders)
    for picked in _mode_rules(instance, state.prices, state.target):
        if picked.tobytes() not in tried:
            tried.add(picked.tobytes())
            modes = instance.modes.take(picked)
            for rule in rules:
                for order in rule(instance, modes, state.prices.holding(instance, modes)):
                    yield modes, order


def _mode_rules(instance: Instance, prices: WorkPrices, horizon: float) -> Iterator[Ints]:
    """Thrifty modes first, then ever faster ones. `horizon` is the makespan to aim at."""
    if "modes" not in instance.rules:
        yield np.arange(instance.n_jobs)
        return
    modes, span = instance.modes, spans(instance)
    work = prices.of_modes(instance)
    if "cost" in instance.coefficients and instance.mode_cost.any():
        work = 0.1 * work + instance.mode_cost * (work.mean() / instance.mode_cost.mean())
    too_long = span > max(horizon, instance.least(span).max())
    too_long |= instance.heads[modes.job] + modes.duration > latest_ends(instance)[modes.job]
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
    """Each job's cheapest mode, with prices on the budgets raised until they hold, if they can."""
    spend = instance.modes.spend / instance.budget
    price = np.full(len(instance.budget), 1e-2 * np.ptp(cost) + 1e-9)
    picked = instance.cheapest(cost)
    for _ in range(80):
        over = spend[picked].sum(axis=0) > 1
        if not over.any():
            break
        price[over] *= 1.5
        picked = instance.cheapest(cost + spend @ price)
    return picked


def _makespan_orders(instance: Instance, modes: Modes, work: Floats) -> Iterator[Ints]:
    """The orders of starts if the widest job goes first, the largest, or the longest chain."""
    dispatch, tails = partial(dispatched, instance, modes), instance.tails_at(modes.duration)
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


def _deadline_orders(instance: Instance, modes: Modes, work: Floats) -> Iterator[Ints]:
    """By latest end and by latest start; then by latest end even where that leaves a gap."""
    latest = instance.latest_ends(instance.deadline, modes.duration)
    yield dispatched(instance, modes, np.argsort(np.lexsort((work, latest))).astype(float))
    yield dispatched(
        instance, modes, np.argsort(np.lexsort((work, latest - modes.duration))).astype(float)
    )
    yield instance.in_turn(np.lexsort((instance.heads, latest)))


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
    return -instance.along_chains(-priority, back=True)
