"""Score a plan on a later log of what happened, and find the jobs that it went wrong on."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass
from os import PathLike
from typing import Any

import numpy as np
import pandas as pd

from eml.errors import EmlError
from eml.files import logs, times
from eml.files.columns import find_column, numbers
from eml.files.tables import Source
from eml.learn.forecasting.choosing import choose_target
from eml.predictors.arrays import Floats
from eml.scheduling.models import unit_of
from eml.scheduling.result import Schedule
from eml.scheduling.saved import SavedPlan, load_plan
from eml.scheduling.ways import as_text

_MOST_BLAMED = 200  # jobs, those with the largest errors
_OFF_SCALE = 20.0


@dataclass(frozen=True, eq=False, repr=False)
class PlanScore:
    """`real` is the objective if the plan's order is kept and each job lasts as long as it did.

    `table` has a row a job. Its `effect` is what that job's error added to the objective: the mean
    of what it adds as the only error and as the last one, since jobs that overrun side by side
    hide each other.
    """

    plan: SavedPlan
    table: pd.DataFrame
    planned: float
    real: float
    observed: float | None  # from the log's own starts and ends, if it has them
    real_gain: float | None  # if the baseline runs each job as the plan does
    missed_deadlines: int
    notes: tuple[str, ...]

    @property
    def in_range(self) -> bool | None:
        if (expected := self.plan.expected) is None:
            return None
        return bool(expected.low * (1 - 1e-9) <= self.real <= expected.high * (1 + 1e-9))

    @property
    def error(self) -> float:
        """The errors of the durations, as a share of their time."""
        ran = self.table.dropna(subset="real")
        return float((ran["real"] - ran["planned"]).abs().sum() / (ran["real"].sum() or np.inf))

    @property
    def by_decision(self) -> pd.DataFrame:
        """For each machine and chosen value: its jobs, and their planned and real time."""
        ran, columns = self.table.dropna(subset="real"), ["jobs", "planned", "real"]
        parts = [
            ran.assign(jobs=1)[columns].groupby(name + " " + values).sum()
            for name, values in self.plan.decisions.items()
        ]
        table = pd.concat(parts) if parts else pd.DataFrame(columns=columns, dtype=float)
        return table.rename_axis("decision").reset_index()

    def summary(self) -> dict[str, Any]:
        plan = self.plan
        return {
            "minimised": plan.minimised,
            "unit": times.UNITS.get(plan.unit or ""),
            "planned": self.planned,
            "expected": plan.expected and asdict(plan.expected),
            "real": self.real,
            "in_range": self.in_range,
            "observed": self.observed,
            "baseline": plan.baseline and plan.baseline[0],
            "real_gain": self.real_gain,
            "jobs": len(self.table),
            "jobs_in_log": int(self.table["real"].count()),
            "error": self.error,
            "missed_deadlines": self.missed_deadlines,
            "notes": list(self.notes),
        }

    def __repr__(self) -> str:
        return f"<PlanScore: {self.plan.minimised} {self.real:.7g}, planned {self.planned:.7g}>"


def score(
    plan: Schedule | str | PathLike[str], log: Source, target: str | None = None
) -> PlanScore:
    """Score a schedule, or the folder that `eml schedule` wrote, on a log of its jobs.

    target: the log's column of durations. By default the model's own, or one found by its name.
    """
    saved = SavedPlan.of(plan) if isinstance(plan, Schedule) else load_plan(plan)
    runs, notes = _runs(saved, logs.read_jobs(log), target)
    order, real = saved.order, runs["real"].to_numpy()
    planned = order.planned + order.elapsed
    durations = np.where(np.isnan(real), planned, real)[:, None]
    start, end = order.times(durations)
    value = float(order.objective(end, durations)[0])
    table = pd.DataFrame(
        {
            "job": saved.table["job"],
            "planned": planned,
            "low": saved.table["low"],
            "high": saved.table["high"],
            "real": real,
            "effect": _effects(saved, planned, durations, value),
            "planned_start": saved.table["start"],
            "planned_end": saved.table["end"],
            "start": start[:, 0],
            "end": end[:, 0],
        }
    )
    gain = observed = None
    if saved.baseline_order is not None:
        rival = float(saved.baseline_order.objective_on(durations)[0])
        gain = 1 - value / rival if rival else None if value else 0.0
    if runs["end"].notna().all():
        observed = float(order.objective(runs[["end"]].to_numpy(), durations)[0])
    return PlanScore(
        plan=saved,
        table=table.join(saved.decisions[[n for n in saved.decisions if n not in table]]),
        planned=float(order.objective(table[["planned_end"]].to_numpy(), planned[:, None])[0]),
        real=value,
        observed=observed,
        real_gain=gain,
        missed_deadlines=int(order.misses_deadline(end).sum()),
        notes=(*notes, *_doubts(table)),
    )


def _effects(saved: SavedPlan, planned: Floats, durations: Floats, value: float) -> Floats:
    errors = np.abs(durations[:, 0] - planned)
    blamed = np.argsort(-errors)[:_MOST_BLAMED]

    def change(usual: Floats, own: Floats) -> Floats:
        """In the objective, if one job at a time has its `own` duration."""
        cases = np.repeat(usual[:, None], len(blamed) + 1, axis=1)
        cases[blamed, np.arange(len(blamed))] = own[blamed]
        values = saved.order.objective_on(cases)
        return values[:-1] - values[-1]

    effects, real = np.where(errors > 0, np.nan, 0.0), durations[:, 0]
    effects[blamed] = (change(planned, real) - change(real, planned)) / 2
    return np.where(np.abs(effects) < 1e-12 * abs(value), 0.0, effects)


def _runs(
    saved: SavedPlan, log: pd.DataFrame, target: str | None
) -> tuple[pd.DataFrame, list[str]]:
    """For each planned job, its `real` duration and its `end` on the plan's clock, or NaN."""
    if target is None and saved.target is not None:
        target = find_column(log, saved.target)
    target, roles = choose_target(log, target), logs.roles(log)
    if target is not None:
        roles["runtime"] = target
    outcomes = logs.outcomes(log, roles)
    unit = unit_of(log, target or "")
    scale = times.seconds_in(unit) / times.seconds_in(saved.unit) if unit and saved.unit else 1.0
    real = outcomes["runtime"] if target is None else numbers(log, target, missing=True)
    runs = outcomes.assign(job=_names(saved, log, roles), real=real * scale)
    runs = runs[runs["job"].isin(saved.table["job"])]
    ended = runs[runs["state"].isin(logs.RAN_TO_END) & (runs["real"] >= 0)]
    if ended.empty:
        raise EmlError("None of the plan's jobs has ended in the log. Give a later log.")
    notes = []
    if again := ended["job"][ended["job"].duplicated()].nunique():
        notes.append(f"{again:,} job(s) ran more than once. Each one's last good run counts.")
    ended = ended.iloc[np.argsort(ended["state"] == "completed", kind="stable")]
    ended = ended.drop_duplicates("job", keep="last")
    if failed := (ended["state"] != "completed").sum():
        notes.append(f"{failed:,} job(s) failed or timed out. They count for as long as they ran.")
    place = pd.Index(saved.table["job"]).get_indexer(ended["job"])
    for name, values in saved.decisions.items():
        if (found := find_column(log, str(name))) is not None:
            logged = as_text(log.loc[ended.index, found]).to_numpy()
            if other := int((pd.notna(logged) & (logged != values.to_numpy()[place])).sum()):
                notes.append(
                    f"{other:,} job(s) ran with another {name} than planned, so their errors may "
                    "not be the forecast's."
                )
    ended = ended.assign(end=_ends(saved, log, roles, ended, place))
    return ended.set_axis(place).reindex(range(len(saved.table))), notes


def _names(saved: SavedPlan, log: pd.DataFrame, roles: dict[str, str]) -> pd.Series:
    """Of the log's identifiers and names, those by which the plan knows most of its jobs."""
    found = [find_column(log, "job"), roles.get("job"), roles.get("name"), find_column(log, "name")]
    columns = [as_text(log[name]) for name in found if name is not None]
    best = max(columns, key=lambda names: saved.table["job"].isin(names).sum(), default=None)
    if best is None or not saved.table["job"].isin(best).any():
        raise EmlError(
            f"The log names none of the plan's jobs, such as {saved.table['job'].iloc[0]!r}. Give "
            "it a column `job` with those names."
        )
    return best


def _ends(
    saved: SavedPlan, log: pd.DataFrame, roles: dict[str, str], runs: pd.DataFrame, place: Any
) -> Any:
    """Without dates on both sides, the log's first start is taken to be the plan's."""
    stamp = roles.get("end") or roles.get("start")
    if stamp is None:
        return np.nan
    if times.holds_dates(log[stamp]):
        per_unit = times.seconds_in(saved.unit or "s")
    elif {"start", "end"} <= roles.keys() and runs["real"].sum() > 0:
        per_unit = (runs["end"] - runs["start"]).sum() / runs["real"].sum()
        if not 0.9 < per_unit < 1.1:  # another clock, or the times hold more than the runs
            return np.nan
        per_unit = 1.0
    else:
        return np.nan
    end = runs["end"] / per_unit if "end" in roles else runs["start"] / per_unit + runs["real"]
    if saved.calendar is not None and times.holds_dates(log[stamp]):
        return saved.calendar.count(end * per_unit)
    return end - (end - runs["real"]).min() + saved.table["start"].iloc[place].min()


def _doubts(table: pd.DataFrame) -> Iterator[str]:
    absent, ran = table["job"][table["real"].isna()], table.dropna(subset="real")
    if len(absent):
        yield (
            f"{len(absent):,} of the {len(table):,} jobs, such as {absent.iloc[0]}, did not run to "
            "their end in the log. They count as planned."
        )
    real, planned = ran["real"].sum(), ran["planned"].sum()
    if max(real, planned) > _OFF_SCALE * min(real, planned):
        yield (
            f"The jobs took {real:.4g} in all, and were planned at {planned:.4g}. Check that the "
            "log counts in the plan's unit."
        )
