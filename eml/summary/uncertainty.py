"""How far each phase's duration may stray from the plan, as a multiple of the planned one."""

from collections.abc import Sequence
from dataclasses import dataclass
from os import PathLike
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import ndtr

from eml.errors import EmlError
from eml.files.columns import find_column, numbers, require_column
from eml.files.tables import Source, read_table
from eml.predictors.arrays import Floats
from eml.summary.network import span_rows
from eml.summary.plan import THREE_POINTS
from eml.summary.roles import HEADERS, texts

if TYPE_CHECKING:
    from eml.learn import DurationModel

DEFAULT_SPREAD = (0.9, 1.0, 1.3)
ASSUMED = "an assumed spread of {:g} / {:g} / {:g} times the plan".format(*DEFAULT_SPREAD)
MOST_RUNS = 1_000_000
_LEAST_HISTORY = 5  # finished phases
_POOLED_WEIGHT = 3.0  # the mean of all phases counts as this many of a phase's own


@dataclass(frozen=True)
class Uncertainty:
    """What the risk simulation assumes. A phase takes the first of these that covers it:

    `estimates`, `model`, `spread`, the plan's own three-point columns, the overruns of the
    training plan's finished phases, and DEFAULT_SPREAD.
    """

    estimates: Source | None = None  # phase, optimistic, likely, pessimistic in days; perhaps unit
    model: "DurationModel | str | PathLike[str] | None" = None  # of a phase's days
    spread: Sequence[float] | None = None  # three multiples of the planned duration
    cost_spread: Sequence[float] | None = None  # likewise for costs; by default as `spread`
    time_share: float = 0.5  # the part of a cost that grows with the duration
    correlation: float = 0.3  # between any two phases
    status_date: object = None  # what lies before it is done; by default the file's own
    runs: int | None = None  # 10,000, or fewer for thousands of phases
    seed: int = 0

    def __post_init__(self) -> None:
        for name in ("spread", "cost_spread"):
            points = getattr(self, name)
            if points is not None and not (len(points) == 3 and _are_ordered(np.array(points))):
                raise EmlError(
                    f"The {name.replace('_', ' ')} is {','.join(map(str, points))}. Give three "
                    "multiples of the plan in rising order, such as 0.9,1,1.3."
                )
        for name in ("time_share", "correlation"):
            if not 0 <= (value := getattr(self, name)) <= 1:
                raise EmlError(f"The {name.replace('_', ' ')} is {value}. Give one from 0 to 1.")
        if self.runs is not None and not 1 <= self.runs <= MOST_RUNS:
            raise EmlError(f"The runs are {self.runs}. Give from 1 to {MOST_RUNS:,}.")
        if self.seed < 0:
            raise EmlError(f"The seed is {self.seed}. Give 0 or more.")


class Evidence(NamedTuple):
    """What the two plans themselves say about durations. Both are rows with `unit` and `phase`."""

    tasks: pd.DataFrame
    training: pd.DataFrame


def correlated_scores(
    shape: tuple[int, int], correlation: float, rng: np.random.Generator
) -> Floats:
    """(phases, runs) standard normals that share one common cause."""
    common = np.sqrt(correlation) * rng.standard_normal(shape[1])
    return common + np.sqrt(1 - correlation) * rng.standard_normal(shape)


def triangular(points: Floats, scores: Floats) -> Floats:
    """Three-point values at the quantiles of normal scores. `points` is (3,) or (phases, 3)."""
    low, mode, high = np.atleast_2d(points).T[..., None]
    level, width = ndtr(scores), high - low
    rising = low + np.sqrt(level * width * (mode - low))
    return np.where(rising < mode, rising, high - np.sqrt((1 - level) * width * (high - mode)))


def duration_factors(
    phases: pd.DataFrame, evidence: Evidence, given: Uncertainty, scores: Floats
) -> tuple[Floats, pd.Series]:
    """(phases, runs) multiples of the planned durations, and the basis of each phase's."""
    factors, basis = np.empty_like(scores), pd.Series("", phases.index, object)
    days = (phases["finish"] - phases["start"]).to_numpy()[:, None]
    days = np.where(days > 0, days, np.inf)  # a milestone has no duration to multiply

    def cover(points: Floats, name: str) -> None:
        rows = (basis == "").to_numpy() & np.isfinite(points).all(1)
        factors[rows], basis[rows] = triangular(points[rows], scores[rows]), name

    if given.estimates is not None:
        cover(_estimates(given.estimates, phases) / days, "three-point estimates")
    if given.model is not None:
        rows = (basis == "").to_numpy()
        factors[rows] = (_modelled(given, phases, scores) / days)[rows]
        basis[rows] = "the duration model"
    if given.spread is not None:
        cover(np.tile(given.spread, (len(phases), 1)), f"a spread of {_listed(given.spread)}")
    cover(_task_points(evidence.tasks, phases), "the tasks' three-point durations")
    if len(overruns := _overruns(evidence.training)) >= _LEAST_HISTORY:
        rows = (basis == "").to_numpy()
        factors[rows] = _learned(overruns, phases["phase"][rows], scores[rows])
        basis[rows] = f"the overruns of {len(overruns)} finished training phases"
    cover(np.tile(DEFAULT_SPREAD, (len(phases), 1)), ASSUMED)
    return np.where(np.isfinite(days), factors, 1.0), basis


def _listed(points: Sequence[float]) -> str:
    return " / ".join(f"{point:g}" for point in points) + " times the plan"


def _are_ordered(points: Floats) -> np.ndarray:
    return np.asarray(((np.diff(points, prepend=0.0) >= 0) & np.isfinite(points)).all(-1))


def _estimates(source: Source, phases: pd.DataFrame) -> Floats:
    """(phases, 3) days, NaN where there are none. A row with no unit holds for every unit."""
    table, owner = read_table(source, text=("phase", "unit")), "The table of estimates"
    names = texts(table[require_column(table, "phase", owner)])
    header = find_column(table, "unit")
    units = texts(table[header]) if header else pd.Series("", table.index)
    headers = [find_column(table, *HEADERS[role]) or role for role in THREE_POINTS]
    given = np.column_stack([numbers(table, require_column(table, h, owner)) for h in headers])
    points = np.full((len(phases), 3), np.nan)
    phase, unit = phases["phase"].str.casefold(), phases["unit"].str.casefold()
    for row in np.argsort(units.to_numpy() != "", kind="stable"):
        name, own = names.iloc[row], units.iloc[row]
        rows = (phase == name.casefold()) & ((unit == own.casefold()) | (not own))
        if not rows.any():
            raise EmlError(
                f"Row {row + 1} of the estimates is for {f'{own} {name}'.strip()!r}, which the "
                "summary does not have. Spell it as in phases.csv, or remove the row."
            )
        if not _are_ordered(given[row]):
            raise EmlError(
                f"The estimates for {name!r} are out of order. "
                "Give 0 ≤ optimistic ≤ likely ≤ pessimistic."
            )
        points[rows] = given[row]
    return points


def _modelled(given: Uncertainty, phases: pd.DataFrame, scores: Floats) -> Floats:
    from eml import learn

    model = given.model
    model = model if isinstance(model, learn.DurationModel) else learn.load(str(model))
    jobs = phases.assign(days=(phases["finish"] - phases["start"]).fillna(0.0))
    days = np.sort(model.sample(jobs, scores.shape[1], given.seed), axis=1)
    return np.take_along_axis(days, scores.argsort(1).argsort(1), axis=1)


def _task_points(tasks: pd.DataFrame, phases: pd.DataFrame) -> Floats:
    """Each phase's summed three points over its summed likely durations, where it has any."""
    likely = tasks["likely"].fillna(tasks["finish"] - tasks["start"]).fillna(0.0)
    points = pd.DataFrame({role: tasks[role].fillna(likely) for role in THREE_POINTS})
    stated = tasks[["optimistic", "pessimistic"]].notna().any(axis=1)
    if (wrong := stated & ~_are_ordered(points.to_numpy())).any():
        raise EmlError(
            f"The three-point durations in row {wrong.idxmax() + 1} are out of order. "
            "Give 0 ≤ optimistic ≤ likely ≤ pessimistic."
        )
    sums = points.assign(stated=stated).groupby(span_rows(phases, tasks)).sum()
    return sums[THREE_POINTS].div(sums["likely"].where(sums["stated"] > 0), axis=0).to_numpy()


def _overruns(training: pd.DataFrame) -> pd.Series:
    """log(actual span / planned span) of each finished phase of each unit, indexed by phase."""
    times = {
        "actual_start": training["actual_start"],
        "actual_finish": training["actual_finish"],
        "start": training["baseline_start"].fillna(training["start"]),
        "finish": training["baseline_finish"].fillna(training["finish"]),
    }
    table = pd.DataFrame(times).dropna(subset="start")
    grouped = table.groupby([training["unit"], training["phase"]])
    first, last = grouped.min(), grouped.max()
    actual, planned = last["actual_finish"] - first["actual_start"], last["finish"] - first["start"]
    finished = grouped["actual_finish"].count() == grouped.size()
    logs = np.log((actual / planned)[finished & (actual > 0) & (planned > 0)]).droplevel(0)
    # A plan with no baseline moves its dates to the actual ones, and so shows no overrun.
    return logs if logs.any() else logs[:0]


def _learned(overruns: pd.Series, phases: pd.Series, scores: Floats) -> Floats:
    """Log-normal, with each phase's mean shrunk towards the mean of all."""
    own = overruns.groupby(level=0).agg(["sum", "size"]).reindex(phases, fill_value=0)
    trust = (own["size"] + _POOLED_WEIGHT).to_numpy()[:, None]
    mean = (own["sum"].to_numpy()[:, None] + _POOLED_WEIGHT * overruns.mean()) / trust
    return np.exp(mean + overruns.std() * np.sqrt(1 + 1 / trust) * scores)
