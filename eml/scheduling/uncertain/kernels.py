"""Simulated annealing over one list of jobs, scored on many scenarios at once.

Scenarios run along the last axis, so that the compiler turns each inner loop into vector
instructions. Where a job takes the first free machine, each scenario's free times are kept sorted.
"""

from types import SimpleNamespace
from typing import NamedTuple

from eml.anytime import Kernels
from eml.predictors.arrays import Floats, Ints
from eml.scheduling.core.kernels.compiled import SHARED, blank_arguments
from eml.scheduling.core.kernels.moves import (
    FIRST_MODE,
    KIND,
    Links,
    is_accepted,
    shift,
    swap,
    two_places,
)
from eml.scheduling.objectives import delay_cost


class Batch(NamedTuple):
    """Jobs for identical machines, and how a plan for them is scored."""

    release: Floats
    reference: Floats  # the time past which a job's end costs its weight
    weight: Floats
    durations: Floats  # (jobs, scenarios)
    links: Links
    machines: int
    makespan: bool
    pinned: bool  # whether a job keeps its planned machine, or takes the first to come free
    worst: int  # the score is the mean of this many of the worst scenarios
    spread: Floats  # each machine pays for how far its total of these is from the mean


class Lineup(NamedTuple):
    order: Ints
    machine: Ints  # of each job, where jobs are pinned


class Scratch(NamedTuple):
    free: Floats  # (machines, scenarios)
    end: Floats  # (jobs, scenarios)
    cost: Floats  # (scenarios,)
    load: Floats  # (machines,)


def run_job(batch: Batch, scratch: Scratch, job: int, machine: int) -> None:
    free, end, cost, count = scratch.free, scratch.end, scratch.cost, len(scratch.cost)
    release, reference, weight = batch.release[job], batch.reference[job], batch.weight[job]
    for link in range(batch.links.first_predecessor[job], batch.links.first_predecessor[job + 1]):
        for s in range(count):
            free[machine, s] = max(free[machine, s], end[batch.links.predecessor[link], s])
    for s in range(count):
        free[machine, s] = end[job, s] = max(free[machine, s], release) + batch.durations[job, s]
    if batch.makespan:
        for s in range(count):
            cost[s] = max(cost[s], end[job, s])
    else:
        for s in range(count):
            cost[s] += delay_cost(weight, end[job, s], reference)


def sort_in_first(free: Floats) -> None:
    for machine in range(1, len(free)):
        earlier, later = free[machine - 1], free[machine]
        for s in range(len(later)):
            earlier[s], later[s] = min(earlier[s], later[s]), max(earlier[s], later[s])


def mean_of_worst(cost: Floats, worst: int) -> float:
    """Gathers the worst at the front, in falling order."""
    for s in range(1, len(cost) if worst < len(cost) else 0):
        value, slot = cost[s], min(s, worst)
        while slot and cost[slot - 1] < value:
            cost[slot] = cost[slot - 1]
            slot -= 1
        cost[slot] = value
    return cost[:worst].sum() / worst


def imbalance(batch: Batch, scratch: Scratch, plan: Lineup) -> float:
    scratch.load[:] = -batch.spread.sum() / batch.machines
    for job in range(len(batch.spread)):
        scratch.load[plan.machine[job]] += batch.spread[job]
    total = 0.0
    for load in scratch.load:
        total += abs(load)
    return total


def score(batch: Batch, scratch: Scratch, plan: Lineup) -> float:
    scratch.free[:] = 0.0
    scratch.cost[:] = 0.0
    for job in plan.order:
        run_job(batch, scratch, job, plan.machine[job] if batch.pinned else 0)
        if not batch.pinned:
            sort_in_first(scratch.free)
    risk = mean_of_worst(scratch.cost, batch.worst)
    return risk + imbalance(batch, scratch, plan) if len(batch.spread) else risk


def copy(source: Lineup, target: Lineup) -> None:
    for job in range(len(source.order)):
        target.order[job], target.machine[job] = source.order[job], source.machine[job]


def perturb(batch: Batch, plan: Lineup, draws: Floats, move: int) -> None:
    """Swap two jobs with their machines, or move one, and perhaps to another machine."""
    here, there = two_places(0, len(plan.order), draws, move)
    job, other, kind = plan.order[here], plan.order[there], draws[move, KIND]
    if kind < 0.4:
        swap(batch.links, plan.order, min(here, there), max(here, there))
        plan.machine[job], plan.machine[other] = plan.machine[other], plan.machine[job]
        return
    if batch.pinned and kind > 0.55:
        plan.machine[job] = int(draws[move, FIRST_MODE] * batch.machines)
    shift(batch.links, plan.order, here, there)


def anneal(
    batch: Batch,
    scratch: Scratch,
    current: Lineup,
    trial: Lineup,
    best: Lineup,
    temperature: float,
    draws: Floats,
) -> float:
    """Try a move for each row of `draws`. Returns the score of `best`, which it keeps."""
    record, value = score(batch, scratch, best), score(batch, scratch, current)
    for move in range(len(draws)):
        copy(current, trial)
        perturb(batch, trial, draws, move)
        tried = score(batch, scratch, trial)
        if is_accepted(tried, value, temperature, draws, move):
            value = tried
            copy(trial, current)
            if tried < record:
                record = tried
                copy(trial, best)
    return record


def _rehearse(compiled: SimpleNamespace) -> None:
    compiled.anneal(*blank_arguments(anneal))


KERNELS = Kernels(
    f"{__name__}:KERNELS",
    entries=[anneal],
    helpers=[run_job, sort_in_first, mean_of_worst, imbalance, score, copy, perturb, *SHARED],
    rehearse=_rehearse,
    options={"_nrt": False, "error_model": "numpy", "fastmath": True},  # all values are finite
)
