"""Annealing for plain problems: releases, precedences, machines, shared capacities and budgets.

Each job in turn starts as early as it can, on the first machine of its group to come free. Where
capacities are shared, no job starts before the one ahead of it in the list. Use can then only fall
after the last start, so a short list of running jobs is all the state there is, and a move costs a
fraction of what it does in `decoder`. Some order still gives the best schedule: its own.
"""

from typing import NamedTuple

import numpy as np

from eml.predictors.arrays import Floats, Ints
from eml.scheduling.core.kernels.moves import Links, Menu, is_accepted, perturb, two_places
from eml.scheduling.objectives import delay_cost


class PlainShop(NamedTuple):
    release: Ints
    reference: Ints
    weight: Floats
    links: Links
    menu: Menu
    first_machine: Ints  # by group
    group: Ints  # by mode, like the next four
    duration: Ints
    demand: Ints
    spend: Floats
    penalty: Floats
    capacity: Ints
    budget: Floats
    makespan: bool


class PlainGuide(NamedTuple):
    """Added to the objective, so that of two equal schedules the tighter scores lower."""

    work: Floats  # (modes,): the price of what a mode uses up
    lane: Floats  # (capacities + groups,): the price of one unit of each staying busy a tick longer
    urgency: float  # the price of any job ending a tick later


class PlainSolution(NamedTuple):
    order: Ints
    mode: Ints
    machine: Ints
    start: Ints
    end: Ints


class Busy(NamedTuple):
    """What is in use at the latest start."""

    free_at: Ints  # (machines,)
    used: Ints  # (capacities,)
    running: Ints  # jobs, the last to end first


def overflows(shop: PlainShop, busy: Busy, mode: int) -> bool:
    over = False
    for resource in range(len(shop.capacity)):
        over |= busy.used[resource] + shop.demand[mode, resource] > shop.capacity[resource]
    return over


def find_start(
    shop: PlainShop, busy: Busy, plan: PlainSolution, job: int, clock: int, count: int
) -> int:
    """Set the job's start and machine. Returns how many jobs still hold resources."""
    mode, start, links = plan.mode[job], max(clock, shop.release[job]), shop.links
    for link in range(links.first_predecessor[job], links.first_predecessor[job + 1]):
        start = max(start, plan.end[links.predecessor[link]])
    if len(busy.free_at):
        chosen = shop.first_machine[shop.group[mode]]
        for machine in range(chosen + 1, shop.first_machine[shop.group[mode] + 1]):
            if busy.free_at[machine] < busy.free_at[chosen]:
                chosen = machine
        plan.machine[job], start = chosen, max(start, busy.free_at[chosen])
    while count and overflows(shop, busy, mode):
        count -= 1
        done = busy.running[count]
        start = max(start, plan.end[done])
        for resource in range(len(shop.capacity)):
            busy.used[resource] -= shop.demand[plan.mode[done], resource]
    plan.start[job] = start
    return count


def occupy(
    shop: PlainShop, busy: Busy, plan: PlainSolution, job: int, clock: int, count: int
) -> int:
    """Start a timed job. Returns how many jobs hold resources."""
    end = plan.end[job]
    if len(busy.free_at):
        busy.free_at[plan.machine[job]] = end
    if len(shop.capacity) == 0 or end <= clock:
        return count
    for resource in range(len(shop.capacity)):
        busy.used[resource] += shop.demand[plan.mode[job], resource]
    slot = count
    while slot and plan.end[busy.running[slot - 1]] < end:
        busy.running[slot] = busy.running[slot - 1]
        slot -= 1
    busy.running[slot] = job
    return count + 1


def idle_price(
    shop: PlainShop, guide: PlainGuide, busy: Busy, plan: PlainSolution, clock: int, count: int
) -> float:
    """The priced mean time at which machines and units of capacity fall idle for good."""
    price, resources = 0.0, len(shop.capacity)
    for resource in range(resources):
        held = float(clock) * shop.capacity[resource]
        for slot in range(count):
            job = busy.running[slot]
            held += float(max(plan.end[job] - clock, 0)) * shop.demand[plan.mode[job], resource]
        price += guide.lane[resource] * held
    for group in range(len(shop.first_machine) - 1):
        for machine in range(shop.first_machine[group], shop.first_machine[group + 1]):
            price += guide.lane[resources + group] * busy.free_at[machine]
    return price


def overspend(shop: PlainShop, plan: PlainSolution) -> float:
    """How far the budgets are exceeded, as a sum of fractions."""
    excess = 0.0
    for budget in range(len(shop.budget)):
        spent = 0.0
        for job in range(len(plan.mode)):
            spent += shop.spend[plan.mode[job], budget]
        excess += max(spent - shop.budget[budget], 0.0) / shop.budget[budget]
    return excess


def decode(
    shop: PlainShop, guide: PlainGuide, busy: Busy, plan: PlainSolution, first: int
) -> tuple[float, float]:
    """Time the jobs from place `first` on. Returns the objective, and the guide's price."""
    shared = len(shop.capacity) > 0
    for machine in range(len(busy.free_at)):
        busy.free_at[machine] = 0
    for resource in range(len(shop.capacity)):
        busy.used[resource] = 0
    clock = plan.start[plan.order[first - 1]] if shared and first else 0
    count, last, cost, price = 0, 0, 0.0, 0.0
    for place in range(len(plan.order)):
        job = plan.order[place]
        if place >= first:
            count = find_start(shop, busy, plan, job, clock, count)
            plan.end[job] = plan.start[job] + shop.duration[plan.mode[job]]
            clock = plan.start[job] if shared else 0
        count = occupy(shop, busy, plan, job, clock, count)
        end = plan.end[job]
        last = max(last, end)
        cost += delay_cost(shop.weight[job], end, shop.reference[job])
        cost += shop.penalty[plan.mode[job]]
        price += guide.work[plan.mode[job]] + guide.urgency * end
    price += idle_price(shop, guide, busy, plan, clock, count)
    return float(last) if shop.makespan else cost, price


def copy(source: PlainSolution, target: PlainSolution, first: int) -> None:
    for place in range(first, len(source.order)):
        job = target.order[place] = source.order[place]
        target.mode[job], target.machine[job] = source.mode[job], source.machine[job]
        target.start[job], target.end[job] = source.start[job], source.end[job]


def anneal(
    shop: PlainShop,
    guide: PlainGuide,
    busy: Busy,
    current: PlainSolution,
    trial: PlainSolution,
    best: PlainSolution,
    low: int,
    high: int,
    record: float,
    temperature: float,
    draws: Floats,
) -> float:
    """Try a move for each row of `draws`. Keeps in `best` what beats `record`, the new record.

    The first move changes nothing. Only the jobs at places `low` to `high` move, and those before
    them keep their times. A move that lowers the overspending is always taken, one that raises it
    never.
    """
    copy(current, trial, 0)
    score = excess = np.inf
    for move in range(len(draws)):
        first = low
        if move:
            here, there = two_places(low, high, draws, move)
            first = perturb(
                shop.links, shop.menu, trial.order, trial.mode, here, there, draws, move
            )
        cost, price = decode(shop, guide, busy, trial, first)
        over = overspend(shop, trial)
        if over == 0 and cost < record:
            record = cost
            copy(trial, best, 0)
        accepted = is_accepted(cost + price, score, temperature, draws, move)
        if over < excess or (over == excess and accepted):
            score, excess = cost + price, over
            copy(trial, current, first)
        else:
            copy(current, trial, first)
    return record
