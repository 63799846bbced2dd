"""First schedules, built by rules: pick a mode for each job, then dispatch by priority."""

from collections.abc import Iterator
from itertools import product

import numpy as np

from eml.anytime import Budget
from eml.predictors.arrays import Floats, Ints
from eml.scheduling.bounds.chains import latest_ends
from eml.scheduling.bounds.prices import WorkPrices, spans
from eml.scheduling.core.instance import Instance, Modes
from eml.scheduling.core.kernels.calendars import open_ticks
from eml.scheduling.core.timing import timed
from eml.scheduling.local.dispatching import Slack, dispatched
from eml.scheduling.objectives import NEVER, TERMS
from eml.scheduling.state import SearchState

_DISPATCHING = 2.2e-5  # seconds a job; without that much time, jobs go by their earliest starts
_UNNOTICED = 0.25  # seconds
Rule = tuple[Floats, Slack | None]  # a priority for each job, the least first

_CHANGING = 0.7  # of the mean changeover is what a job is expected to need
_LEAD_TIME = 2  # durations that a later operation is expected to take, with its wait
_FORESIGHTS = (0.7, 0.2, 2.0)  # how early a due date starts to count, in mean durations
_FAVOURS = (2.5, 0.0, 5.0)  # powers of a job's width that divide its work


def search(state: SearchState, budget: Budget) -> None:
    plans = (timed(state.instance, modes, order) for modes, order in ruled_orders(state))
    state.best.consider_each(plans, budget)


def ruled_orders(state: SearchState) -> Iterator[tuple[Modes, Ints]]:
    """A few choices of modes on merged machines, with orders for each. The likeliest come first."""
    instance, tried = state.coarse, set()
    terms = [TERMS[name] for name in instance.problem.terms]
    rules, is_dated = _makespan_rules, any(term.uses_due_dates for term in terms)
    if any(term.by_end for term in terms):
        rules = _tardiness_rules if is_dated else _flow_rules
    for picked in _mode_rules(instance, state.prices, state.target):
        if picked.tobytes() in tried:
            continue
        tried.add(picked.tobytes())
        modes = instance.modes.take(picked)
        if _DISPATCHING * instance.n_jobs > state.best.budget.left + _UNNOTICED:
            yield modes, instance.in_turn(np.argsort(instance.heads, kind="stable"))
        slowed = modes._replace(duration=_with_overheads(instance, modes.duration))
        priorities = rules(instance, slowed, state.prices.holding(instance, modes))
        if "deadline" in instance.rules:
            priorities = _with_deadlines(instance, slowed, priorities)
        for number, (priority, slack) in enumerate(priorities):
            yield modes, dispatched(instance, slowed, priority, slack)
            if number == 0 and "setup" in instance.rules:  # as if like jobs followed each other
                brisk = modes._replace(duration=_with_overheads(instance, modes.duration, 0.0))
                yield modes, dispatched(instance, brisk, priority, slack)
            if number == 0 and (is_dated or "deadline" in instance.rules):
                yield modes, _by_date(instance, slowed, is_dated)


def _by_date(instance: Instance, modes: Modes, with_due_dates: bool) -> Ints:
    """Whole orders by their dates, even where a machine then stands idle."""
    dates = (
        np.minimum(instance.deadline, instance.targets.due) if with_due_dates else instance.deadline
    )
    latest = instance.latest_ends(dates, modes.duration)
    return instance.in_turn(np.lexsort((instance.heads, latest)))


def _with_overheads(instance: Instance, duration: Ints, changing: float = _CHANGING) -> Ints:
    """The dispatcher knows no changeovers or closed times, so each job carries its share."""
    if instance.problem.setup is not None:
        duration = duration + int(changing * instance.changeover.mean())
    if instance.closed is None:
        return duration
    calendars, span = instance.closed.calendars, instance.heads.max() + duration.sum() // 4 + 1
    shares = [open_ticks(calendars, own, span) / span for own in set(instance.closed.of_kind)]
    return (duration / max(np.mean(shares), 0.01)).astype(np.int64)


def _with_deadlines(instance: Instance, modes: Modes, rules: Iterator[Rule]) -> Iterator[Rule]:
    """Each rule with the jobs that have deadlines first, by the latest end; and as it is."""
    latest = instance.latest_ends(instance.moments(instance.problem.jobs.deadline), modes.duration)
    pressed, rank = latest < NEVER // 2, np.argsort(np.argsort(latest, kind="stable"))
    for number, (priority, slack) in enumerate(rules):
        if not (number and pressed.all()):
            first = np.where(pressed, priority.min() - len(rank) + rank, priority)
            yield first, slack and slack._replace(until=slack.until * ~pressed)
        yield priority, slack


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


def _makespan_rules(instance: Instance, modes: Modes, work: Floats) -> Iterator[Rule]:
    """The widest job first, the largest, or the longest chain."""
    tails = instance.tails_at(modes.duration)
    chain = (modes.duration + tails).astype(float)
    if len(instance.capacity):
        width = np.where(chain > work.sum() / 2, 1.0, _widths(instance, modes))
        yield np.argsort(np.lexsort((-chain, -width))).astype(float), None
        yield -work - tails, None
    yield -chain, None


def _flow_rules(instance: Instance, modes: Modes, work: Floats) -> Iterator[Rule]:
    """The job with the least work for its weight first."""
    ratios = _ratios(instance, modes, work)
    for ratio in ratios:
        yield _inherited(instance, ratio), None
    if "after" in instance.rules:
        yield ratios[0], None


def _tardiness_rules(instance: Instance, modes: Modes, work: Floats) -> Iterator[Rule]:
    """By apparent tardiness cost, and by due date."""
    due = instance.latest_ends(instance.targets.due, _LEAD_TIME * modes.duration)
    latest = (due - modes.duration).astype(float)
    for foresight, ratio in product(_FORESIGHTS, _ratios(instance, modes, work)):
        yield (
            _inherited(instance, ratio),
            Slack(latest, 1 / (foresight * modes.duration.mean() + 1)),
        )
    yield due.astype(float), None
    if len(instance.problem.terms) > 1:
        yield from _flow_rules(instance, modes, work)


def _ratios(instance: Instance, modes: Modes, work: Floats) -> list[Floats]:
    """The logarithm of work over weight. Where widths are given, also with wide jobs favoured."""
    jobs = instance.problem.jobs
    weight, left = jobs.weight, work + 1e-9 * (modes.duration + 1)
    if jobs.orders is not None:  # an operation stands for what is left of its order
        weight = instance.along_chains(weight, back=True)
        left = left + instance.tails_at(modes.duration) * work.sum() / (modes.duration.sum() + 1)
    ratio = np.log(left / (weight + 1e-12))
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
