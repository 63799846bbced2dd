"""Simulated annealing over the general decoder's solutions, for any rules and any objective."""

import math
from typing import NamedTuple

from eml.predictors.arrays import Bools, Floats, Ints
from eml.scheduling.core.kernels.decoder import changeover, decode
from eml.scheduling.core.kernels.moves import (
    EXTRA,
    FIRST_MODE,
    KIND,
    SECOND_MODE,
    is_accepted,
    perturb,
    shift,
    two_places,
)
from eml.scheduling.core.kernels.predictions import MISSES
from eml.scheduling.core.kernels.records import NONE, Guide, ListedPlan, Occupancy, Shop
from eml.scheduling.objectives import NEVER, Targets, tally

BEST_EXCESS, BEST_COST, LATEST_EXCESS = range(3)


class Goal(NamedTuple):
    """The objective, and the rules that the decoder leaves to be priced."""

    targets: Targets
    final: Ints  # by job: the one that carries its order's weight; empty if each is its own
    coefficient: Floats  # by term
    most: Floats  # by term
    price: Floats  # by mode: the cost of a tick's work
    penalty: Floats  # by mode
    rate: Floats  # (modes, budgets)
    amount: Floats  # (modes, budgets)
    budget: Floats
    bulk: float  # ticks; exceeding a budget or a limit by all of it counts as this much
    step: float  # ticks; breaking a rule at all counts as this much more


class ScoreSheet(NamedTuple):
    terms: Floats
    spent: Floats
    marked: Bools  # by job, for moves to work in
    completion: Ints  # by job
    records: Floats  # BEST_EXCESS, BEST_COST, LATEST_EXCESS


class Scope(NamedTuple):
    """What may change."""

    low: int  # the jobs before this place keep their times
    first_moved: int  # those before this place, and from `high` on, keep their turn
    high: int
    clock: int  # nothing moves to before this
    chooser: int  # the job that takes its best mode in the first decoding
    choosing: float  # the share of moves in which the moved job takes its best mode
    waiting: float  # the share of moves that hold jobs back or let them go
    dragging: float  # the share of moves in which a job takes others along
    from_low: bool  # a move changes the durations of jobs before it too


def excess_over(goal: Goal, value: float, most: float) -> float:
    return goal.step + goal.bulk * (value - most) / max(value, -most) if value > most else 0.0


def score(
    shop: Shop, goal: Goal, guide: Guide, state: Occupancy, plan: ListedPlan, scores: ScoreSheet
) -> tuple[float, float, float]:
    """The objective, the guide's price, and how far rules are broken."""
    cost = price = excess = 0.0
    for term in range(len(scores.terms)):
        scores.terms[term] = 0.0
    for budget in range(len(goal.budget)):
        scores.spent[budget] = 0.0
    if len(goal.final):
        for job in plan.order:
            scores.completion[goal.final[job]] = 0
        for job in plan.order:
            final = goal.final[job]
            scores.completion[final] = max(scores.completion[final], plan.end[job])
    for job in plan.order:
        mode, end, work = plan.mode[job], plan.end[job], plan.work[job]
        completed = scores.completion[job] if len(goal.final) and goal.final[job] == job else end
        changed = changeover(shop, plan.machine[job], state.previous[job], job)
        tally(scores.terms, goal.targets, job, completed, changed, goal.price[mode] * work)
        cost += goal.penalty[mode]
        price += guide.work[mode] + guide.urgency[job] * end
        late = end - shop.tasks.deadline[job]
        if shop.tasks.running[job]:
            late = max(late, plan.start[job] - shop.tasks.release[job])
        if late > 0:
            excess += goal.step + late
        for budget in range(len(goal.budget)):
            scores.spent[budget] += goal.rate[mode, budget] * work + goal.amount[mode, budget]
    for machine in range(len(guide.lane)):
        if state.last[machine] != NONE:
            price += guide.lane[machine] * plan.end[state.last[machine]]
    for budget in range(len(goal.budget)):
        excess += excess_over(goal, scores.spent[budget], goal.budget[budget])
    for term in range(len(scores.terms)):
        cost += goal.coefficient[term] * scores.terms[term]
        excess += excess_over(goal, scores.terms[term], goal.most[term])
    return cost, price, excess


def hold_back(
    goal: Goal, plan: ListedPlan, here: int, there: int, draws: Floats, move: int
) -> None:
    """Change how long some jobs wait on purpose."""
    kind, job, other = draws[move, KIND], plan.order[here], plan.order[there]
    length, due = plan.end[job] - plan.start[job], goal.targets.due_up[job]
    if kind < 0.2:
        plan.wait[job] = 0
    elif kind < 0.35 and due < NEVER:
        plan.wait[job] = due - length
    elif kind < 0.45:
        plan.wait[job] = plan.end[other]
    elif kind < 0.55:
        plan.wait[job] = plan.start[other] - length
    else:
        offset = 2 * draws[move, FIRST_MODE] - 1
        step = int(math.exp(abs(offset) * math.log(4.0 * length + 4))) * (1 if offset > 0 else -1)
        first, last = (here, here) if kind < 0.75 else (min(here, there), max(here, there))
        for place in range(first, last + 1):
            plan.wait[plan.order[place]] = plan.start[plan.order[place]] + step


def drag(shop: Shop, plan: ListedPlan, marked: Bools, here: int, there: int, batch: bool) -> None:
    """Move a job with those on its way that must stay on their side of it, such as its order's.

    With `batch`, the jobs of its family on its machine go along too.
    """
    links, order, step = shop.tasks.links, plan.order, 1 if there > here else -1
    family, moved = shop.tasks.family, order[here]
    for at in range(len(order)):
        marked[order[at]] = at == here
    for at in range(here, there + step, step):
        job = order[at]
        if batch and family[job] == family[moved] and plan.machine[job] == plan.machine[moved]:
            marked[job] = True
        for link in range(links.first_predecessor[job], links.first_predecessor[job + 1]):
            if step > 0:
                marked[job] |= marked[links.predecessor[link]]
            else:
                marked[links.predecessor[link]] |= marked[job]
    target = there
    for at in range(there, here - step, -step):
        if marked[order[at]]:
            target = shift(links, order, at, target) - step


def change(
    shop: Shop,
    goal: Goal,
    scope: Scope,
    scores: ScoreSheet,
    plan: ListedPlan,
    draws: Floats,
    move: int,
) -> tuple[int, int, int]:
    """Make one move. Returns the first and last place that it touches, and a job to choose a mode.

    The last is NONE if the move changes the score even where no time changes.
    """
    here, there = two_places(scope.first_moved, scope.high, draws, move)
    job, other, extra = plan.order[here], plan.order[there], draws[move, EXTRA]
    early, late, modes = min(here, there), max(here, there), (plan.mode[job], plan.mode[other])
    if extra < scope.waiting:
        hold_back(goal, plan, here, there, draws, move)
        return early, late, NONE
    if draws[move, SECOND_MODE] < 0.4:
        plan.wait[job], plan.wait[other] = plan.wait[other], plan.wait[job]
    elif draws[move, SECOND_MODE] < 0.7:
        plan.wait[job] = 0
    chooser = job if extra > 1 - scope.choosing else NONE
    if extra < scope.waiting + scope.dragging:
        batch = len(shop.tasks.family) > 0 and draws[move, KIND] < 0.5
        drag(shop, plan, scores.marked, here, there, batch)
    elif chooser != NONE:
        shift(shop.tasks.links, plan.order, here, there)
    else:
        perturb(shop.tasks.links, shop.menu, plan.order, plan.mode, here, there, draws, move)
    return early, late if modes == (plan.mode[job], plan.mode[other]) else NONE, chooser


def copy(source: ListedPlan, target: ListedPlan, first: int) -> None:
    for place in range(first, len(source.order)):
        job = target.order[place] = source.order[place]
        target.mode[job], target.wait[job] = source.mode[job], source.wait[job]
        target.machine[job], target.position[job] = source.machine[job], source.position[job]
        target.start[job], target.end[job] = source.start[job], source.end[job]
        target.work[job] = source.work[job]


def anneal(
    shop: Shop,
    goal: Goal,
    guide: Guide,
    scope: Scope,
    state: Occupancy,
    scores: ScoreSheet,
    current: ListedPlan,
    trial: ListedPlan,
    best: ListedPlan,
    temperature: float,
    draws: Floats,
) -> None:
    """Decode `current`, and try a move for each further row of `draws`.

    `best` keeps what beats `scores.records`: by breaking the rules less, or else by costing less.
    A solution that left questions for the model counts for nothing.
    """
    copy(current, trial, 0)
    records, old = scores.records, math.inf
    for move in range(len(draws)):
        first, last, chooser, misses = scope.low, NONE, scope.chooser, state.memo.counts[MISSES]
        if move:
            first, last, chooser = change(shop, goal, scope, scores, trial, draws, move)
        if scope.from_low:
            first, last = scope.low, NONE
        if not decode(shop, guide, state, trial, first, last, scope.clock, chooser):
            copy(trial, current, first)
            continue
        cost, price, excess = score(shop, goal, guide, state, trial, scores)
        known, new = state.memo.counts[MISSES] == misses, cost + price + guide.overrun * excess
        if known and (excess, cost) < (records[BEST_EXCESS], records[BEST_COST]):
            records[BEST_EXCESS], records[BEST_COST] = excess, cost
            copy(trial, best, 0)
        if move == 0 or (known and is_accepted(new, old, temperature, draws, move)):
            old, records[LATEST_EXCESS] = new, excess
            copy(trial, current, first)
        else:
            copy(current, trial, first)
        if move == 0 and not known:
            return
