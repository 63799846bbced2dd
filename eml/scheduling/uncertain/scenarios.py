"""Schedule for sampled durations, or for an even spread of IQ over the machines."""

import re
from dataclasses import replace
from functools import partial
from numbers import Integral
from os import PathLike
from typing import Any

import numpy as np
import pandas as pd

from eml.anytime import Budget, run_all
from eml.errors import EmlError
from eml.files.columns import label_text, numbers
from eml.files.tables import read_table
from eml.predictors.arrays import Floats, Ints
from eml.scheduling.core.best import BestPlan
from eml.scheduling.core.instance import Instance, Plan
from eml.scheduling.core.modes import tabulate
from eml.scheduling.local.dispatching import dispatched
from eml.scheduling.portfolio import CLASSIC
from eml.scheduling.problem import Problem
from eml.scheduling.result import Schedule
from eml.scheduling.solving import checked
from eml.scheduling.uncertain import hedging
from eml.scheduling.uncertain.kernels import KERNELS, Batch, Lineup
from eml.scheduling.uncertain.lineups import (
    LineupAnnealing,
    batch_of,
    by_start,
    carry_out,
    costs,
    lineup_of,
    tail_size,
)
from eml.scheduling.uncertain.policies import SCENARIOS, Policy

_MOST_SAMPLES = 20_000_000  # jobs × scenarios
_MOVES_A_PAIR = 1000  # of jobs; more would find nothing more


def given_samples(scenarios: Any, names: pd.Series) -> Floats | None:
    """A (jobs, samples) array from an array or a table; None where the model is to draw them."""
    if scenarios is None or isinstance(scenarios, Integral):
        return None
    if isinstance(scenarios, str | PathLike | pd.DataFrame):
        scenarios = _tabled(read_table(scenarios, text=("job",)), names)
    try:
        samples = np.asarray(scenarios, float)
    except (TypeError, ValueError):
        raise EmlError("The scenarios are not numbers. Give a (jobs × samples) array.") from None
    if samples.ndim != 2 or len(samples) != len(names) or not samples.size:
        raise EmlError(
            f"The scenarios have shape {samples.shape}. Give a row for each of the {len(names)} "
            "jobs and a column for each sample."
        )
    _check_size(*samples.shape)
    for row in np.flatnonzero(~(np.isfinite(samples) & (samples >= 0)).all(axis=1)):
        raise EmlError(f"Job {names.iloc[row]} has a blank, negative or infinite sample. Fix it.")
    return samples


def _tabled(table: pd.DataFrame, names: pd.Series) -> Floats:
    """Rows are matched by `job` where the table has it, and else taken in order."""
    if "job" in table:
        own = pd.Index(table["job"].map(label_text))
        rows = own.get_indexer(names.map(label_text)) if own.is_unique else None
        if rows is None or (rows < 0).any():
            raise EmlError("The scenarios do not name each job once. Fix their `job` column.")
        table = table.iloc[rows]
    columns = [name for name in table if re.fullmatch(r"sample_?\d+", str(name))]
    if not columns:
        raise EmlError("The scenarios have no samples. Name their columns sample_1, sample_2, ...")
    return np.column_stack([numbers(table, str(name)) for name in columns])


def drawn_samples(problem: Problem, count: int | None, seed: int) -> Floats:
    model = hedging.fitted_model(problem, "Without given samples (--scenarios FILE), this policy")
    count = sample_count(problem, count)
    return model.sample_at(hedging.encoded(problem, hedging.own_rows(problem)), count, seed)


def sample_count(problem: Problem, count: int | None) -> int:
    count = min(SCENARIOS, _MOST_SAMPLES // len(problem.jobs)) if count is None else count
    _check_size(len(problem.jobs), count)
    return count


def _check_size(n_jobs: int, count: int) -> None:
    if not 1 <= count <= _MOST_SAMPLES // n_jobs:
        raise EmlError(f"Give from 1 to {_MOST_SAMPLES // n_jobs:,} scenarios, not {count:,}.")


def is_lineup(problem: Problem) -> bool:
    """Whether a plan is just a list of jobs for identical machines."""
    alike = problem.machines is not None and len(problem.machines.attributes) == 1
    plain = problem.rules <= {"after", "since", "ways"} and problem.objective in CLASSIC
    return alike and plain and not problem.choices and problem.modes is None


def improved(point: Schedule, policy: Policy, samples: Floats | None, budget: Budget) -> Schedule:
    """The point forecast's schedule, reworked under the policy. It is still timed by forecasts."""
    problem = point.problem
    instance = tabulate(problem, point.resolution)
    nominal, step = batch_of(instance, instance.modes.duration[:, None]), instance.tick.step
    iq = hedging.iq_of(problem, hedging.own_rows(problem)) / step if samples is None else None
    batch = policy.scoring(nominal, iq, None if samples is None else samples / step)
    first = lineup_of(nominal, _order_of(point, instance))
    with budget.listening():
        best = first if point.interrupted else _search(instance, batch, first, budget)
    best = by_start(batch, best) if batch.pinned and best is not first else best
    end, machine = carry_out(nominal._replace(pinned=batch.pinned), best)
    ends, kept = end[:, 0].astype(np.int64), BestPlan(instance)
    kept.consider(Plan(instance.modes, machine[:, 0], ends - instance.modes.duration, ends))
    result = checked(kept, None, budget.began)
    is_optimal = point.status == "optimal" and result.objective <= point.objective
    details = {} if samples is None else _risks(instance, batch, policy, first, best)
    cold = ["The search was still being compiled, so this is the point forecast's plan. Run again."]
    return replace(
        result,
        table=result.table.assign(turn=np.argsort(best.order) + 1),
        status="optimal" if is_optimal else "feasible",
        bound=min(point.bound, result.objective),
        baseline=point.baseline,
        baseline_table=point.baseline_table,
        interrupted=point.interrupted or budget.interrupted,
        notes=(*point.notes, *(cold if best is first and KERNELS.is_compiling else [])),
        uncertainty=details,
    )


def _order_of(point: Schedule, instance: Instance) -> Ints:
    return np.lexsort((instance.rank, point.table["end"], point.table["start"]))


def _search(instance: Instance, batch: Batch, first: Lineup, budget: Budget) -> Lineup:
    """Anneal on each thread, from the better of the given list and shortest-first."""
    if KERNELS.wait(budget) is None or not budget.left:
        return first
    urgency = batch.durations.mean(axis=1) / (batch.weight + 1e-12)
    starts = first, lineup_of(batch, dispatched(instance, instance.modes, urgency))
    start = min(starts, key=lambda plan: LineupAnnealing(batch, plan, 0).score)
    runs = [LineupAnnealing(batch, start, budget.seed + k) for k in range(budget.threads)]
    moves = _MOVES_A_PAIR * instance.n_jobs**2
    run_all([partial(run.cool, moves, budget) for run in runs], budget)
    return min(runs, key=lambda run: run.score).best


def _risks(
    instance: Instance, batch: Batch, policy: Policy, first: Lineup, best: Lineup
) -> dict[str, Any]:
    """The mean and the CVaR of both plans, over the scenarios that the search saw."""
    count = batch.durations.shape[1]
    risks: dict[str, Any] = {"scenarios": count, "level": policy.level}
    for prefix, plan in (("", best), ("point_", first)):
        ranked = np.sort(costs(batch, plan))
        risks[f"{prefix}mean"] = instance.value(ranked.mean())
        risks[f"{prefix}cvar"] = instance.value(ranked[-tail_size(count, policy.level) :].mean())
    return risks | {"execution": policy.execution}
