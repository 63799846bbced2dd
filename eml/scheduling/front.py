"""The trade-off between two objectives: minimise one under ever other limits on the second."""

import heapq
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from eml.errors import EmlError
from eml.scheduling.attempts import Attempts, with_plan
from eml.scheduling.objectives import TERMS
from eml.scheduling.problem import Problem
from eml.scheduling.result import Schedule

_FULL_SEARCHES = 10  # that the time limit is split in; proofs end early and make room for more
_MOST_SEARCHES = 60
_TIE_BREAK = 1e-4  # the whole range of the limited term counts as this much of the other's
_SAME = 1e-6  # relative


def traded_terms(front: str | Sequence[str]) -> tuple[str, str]:
    names = [
        name.strip().lower() for name in (front.split(",") if isinstance(front, str) else front)
    ]
    if len(names) != 2 or names[0] == names[1] or not set(names) <= set(TERMS):
        raise EmlError(
            f"A front lies between two objectives, as in cost,makespan. Pick two of "
            f"{', '.join(TERMS)}."
        )
    return names[0], names[1]


def with_front(problem: Problem, traded: tuple[str, str], attempts: Attempts) -> Schedule:
    """The best schedule for the problem's own objective, and the plans of the front."""
    # A limit on the makespan is a deadline, which every search handles well.
    free, limited = traded[::-1] if traded[0] == "makespan" else traded
    ends = [replace(problem, objective=name) for name in (limited, free)]
    result = attempts.main(problem, 2 / _FULL_SEARCHES)
    seconds, plans = attempts.time_limit / _FULL_SEARCHES, [result]

    def search(form: "partial[Problem]", start: Schedule) -> Schedule | None:
        if (plan := attempts.further(form, seconds, start=start.table)) is not None:
            plans.append(plan)
        return plan

    for end in ends:
        if end.objective != problem.objective:
            search(partial(replace, end), result)
    best = _undominated(plans, limited, free)
    low, high = best[0].measures, best[-1].measures
    width, height = high[limited] - low[limited], low[free] - high[free]
    objective = f"{free}+{_TIE_BREAK * height / width:.3g}*{limited}" if len(best) > 1 else free
    # Each entry is a stretch of the limited term that is still unexplored, and the limit to try.
    gaps = [
        (-np.inf, low[limited], low[limited], low[limited]),
        (-width, low[limited], high[limited], high[limited]),
    ]
    for _ in range(_MOST_SEARCHES if len(best) > 1 else 0):
        if not gaps or attempts.left < seconds / 3:
            break
        _, least, most, limit = heapq.heappop(gaps)
        fitting = [plan for plan in plans if plan.measures[limited] <= limit]
        start = min(fitting, key=lambda plan: plan.measures[free])
        plan = search(partial(_limited, problem, objective, limited, limit), start) or start
        reached = plan.measures[limited]
        is_new = plan.measures[free] < start.measures[free] or limit == most
        for begin, end_at in ((least, reached), (limit, most)):
            just_under = end_at - _SAME * max(abs(end_at), width)
            if just_under > begin:
                middle = (begin + end_at) / 2 if is_new else just_under
                heapq.heappush(gaps, (begin - end_at, begin, end_at, min(middle, just_under)))
    front = tuple(_scored(result, plan) for plan in _undominated(plans, *traded))
    winner = min(front, key=lambda plan: plan.objective)
    if winner.objective <= result.objective:
        result = with_plan(result, winner)
    return replace(result, front=front, traded=traded, baseline=None)


def _limited(problem: Problem, objective: str, name: str, limit: float) -> Problem:
    if name != "makespan":
        return replace(problem, objective=objective, limits={name: limit})
    jobs = replace(problem.jobs, deadline=np.minimum(problem.jobs.deadline, limit))
    return replace(problem, objective=objective, jobs=jobs)


def _scored(result: Schedule, plan: Schedule) -> Schedule:
    """A plan as a schedule of the user's own problem."""
    value = sum(weight * plan.measures[name] for name, weight in result.problem.terms.items())
    same = abs(value - result.objective) <= 1e-12 * abs(value)
    scored = with_plan(result, replace(plan, objective=result.objective if same else value))
    return replace(scored, baseline=None)


def _undominated(plans: list[Schedule], first: str, second: str) -> list[Schedule]:
    """The plans that no other matches in both terms, the best in the first term first."""
    kept: list[Schedule] = []
    for plan in sorted(
        plans, key=lambda p: (float(f"{p.measures[first]:.11g}"), p.measures[second])
    ):
        last = kept[-1].measures[second] if kept else np.inf
        if not kept or plan.measures[second] < last - 1e-9 * abs(last):
            kept.append(plan)
    return kept
