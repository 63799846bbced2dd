"""Plan for scenarios under any rules, with the scheduler itself as the source of candidates.

Each round plans for other durations: first for means and upper quantiles, then for what the jobs
take in some of the best plan's scenarios, its worst ones under CVaR. A candidate is timed again on
the forecasts, so it keeps every rule, and is then scored by being carried out in each scenario.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from eml.errors import UnsupportedError
from eml.predictors.arrays import Floats
from eml.scheduling.attempts import Attempts, with_plan
from eml.scheduling.caution import Margins, listed
from eml.scheduling.expectation import as_scheduled
from eml.scheduling.problem import Problem
from eml.scheduling.result import Schedule
from eml.scheduling.uncertain import hedging
from eml.scheduling.uncertain.lineups import tail_size
from eml.scheduling.uncertain.policies import SAMPLED, Policy
from eml.scheduling.uncertain.scenarios import given_samples, sample_count

_POINT_SHARE, _ROUND_SHARE = 0.3, 0.05  # of the time
_MOST_ROUNDS = 40
_MEAN, _UPPER = (np.arange(20) + 0.5) / 20, (0.75, 0.9)  # levels of quantiles

Durations = Callable[[pd.DataFrame], Floats]


@dataclass(frozen=True, eq=False)
class _Scenarios:
    """Given durations, or else each job's level of quantile, whichever way it is run."""

    problem: Problem
    given: Floats | None
    levels: Floats | None
    margins: Margins | None

    def of(self, plan: Schedule) -> Floats:
        if self.given is not None:
            return self.given
        assert self.levels is not None
        return as_scheduled(plan.timeline, self._quantiles(plan.timeline.inputs, self.levels))

    def at(self, levels: Floats, rows: pd.DataFrame) -> Floats:
        """Each row's mean over these quantiles."""
        if self.given is None:
            return self._quantiles(rows, levels).mean(axis=1)
        job = self.problem.jobs.index.get_indexer(rows["job"])
        return np.quantile(self.given, levels, axis=1).mean(axis=0)[job]

    def scaled(self, factors: Floats, rows: pd.DataFrame) -> Floats:
        job = self.problem.jobs.index.get_indexer(rows["job"])
        return self.at(_MEAN, rows) * factors[job]

    def _quantiles(self, rows: pd.DataFrame, levels: Floats) -> Floats:
        model = hedging.fitted_model(self.problem, "This policy")
        drawn = model.quantiles_at(hedging.encoded(self.problem, rows), levels)
        return drawn if self.margins is None else drawn * self.margins(rows)[:, None]


def best_over_scenarios(
    problem: Problem,
    policy: Policy,
    scenarios: Any,
    solve: Callable[[Problem, float], Schedule],
    attempts: Attempts,
    trusting: bool,
) -> Schedule:
    """`solve` gives the point forecast's plan, which is the one to beat."""
    given, budget = given_samples(scenarios, problem.jobs.table["job"]), attempts.budget
    _check_supported(problem, policy, given)
    if given is None:
        model = hedging.fitted_model(
            problem, "Without given samples (--scenarios FILE), this policy"
        )
        count = sample_count(problem, scenarios)
    seconds = _ROUND_SHARE * budget.left
    point = solve(problem, _POINT_SHARE * budget.left)
    if point.interrupted:
        budget.interrupt()
    attempts.settings = attempts.settings | {"resolution": point.resolution}
    if given is None:
        levels = model.levels_at(
            hedging.encoded(problem, point.timeline.inputs), count, budget.seed
        )
        drawn = _Scenarios(problem, None, levels, None if trusting else Margins.of(problem))
    else:
        drawn, count = _Scenarios(problem, given, None, None), given.shape[1]
    worst = tail_size(count, policy.level if policy.name == "cvar" else 0.0)

    def costs(plan: Schedule) -> Floats:
        return plan.running_order.objective_on(drawn.of(plan))

    def risk(values: Floats) -> float:
        return float(np.sort(values)[-worst:].mean())

    best, first = point, costs(point)
    record, rng, form = first, np.random.default_rng(budget.seed), listed(problem)

    def rounds() -> Iterator[Durations]:
        yield from (partial(drawn.at, np.atleast_1d(levels)) for levels in (_MEAN, *_UPPER))
        for _ in range(_MOST_ROUNDS):
            some = rng.choice(np.argsort(record)[-worst:], 2 ** rng.integers(1, 6))
            durations = drawn.of(best)
            factors = durations[:, some].mean(axis=1) / np.maximum(durations.mean(axis=1), 1e-300)
            yield partial(drawn.scaled, factors)

    for planned in rounds():
        if budget.left < seconds:
            break
        other = partial(replace, form, planned=planned)
        found = attempts.further(other, seconds / 2, start=best.table)
        timed = found and attempts.retimed(problem, found)
        if timed is not None and risk(values := costs(timed)) < risk(record) * (1 - 1e-9):
            best, record = timed, values
    tail, risks = tail_size(count, policy.level), {}
    for prefix, values in (("", record), ("point_", first)):
        risks[f"{prefix}mean"] = float(values.mean())
        risks[f"{prefix}cvar"] = float(np.sort(values)[-tail:].mean())
    return replace(
        point if best is point else replace(with_plan(point, best), notes=_general(point)),
        interrupted=budget.interrupted,
        uncertainty={"scenarios": count, "level": policy.level, **risks, "execution": "pinned"},
    )


def _general(point: Schedule) -> tuple[str, ...]:
    """The notes that hold for another plan too."""
    return tuple(note for note in point.notes if "--trust-model" not in note)


def _check_supported(problem: Problem, policy: Policy, given: Floats | None) -> None:
    if policy.name not in SAMPLED:
        raise UnsupportedError(
            f"The policy {policy.name} takes identical machines, releases and precedences, and one "
            "of flow, makespan and tardiness. For other rules or choices, use the policy scenarios."
        )
    if problem.derived:
        raise UnsupportedError(
            f"The policy {policy.name} takes no derived input, such as "
            f"{problem.derived[0].name!r}. Use --quantile, --probability or padding."
        )
    inputs = ["duration"] if problem.runtime is None else problem.runtime.columns
    moving = [name for name in problem.decided if name in inputs]
    if given is not None and (moving or problem.modes is not None):
        raise UnsupportedError(
            f"Given scenarios have one duration for each job, but here it depends on "
            f"{moving[0] if moving else 'the mode'}. Give a count (--scenarios 200), so that the "
            "model draws them."
        )
