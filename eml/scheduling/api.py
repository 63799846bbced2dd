"""The one call: tables and a model in, a checked schedule out."""

import inspect
import math
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from numbers import Number
from typing import Any

import pandas as pd
from numpy.typing import ArrayLike

from eml.errors import EmlError
from eml.files.columns import column_key, respell
from eml.files.tables import Source, read_table
from eml.scheduling.jobs import Jobs
from eml.scheduling.models import given_jobs, runtime_for
from eml.scheduling.options import as_choices, choice_from, derived_from, machines_from
from eml.scheduling.problem import Problem
from eml.scheduling.result import Schedule
from eml.scheduling.search import Solver
from eml.scheduling.solving import DEFAULT_TIME_LIMIT, Progress, check_settings, solve, thread_count
from eml.scheduling.uncertain.planning import Hedge
from eml.scheduling.uncertain.policies import Execution

Choose = Mapping[str, Any] | Sequence[str] | str | None
_JOB_COLUMNS = ("job", "release", "due", "weight", "after")
_FITTING = 0.6  # of the time limit
_LONG_ENOUGH_TO_COMPILE = 5.0  # seconds
_LEAST_SEARCH = 0.05  # of the time limit, however long reading and fitting took
_SEARCH_AFTER_FULL_FIT = 0.25  # the same, where fitting was free to overrun the limit


def schedule(
    jobs: Source,
    model: Any = None,
    *,
    policy: str | None = None,
    strength: float | None = None,
    scenarios: int | ArrayLike | Source | None = None,
    level: float = 0.9,
    execution: Execution = "first-free",
    quantile: float | None = None,
    probability: float | None = None,
    time_limit: float | None = None,
    solver: Solver = "auto",
    threads: int | None = None,
    seed: int = 0,
    resolution: float | None = None,
    progress: Callable[[Progress], object] | None = None,
    **problem: Any,
) -> Schedule:
    """Schedule `jobs`, deciding their order, machines and choices together.

    It takes every keyword of `build_problem` and of `solve`, which describe them. Here
    `time_limit` covers the whole call, reading and fitting included, so a short one hurries the
    fit to `history`. With none given, the limit is 10 s and the model is that of `eml.learn.fit`,
    however long that takes.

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
    began = time.monotonic()
    if time_limit is None:
        time_limit, problem = DEFAULT_TIME_LIMIT, {"fit_seconds": math.inf, **problem}
    check_settings(time_limit, solver, threads, seed)
    fit_seconds = problem.setdefault("fit_seconds", _FITTING * time_limit)
    hedge = Hedge.of(policy, strength, level, execution, scenarios, quantile, probability)
    if model is None and problem.get("history") is not None:
        if time_limit >= _LONG_ENOUGH_TO_COMPILE:
            hedge.start_loading()  # a first run then compiles while the model is fitted
    elif model is None and scenarios is not None:
        jobs = hedge.with_durations(given_jobs(jobs))
    built = build_problem(jobs, model, **problem)
    search = partial(
        solve, solver=solver, threads=threads, seed=seed, resolution=resolution, progress=progress
    )
    least = _SEARCH_AFTER_FULL_FIT if fit_seconds == math.inf else _LEAST_SEARCH
    until = max(began + time_limit, time.monotonic() + least * time_limit)
    result = hedge.solve(built, search, until, thread_count(threads), seed)
    return replace(result, seconds=time.monotonic() - began)


def build_problem(
    jobs: Source,
    model: Any = None,
    *,
    history: Source | None = None,
    target: str | None = None,
    features: Sequence[str] | None = None,
    machines: int | Source | None = None,
    choose: Choose = None,
    derive: Mapping[str, str] | None = None,
    capacity: Mapping[str, float] | None = None,
    budget: Mapping[str, float] | None = None,
    objective: str = "flow",
    unit: str = "s",
    fit_seconds: float = math.inf,
) -> Problem:
    """Read and check a problem. Tables are DataFrames or paths.

    jobs: `job` and the model's inputs (or `duration`), and any of `release`, `due`, `weight` and
        `after`.
    model: a fitted duration model, its file, or anything that `eml.read` takes.
    history: a log. Without a model, one is fitted to its `target`. With one, the log tells which
        values choices may take and which columns move with them.
    features: the columns to fit on, or names for the inputs of a model that has none.
    machines: a count, or a table whose columns feed the model. One by default; no limit if there
        is a capacity.
    choose: columns to decide for each job, each with a list of values, a `Range`, or None for what
        the log has seen.
    derive: model inputs that the schedule sets: "start", "position" or "total:COLUMN".
    capacity: for a column, the most that running jobs may hold together.
    budget: for a column, the most that its value × duration may sum to over all jobs.
    objective: "flow", "makespan" or "tardiness".
    unit: of the durations, where `release` and `due` are dates: "ms", "s", "min", "h" or "d".
    fit_seconds: about how long learning from `history` may take. With less, it uses fewer runs.
    """
    choose, derive = as_choices(choose), dict(derive or {})
    if machines is None:
        machines = None if capacity else 1
    elif not isinstance(machines, Number):
        machines = read_table(machines, text=("machine",))
    fleet = machines if isinstance(machines, pd.DataFrame) else pd.DataFrame()
    decided = [*fleet.columns, *choose, *derive]
    runtime, table = runtime_for(jobs, decided, model, history, target, features, fit_seconds)

    inputs = ["duration"] if runtime is None else runtime.columns
    spell = partial(_respelled, known=[*inputs, *table.columns, *fleet.columns])
    capacity, budget = spell(capacity or {}), spell(budget or {})
    used = [*([] if runtime is None else inputs), *capacity, *budget]
    if isinstance(machines, pd.DataFrame):
        machines = respell(machines, used)
        machines = machines if runtime is None else runtime.typed(machines)
    problem = Problem(
        Jobs.of(respell(table, [*_JOB_COLUMNS, *inputs, *used]), unit),
        runtime,
        machines_from(machines, used),
        tuple(choice_from(name, allowed, runtime) for name, allowed in spell(choose).items()),
        tuple(derived_from(name, rule) for name, rule in spell(derive).items()),
        capacity,
        budget,
        objective,
    )
    if objective not in ("flow", "makespan", "tardiness"):
        raise EmlError(f"No algorithm supports the objective {objective} yet.")
    if new := problem.rules & {"lags", "deadline", "running", "since", "ways"}:
        raise EmlError(f"No algorithm supports {', '.join(sorted(new))} yet.")
    return problem


def _respelled(given: Mapping[str, Any], known: Sequence[str]) -> dict[str, Any]:
    """The same entries, each under the first known spelling of its name."""
    spellings = {column_key(name): name for name in reversed(known)}
    return {spellings.get(column_key(name), name): value for name, value in given.items()}


def _show_keywords(function: Callable[..., Any], passed_to: Callable[..., Any]) -> None:
    """Let `help` and completion list the keywords that a function passes on."""
    signature = inspect.signature(function)
    own = {name: p for name, p in signature.parameters.items() if p.kind != p.VAR_KEYWORD}
    merged = {**inspect.signature(passed_to).parameters, **own}
    vars(function)["__signature__"] = signature.replace(parameters=list(merged.values()))


_show_keywords(schedule, passed_to=build_problem)
