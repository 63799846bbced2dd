"""Keep the optimiser where the model is known.

A search seeks out a model's most hopeful errors. So each way to run a job is lengthened by how much
less the log says of it than of the job's best known way, and the plan found is then timed again on
the predictions themselves. Last, its choices must beat the baseline under the model's errors.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from eml.predictors.arrays import Floats
from eml.scheduling.attempts import Attempts, with_plan
from eml.scheduling.baseline import NAME as FIRST_COME
from eml.scheduling.expectation import expectation
from eml.scheduling.problem import Choice, NoSchedule, Problem
from eml.scheduling.result import Schedule
from eml.scheduling.ways import count, ways_of

_NEGLIGIBLE = 0.03  # of a duration
_TRUSTING_SHARE = 0.15  # of the time, for the search that gives the bound
_WAYS_OF_RANGES, _MOST_POINTS = 20_000, 64
_LEAST_CHANCE, _SURE = 0.5, 0.9  # of beating the baseline
# Scenarios centre on the predictions, so they miss what a search gains by picking lucky errors.
_BY_LUCK = 0.1  # of the model's held-out error
_REMEDY = "To plan on the predictions alone, give --trust-model."


@dataclass(frozen=True, eq=False)
class Margins:
    """The factor by which a way is lengthened, for what the log does not say of it."""

    problem: Problem
    least: Floats  # each job's uncertainty in its best known way

    @classmethod
    def of(cls, problem: Problem) -> "Margins | None":
        """None where the log speaks equally for all of each job's ways."""
        model = problem.runtime and problem.runtime.source
        if not model or model.support is None or not set(_varied(problem)) & {*model.seen}:
            return None
        ways = ways_of(listed(problem))
        uncertainty = _uncertainty(problem, ways.rows)
        least = np.minimum.reduceat(uncertainty, np.unique(ways.job, return_index=True)[1])
        return cls(problem, least) if (uncertainty - least[ways.job] > _NEGLIGIBLE).any() else None

    def __call__(self, rows: pd.DataFrame) -> Floats:
        least = self.least[self.problem.jobs.index.get_indexer(rows["job"])]
        excess = _uncertainty(self.problem, rows) - least
        return np.exp(np.where(excess > _NEGLIGIBLE, excess, 0.0))

    def doubtful_jobs(self, plan: Schedule) -> int:
        return int((self(plan.timeline.rows) > 1).sum())


def _varied(problem: Problem) -> list[str]:
    modes = () if problem.modes is None else problem.modes.columns
    return [*problem.decided, *modes, *problem.followers]


def _uncertainty(problem: Problem, rows: pd.DataFrame) -> Floats:
    runtime = problem.runtime
    assert runtime is not None
    assert runtime.source is not None
    x = runtime.encoded(problem.typical(rows), [])[0]
    return runtime.source.uncertainty_at(x, _varied(problem))


def listed(problem: Problem) -> Problem:
    """The problem with some values of each range, so that a table of durations covers it."""
    if not (ranges := sum(choice.step is not None for choice in problem.choices)):
        return problem
    points = int(np.clip((_WAYS_OF_RANGES / count(problem)) ** (1 / ranges), 3, _MOST_POINTS))

    def thinned(choice: Choice) -> Choice:
        places = np.unique(np.linspace(0, len(choice.values) - 1, points).round().astype(int))
        return Choice(choice.name, choice.values[places])

    choices = tuple(c if c.step is None else thinned(c) for c in problem.choices)
    if (hint := problem.hint) is not None:
        is_range = [choice.step is not None for choice in problem.choices]
        hint = replace(hint, setting=np.where(is_range, -1, hint.setting))
    return replace(problem, choices=choices, hint=hint)


def cautiously(
    problem: Problem, search: Callable[[Problem], Schedule], attempts: Attempts
) -> Schedule:
    """`search` runs under `attempts`, on the problem or on a form of it with other durations."""
    if (margins := Margins.of(problem)) is None:
        return _earned(search(problem), attempts.budget.seed)
    result = None if problem.derived else _steered(problem, margins, search, attempts)
    result = _earned(result or search(problem), attempts.budget.seed)
    if not (doubtful := margins.doubtful_jobs(result)):
        return result
    note = (
        f"For {doubtful:,} of the jobs, the duration is less sure than on another machine or "
        "choice, of which the log says more."
    )
    return replace(result, notes=(*result.notes, note))


def _steered(
    problem: Problem, margins: Margins, search: Callable[[Problem], Schedule], attempts: Attempts
) -> Schedule | None:
    """None if the margins are not needed, or leave no schedule."""
    watched = attempts.settings["progress"]
    try:
        trusting = attempts.main(problem, _TRUSTING_SHARE)
    except NoSchedule:
        return None
    attempts.settings["progress"] = watched
    if problem.is_continuous and not margins.doubtful_jobs(trusting):
        return None
    padded = replace(listed(problem), planned=lambda rows: problem.predict(rows) * margins(rows))
    try:
        found = search(padded)
    except NoSchedule:
        return None
    if trusting.status != "optimal" and attempts.left > _TRUSTING_SHARE * attempts.time_limit:
        longer = attempts.further(lambda: problem, attempts.left, start=trusting.table)
        trusting = longer if longer is not None and longer.bound >= trusting.bound else trusting

    def as_predicted(plan: Schedule) -> Schedule | None:
        timed = attempts.retimed(problem, plan) if margins.doubtful_jobs(plan) else plan
        return timed and replace(with_plan(trusting, timed), baseline=None)

    if (result := as_predicted(found)) is None:
        return trusting
    front = tuple(filter(None, map(as_predicted, found.front)))
    result = replace(result, front=front, traded=found.traded, moved=found.moved, notes=found.notes)
    if found.baseline is not None and (table := found.baseline_table) is not None:
        other = replace(found, table=table, objective=found.baseline[1])
        if rival := result if table is found.table else as_predicted(other):
            baseline = found.baseline[0], rival.objective
            result = replace(result, baseline=baseline, baseline_table=rival.table)
    if trusting.objective >= result.objective or found.front or found.moved is not None:
        return result
    if not margins.doubtful_jobs(trusting):
        result = with_plan(result, trusting)
    else:
        note = (
            f"The predictions alone promise {1 - trusting.objective / result.objective:.1%} less, "
            f"by relying more on machines or choices of which the log says little. {_REMEDY}"
        )
        result = replace(result, notes=(*result.notes, note))
    return result


def _earned(result: Schedule, seed: int) -> Schedule:
    """The baseline's plan, unless the gain over it stands up to the model's errors."""
    problem, table, gain = result.problem, result.baseline_table, result.gain
    if result.baseline is None or table is None or result.baseline[0] == FIRST_COME:
        return result
    runtime, is_hedged = problem.runtime, problem.planned or problem.penalty
    if is_hedged or runtime is None or runtime.source is None or table.equals(result.table):
        return result
    if gain is None or gain < 0 or (expected := expectation(result, seed + 1)) is None:
        return result
    chance, error = expected.chance_of_gain or 0.0, runtime.error or 0.0
    if chance >= _SURE or (chance >= _LEAST_CHANCE and gain > _BY_LUCK * error):
        return result
    name, objective = result.baseline
    note = (
        f"Another plan is predicted to gain {gain:.1%}, which is within the noise: the model's "
        f"errors are {error:.0%} of a run's time. So this plan has {name}. {_REMEDY}"
    )
    plain = with_plan(result, replace(result, table=table, objective=objective))
    return replace(plain, notes=(*result.notes, *[note] * bool(gain)))
