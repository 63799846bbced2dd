"""A log as the jobs that a pool must run, with the reason for each row that is not among them."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Real

import numpy as np
import pandas as pd

from eml.errors import EmlError
from eml.files import logs, times
from eml.files.columns import bad_cell, find_column, numbers
from eml.files.tables import Source
from eml.learn.forecasting.choosing import choose_target
from eml.learn.forecasting.inputs import find_feature
from eml.learn.forecasting.workflows import recorder_of
from eml.predictors.arrays import Floats, Ints
from eml.scheduling.dates import unit_in_name
from eml.scheduling.pool.records import Submissions

_MOST_TOO_WIDE = 0.01  # a larger share of jobs that never fit means that the capacity is wrong
_UNLIKE = 20.0  # runtimes this far from the time between start and end are in another unit
_DIGITS = 12  # of a capacity that count, since amounts are whole numbers to keep sums exact
_TOO_WIDE = "is wider than the pool"


@dataclass(frozen=True, eq=False)
class Workload:
    """Jobs in order of submission, with times in seconds.

    Those before `first` are not replayed. They are the past, from which forecasts start.
    """

    jobs: Submissions
    runtime: Floats
    names: pd.Series
    first: int
    past: Ints  # the jobs that had ended, in the log, when `first` was submitted; by their ends
    logged_wait: Floats  # NaN where the log does not tell
    capacity: Mapping[str, float]
    tick: float | None  # the seconds in a unit of the log's clock, or None if it has dates
    left_out: pd.DataFrame  # job, reason
    notes: tuple[str, ...]

    @property
    def has_requests(self) -> bool:
        return not np.isnan(self.jobs.request[self.first :]).all()

    @property
    def shares(self) -> Floats:
        """(jobs, resources): how much of each capacity a job holds."""
        return self.jobs.demand / self.jobs.capacity

    def on_clock(self, seconds: Floats) -> pd.Series:
        """Moments as the log writes them: dates, or numbers in its unit."""
        if self.tick is None:
            return pd.Series(pd.to_datetime(np.rint(seconds * 1e6).astype(np.int64), unit="us"))
        ticks = seconds / self.tick
        whole = np.rint(ticks)
        return pd.Series(whole.astype(np.int64) if np.allclose(ticks, whole, 0, 1e-7) else ticks)


def read_workload(
    log: Source,
    capacity: Mapping[str, float],
    target: str | None = None,
    unit: str | None = None,
    last: float = 1.0,
) -> Workload:
    if not (isinstance(last, Real) and 0 < last <= 1):
        raise EmlError(f"--last is the share of the log to replay, such as 0.4; got {last!r}.")
    table = logs.read_jobs(log).reset_index(drop=True)
    limits = _limits(table, capacity)
    logs.check_schedulable(table, limits)
    roles = _roles(table, target)
    facts, request, tick = _times(table, roles, unit)
    demand = np.column_stack([_amounts(table, name) for name in limits])
    reason = _reasons(facts, demand, limits)
    rows = np.flatnonzero(reason.isna())
    rows = rows[np.argsort(facts["submit"].to_numpy()[rows], kind="stable")]
    submit, end = facts["submit"].to_numpy()[rows], facts["end"].to_numpy()[rows]
    runtime, first = facts["runtime"].to_numpy()[rows], len(rows) - math.ceil(last * len(rows))
    # A log's end may contradict its runtime, and only the later of the two is surely past.
    end = np.fmax(end, np.fmax(submit, facts["start"].to_numpy()[rows]) + runtime)
    past = np.flatnonzero(end[:first] <= submit[first])
    tells_waits = any(table[roles[r]].notna().any() for r in ("start", "end", "wait") if r in roles)
    left_out = pd.DataFrame({"job": facts["job"], "reason": reason}).dropna(subset="reason")
    return Workload(
        jobs=_submissions(table.iloc[rows], roles, submit, request[rows], demand[rows], limits),
        runtime=runtime,
        names=facts["job"].iloc[rows].reset_index(drop=True),
        first=first,
        past=past[np.argsort(end[past], kind="stable")],
        logged_wait=(facts["start"].to_numpy()[rows] - submit) * (1 if tells_waits else np.nan),
        capacity=limits,
        tick=tick,
        left_out=left_out.reset_index(drop=True),
        notes=_notes(table, left_out, request[rows[first:]], runtime[first:]),
    )


def _limits(table: pd.DataFrame, capacity: Mapping[str, float]) -> dict[str, float]:
    """The capacities, under the log's own names for their columns."""
    if not isinstance(capacity, Mapping) or not capacity:
        raise EmlError("Give the size of the pool by column, such as {'processors': 100}.")
    limits: dict[str, float] = {}
    for name, amount in capacity.items():
        if isinstance(amount, bool) or not (isinstance(amount, Real) and 0 < amount < math.inf):
            raise EmlError(f"The capacity of {name!r} must be a positive number, not {amount!r}.")
        if (column := find_feature(table, name, "The log")) in limits:
            raise EmlError(f"Two capacities are for the column {column!r}. Keep one.")
        limits[column] = amount
    return limits


def _roles(table: pd.DataFrame, target: str | None) -> dict[str, str]:
    roles = logs.roles(table)
    if (runtime := choose_target(table, target)) is not None:
        roles["runtime"] = runtime
    if "submit" not in roles and (release := find_column(table, "release")):
        roles["submit"] = release
    if "submit" not in roles or table[roles["submit"]].isna().all():
        raise EmlError(
            "The log has no submission times, so nothing tells how long a job waits. Add a column "
            "named submit (for sacct, the field Submit). To plan jobs that are all there at once, "
            "use eml schedule."
        )
    return roles


def _times(
    table: pd.DataFrame, roles: dict[str, str], unit: str | None
) -> tuple[pd.DataFrame, Floats, float | None]:
    """The outcomes and the requests in seconds, and the seconds in a unit of the log's clock.

    A plain number is in the unit that its column's name states, or else in `unit`, or else in that
    of the runtimes.
    """
    if unit is not None and times.seconds_in(unit) != 1 and logs.is_native(table):
        raise EmlError("SWF and sacct logs state their own units. Leave out --unit.")
    usual = unit or _unit_of_runtimes(table, roles)
    scales: dict[str, float | None] = {}
    converted = {}
    for role in {"submit", "start", "end", "wait", "runtime", "requested_time"} & roles.keys():
        name, is_moment = roles[role], role in ("submit", "start", "end")
        values = (times.instants if is_moment else numbers)(table, name, missing=True)
        if is_moment and times.holds_dates(table[name]):
            scales[role] = None
        elif logs.is_native(table) or times.in_seconds(table, name):
            scales[role] = 1.0
        elif is_moment and (ticks := times.ticks_per_second(table[name])) > 1:
            scales[role] = 1 / ticks
        else:
            scales[role] = times.seconds_in(unit_in_name(name) or usual)
        converted[name] = values * (scales[role] or 1.0)
    table = times.mark_seconds(table.assign(**converted), converted)
    request = converted.get(roles.get("requested_time", ""), np.full(len(table), np.nan))
    facts = logs.outcomes(table, roles)
    if {"start", "end", "runtime"} <= roles.keys():
        held = ((facts["end"] - facts["start"]) / facts["runtime"][facts["runtime"] > 0]).median()
        if held > _UNLIKE or 0 < held < 1 / _UNLIKE:
            raise EmlError(
                f"Jobs take {held:.3g} times as long from start to end as column "
                f"{roles['runtime']!r} says. Give its unit with --unit."
            )
    return facts, np.where(request > 0, request, np.nan), scales["submit"]


def _unit_of_runtimes(table: pd.DataFrame, roles: dict[str, str]) -> str:
    runtime = roles.get("runtime")
    if runtime is None or logs.is_native(table):
        return "s"
    if named := unit_in_name(runtime):
        return named
    if times.in_seconds(table, runtime):
        return "s"
    if (recorder := recorder_of(table)) and recorder.target == "realtime":
        return "ms"  # a Nextflow trace
    if times.ticks_per_second(table[roles["submit"]]) > 1:
        raise EmlError(
            f"The submission times count fractions of a second since 1970, so column {runtime!r} "
            "may not be in seconds. Say which: --unit ms or --unit s"
        )
    return "s"


def _amounts(table: pd.DataFrame, name: str) -> Floats:
    amounts = numbers(table, name, missing=True)
    if (amounts < 0).any():
        raise bad_cell(table[name], int((amounts < 0).argmax()), "an amount of 0 or more")
    if np.isnan(amounts).all():
        raise EmlError(
            f"Column {name!r} is empty. Give the capacity of a column that is filled in."
        )
    return amounts


def _reasons(facts: pd.DataFrame, demand: Floats, limits: Mapping[str, float]) -> pd.Series:
    """Why each row cannot be replayed, or nothing. A cancelled job that ran held the pool too."""
    too_wide = demand > np.array(list(limits.values()))
    causes = {
        "had not ended": (facts["state"] == "unfinished").to_numpy(),
        "ran for no time": ~(facts["runtime"] > 0).to_numpy(),
        "has no submission time": facts["submit"].isna().to_numpy(),
        **{f"has no {name}": np.isnan(demand[:, k]) for k, name in enumerate(limits)},
        _TOO_WIDE: too_wide.any(axis=1),
    }
    reason = pd.Series(None, facts.index, object)
    for cause, applies in causes.items():
        reason = reason.mask(reason.isna() & applies, cause)
    wide, kept = (reason == _TOO_WIDE).to_numpy(), int(reason.isna().sum())
    if wide.sum() > _MOST_TOO_WIDE * (kept + wide.sum()):
        resource = int(too_wide[wide].sum(axis=0).argmax())
        name, row = list(limits)[resource], int(np.where(wide, demand[:, resource], 0).argmax())
        raise EmlError(
            f"{wide.sum():,} job(s) are wider than the pool: job {facts['job'].iloc[row]} needs "
            f"{demand[row, resource]:,.12g} of {name!r}, and the capacity is {limits[name]:,.12g}. "
            "Raise the capacity, or remove those jobs."
        )
    if not kept:
        raise EmlError(f"The log has no job to replay: {_counted(reason) or 'it is empty'}.")
    return reason


def _counted(reason: pd.Series) -> str:
    plural = {"is": "are", "has": "have"}
    phrases = []
    for cause, count in reason.value_counts().items():
        verb, _, rest = cause.partition(" ")
        phrases.append(f"{count:,} {plural.get(verb, verb) if count > 1 else verb} {rest}")
    return ", ".join(phrases)


def _submissions(
    table: pd.DataFrame,
    roles: dict[str, str],
    submit: Floats,
    request: Floats,
    demand: Floats,
    limits: Mapping[str, float],
) -> Submissions:
    capacity = np.array(list(limits.values()), float)
    scale = 10.0 ** (_DIGITS - np.ceil(np.log10(capacity)))
    width = (demand / capacity).max(axis=1)

    def label(role: str) -> Ints:
        return pd.factorize(table[roles[role]])[0] if role in roles else np.zeros(len(table), int)

    asks, user = ~np.isnan(request), label("user" if "user" in roles else "group")
    size = np.rint(np.log2(np.maximum(width, 1e-9)) / 2)
    # In the order that `records.Submissions.groups` describes.
    keys = (
        [asks],
        [np.rint(np.log2(request)), size],
        [user, asks],
        [user, request],
        [user, request, *demand.T, label("name")],
    )
    groups: list[Ints] = []
    for key in keys:
        frame = pd.DataFrame(dict(enumerate(key)))
        group = frame.groupby(list(frame), dropna=False, sort=False).ngroup().to_numpy(np.int64)
        groups.append(group + (groups[-1].max() + 1 if groups else 0))
    return Submissions(
        submit=submit,
        request=request,
        demand=np.ascontiguousarray(np.floor(demand * scale + 1e-3), np.int64),
        capacity=np.floor(capacity * scale + 1e-3).astype(np.int64),
        width=width,
        groups=np.ascontiguousarray(np.column_stack(groups)),
    )


def _notes(
    table: pd.DataFrame, left_out: pd.DataFrame, request: Floats, runtime: Floats
) -> tuple[str, ...]:
    lacking, overruns = int(np.isnan(request).sum()), int((runtime > request).sum())
    links = logs.predecessors(table)["after"].count()
    if (after := find_column(table, "after")) is not None:
        links += table[after].count()
    notes = {
        f"{len(left_out):,} of {len(table):,} jobs are left out, and listed in left_out.csv: "
        f"{_counted(left_out['reason'])}.": len(left_out),
        "The log has no requested times, so EASY on requests is left out, and eml is compared "
        "with EASY on forecasts. A column named requested_time would bring it in.": (
            lacking == len(request)
        ),
        f"{lacking:,} job(s) request no time. The user's longest run so far stands in.": (
            0 < lacking < len(request)
        ),
        f"{overruns:,} job(s) ran past their request. They do so here too.": overruns,
        f"{links:,} job(s) wait for another job in the log. Here each is ready when submitted.": (
            links
        ),
    }
    return tuple(note for note, applies in notes.items() if applies)
