"""From a `Problem` to a checked `Schedule`."""

import time
from collections.abc import Callable, Collection
from typing import NamedTuple, get_args

import numpy as np
import pandas as pd

from eml.anytime import Budget
from eml.errors import EmlError
from eml.scheduling.baseline import NAME, first_come
from eml.scheduling.core.best import BestPlan
from eml.scheduling.core.decoding import Decoder, kernels_for, solution_of
from eml.scheduling.core.instance import Instance, Plan, cost_unit
from eml.scheduling.core.modes import prune, tabulate
from eml.scheduling.portfolio import Solver
from eml.scheduling.problem import NoSchedule, Problem
from eml.scheduling.result import Schedule, schedule_table
from eml.scheduling.search import PortfolioSearch
from eml.scheduling.validate import measures, violations

DEFAULT_TIME_LIMIT = 10.0
MOST_THREADS = 8  # by default
_CHECKING = 0.2  # of the time, at most, is kept for checking the best plan
_UNNOTICED = 0.1  # seconds


class ScheduleProgress(NamedTuple):
    objective: float
    bound: float


def solve(
    problem: Problem,
    time_limit: float | None = DEFAULT_TIME_LIMIT,
    *,
    solver: Solver = "auto",
    threads: int | None = None,
    seed: int = 0,
    resolution: float | None = None,
    progress: Callable[[ScheduleProgress], object] | None = None,
    without: Collection[str] = (),
) -> Schedule:
    """The best schedule found in `time_limit` seconds, or by Ctrl-C. Any limit gives a schedule.

    solver: "auto" combines them all. "search" leaves out CP-SAT;
        "cpsat", "milp" (Pyomo and HiGHS) and "time-indexed" (HiGHS) each run alone from a
        constructed schedule.
    resolution: the step to which times are rounded up. By default it is chosen from the durations.
    progress: called now and then with the best objective and bound so far.
    without: names from `portfolio` of algorithms to leave out.
    """
    whole = check_settings(time_limit, solver, threads, seed)
    with whole.listening():
        instance = prune(tabulate(problem, resolution))

        def report(cost: float, bound: float) -> None:
            if progress is not None:
                progress(ScheduleProgress(instance.value(cost), instance.value(bound)))

        # Checking the best plan will take about as long as tabulating did.
        budget = whole.until(whole.deadline - min(2 * whole.elapsed, _CHECKING * whole.left))
        search = PortfolioSearch(best := BestPlan(instance, budget, report), solver, without)
        search.begin()
        baseline = _baseline(best)
        search.run()
        _keep_earlier_machines(best)
        return checked(best, baseline, whole.began)


def check_settings(time_limit: float | None, solver: str, threads: int | None, seed: int) -> Budget:
    if solver not in get_args(Solver):
        raise EmlError(f"{solver!r} is not a solver. Use one of {', '.join(get_args(Solver))}.")
    return Budget.of(
        time_limit, threads, seed, default_seconds=DEFAULT_TIME_LIMIT, default_threads=MOST_THREADS
    )


def thread_count(threads: int | None) -> int:
    return Budget.of(threads=threads, default_threads=MOST_THREADS).threads


def _baseline(best: BestPlan) -> Plan | None:
    """It takes up to four times as long as the first plan did, so it may be left out."""
    left = best.budget.deadline - time.monotonic()
    if best.status == "infeasible" or best.budget.elapsed > max(left / 4, _UNNOTICED):
        return None
    if (plan := first_come(best.instance)) is not None:
        best.consider(plan)
    return plan


def _keep_earlier_machines(best: BestPlan) -> None:
    """Of like machines, give each job the one that it had in the earlier plan, if that is free."""
    instance, plan = best.instance, best.point
    if (
        plan is not None
        and "earlier_plan" in instance.rules
        and np.any(np.diff(instance.first_machine) > 1)
    ):
        solution = solution_of(plan.order(instance.rank), np.arange(instance.n_jobs), plan.start)
        again = Decoder(instance.with_modes(plan.modes)).decoded(solution)
        if (again.start == plan.start).all() and (again.end == plan.end).all():
            best.point = again


def checked(best: BestPlan, baseline: Plan | None, began: float) -> Schedule:
    instance, problem, plan = best.instance, best.instance.problem, best.point
    if plan is None:
        raise _no_schedule(best)
    table = table_of(instance, plan)
    if faults := violations(problem, table, instance.tick.step):
        raise RuntimeError(f"The schedule failed its check, which is a fault in eml: {faults[0]}")
    objective, gap = _objective(instance, plan, table), best.value - best.bound
    gap = 0.0 if gap <= 1e-12 * best.value else gap * cost_unit(problem, instance.tick)
    compared = compared_table = None
    if baseline is not None:
        compared_table = table_of(instance, baseline)
        compared = NAME, _objective(instance, baseline, compared_table)
    return Schedule(
        problem,
        table,
        status=best.status,
        objective=objective,
        bound=max(objective - gap, min(instance.value(0.0), objective)),
        resolution=instance.tick.step,
        seconds=time.monotonic() - began,
        interrupted=best.budget.interrupted,
        baseline=compared,
        baseline_table=compared_table,
    )


def table_of(instance: Instance, plan: Plan) -> pd.DataFrame:
    return schedule_table(
        instance.problem,
        instance.tick,
        machine=np.concatenate(instance.groups)[plan.machine] if instance.groups else None,
        mode=plan.modes.entry,
        setting=plan.modes.setting,
        start=instance.time(plan.start),
        end=instance.time(plan.end),
    )


def _objective(instance: Instance, plan: Plan, table: pd.DataFrame) -> float:
    """In the user's unit, from the dates as given."""
    problem, tick = instance.problem, instance.tick
    terms = measures(problem, table, tick.step)
    penalties = float(plan.modes.penalty.sum()) * cost_unit(problem, tick)
    return sum(weight * terms.get(name, 0.0) for name, weight in problem.terms.items()) + penalties


def _no_schedule(best: BestPlan) -> NoSchedule:
    hard = {
        "deadline": "the deadlines",
        "budget": "the budgets",
        "total": "the totals",
        "limits": "the limits on the objectives",
        "running": "the running jobs",
        "closed": "the closed times",
        "custom": "your own constraints",
    }
    what = " and ".join(text for rule, text in hard.items() if rule in best.instance.rules)
    if best.status == "infeasible":
        return NoSchedule(f"No schedule keeps within {what}. Ease them or leave jobs out.", True)
    remedy = "Allow more time, ease them or leave jobs out."
    if kernels_for(best.instance).is_compiling:
        remedy = "The search was still being compiled, as it is once after installing. Run again."
    return NoSchedule(f"No schedule found in the time given keeps within {what}. {remedy}")
