"""Simulated annealing over one list of jobs, scored on many scenarios at once.

Scenarios run along the last axis, so that the compiler turns each inner loop into vector
instructions. Where a job takes the first free machine, each scenario's free times are kept sorted.
"""

import math
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np

from eml.predictors.arrays import Floats, Ints
from eml.search.compiled import Kernels

DRAWS = 4  # random numbers that a move uses


class Batch(NamedTuple):
    """Jobs for identical machines, and how a plan for them is scored."""

    release: Floats
    reference: Floats  # the time past which a job's end costs its weight
    weight: Floats
    durations: Floats  # (jobs, scenarios)
    first_predecessor: Ints
    predecessor: Ints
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
    place: Ints  # (jobs,)


def run_job(batch: Batch, scratch: Scratch, job: int, machine: int) -> None:
    free, end, cost, count = scratch.free, scratch.end, scratch.cost, len(scratch.cost)
    release, reference, weight = batch.release[job], batch.reference[job], batch.weight[job]
    for link in range(batch.first_predecessor[job], batch.first_predecessor[job + 1]):
        for s in range(count):
            free[machine, s] = max(free[machine, s], end[batch.predecessor[link], s])
    for s in range(count):
        free[machine, s] = end[job, s] = max(free[machine, s], release) + batch.durations[job, s]
    if batch.makespan:
        for s in range(count):
            cost[s] = max(cost[s], end[job, s])
    else:
        for s in range(count):
            cost[s] += weight * max(end[job, s] - reference, 0.0)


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


def is_in_turn(batch: Batch, place: Ints, order: Ints) -> bool:
    for position in range(len(order)):
        place[order[position]] = position
    for job in range(len(order)):
        for link in range(batch.first_predecessor[job], batch.first_predecessor[job + 1]):
            if place[batch.predecessor[link]] > place[job]:
                return False
    return True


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


def perturb(batch: Batch, plan: Lineup, draw: Floats) -> None:
    """Swap two jobs or move one. Near and far moves are drawn on a log scale."""
    order, n, offset = plan.order, len(plan.order), 2 * draw[2] - 1
    here, reach = int(draw[1] * n), int(math.exp(abs(offset) * math.log(n)))
    there = (here + (reach if offset > 0 else n - reach)) % n
    job, other, step = order[here], order[there], 1 if there > here else -1
    if draw[0] < 0.4:
        order[here], order[there] = other, job
        plan.machine[job], plan.machine[other] = plan.machine[other], plan.machine[job]
        return
    if batch.pinned and draw[0] > 0.55:
        plan.machine[job] = min(int((draw[0] - 0.55) / 0.45 * batch.machines), batch.machines - 1)
    for position in range(here, there, step):
        order[position] = order[position + step]
    order[there] = job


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
    for draw in draws:
        copy(current, trial)
        perturb(batch, trial, draw)
        if len(batch.predecessor) and not is_in_turn(batch, scratch.place, trial.order):
            continue
        tried = score(batch, scratch, trial)
        if tried <= value - temperature * math.log(1 - draw[3]):
            value = tried
            copy(trial, current)
            if tried < record:
                record = tried
                copy(trial, best)
    return record


def _rehearse(compiled: SimpleNamespace) -> None:
    i, f, ff = np.zeros(0, np.int64), np.zeros(0), np.zeros((0, 0))
    batch, plan = Batch(f, f, f, ff, i, i, 1, False, False, 1, f), Lineup(i, i)
    compiled.anneal(batch, Scratch(ff, ff, f, f, i), plan, plan, plan, 0.0, ff)


KERNELS = Kernels(
    f"{__name__}:KERNELS",
    entries=[anneal],
    helpers=[run_job, sort_in_first, mean_of_worst, imbalance, is_in_turn, score, copy, perturb],
    rehearse=_rehearse,
    options={"_nrt": False, "error_model": "numpy", "fastmath": True},  # all values are finite
)
