"""List scheduling and simulated annealing, written once to run interpreted or compiled.

A solution is an order of the jobs and a mode for each. Each job in turn starts as early as it can,
on the first machine of its group to come free. Where capacities are shared, no job starts before
the one ahead of it in the list. Usage can then only fall after the last start, so a short list of
running jobs is all the state there is, and a job's start never depends on its own duration. Some
order still gives the best schedule: that schedule's own order of starts.

These functions allocate nothing. They share a file because numba's cache watches only one.
"""

import math
from typing import NamedTuple

import numpy as np

from eml.predictors.arrays import Floats, Ints

START, POSITION, TOTAL = 0, 1, 2  # what an axis of the response surface measures
DRAWS = 6  # random numbers that a move uses


class Shop(NamedTuple):
    """The instance. Each `first_` array gives where a job's or a group's entries begin."""

    release: Ints
    reference: Ints
    weight: Floats
    first_predecessor: Ints
    predecessor: Ints
    first_mode: Ints
    first_machine: Ints
    group: Ints
    shape: Ints  # equal for the modes of different jobs that have the same group and setting
    duration: Ints
    demand: Ints
    rate: Ints
    penalty: Ints
    capacity: Ints
    budget: Ints
    makespan: bool


class Surface(NamedTuple):
    """Durations sampled on a grid over the inputs that the schedule sets, an axis an input."""

    samples: Floats  # (rows, grid points)
    row: Ints  # (modes,)
    quantity: Ints
    step: Floats
    points: Ints
    stride: Ints
    attribute: Floats  # (jobs, axes): what a job adds to its machine's total


class Guide(NamedTuple):
    """Terms that slope the objective's plateaus towards tight schedules."""

    work: Floats  # (modes,): the price of what a mode uses up
    lane: Floats  # (capacities + groups,): the price of one unit of each staying busy a tick longer
    earliness: float  # the price of any job ending a tick later


class Solution(NamedTuple):
    order: Ints
    mode: Ints
    machine: Ints
    start: Ints
    end: Ints


class Floor(NamedTuple):
    """What is busy at the latest start."""

    free_at: Ints  # (machines,)
    served: Ints  # (machines,)
    total: Floats  # (machines, axes)
    used: Ints  # (capacities,)
    running: Ints  # jobs, the last to end first


def clear(shop: Shop, floor: Floor) -> None:
    for machine in range(len(floor.free_at)):
        floor.free_at[machine] = floor.served[machine] = 0
    for resource in range(len(shop.capacity)):
        floor.used[resource] = 0


def overflows(shop: Shop, floor: Floor, mode: int) -> bool:
    over = False
    for resource in range(len(shop.capacity)):
        over |= floor.used[resource] + shop.demand[mode, resource] > shop.capacity[resource]
    return over


def find_start(shop: Shop, floor: Floor, plan: Solution, job: int, clock: int, busy: int) -> int:
    """Set the job's start and machine. Returns how many jobs still hold resources."""
    mode, start = plan.mode[job], max(clock, shop.release[job])
    for link in range(shop.first_predecessor[job], shop.first_predecessor[job + 1]):
        start = max(start, plan.end[shop.predecessor[link]])
    if len(floor.free_at):
        chosen = shop.first_machine[shop.group[mode]]
        for machine in range(chosen + 1, shop.first_machine[shop.group[mode] + 1]):
            if floor.free_at[machine] < floor.free_at[chosen]:
                chosen = machine
        plan.machine[job], start = chosen, max(start, floor.free_at[chosen])
    while busy and overflows(shop, floor, mode):
        busy -= 1
        done = floor.running[busy]
        start = max(start, plan.end[done])
        for resource in range(len(shop.capacity)):
            floor.used[resource] -= shop.demand[plan.mode[done], resource]
    plan.start[job] = start
    return busy


def occupy(shop: Shop, floor: Floor, plan: Solution, job: int, clock: int, busy: int) -> int:
    """Put a timed job on the floor. Returns how many jobs hold resources."""
    end = plan.end[job]
    if len(floor.free_at):
        floor.free_at[plan.machine[job]] = end
        floor.served[plan.machine[job]] += 1
    if len(shop.capacity) == 0 or end <= clock:
        return busy
    for resource in range(len(shop.capacity)):
        floor.used[resource] += shop.demand[plan.mode[job], resource]
    slot = busy
    while slot and plan.end[floor.running[slot - 1]] < end:
        floor.running[slot] = floor.running[slot - 1]
        slot -= 1
    floor.running[slot] = job
    return busy + 1


def add_totals(shop: Shop, surface: Surface, floor: Floor, plan: Solution) -> None:
    for axis in range(len(surface.quantity)):
        if surface.quantity[axis] == TOTAL:
            for machine in range(len(floor.free_at)):
                floor.total[machine, axis] = 0.0
            for job in range(len(plan.mode)):
                floor.total[shop.group[plan.mode[job]], axis] += surface.attribute[job, axis]


def coordinate(surface: Surface, floor: Floor, plan: Solution, job: int, axis: int) -> float:
    """The job's start in ticks, the jobs before it on its machine, or its machine's total."""
    if surface.quantity[axis] == START:
        return float(plan.start[job])
    if surface.quantity[axis] == POSITION:
        return float(floor.served[plan.machine[job]])
    return floor.total[plan.machine[job], axis]


def interpolate(surface: Surface, floor: Floor, plan: Solution, job: int) -> int:
    """The duration from the grid point below, with a linear correction along each axis."""
    row, corner = surface.row[plan.mode[job]], 0
    for axis in range(len(surface.quantity)):
        place = coordinate(surface, floor, plan, job, axis) / surface.step[axis]
        corner += min(int(place), surface.points[axis] - 2) * surface.stride[axis]
    base = duration = surface.samples[row, corner]
    for axis in range(len(surface.quantity)):
        place = coordinate(surface, floor, plan, job, axis) / surface.step[axis]
        rise = surface.samples[row, corner + surface.stride[axis]] - base
        beyond = place - min(int(place), surface.points[axis] - 2)
        duration += rise * (beyond if rise > 0 else min(beyond, 1.0))  # never extrapolate down
    return max(1, int(duration))


def unwind(shop: Shop, guide: Guide, floor: Floor, plan: Solution, clock: int, busy: int) -> float:
    """The priced mean time at which machines and units of capacity fall idle for good."""
    price, resources = 0.0, len(shop.capacity)
    for resource in range(resources):
        held = float(clock) * shop.capacity[resource]
        for slot in range(busy):
            job = floor.running[slot]
            held += max(plan.end[job] - clock, 0) * shop.demand[plan.mode[job], resource]
        price += guide.lane[resource] * held
    for group in range(len(shop.first_machine) - 1):
        for machine in range(shop.first_machine[group], shop.first_machine[group + 1]):
            price += guide.lane[resources + group] * floor.free_at[machine]
    return price


def overspend(shop: Shop, plan: Solution) -> float:
    """How far the budgets are exceeded, as a sum of fractions."""
    excess = 0.0
    for budget in range(len(shop.budget)):
        spent = 0.0
        for job in range(len(plan.mode)):
            spent += float(plan.end[job] - plan.start[job]) * shop.rate[plan.mode[job], budget]
        excess += max(spent - shop.budget[budget], 0.0) / (shop.budget[budget] + 1.0)
    return excess


def decode(
    shop: Shop, surface: Surface, guide: Guide, floor: Floor, plan: Solution, first: int
) -> tuple[float, float]:
    """Time the jobs from place `first` on. Returns the objective, and the guide's price."""
    shared = len(shop.capacity) > 0
    clear(shop, floor)
    add_totals(shop, surface, floor, plan)
    clock = plan.start[plan.order[first - 1]] if shared and first else 0
    busy, last, cost, price = 0, 0, 0.0, 0.0
    for place in range(len(plan.order)):
        job = plan.order[place]
        if place >= first:
            busy = find_start(shop, floor, plan, job, clock, busy)
            if len(surface.quantity):
                plan.end[job] = plan.start[job] + interpolate(surface, floor, plan, job)
            else:
                plan.end[job] = plan.start[job] + shop.duration[plan.mode[job]]
            clock = plan.start[job] if shared else 0
        busy = occupy(shop, floor, plan, job, clock, busy)
        end = plan.end[job]
        last = max(last, end)
        cost += shop.weight[job] * max(end - shop.reference[job], 0) + shop.penalty[plan.mode[job]]
        price += guide.work[plan.mode[job]] + guide.earliness * end
    price += unwind(shop, guide, floor, plan, clock, busy)
    return float(last) if shop.makespan else cost, price


def copy(source: Solution, target: Solution, first: int) -> None:
    for place in range(first, len(source.order)):
        job = target.order[place] = source.order[place]
        target.mode[job], target.machine[job] = source.mode[job], source.machine[job]
        target.start[job], target.end[job] = source.start[job], source.end[job]


def waits_for(shop: Shop, job: int, other: int) -> bool:
    found = False
    for link in range(shop.first_predecessor[job], shop.first_predecessor[job + 1]):
        found |= shop.predecessor[link] == other
    return found


def shift(shop: Shop, order: Ints, place: int, target: int) -> int:
    """Slide a job towards `target` as far as the precedences let it. Returns where it stops."""
    job = order[place]
    while place < target and not waits_for(shop, order[place + 1], job):
        order[place] = order[place + 1]
        place += 1
    while place > target and not waits_for(shop, job, order[place - 1]):
        order[place] = order[place - 1]
        place -= 1
    order[place] = job
    return place


def swap(shop: Shop, order: Ints, early: int, late: int) -> None:
    if len(shop.predecessor) == 0:
        order[early], order[late] = order[late], order[early]
    elif early < late:
        stopped = shift(shop, order, late, early)
        shift(shop, order, early + 1 if stopped == early else early, late)


def redraw(shop: Shop, plan: Solution, job: int, draw: float) -> None:
    """Give a job another mode, more often one that is near its own in price."""
    first, count = shop.first_mode[job], shop.first_mode[job + 1] - shop.first_mode[job]
    stride = 1 + int((2 * draw - 1) ** 2 * 0.999 * (count - 1))
    moved = plan.mode[job] - first + (stride if draw < 0.5 else count - stride)
    plan.mode[job] = first + moved % count


def reshape(shop: Shop, plan: Solution, job: int, shape: int) -> None:
    for mode in range(shop.first_mode[job], shop.first_mode[job + 1]):
        if shop.shape[mode] == shape:
            plan.mode[job] = mode


def perturb(shop: Shop, plan: Solution, low: int, high: int, draws: Floats, move: int) -> int:
    """Make one random change between two places in the order. Returns the first it touches."""
    n, kind, offset = high - low, draws[move, 0], 2 * draws[move, 2] - 1
    here = int(draws[move, 1] * n)
    reach = int(math.exp(abs(offset) * math.log(n)))  # near and far moves, on a log scale
    here, there = low + here, low + (here + (reach if offset > 0 else n - reach)) % n
    job, other = plan.order[here], plan.order[there]
    early, late = min(here, there), max(here, there)
    if len(shop.duration) == len(plan.mode):
        kind *= 0.5  # there are no modes to change
    if kind < 0.2:
        shift(shop, plan.order, here, there)
    elif kind < 0.5:
        swap(shop, plan.order, early, late)
    elif kind < 0.7:
        shape = shop.shape[plan.mode[job]]
        reshape(shop, plan, job, shop.shape[plan.mode[other]])
        reshape(shop, plan, other, shape)
        swap(shop, plan.order, early, late)
    else:
        redraw(shop, plan, job, draws[move, 3])
        if kind < 0.8:
            return here
        if kind < 0.9:
            redraw(shop, plan, other, draws[move, 4])
        else:
            shift(shop, plan.order, here, there)
    return early


def anneal(
    shop: Shop,
    surface: Surface,
    guide: Guide,
    floor: Floor,
    current: Solution,
    trial: Solution,
    best: Solution,
    low: int,
    high: int,
    record: float,
    temperature: float,
    draws: Floats,
) -> float:
    """Try a move for each row of `draws`. Keeps in `best` what beats `record`, the new record.

    Only the jobs at places `low` to `high` move, and those before them keep their times.
    A move that lowers the overspending is always taken, one that raises it never.
    """
    copy(current, trial, 0)
    score = excess = np.inf
    for move in range(len(draws)):
        first = perturb(shop, trial, low, high, draws, move) if move else low
        if len(surface.quantity):
            first = 0  # a job changes the totals of those before it too
        cost, price = decode(shop, surface, guide, floor, trial, first)
        over = overspend(shop, trial)
        if over == 0 and cost < record:
            record = cost
            copy(trial, best, 0)
        tolerated = score - temperature * math.log(1 - draws[move, 5])
        if over < excess or (over == excess and cost + price <= tolerated):
            score, excess = cost + price, over
            copy(trial, current, first)
        else:
            copy(current, trial, first)
    return record
