"""Anneal a project's list of jobs, decoding it forwards and backwards in turn.

The decoder starts each job of the list at the first time that there is room for it, in a gap if
one fits. The jobs of a schedule, latest end first, are a list for the mirrored problem that gives
a schedule no longer, and often shorter (Valls, Ballestín and Quintanilla 2005). So each trial
changes that list a little, and gets the gain of a pass in the other direction for nothing.
"""

import math
from typing import NamedTuple

from eml.predictors.arrays import Floats, Ints
from eml.scheduling.makespan.arcs import Indices, TwoWayArcs, below, latest_arc, uniform
from eml.scheduling.makespan.records import Record, note
from eml.scheduling.objectives import NEVER

_CHANGE_OF_MODE = 0.7  # of the trials, where there are modes; half of those change two jobs
# In typical durations:
_OVERSPENDING = 0.05  # the price of a unit over a budget, beside its multiplier
_MULTIPLIER_STEP = 1e-4
_LIKELY_GAIN = 0.1  # modes that cost more than this beyond what is allowed are not decoded


class PackedProject(NamedTuple):
    """Resources are fields of bits in a few words, so one subtraction tests many of them.

    Above each field stands a guard bit, which a need that does not fit borrows.
    """

    arcs: TwoWayArcs
    release: Ints
    first_mode: Ints
    duration: Ints  # by mode
    need: Ints  # (words, modes)
    size: Ints  # by word, with the guard bits set
    guard: Ints  # by word
    spend: Floats  # (modes, budgets), in units of a typical change of mode
    budget: Floats
    work: Floats  # by mode: the ticks of makespan that its use of the resources is worth
    flexible: Ints  # the jobs with several modes
    typical: float  # a duration, which sets the scale of temperatures and prices


class Steps(NamedTuple):
    """What is free over time, as a linked list of steps. Step 0 is the first."""

    time: Ints
    following: Indices
    free: Ints  # (words, steps)
    ending: Ints  # by step: for sorting the jobs that end there


class TwoWayList(NamedTuple):
    order: Indices  # to be decoded next, on `side`
    rank: Ints  # by job: its place in `order`
    mode: Ints
    side: Ints  # one number
    trial: Indices
    end: Ints  # by job, in the last trial
    end_step: Indices
    spent: Floats  # by budget
    multiplier: Floats  # by budget: the ticks of makespan that a unit of it is worth
    seed: Ints


def split(steps: Steps, step: int, time: int, new: int) -> None:
    steps.time[new], steps.following[new] = time, steps.following[step]
    steps.following[step], steps.ending[new] = new, 0
    steps.free[0, new] = steps.free[0, step]
    if len(steps.free) > 1:
        for word in range(1, len(steps.free)):
            steps.free[word, new] = steps.free[word, step]


def fits(project: PackedProject, steps: Steps, step: int, mode: int) -> bool:
    borrowed = ~(steps.free[0, step] - project.need[0, mode]) & project.guard[0]
    if len(steps.free) > 1:
        for word in range(1, len(steps.free)):
            borrowed |= ~(steps.free[word, step] - project.need[word, mode]) & project.guard[word]
    return bool(borrowed == 0)


def decode(project: PackedProject, steps: Steps, jobs: TwoWayList, side: int, limit: float) -> int:
    """The makespan of the trial list, or NEVER as soon as it passes `limit`."""
    steps.time[0], steps.time[1], steps.following[0], steps.ending[0] = 0, NEVER, 1, 0
    for word in range(len(steps.free)):
        steps.free[word, 0] = project.size[word]
    count, makespan = 2, 0
    for job in jobs.trial:
        mode = jobs.mode[job]
        start, last = latest_arc(project.arcs, side, job, jobs.end)
        step, length = jobs.end_step[last], project.duration[mode]
        while steps.time[steps.following[step]] <= start:
            step = steps.following[step]
        first = step
        while True:
            has_room, step = fits(project, steps, step, mode), steps.following[step]
            first = first if has_room else step
            start = start if has_room else steps.time[step]
            if steps.time[step] >= start + length:
                break
        step, end = first, start + length
        if steps.time[step] < start:
            split(steps, step, start, count)
            step, count = steps.following[step], count + 1
        while steps.time[step] < end:
            if steps.time[steps.following[step]] > end:
                split(steps, step, end, count)
                count += 1
            steps.free[0, step] -= project.need[0, mode]
            if len(steps.free) > 1:
                for word in range(1, len(steps.free)):
                    steps.free[word, step] -= project.need[word, mode]
            step = steps.following[step]
        jobs.end[job], jobs.end_step[job] = end, step
        steps.ending[step] += 1
        makespan = max(makespan, end + side * project.release[job])
        if makespan > limit:
            return NEVER
    return makespan


def turn_round(steps: Steps, jobs: TwoWayList) -> None:
    """List the jobs of the decoded trial for the other side: the latest end first."""
    step, left = 0, len(jobs.order)
    while left:
        ending, steps.ending[step] = steps.ending[step], left
        step, left = steps.following[step], left - ending
    for job in jobs.trial:
        steps.ending[jobs.end_step[job]] -= 1
        rank = steps.ending[jobs.end_step[job]]
        jobs.order[rank], jobs.rank[job] = job, rank
    jobs.side[0] = 1 - jobs.side[0]


def reach(project: PackedProject, jobs: TwoWayList, job: int, later: int) -> int:
    """The furthest rank, earlier or later, to which the precedences let a job move."""
    n, side, arc = len(jobs.order), jobs.side[0] ^ later, job
    furthest = later * (n - 1)
    while True:
        other = project.arcs.other[side, arc]
        if other != n:
            rank = jobs.rank[other]
            furthest = min(furthest, rank - 1) if later else max(furthest, rank + 1)
        arc = project.arcs.further[side, arc]
        if not arc:
            return furthest


def shift(project: PackedProject, jobs: TwoWayList, job: int) -> None:
    """Move a job of the trial list to a random place that its precedences allow."""
    low, high = reach(project, jobs, job, 0), reach(project, jobs, job, 1)
    rank, target = jobs.rank[job], low + below(jobs.seed, high - low + 1)
    step = 1 if target > rank else -1
    while rank != target:
        jobs.trial[rank] = jobs.trial[rank + step]
        rank += step
    jobs.trial[rank] = job


def set_mode(project: PackedProject, jobs: TwoWayList, job: int, mode: int) -> float:
    """Returns what this adds to the price of the modes."""
    old, added = jobs.mode[job], 0.0
    for k in range(len(project.budget)):
        change, over = (
            project.spend[mode, k] - project.spend[old, k],
            jobs.spent[k] - project.budget[k],
        )
        added += jobs.multiplier[k] * change
        added += _OVERSPENDING * project.typical * (max(over + change, 0.0) - max(over, 0.0))
        jobs.spent[k] += change
    jobs.mode[job] = mode
    return float(added + project.work[mode] - project.work[old])


def other_mode(project: PackedProject, jobs: TwoWayList, job: int) -> int:
    first = project.first_mode[job]
    mode = first + below(jobs.seed, project.first_mode[job + 1] - first - 1)
    return int(mode + (mode >= jobs.mode[job]))


def add_up(project: PackedProject, jobs: TwoWayList) -> None:
    for k in range(len(project.budget)):
        jobs.spent[k] = 0.0
        for mode in jobs.mode:
            jobs.spent[k] += project.spend[mode, k]


def within_budgets(project: PackedProject, jobs: TwoWayList) -> bool:
    within = True
    for k in range(len(project.budget)):
        within &= jobs.spent[k] <= project.budget[k]
    return within


def adapt_multipliers(project: PackedProject, jobs: TwoWayList) -> None:
    """Keep the walk at the edge of each budget, on both sides of it."""
    for k in range(len(project.budget)):
        step = _MULTIPLIER_STEP if jobs.spent[k] > project.budget[k] else -_MULTIPLIER_STEP
        jobs.multiplier[k] = max(jobs.multiplier[k] + step * project.typical, 0.0)


def anneal_list(
    project: PackedProject,
    steps: Steps,
    jobs: TwoWayList,
    record: Record,
    trials: int,
    temperature: float,
) -> None:
    """The first trial changes nothing, and so finds the makespan to compare with."""
    n, makespan = len(jobs.order), NEVER
    add_up(project, jobs)
    for _ in range(trials):
        for rank in range(n):
            jobs.trial[rank] = jobs.order[rank]
        allowed = -temperature * math.log(uniform(jobs.seed))
        first = second = first_mode = second_mode = -1
        # A record is kept only of a forward pass, so a new best is turned round unchanged.
        is_new_best = makespan < record.makespan[0] and within_budgets(project, jobs)
        if makespan == NEVER or is_new_best:
            allowed = math.inf
        elif len(project.flexible) and uniform(jobs.seed) < _CHANGE_OF_MODE:
            first = project.flexible[below(jobs.seed, len(project.flexible))]
            first_mode = jobs.mode[first]
            allowed -= set_mode(project, jobs, first, other_mode(project, jobs, first))
            if uniform(jobs.seed) < 0.5:
                second = project.flexible[below(jobs.seed, len(project.flexible))]
                second_mode = jobs.mode[second]
                allowed -= set_mode(project, jobs, second, other_mode(project, jobs, second))
        else:
            shift(project, jobs, below(jobs.seed, n))
        found = NEVER
        if allowed > -_LIKELY_GAIN * project.typical:
            found = decode(project, steps, jobs, jobs.side[0], makespan + allowed)
        if found < NEVER:
            makespan = found
            if jobs.side[0] == 0 and within_budgets(project, jobs):
                note(record, makespan, jobs.mode, jobs.end)
            turn_round(steps, jobs)
            adapt_multipliers(project, jobs)
        else:
            if second >= 0:
                set_mode(project, jobs, second, second_mode)
            if first >= 0:
                set_mode(project, jobs, first, first_mode)
