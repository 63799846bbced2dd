"""What a schedule gains over deciding without the model in the loop.

A baseline gets a search of its own, so that the gain is the model's and not that of more time.
"""

import math
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from eml.predictors.arrays import Floats, Ints
from eml.scheduling.attempts import Attempts, with_plan
from eml.scheduling.jobs import numbers
from eml.scheduling.problem import Problem
from eml.scheduling.reading.earlier import hint_of
from eml.scheduling.restricting import held_in_order, pinned
from eml.scheduling.result import Schedule
from eml.scheduling.ways import Ways, count, ways_of

_BASELINE_SHARE = 0.25  # of the time limit
_AFTER_A_PROOF = 1.0  # seconds that a baseline may take, at least, where the plan took less
_MOST_SETTINGS = 40
_ROWS_FOR_ESTIMATES = 200_000


def compared(problem: Problem, attempts: Attempts) -> Schedule:
    """The best schedule, beside the best found for the plainest way to decide."""
    fixable = _fixable(problem)
    has_rivals = any(len(problem.choices[k].values) > 1 for k in fixable)
    if not (has_rivals or (not fixable and _machines_differ(problem))):
        result = attempts.main(problem)
        return _against(result, result) if fixable else result
    result = attempts.main(problem, 1 - _BASELINE_SHARE)
    seconds, other = min(attempts.left, max(result.seconds, _AFTER_A_PROOF)), None
    if fixable and _common_setting(result) is not None:
        other = result
    elif seconds > _BASELINE_SHARE / 2 * result.seconds:  # with less, it would not be a fair one
        other = _baseline(result, attempts, seconds)
    result = _no_worse(result, other)
    # A baseline that is settled early leaves its time to the schedule.
    if result.status != "optimal" and attempts.left > _BASELINE_SHARE / 2 * attempts.time_limit:
        seconds, before = (1 - _BASELINE_SHARE) * attempts.left, result.objective
        more = attempts.further(partial(replace, problem), seconds, start=result.table)
        if more is not None:
            bound = min(max(result.bound, more.bound), more.objective)
            result = replace(more, bound=bound) if more.objective <= result.objective else result
        # What that time found may serve the baseline as well, and is then no gain.
        if other is not None and result.objective < before:
            again = _baseline(result, attempts, attempts.left)
            other = again if again is not None and again.objective < other.objective else other
            result = _no_worse(result, other)
    return replace(result, baseline=None) if other is None else _against(result, other)


def _baseline(result: Schedule, attempts: Attempts, seconds: float) -> Schedule | None:
    search = _best_fixed if _fixable(result.problem) else _machine_blind
    try:
        other = search(result, attempts, seconds)
    except KeyboardInterrupt:
        attempts.budget.interrupt()
        return None
    return None if attempts.budget.interrupted else other


def _no_worse(result: Schedule, other: Schedule | None) -> Schedule:
    if other is None or other.objective >= result.objective:
        return result
    return with_plan(result, other)


def _against(result: Schedule, other: Schedule) -> Schedule:
    """A schedule that itself gives all jobs one setting is the baseline, and gains nothing."""
    name = "machines taken as alike"
    if _fixable(result.problem):
        other = other if _common_setting(result) is None else result
        name = str(_common_setting(other))
    return replace(result, baseline=(name, other.objective), baseline_table=other.table)


def _fixable(problem: Problem) -> list[int]:
    """The choices that one value could serve. One operator for all jobs is no baseline."""
    return [
        k
        for k, choice in enumerate(problem.choices)
        if choice.name not in problem.exclusive
        and (choice.pinned is None or (choice.pinned < 0).any())
    ]


def _machines_differ(problem: Problem) -> bool:
    machines, runtime = problem.machines, problem.runtime
    if machines is None or runtime is None or problem.derived or problem.modes is not None:
        return False
    felt = machines.attributes[[name for name in machines.attributes if name in runtime.columns]]
    return bool((felt.nunique() > 1).any()) and problem.constrain is None


def _common_setting(result: Schedule) -> str | None:
    """In words, if all the jobs that have a choice make the same one."""
    words = []
    for choice in result.problem.choices:
        is_open = np.ones(len(result.table), bool) if choice.pinned is None else choice.pinned < 0
        values = result.table[choice.name][is_open].unique()
        if choice.name not in result.problem.exclusive and len(values):
            words.append(f"{choice.name} = {values[0]}")
            if len(values) > 1:
                return None
    return f"{', '.join(words)} for every job"


def _best_fixed(result: Schedule, attempts: Attempts, seconds: float) -> Schedule | None:
    """A first plan for each promising setting, then a search for the best few of those.

    Each starts from the order of the schedule itself, and so shares in the search behind that.
    """
    problem, part = result.problem, attempts.budget.within(seconds)
    found: list[Schedule] = []
    best = math.inf
    for estimate, setting in _settings(problem):
        if found and part.left < 0.6 * seconds:
            break
        if estimate < best or problem.derived:
            first = attempts.further(partial(_fixed, problem, setting), 0.0, start=result.table)
            if first is not None:
                found.append(first)
                best = min(best, first.objective)
    found.sort(key=lambda plan: plan.objective + plan.bound)
    for place, plan in enumerate(found):
        left = part.left
        if plan.status != "optimal" and plan.bound < best and left > 0.05 * seconds:
            share = 0.6 if any(other.bound < best for other in found[place + 1 :]) else 1.0
            searched = attempts.further(
                partial(replace, plan.problem), share * left, start=plan.table
            )
            if searched is not None and searched.objective < plan.objective:
                found[place], best = searched, min(best, searched.objective)
    return replace(min(found, key=lambda plan: plan.objective), problem=problem) if found else None


def _fixed(problem: Problem, setting: dict[int, int]) -> Problem:
    choices = list(problem.choices)
    for k, position in setting.items():
        choices[k] = pinned(choices[k], np.full(len(problem.jobs), position))
    return replace(problem, choices=tuple(choices), hint=None)


def _settings(problem: Problem) -> list[tuple[float, dict[int, int]]]:
    """Each setting that suits every job, with an estimate of its objective, the lowest first."""
    fixable = _fixable(problem)
    most = max(min(_MOST_SETTINGS, _ROWS_FOR_ESTIMATES / count(problem)), 3)
    points = max(int(most ** (1 / len(fixable))), 3)
    axes = [
        np.unique(np.linspace(0, len(choice.values) - 1, points).round().astype(int))
        if len(choice.values) > (points if choice.step else _MOST_SETTINGS)
        else np.arange(len(choice.values))
        for choice in problem.choices
    ]
    ways = ways_of(problem, axes)
    duration = np.maximum(problem.predict(problem.typical(ways.rows)), 0.0)
    is_open = np.column_stack(
        [
            np.ones(len(ways.job), bool)
            if (own := problem.choices[k].pinned) is None
            else own[ways.job] < 0
            for k in fixable
        ]
    )
    setting = ways.setting[:, fixable]
    candidates = np.unique(setting[is_open.all(axis=1)], axis=0)
    estimates = []
    for candidate in candidates[:: 1 + len(candidates) // (4 * _MOST_SETTINGS)]:
        rows = np.flatnonzero(((setting == candidate) | ~is_open).all(axis=1))
        if len(np.unique(ways.job[rows])) == len(problem.jobs):
            fixed = dict(zip(fixable, candidate.tolist(), strict=True))
            estimates.append((_estimate(problem, ways, rows, duration[rows]), fixed))
    return sorted((pair for pair in estimates if pair[0] < math.inf), key=lambda pair: pair[0])


def _estimate(problem: Problem, ways: Ways, rows: Ints, duration: Floats) -> float:
    """A quick lower bound, where durations are fixed: the jobs' work, served one after another."""
    jobs, table = problem.jobs, ways.rows.iloc[rows]
    first = np.unique(ways.job[rows], return_index=True)[1]

    def least(values: Floats) -> Floats:
        return np.minimum.reduceat(values, first)

    for name, limit in ({} if problem.derived else problem.budget).items():
        if least(numbers(table, name) * duration).sum() > limit * (1 + 1e-9):
            return math.inf
    shares = [numbers(table, name) / limit for name, limit in problem.capacity.items()]
    if problem.machines is not None and not problem.machines.capacity:
        shares.append(np.full(len(rows), 1 / len(problem.machines.names)))
    works, begin = [least(share * duration) for share in shares], jobs.release.min()
    end = jobs.release + least(duration)
    if (end > jobs.deadline * (1 + 1e-9) + 1e-9).any() and not problem.derived and begin >= 0:
        return math.inf
    flow = [jobs.weight @ (end - jobs.since)]
    for work in works:
        order = np.argsort(work / (jobs.weight + 1e-300))
        halfway = begin + np.cumsum(work[order]) - work[order] / 2
        flow.append(jobs.weight[order] @ (halfway - jobs.since[order]))
    values = {
        "makespan": max([end.max(), *(begin + work.sum() for work in works)]),
        "flow": max(flow),
        "tardiness": jobs.weight @ np.maximum(end - jobs.due, 0),
        "cost": least(problem.cost_rate(table) * duration).sum(),
    }
    tie_break = (
        1e-9 * (values["makespan"] - begin) * (not problem.terms.keys() & {"makespan", "flow"})
    )
    return float(sum(w * values.get(name, 0.0) for name, w in problem.terms.items()) + tie_break)


def _machine_blind(result: Schedule, attempts: Attempts, seconds: float) -> Schedule | None:
    """Plan with each job's mean duration over its machines, then carry that plan out."""
    problem = result.problem
    assert problem.machines is not None
    part, ways = attempts.budget.within(seconds), ways_of(problem)
    sizes = np.bincount(problem.machines.kind)[ways.kind]
    mean = np.bincount(ways.job, problem.predict(ways.rows) * sizes) / np.bincount(ways.job, sizes)

    def planned(rows: pd.DataFrame) -> Floats:
        return mean[problem.jobs.index.get_indexer(rows["job"])]

    left = 0.8 * seconds - 3 * (seconds - part.left)  # carrying it out tabulates again
    order = result.table[["start"]]  # it shares in the schedule's search, but for the machines
    blind = attempts.further(partial(replace, problem, planned=planned), left, start=order)
    if blind is None:
        return None
    plan, everyone = hint_of(problem, blind.table), np.ones(len(mean), bool)
    return attempts.further(
        partial(held_in_order, problem, plan, everyone), 0.1 * seconds, start=blind.table
    )
