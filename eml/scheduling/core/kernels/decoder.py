"""Turn an order of the jobs, and a mode for each, into a schedule under every rule.

Each job in turn takes the earliest slot that the rules leave it, which may be a gap between jobs
that came before it in the list. Deadlines, budgets and limits are not kept here, but priced.
A schedule's own order and modes give it back, or a tighter one; with its starts as `wait`, itself.
"""

import math

from eml.scheduling.core.kernels.calendars import finish, first_open
from eml.scheduling.core.kernels.durations import (
    add_totals,
    end_of_work,
    join,
    later_than_closing,
    project,
    ticks_in_context,
    work_between,
)
from eml.scheduling.core.kernels.profiles import clear_profiles, first_room, hold
from eml.scheduling.core.kernels.records import NONE, Guide, Occupancy, Shop, Solution
from eml.scheduling.objectives import NEVER

_LATE = 1e6  # ticks that a tick past its deadline counts as, when a job chooses its mode
EVERY = -2  # as the job that chooses its mode


def changeover(shop: Shop, machine: int, leader: int, job: int) -> int:
    plant, family = shop.plant, shop.tasks.family
    if len(plant.changeover) == 0 or leader == NONE:
        return 0
    return int(plant.changeover[plant.table[machine], family[leader], family[job]])


def ready_after(shop: Shop, machine: int, leader: int, end: int, job: int) -> int:
    """When the machine can take `job`, if `leader` ends at `end`."""
    plant = shop.plant
    return finish(
        plant.calendars, plant.calendar[machine], end, changeover(shop, machine, leader, job)
    )


def fit(
    shop: Shop, state: Occupancy, plan: Solution, job: int, machine: int, leader: int, follower: int
) -> bool:
    """Put the job's start off until it fits between two jobs, and set its work and its end."""
    plant, mode, start = shop.plant, plan.mode[job], plan.start[job]
    if leader != NONE:
        start = max(start, ready_after(shop, machine, leader, plan.end[leader], job))
    limit = NEVER if follower == NONE else plan.start[follower]
    modelled = len(shop.model.quantity) > 0 and not shop.tasks.running[job]
    while start <= limit:
        plan.start[job], work = start, shop.duration[mode]
        if modelled and not shop.overlapping:
            ticks = ticks_in_context(shop, state, plan, job, machine, leader, 0)
            work = math.ceil(ticks * (1 - 1e-13))
        end = plan.end[job] = end_of_work(plant, machine, start, work)
        unbroken = min(work, 1) if plant.resumable or (modelled and shop.overlapping) else work
        later = first_open(plant.calendars, plant.calendar[machine], start, unbroken)
        if later == start:
            later = first_room(shop.needs, state.profiles, mode, start, end - start)
        if later == start and modelled and shop.overlapping:
            project(shop, state, plan, job, machine, False, False)
            later = later_than_closing(shop, state, plan, job, machine)
            end = plan.end[job] = state.sharing.projected[job]
            work = work_between(plant, machine, start, end)
        if later == start:
            plan.work[job] = work
            return follower == NONE or ready_after(shop, machine, job, end, follower) <= limit
        start = later
    return False


def usable_gap(state: Occupancy, plan: Solution, gap: int, ready: int, length: int) -> int:
    """The first job from `gap` back with `length` idle ticks before it, all after `ready`."""
    while gap != NONE and plan.start[gap] >= ready + length:
        leader = state.previous[gap]
        if leader == NONE or plan.start[gap] - plan.end[leader] >= length:
            return gap
        gap = state.previous_gap[gap]
    return NONE


def price_of_slot(
    shop: Shop, guide: Guide, state: Occupancy, plan: Solution, job: int, machine: int, leader: int
) -> float:
    """For comparing modes: the job's own end, and the time that it takes from others."""
    mode, end = plan.mode[job], plan.end[job]
    taken = changeover(shop, machine, leader, job) + plan.work[job] - shop.duration[mode]
    other = state.last[machine] if shop.overlapping and not shop.tasks.running[job] else NONE
    while other != NONE:
        taken += state.sharing.projected[other] - plan.end[other]
        other = state.previous[other]
    late = max(end - shop.tasks.deadline[job], 0)
    return float(end + taken + guide.outlay[mode] + _LATE * late)


def place(
    shop: Shop, guide: Guide, state: Occupancy, plan: Solution, job: int, ready: int, chooses: bool
) -> None:
    """Give the job its best slot from `ready` on: in its own mode, or if it `chooses`, in any."""
    first, past = plan.mode[job], plan.mode[job] + 1
    if chooses:
        first, past = shop.menu.first_mode[job], shop.menu.first_mode[job + 1]
    best, best_price, best_rank = (first, 0, 0, 0, 0, NONE), math.inf, 0
    for mode in range(first, past):
        if guide.outlay[mode] == math.inf:
            continue
        plan.mode[job], group = mode, shop.group[mode]
        length = 1 if len(shop.model.quantity) else shop.duration[mode]
        soonest = NEVER
        for machine in range(shop.plant.first_machine[group], shop.plant.first_machine[group + 1]):
            leader, follower = NONE if shop.plant.shared else state.last[machine], NONE
            gap = state.last_gap[machine]
            while True:
                idle_from = 0 if leader == NONE else plan.end[leader]
                plan.start[job] = ready
                if max(ready, idle_from) + length <= soonest and fit(
                    shop, state, plan, job, machine, leader, follower
                ):
                    soonest, price = min(soonest, plan.end[job]), float(plan.end[job])
                    if chooses:
                        price = price_of_slot(shop, guide, state, plan, job, machine, leader)
                    # Of equal slots, the one that leaves the least idle time before it.
                    rank = NEVER if machine == shop.tasks.preferred[job] else idle_from
                    if price < best_price or (price == best_price and rank > best_rank):
                        best_price, best_rank = price, rank
                        times = plan.start[job], plan.end[job], plan.work[job]
                        best = mode, machine, times[0], times[1], times[2], leader
                follower = usable_gap(state, plan, gap, ready, length)
                if follower == NONE:
                    break
                leader, gap = state.previous[follower], state.previous_gap[follower]
    plan.mode[job], plan.machine[job], plan.start[job], plan.end[job], plan.work[job], leader = best
    plan.position[job] = 1 if leader == NONE else plan.position[leader] + 1


def occupy(shop: Shop, state: Occupancy, plan: Solution, job: int, clock: int, fixed: bool) -> None:
    """Let a timed job hold its resources and its machine. No later job starts before `clock`."""
    machine, start = plan.machine[job], plan.start[job]
    if plan.end[job] > clock:
        hold(shop.needs, state.profiles, plan.mode[job], max(start, clock), plan.end[job])
    if shop.overlapping:
        join(shop, state, plan, job, fixed or shop.tasks.running[job])
    if shop.plant.shared:
        return
    leader, follower = state.last[machine], NONE
    while leader != NONE and plan.end[leader] > start:
        leader, follower = state.previous[leader], leader
    state.previous[job] = leader
    has_gap = shop.fills_gaps and start > max(clock, 0 if leader == NONE else plan.end[leader])
    if follower == NONE:
        state.last[machine] = job
        if has_gap:
            state.previous_gap[job], state.last_gap[machine] = state.last_gap[machine], job
    else:
        state.previous[follower] = job
        if has_gap:
            state.previous_gap[job], state.previous_gap[follower] = (
                state.previous_gap[follower],
                job,
            )


def block_start(shop: Shop, plan: Solution, place: int, clock: int) -> int:
    """The earliest start in the last full block of the list before `place`, or `clock`."""
    past, earliest = place - place % shop.reach, NEVER
    for before in range(max(past - shop.reach, 0), past):
        earliest = min(earliest, plan.start[plan.order[before]])
    return clock if past == 0 else max(earliest, clock)


def decode(
    shop: Shop, guide: Guide, state: Occupancy, plan: Solution, first: int, clock: int, chooser: int
) -> None:
    """Time the jobs from place `first` on, none before `clock`. `chooser` takes its best mode."""
    tasks = shop.tasks
    for machine in range(len(state.last)):
        state.last[machine] = state.last_gap[machine] = NONE
        state.sharing.since[machine] = 0
    clear_profiles(state.profiles)
    add_totals(shop, state, plan)
    until_block = 0
    for at in range(len(plan.order)):
        job = plan.order[at]
        if until_block == 0:
            clock = block_start(shop, plan, max(at, first), clock)
            until_block = max(at, first) // shop.reach * shop.reach + shop.reach - at
        until_block -= 1
        if at >= first:
            ready = max(clock, tasks.release[job], plan.wait[job])
            links = tasks.links
            for link in range(links.first_predecessor[job], links.first_predecessor[job + 1]):
                ready = max(ready, plan.end[links.predecessor[link]] + tasks.lag[link])
            place(shop, guide, state, plan, job, ready, chooser in (job, EVERY))
        occupy(shop, state, plan, job, clock, at < first)
