"""Plan again from an earlier plan, and move little.

The free search says what can be had. Searches that hold more and more of the earlier plan in place
then say what it costs to leave things alone, and the least disturbance that is nearly as good wins.
Those that fall far behind hand their time back to the free search.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial

import numpy as np
import pandas as pd

from eml.predictors.arrays import Bools, Floats
from eml.scheduling.attempts import Attempts, with_plan
from eml.scheduling.problem import Problem
from eml.scheduling.reading.earlier import hint_of
from eml.scheduling.restricting import held_in_order, held_in_place, held_in_time
from eml.scheduling.result import Schedule
from eml.scheduling.rules import Hint

TOLERANCE = 0.02  # of the objective, given up for fewer moves
_FREE_SHARE = 0.5  # of the time limit
_TRIAL, _SHORTEST_TRIAL = 0.2, 0.05  # of a held search's turn, and in seconds
_WITHIN_REACH = 0.15  # of the objective: a search that is further behind after its trial ends there
_WORTH_RESUMING = 0.1  # of the time limit


def replanned(problem: Problem, earlier: Hint, attempts: Attempts) -> Schedule:
    result = attempts.main(problem, _FREE_SHARE)
    known = ~np.isnan(earlier.start) & ~problem.jobs.running
    plans, seconds = [result], min(attempts.left, max(2 * result.seconds, 1.0)) / 4
    start, trial = _as_table(problem, earlier), min(max(_TRIAL * seconds, _SHORTEST_TRIAL), seconds)
    past = problem.terms.get("makespan", 0.0) * problem.jobs.release.min()

    def is_near(plan: Schedule, share: float) -> bool:
        best = min(other.objective for other in plans)
        return bool(plan.objective <= best + share * abs(best - past))

    def search(form: Callable[[], Problem], seconds: float, start: pd.DataFrame) -> Schedule | None:
        if (plan := attempts.further(form, seconds, start=start)) is not None:
            plans.append(plan := replace(plan, problem=problem))
        return plan

    def attempt(hold: Callable[[Problem, Hint, Bools], Problem], held: Bools) -> Schedule | None:
        form = cache(partial(hold, problem, earlier, held))
        if (plan := search(form, trial, start)) is None:  # a valid plan may just take longer
            return search(form, seconds - trial, start)
        if plan.status == "optimal" or trial == seconds or not is_near(plan, _WITHIN_REACH):
            return plan
        return search(form, seconds - trial, plan.table) or plan

    if _moves(result, earlier)[known].any():
        kept = attempt(held_in_time, known)
        if kept is not None and (disturbed := known & (_moves(kept, earlier) > 0)).any():
            attempt(held_in_time, known & ~disturbed)
        attempt(held_in_order, known)
        attempt(held_in_place, known)
    if result.status != "optimal" and attempts.left > _WORTH_RESUMING * attempts.time_limit:
        search(lambda: problem, attempts.left, min(plans, key=lambda plan: plan.objective).table)
    best = min(plan.objective for plan in plans)
    good = [plan for plan in plans if is_near(plan, TOLERANCE)]
    chosen = min(good, key=lambda plan: (_moves(plan, earlier)[known].sum(), plan.objective))
    moved = int((_moves(chosen, earlier)[known] > 0).sum())
    note = f"{moved:,} of the earlier plan's {known.sum():,} waiting jobs change machine or start."
    if chosen.objective > best:
        note += f" A plan with more moves is {1 - best / chosen.objective:.1%} better."
    result = result if chosen is result else with_plan(result, chosen)
    return replace(result, baseline=None, moved=moved, notes=(*result.notes, note))


def _moves(plan: Schedule, earlier: Hint) -> Floats:
    """For each job: 1 for another machine, mode or choice, and a half to 1 for another start."""
    now = hint_of(plan.problem, plan.table)
    shift = np.nan_to_num(np.abs(now.start - earlier.start))
    usual = max(float((plan.table["end"] - plan.table["start"]).mean()), plan.resolution)
    elsewhere = (now.machine != earlier.machine) | (
        (now.mode != earlier.mode) & (earlier.mode >= 0)
    )
    elsewhere |= ((now.setting != earlier.setting) & (earlier.setting >= 0)).any(axis=1)
    return elsewhere + (shift >= plan.resolution * 0.999) * (1 + np.minimum(shift / usual, 1)) / 2


def _as_table(problem: Problem, plan: Hint) -> pd.DataFrame:
    """In the user's names, which hold for every narrower form of the problem."""
    columns = {"start": pd.Series(plan.start)}
    named = [(c.name, c.values, plan.setting[:, k]) for k, c in enumerate(problem.choices)]
    if problem.machines is not None:
        named.append(("machine", np.array(problem.machines.names, object), plan.machine))
    if problem.modes is not None:
        named.append(("mode", problem.modes.number, plan.mode))
    for name, values, position in named:
        columns[name] = pd.Series(values[position]).where(position >= 0)
    return pd.DataFrame(columns)
