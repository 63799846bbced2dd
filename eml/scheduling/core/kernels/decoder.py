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
from eml.scheduling.core.kernels.records import NONE, Guide, JobArrays, ListedPlan, Occupancy, Shop
from eml.scheduling.objectives import NEVER

_LATE = 1e6  # ticks that a tick past its deadline counts as, when a job chooses its mode
_LOST = 2.0  # ticks that a lost tick counts as, when jobs compete for the next turn
_SPEED_UP = 0.5  # of its usual duration: a slot that could win only by less is not tried
EVERY = -2  # as the job that chooses its mode
WITH_MODEL = True  # off in the kernel for tabulated durations, which then compiles far sooner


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
    shop: Shop,
    state: Occupancy,
    plan: ListedPlan,
    job: int,
    machine: int,
    leader: int,
    follower: int,
    latest: float,
) -> bool:
    """Put the job's start off until it fits between two jobs, and set its work and its end."""
    plant, mode, start = shop.plant, plan.mode[job], plan.start[job]
    if leader != NONE and not (shop.apart and shop.tasks.running[job]):
        start = max(start, ready_after(shop, machine, leader, plan.end[leader], job))
    limit = NEVER if follower == NONE else plan.start[follower]
    modelled = len(shop.model.quantity) > 0 and not shop.tasks.running[job]
    while start <= min(limit, latest):
        plan.start[job], work = start, shop.duration[mode]
        # A start that cannot be had is not worth asking the model about.
        later = first_room(shop.needs, state.profiles, mode, start, 1) if modelled else start
        if later > start:
            start = later
            continue
        if WITH_MODEL and modelled and not shop.overlapping:
            ticks = ticks_in_context(shop, state, plan, job, machine, leader, 0)
            work = math.ceil(ticks * (1 - 1e-13))
        end = plan.end[job] = end_of_work(plant, machine, start, work)
        unbroken = min(work, 1) if plant.resumable or (modelled and shop.overlapping) else work
        later = first_open(plant.calendars, plant.calendar[machine], start, unbroken)
        if later == start and not (modelled and shop.overlapping):
            later = first_room(shop.needs, state.profiles, mode, start, end - start)
        if WITH_MODEL and later == start and modelled and shop.overlapping:
            project(shop, state, plan, job, machine, False, False)
            later = later_than_closing(shop, state, plan, job, machine)
            end = plan.end[job] = state.sharing.projected[job]
            work = work_between(plant, machine, start, end)
        if later == start:
            plan.work[job] = work
            return follower == NONE or ready_after(shop, machine, job, end, follower) <= limit
        start = later
    return False


def usable_gap(state: Occupancy, plan: ListedPlan, gap: int, ready: int, length: int) -> int:
    """The first job from `gap` back with `length` idle ticks before it, all after `ready`."""
    while gap != NONE and plan.start[gap] >= ready + length:
        leader = state.previous[gap]
        if leader == NONE or plan.start[gap] - plan.end[leader] >= length:
            return gap
        gap = state.previous_gap[gap]
    return NONE


def time_lost(
    shop: Shop, state: Occupancy, plan: ListedPlan, job: int, machine: int, leader: int
) -> int:
    """The ticks that a slot costs beyond the job's usual duration, to it and to others."""
    lost = changeover(shop, machine, leader, job) + plan.work[job] - shop.duration[plan.mode[job]]
    other = state.last[machine] if shop.overlapping and not shop.tasks.running[job] else NONE
    while other != NONE:
        lost += state.sharing.projected[other] - plan.end[other]
        other = state.previous[other]
    return int(lost)


def place(
    shop: Shop,
    guide: Guide,
    state: Occupancy,
    plan: ListedPlan,
    job: int,
    ready: int,
    latest: float,
    chooses: bool,
) -> int:
    """Give the job its best slot from `ready` on: in its own mode, or if it `chooses`, in any.

    Returns the time that the slot loses, if it chose. With none by `latest`, it starts NEVER.
    """
    first, past = plan.mode[job], plan.mode[job] + 1
    if chooses:
        first, past = shop.menu.first_mode[job], shop.menu.first_mode[job + 1]
    best, best_times, best_price, best_rank = (first, 0, NONE, 0), (NEVER, NEVER, 0), math.inf, 0
    for mode in range(first, past):
        if guide.outlay[mode] == math.inf:
            continue
        plan.mode[job], group = mode, shop.group[mode]
        length = 1 if len(shop.model.quantity) else shop.duration[mode]
        least = (_SPEED_UP * shop.duration[mode] if len(shop.model.quantity) else length) + (
            guide.outlay[mode] if chooses else 0.0
        )
        for machine in range(shop.plant.first_machine[group], shop.plant.first_machine[group + 1]):
            leader, follower = NONE if shop.plant.shared else state.last[machine], NONE
            gap = state.last_gap[machine]
            while True:
                idle_from = 0 if leader == NONE else plan.end[leader]
                plan.start[job] = ready
                useful = min(latest, best_price - least + 0.5)
                if max(ready, idle_from) <= useful and fit(
                    shop, state, plan, job, machine, leader, follower, useful
                ):
                    end, lost = plan.end[job], 0
                    price = float(end)
                    if chooses:
                        lost = time_lost(shop, state, plan, job, machine, leader)
                        late = max(end - shop.tasks.deadline[job], 0)
                        price += guide.aversion * lost + guide.outlay[mode] + _LATE * late
                    # Of equal slots, the one that leaves the least idle time before it.
                    rank = NEVER if machine == shop.tasks.preferred[job] else idle_from
                    if price < best_price or (price == best_price and rank > best_rank):
                        best, best_price, best_rank = (mode, machine, leader, lost), price, rank
                        best_times = plan.start[job], end, plan.work[job]
                follower = usable_gap(state, plan, gap, ready, length)
                if follower == NONE:
                    break
                leader, gap = state.previous[follower], state.previous_gap[follower]
    plan.mode[job], plan.machine[job], leader = best[0], best[1], best[2]
    plan.start[job], plan.end[job], plan.work[job] = best_times
    plan.position[job] = 1 if leader == NONE else plan.position[leader] + 1
    return best[3]


def ready_time(tasks: JobArrays, plan: ListedPlan, job: int, clock: int) -> int:
    ready, links = max(clock, tasks.release[job], plan.wait[job]), tasks.links
    for link in range(links.first_predecessor[job], links.first_predecessor[job + 1]):
        ready = max(ready, plan.end[links.predecessor[link]] + tasks.lag[link])
    return int(ready)


def place_next(
    shop: Shop, guide: Guide, state: Occupancy, plan: ListedPlan, at: int, clock: int, chooser: int
) -> None:
    """Time the job at this place, after bringing there the best of those within the lookahead."""
    order, past = plan.order, min(at + guide.lookahead, len(plan.order))
    chosen, best = at, math.inf
    for tried in range(at if past > at + 1 else past, past + 1):
        job = order[tried if tried < past else chosen]
        ready = ready_time(shop.tasks, plan, job, clock)
        latest = best - guide.turn[job] if tried < past else math.inf
        if ready >= min(latest, NEVER):
            continue
        lost = place(shop, guide, state, plan, job, ready, latest, chooser in (job, EVERY))
        if tried < past:
            key = plan.start[job] + _LOST * lost + guide.turn[job]
            chosen, best = (tried, key) if key < best else (chosen, best)
            plan.end[job] = NEVER
    job = order[chosen]
    for passed in range(chosen, at, -1):
        order[passed] = order[passed - 1]
    order[at] = job


def occupy(
    shop: Shop, state: Occupancy, plan: ListedPlan, job: int, clock: int, fixed: bool
) -> None:
    """Let a timed job hold its resources and its machine. No later job starts before `clock`."""
    machine, start = plan.machine[job], plan.start[job]
    if plan.end[job] > clock:
        hold(shop.needs, state.profiles, plan.mode[job], max(start, clock), plan.end[job])
    if WITH_MODEL and shop.overlapping:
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


def block_start(shop: Shop, plan: ListedPlan, place: int, clock: int) -> int:
    """The earliest start in the last full block of the list before `place`, or `clock`."""
    past, earliest = place - place % shop.reach, NEVER
    for before in range(max(past - shop.reach, 0), past):
        earliest = min(earliest, plan.start[plan.order[before]])
    return clock if past == 0 else max(earliest, clock)


def decode(
    shop: Shop,
    guide: Guide,
    state: Occupancy,
    plan: ListedPlan,
    first: int,
    last: int,
    clock: int,
    chooser: int,
) -> bool:
    """Time the jobs from place `first` on, none before `clock`. `chooser` takes its best mode.

    If those up to place `last` come out as they were, so would the rest: it stops, and says False.
    """
    for machine in range(len(state.last)):
        state.last[machine] = state.last_gap[machine] = NONE
        state.sharing.since[machine] = 0
    clear_profiles(state.profiles)
    if WITH_MODEL:
        add_totals(shop, state, plan)
    for at in range(first, len(plan.order) if guide.lookahead > 1 else 0):
        plan.end[plan.order[at]] = NEVER
    until_block, changed = 0, False
    for at in range(len(plan.order)):
        if until_block == 0:
            clock = block_start(shop, plan, max(at, first), clock)
            until_block = max(at, first) // shop.reach * shop.reach + shop.reach - at
        until_block -= 1
        if at >= first:
            job = plan.order[at]
            before = plan.start[job], plan.end[job], plan.machine[job], plan.mode[job]
            place_next(shop, guide, state, plan, at, clock, chooser)
            changed |= before != (plan.start[job], plan.end[job], plan.machine[job], plan.mode[job])
            if at == last and not changed:
                return False
        occupy(shop, state, plan, plan.order[at], clock, at < first)
    return True
