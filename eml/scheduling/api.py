"""The one call: tables and a model in, a checked schedule out."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import pandas as pd
from numpy.typing import ArrayLike

from eml.anytime import Budget
from eml.errors import EmlError
from eml.files import logs
from eml.files.tables import Source
from eml.scheduling.attempts import Attempts
from eml.scheduling.building import build_problem
from eml.scheduling.caution import cautiously
from eml.scheduling.comparing import compared
from eml.scheduling.conflicts import check_fits_between_closures, explained
from eml.scheduling.expectation import seconds_to_expect, with_expectation
from eml.scheduling.front import traded_terms, with_front
from eml.scheduling.notes import annotated
from eml.scheduling.portfolio import Solver
from eml.scheduling.problem import NoSchedule, Problem
from eml.scheduling.reading.queues import is_log
from eml.scheduling.replanning import replanned
from eml.scheduling.result import Schedule
from eml.scheduling.solving import DEFAULT_TIME_LIMIT, ScheduleProgress, check_settings
from eml.scheduling.uncertain.planning import Hedge
from eml.scheduling.uncertain.policies import Execution

_FITTING = 0.6  # of the time limit
_LONG_ENOUGH_TO_COMPILE = 5.0  # seconds
_LEAST_SEARCH = 0.05  # of the time limit, however long reading and fitting took
_SEARCH_AFTER_FULL_FIT = 0.25  # the same, where fitting was free to overrun the limit
_LEAST_TO_EXPLAIN, _MOST_TO_EXPLAIN = 0.8, 30.0  # seconds, where there is no schedule


def schedule(
    jobs: Source,
    model: Any = None,
    *,
    front: str | Sequence[str] | None = None,
    policy: str | None = None,
    strength: float | None = None,
    scenarios: int | ArrayLike | Source | None = None,
    level: float = 0.9,
    execution: Execution = "first-free",
    quantile: float | None = None,
    probability: float | None = None,
    trust_model: bool = False,
    time_limit: float | None = None,
    solver: Solver = "auto",
    threads: int | None = None,
    seed: int = 0,
    resolution: float | None = None,
    progress: Callable[[ScheduleProgress], object] | None = None,
    **problem: Any,
) -> Schedule:
    """Schedule `jobs`, deciding their order, machines and choices together.

    `problem` is any keyword of `build_problem`, which describes them: history, target, features,
    predict, derive, unit, machines, modes, choose, orders, closed, resumable, setup, family,
    capacity, budget, total, exclusive, objective, cost, now, start, constrain, ignore and
    fit_seconds. `solve` describes `front`, `trust_model` and the search's settings.

    Here `time_limit` covers the
    whole call, reading and fitting included, so a short one hurries the fit to `history`. With
    none given, the limit is 10 s and the model is that of `eml.learn.fit`, however long that takes.

    policy: how to plan for uncertain durations: "point" (the default), "robust", "scenarios",
        "cvar", "balance", or "pad-" or "penalty-" with "absolute", "exponential" or "relative".
    strength: λ, for padding, a penalty or balance.
    scenarios: how many durations to draw for each job, or the samples themselves: a
        (jobs, samples) array, or a table with `sample_1`, `sample_2` and so on.
    level: "cvar" minimises the mean of the scenarios beyond this quantile.
    execution: in a scenario, whether a job takes the first free machine or is "pinned" to its own.
    quantile: plan each job for this quantile of its duration.
    probability: plan so that all jobs together end in time with this probability.
    """
    if time_limit is None:
        time_limit, problem = DEFAULT_TIME_LIMIT, {"fit_seconds": math.inf, **problem}
    budget = check_settings(time_limit, solver, threads, seed)
    fit_seconds = problem.setdefault("fit_seconds", _FITTING * time_limit)
    hedge = Hedge.of(policy, strength, level, execution, scenarios, quantile, probability)
    if front is not None:
        problem["objective"] = problem.get("objective") or traded_terms(front)[0]
    if hedge.is_searched_apart and (front is not None or problem.get("start") is not None):
        raise EmlError(f"The policy {hedge.policy.name} takes no --front or --start. Drop one.")
    if model is None and problem.get("history") is not None:
        if time_limit >= _LONG_ENOUGH_TO_COMPILE:
            hedge.start_loading()  # a first run then compiles while the model is fitted
    elif model is None and scenarios is not None and not is_log(table := logs.read_jobs(jobs)):
        jobs = hedge.with_durations(_with_names(table))
    built = build_problem(jobs, model, **problem)
    settings: dict[str, Any] = {
        "solver": solver,
        "threads": threads,
        "seed": seed,
        "resolution": resolution,
    }
    search = partial(_searched, front=front, trust_model=trust_model, progress=progress, **settings)
    least = _SEARCH_AFTER_FULL_FIT if fit_seconds == math.inf else _LEAST_SEARCH
    until = max(budget.deadline, budget.began + budget.elapsed + least * time_limit)
    until -= min(seconds_to_expect(built), (until - budget.began - budget.elapsed) / 4)
    attempts = Attempts(Budget(until, budget.threads, seed), settings)
    result = with_expectation(hedge.solve(built, search, attempts, trust_model), seed)
    notes = tuple(dict.fromkeys([*result.notes, *built.notes]))
    return replace(result, notes=notes, seconds=budget.elapsed)


def _with_names(table: pd.DataFrame) -> pd.DataFrame:
    name = logs.roles(table).get("job")
    return table if name is None or "job" in table else table.rename(columns={name: "job"})


def solve(
    problem: Problem,
    time_limit: float = DEFAULT_TIME_LIMIT,
    *,
    front: str | Sequence[str] | None = None,
    trust_model: bool = False,
    solver: Solver = "auto",
    threads: int | None = None,
    seed: int = 0,
    resolution: float | None = None,
    progress: Callable[[ScheduleProgress], object] | None = None,
) -> Schedule:
    """The best schedule found in `time_limit` seconds, or by Ctrl-C.

    Where deadlines or limits leave none, `NoSchedule` names the jobs and rules in conflict.

    front: two objectives, such as "cost,makespan". The result's `front` then holds the plans that
        trade one for the other.
    trust_model: take the predictions as certain. By default a job stays where the model's log
        speaks for it, and choices must beat the baseline under the model's errors too.
    solver: "auto" combines them all. "search" leaves out CP-SAT; "cpsat", "milp" (Pyomo and HiGHS)
        and "time-indexed" (HiGHS) each run alone from a constructed schedule.
    resolution: the step to which times are rounded up. By default it is chosen from the durations.
    progress: called now and then with the best objective and bound so far.
    """
    budget = check_settings(time_limit, solver, threads, seed)
    result = _searched(
        problem,
        budget.left - min(seconds_to_expect(problem), budget.left / 4),
        front=front,
        trust_model=trust_model,
        solver=solver,
        threads=threads,
        seed=seed,
        resolution=resolution,
        progress=progress,
    )
    return replace(with_expectation(result, seed), seconds=budget.elapsed)


def _searched(
    problem: Problem,
    seconds: float,
    *,
    front: str | Sequence[str] | None,
    trust_model: bool,
    progress: Callable[[ScheduleProgress], object] | None,
    **settings: Any,
) -> Schedule:
    budget = Budget(seed=settings["seed"]).within(seconds)
    check_fits_between_closures(problem)
    attempts = Attempts(budget, settings | {"progress": progress})

    def search(form: Problem) -> Schedule:
        if front is not None:
            return with_front(form, traded_terms(front), attempts)
        if form.hint is not None:
            return replanned(form, form.hint, attempts)
        return compared(form, attempts)

    try:
        result = search(problem) if trust_model else cautiously(problem, search, attempts)
    except NoSchedule as failure:
        seconds = min(max(budget.left, _LEAST_TO_EXPLAIN), _MOST_TO_EXPLAIN)
        raise explained(problem, failure, seconds, settings) from None
    return annotated(replace(result, interrupted=budget.interrupted))
