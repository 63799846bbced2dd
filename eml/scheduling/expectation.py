"""What to expect of a plan: it is carried out on durations drawn from the model's errors."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from eml.learn.forecasting.support import distinct_rows
from eml.predictors.arrays import Floats
from eml.scheduling.execution import running_order
from eml.scheduling.problem import Problem
from eml.scheduling.result import Expected, Schedule
from eml.scheduling.runtime import Runtime
from eml.scheduling.timeline import Timeline

RANGE = (0.1, 0.9)
MOST_JOBS = 20_000
_DRAWS = 1_000_000  # jobs × scenarios
_FEWEST_SCENARIOS, _MOST_SCENARIOS = 40, 500
_SECONDS_A_PLAN, _SECONDS_A_JOB = 0.03, 1e-4
_SHARED = 0.35  # of the variance of a user's own model's errors, as for eml's on new jobs
_LIKELY = 0.9


def knows_errors(problem: Problem) -> bool:
    runtime = problem.runtime
    return runtime is not None and runtime.error is not None and len(problem.jobs) <= MOST_JOBS


def seconds_to_expect(problem: Problem) -> float:
    return (_SECONDS_A_PLAN + _SECONDS_A_JOB * len(problem.jobs)) * knows_errors(problem)


def with_expectation(result: Schedule, seed: int) -> Schedule:
    result = replace(result, expected=expectation(result, seed))
    return replace(result, notes=(*result.notes, *_warnings(result)))


def expectation(result: Schedule, seed: int) -> Expected | None:
    if not knows_errors(result.problem):
        return None
    plan, other = result.running_order, result.baseline_timeline
    is_baseline = other is not None and other.table.equals(result.table)
    lines = [result.timeline, *([] if other is None or is_baseline else [other])]
    durations = scenarios(lines, seed)
    end = plan.times(durations[0])[1]
    values = plan.objective(end, durations[0])
    low, median, high = np.quantile(values, [RANGE[0], 0.5, RANGE[1]]).tolist()
    expected = Expected(low=low, median=median, high=high)
    if np.isfinite(plan.deadline).any():
        met = ~plan.misses_deadline(end).any(axis=0)
        expected = replace(expected, chance_of_deadlines=float(met.mean()))
    if other is None:
        return expected
    rival = values if is_baseline else running_order(other).objective_on(durations[1])
    # Tardiness may well be zero in a scenario, and no share can be taken of that.
    gains = (rival - values) / (rival if rival.min() > 0 else max(rival.mean(), values.mean()) or 1)
    gains[np.abs(gains) < 1e-9] = 0.0
    low, high = np.quantile(gains, RANGE).tolist()
    chance = float(np.sign(gains).mean() + 1) / 2
    return replace(expected, gain_low=low, gain_high=high, chance_of_gain=chance)


def scenarios(lines: Sequence[Timeline], seed: int) -> list[Floats]:
    """(jobs, scenarios) durations for each plan. A job that runs alike in two lasts the same."""
    problem = lines[0].problem
    assert problem.runtime is not None
    n_jobs, rows = len(problem.jobs), pd.concat([line.inputs for line in lines], ignore_index=True)
    count = int(np.clip(_DRAWS / n_jobs, _FEWEST_SCENARIOS, _MOST_SCENARIOS))
    x = _encoded(problem.runtime, rows)
    ways = distinct_rows(np.column_stack([np.tile(np.arange(n_jobs), len(lines)), x]))
    first = np.unique(ways, return_index=True)[1]
    drawn = _drawn(problem.runtime, rows.iloc[first], x[first], count, seed)
    own = ways.reshape(len(lines), n_jobs)
    return [as_scheduled(line, drawn[places]) for line, places in zip(lines, own, strict=True)]


def as_scheduled(line: Timeline, drawn: Floats) -> Floats:
    """Durations drawn for the jobs' inputs, allowing for changing neighbours and work done."""
    problem, jobs = line.problem, line.problem.jobs
    if "beside" in problem.rules:
        predicted = np.maximum(problem.predict(line.inputs), line.resolution)
        drawn = drawn * (line.worked / predicted)[:, None]
    if (running := jobs.running).any():
        ratios = drawn[running] / np.median(drawn[running], axis=1, keepdims=True)
        done = (jobs.release - jobs.started)[running, None]
        drawn = drawn.copy()
        drawn[running] = done + line.worked[running, None] * np.nan_to_num(ratios, nan=1.0)
    return drawn


def _encoded(runtime: Runtime, rows: pd.DataFrame) -> Floats:
    """Of a user's own model it matters only which inputs are equal."""
    if runtime.source is not None:
        return runtime.encoded(rows, [])[0]
    return np.column_stack([pd.factorize(rows[name])[0] for name in runtime.features]).astype(float)


def _drawn(runtime: Runtime, rows: pd.DataFrame, x: Floats, count: int, seed: int) -> Floats:
    from eml.learn.forecasting.scenarios import correlated_levels

    if runtime.source is not None:
        return runtime.source.scenarios_at(x, count, seed)
    assert runtime.held_out is not None
    runs = runtime.held_out[runtime.held_out["duration"] > 0]
    ratios = np.sort((runs["actual"] / runs["duration"]).to_numpy())
    levels = correlated_levels(x, np.full(len(x), _SHARED), count, seed)
    predicted = np.maximum(runtime.predict(rows), 0)[:, None]
    return predicted * np.interp(levels, np.linspace(0, 1, len(ratios)), ratios)


def _warnings(result: Schedule) -> Iterator[str]:
    expected, runtime = result.expected, result.problem.runtime
    if expected is None or runtime is None:
        return
    if expected.gain_is_noise:
        yield (
            "The gain is within the noise: under the model's errors this plan beats the baseline "
            f"in {expected.chance_of_gain:.0%} of cases."
        )
    if (chance := expected.chance_of_deadlines) is not None and chance < _LIKELY:
        yield (
            f"The deadlines hold as planned, but under the model's errors all are met in "
            f"{chance:.0%} of cases. For more room, give --quantile or --probability."
        )
    if runtime.source is None:
        yield (
            "The ranges come from the model's errors on the log. If it was trained on those runs, "
            "they are too narrow."
        )
