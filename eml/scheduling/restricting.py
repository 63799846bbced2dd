"""Narrower forms of a problem: held to a plan, to one setting, or to some of its jobs."""

from dataclasses import replace

import numpy as np

from eml.predictors.arrays import Bools, Ints
from eml.scheduling.problem import Choice, Problem
from eml.scheduling.reading.modes import kept_modes
from eml.scheduling.rules import Hint


def pinned(choice: Choice, wanted: Ints) -> Choice:
    """The choice with each job that has no value of its own pinned to `wanted`, unless -1."""
    own = np.full(len(wanted), -1) if choice.pinned is None else choice.pinned
    offered = np.ones(len(choice.values), bool) if choice.offered is None else choice.offered
    position = np.where(own >= 0, own, np.where(offered[wanted], wanted, -1))
    kept = np.isin(np.arange(len(offered)), position) | (offered & (position < 0).any())
    renumbered = np.where(position < 0, -1, np.cumsum(kept)[position] - 1)
    return Choice(choice.name, choice.values[kept], pinned=renumbered, offered=offered[kept])


def held_in_place(problem: Problem, plan: Hint, held: Bools) -> Problem:
    """The `held` jobs keep the plan's machine, mode and choices, where the rules still allow."""
    job = np.repeat(np.arange(len(held)), np.diff(problem.first_mode))
    allowed = list(problem.allowed or [None] * len(job))
    placed = np.zeros(len(held), bool)
    for own in np.flatnonzero(held & (plan.mode >= 0)).tolist():
        mode, machine = plan.mode[own], int(plan.machine[own])
        places = allowed[mode]
        if problem.machines is None:
            placed[own] = True
        elif machine >= 0 and (places is None or machine in places):
            placed[own], allowed[mode] = True, (machine,)
    kept = ~placed[job] | (plan.mode[job] == np.arange(len(job)))
    allowed = [allowed[mode] for mode in np.flatnonzero(kept)]
    return replace(
        problem,
        modes=problem.modes and kept_modes(problem.modes, kept),
        allowed=tuple(allowed) if any(allowed) else None,
        choices=tuple(
            pinned(choice, np.where(held, plan.setting[:, k], -1))
            for k, choice in enumerate(problem.choices)
        ),
        hint=None,
    )


def held_in_order(problem: Problem, plan: Hint, held: Bools) -> Problem:
    """The `held` jobs keep their order too, on machines that run one job at a time."""
    narrow = held_in_place(problem, plan, held)
    if problem.machines is None or problem.machines.capacity:
        return narrow
    jobs = np.flatnonzero(held & (plan.machine >= 0) & ~problem.jobs.running)
    rank = np.argsort(problem.jobs.topological)[jobs]
    jobs = jobs[np.lexsort((rank, plan.start[jobs], plan.machine[jobs]))]
    follows = plan.machine[jobs[1:]] == plan.machine[jobs[:-1]]
    return replace(narrow, jobs=problem.jobs.with_waits(jobs[:-1][follows], jobs[1:][follows]))


def held_in_turn(problem: Problem, plan: Hint, handovers: Ints) -> Problem:
    """All jobs stay in place, and take over machines, tools and capacities from the same jobs."""
    narrow = held_in_place(problem, plan, np.ones(len(problem.jobs), bool))
    return replace(narrow, jobs=problem.jobs.with_waits(*handovers.T))


def held_in_time(problem: Problem, plan: Hint, held: Bools) -> Problem:
    """The `held` jobs also start no earlier than in the plan."""
    narrow = held_in_order(problem, plan, held)
    release = np.fmax(
        narrow.jobs.release, np.where(held & ~narrow.jobs.running, plan.start, np.nan)
    )
    return replace(narrow, jobs=replace(narrow.jobs, release=release))


def only(problem: Problem, kept: Bools) -> Problem:
    """Some of the jobs, for the makespan. `kept` must hold all that those wait for."""
    jobs, rows, number = problem.jobs, np.flatnonzero(kept), np.cumsum(kept) - 1
    per_job = ("release", "since", "due", "deadline", "weight", "started")
    some = replace(
        jobs,
        table=jobs.table[kept].reset_index(drop=True),
        order=np.arange(len(rows)),
        orders=None,
        after=tuple(tuple(number[list(jobs.after[job])].tolist()) for job in rows.tolist()),
        lag=jobs.lag[kept[jobs.precedences[:, 1]]],
        topological=number[jobs.topological[kept[jobs.topological]]],
        own=None,
        **{name: getattr(jobs, name)[kept] for name in per_job},
    )
    of_kept = np.repeat(kept, np.diff(problem.first_mode))
    modes = problem.modes and kept_modes(problem.modes, of_kept)
    return replace(
        problem,
        jobs=some,
        modes=modes and replace(modes, job=number[modes.job]),
        allowed=problem.allowed and tuple(problem.allowed[k] for k in np.flatnonzero(of_kept)),
        choices=tuple(
            choice if choice.pinned is None else replace(choice, pinned=choice.pinned[kept])
            for choice in problem.choices
        ),
        setup=problem.setup and replace(problem.setup, family=problem.setup.family[kept]),
        remaining=None if problem.remaining is None else problem.remaining[kept],
        objective="makespan",
        penalty=None,
        hint=None,
    )
