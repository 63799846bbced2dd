"""How long a job lasts where the schedule feeds the model: after a job, or beside others."""

import math

from eml.scheduling.core.kernels.calendars import finish, next_closing, open_ticks
from eml.scheduling.core.kernels.predictions import (
    BESIDE,
    POSITION,
    PREVIOUS,
    START,
    TOTAL,
    predicted_ticks,
)
from eml.scheduling.core.kernels.profiles import hold
from eml.scheduling.core.kernels.records import NONE, ListedPlan, Occupancy, Plant, Shop
from eml.scheduling.objectives import NEVER

_DONE = 1e-9  # work that is left counts as none below this


def end_of_work(plant: Plant, machine: int, start: int, work: int) -> int:
    if plant.resumable:
        return finish(plant.calendars, plant.calendar[machine], start, work)
    return start + work


def work_between(plant: Plant, machine: int, start: int, end: int) -> int:
    if plant.resumable:
        calendar = plant.calendar[machine]
        return open_ticks(plant.calendars, calendar, end) - open_ticks(
            plant.calendars, calendar, start
        )
    return end - start


def add_totals(shop: Shop, state: Occupancy, plan: ListedPlan) -> None:
    """Each machine is a group of its own here."""
    for axis in range(len(shop.model.quantity)):
        if shop.model.quantity[axis] == TOTAL:
            for machine in range(len(state.last)):
                state.total[machine, axis] = 0.0
            for job in range(len(plan.mode)):
                mode = plan.mode[job]
                state.total[shop.group[mode], axis] += shop.model.own[mode, axis]


def ticks_in_context(
    shop: Shop, state: Occupancy, plan: ListedPlan, job: int, machine: int, leader: int, others: int
) -> float:
    """The duration of a job that follows `leader`, or that runs beside that many `others`."""
    model, mode, x = shop.model, plan.mode[job], state.memo.x
    for axis in range(len(model.quantity)):
        quantity = model.quantity[axis]
        if quantity == START:
            x[axis] = (plan.start[job] + model.origin) * model.tick / model.parts
        elif quantity == POSITION:
            x[axis] = 1 if leader == NONE else plan.position[leader] + 1
        elif quantity == TOTAL:
            x[axis] = state.total[machine, axis]
        elif quantity == PREVIOUS and leader != NONE:
            x[axis] = model.own[plan.mode[leader], axis]
        elif quantity == BESIDE and others:
            x[axis] = state.total[machine, axis] - model.own[mode, axis]
        else:
            x[axis] = model.alone[mode, axis]
    return predicted_ticks(model, state.memo, mode, shop.duration[mode])


def next_end(
    shop: Shop, state: Occupancy, plan: ListedPlan, newest: int, machine: int, now: int
) -> int:
    """Set the pace of each job that runs on the machine now. Returns when the first would end."""
    model, sharing, count, first = shop.model, state.sharing, 0, NEVER
    for axis in range(len(model.quantity)):
        if model.quantity[axis] == BESIDE:
            job, total, count = newest, 0.0, 0
            while job != NONE:
                if sharing.rest[job] > 0:
                    total, count = total + model.own[plan.mode[job], axis], count + 1
                job = state.previous[job]
            state.total[machine, axis] = total
    job = newest
    while job != NONE:
        if 0 < sharing.rest[job] < math.inf:
            ticks = ticks_in_context(shop, state, plan, job, machine, NONE, count - 1)
            work = max(math.ceil((sharing.rest[job] - _DONE) * ticks), 1)
            sharing.pace[job] = 1 / ticks
            sharing.projected[job] = end_of_work(shop.plant, machine, now, work)
        if sharing.rest[job] > 0:
            first = min(first, sharing.projected[job])
        job = state.previous[job]
    return first


def project(
    shop: Shop,
    state: Occupancy,
    plan: ListedPlan,
    newest: int,
    machine: int,
    fixed: bool,
    keep: bool,
) -> None:
    """Run the machine up to the start of `newest`, and on from there as if no other job came.

    It sets `projected` for every job on the machine. The end of a `fixed` job is already known.
    """
    sharing, start = state.sharing, plan.start[newest]
    job = state.previous[newest] = state.last[machine]
    while job != NONE:
        sharing.rest[job], sharing.projected[job] = sharing.left[job], plan.end[job]
        job = state.previous[job]
    sharing.rest[newest], sharing.projected[newest] = 0.0, plan.end[newest]
    now, until = sharing.since[machine], start
    while True:
        later = max(min(next_end(shop, state, plan, newest, machine, now), until), now)
        if later == NEVER:
            return
        job, worked = newest, work_between(shop.plant, machine, now, later)
        while job != NONE:
            if sharing.projected[job] <= later:
                sharing.rest[job] = 0.0
            elif sharing.rest[job] > 0:
                sharing.rest[job] = max(sharing.rest[job] - sharing.pace[job] * worked, _DONE)
            if keep and until == start:
                sharing.left[job] = sharing.rest[job]
            job = state.previous[job]
        now = later
        if until == start and now >= start:
            until, sharing.rest[newest] = NEVER, math.inf if fixed else 1.0


def later_than_closing(
    shop: Shop, state: Occupancy, plan: ListedPlan, job: int, machine: int
) -> int:
    """The job's start if, as projected, no job runs into a closed time; else a time to try."""
    plant, start = shop.plant, plan.start[job]
    closing = next_closing(plant.calendars, plant.calendar[machine], start)
    if plant.resumable or closing == NEVER:
        return int(start)
    other, overruns, later = state.last[machine], state.sharing.projected[job] > closing, closing
    while other != NONE:
        overruns |= state.sharing.projected[other] > max(closing, plan.end[other])
        if plan.end[other] > start:
            later = min(later, plan.end[other])
        other = state.previous[other]
    return int(later if overruns else start)


def join(shop: Shop, state: Occupancy, plan: ListedPlan, job: int, fixed: bool) -> None:
    """Start a job beside others: their ends move, and those that have ended are unlinked."""
    machine, sharing = plan.machine[job], state.sharing
    project(shop, state, plan, job, machine, fixed, True)
    sharing.since[machine], sharing.left[job] = plan.start[job], math.inf if fixed else 1.0
    state.last[machine] = other = kept = job
    while other != NONE:
        end = sharing.projected[other]
        if end != plan.end[other]:
            hold(shop.needs, state.profiles, plan.mode[other], plan.end[other], end)
            plan.end[other] = end
            plan.work[other] = work_between(shop.plant, machine, plan.start[other], end)
        if other != job and sharing.left[other] == 0:
            state.previous[kept] = state.previous[other]
        else:
            kept = other
        other = state.previous[other]
