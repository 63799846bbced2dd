"""The jobs table, checked: names, dates, weights, precedences and orders."""

import re
from dataclasses import dataclass, replace
from difflib import get_close_matches
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from eml.errors import EmlError
from eml.files.columns import label_text
from eml.files.times import span
from eml.predictors.arrays import Bools, Floats, Ints
from eml.predictors.features import is_missing
from eml.scheduling.dates import Calendar, counted
from eml.scheduling.precedences import Waits, chain_orders, stated_waits, topological

MOST_JOBS = 200_000
MOST_PRECEDENCES = 5_000_000


@dataclass(frozen=True, eq=False)
class Jobs:
    """A row of `table` a job. A job with no due date or deadline has an infinite one.

    Times are in the unit of the durations. `calendar` relates them to dates, if dates were given.
    An order's weight and due date stand on its last operation, and the others have none.
    """

    table: pd.DataFrame
    release: Floats  # the earliest start, and never before `now`
    since: Floats  # what flow time counts from
    due: Floats
    deadline: Floats
    weight: Floats
    started: Floats  # NaN unless the job is running
    order: Ints  # numbered from 0; without orders, each job is its own
    after: tuple[tuple[int, ...], ...]  # the rows that must end before each job starts
    lag: Floats  # the least wait, for each of `precedences`
    topological: Ints  # the rows, each after all that it waits for
    calendar: Calendar | None = None
    now: float | None = None
    orders: str | None = None  # the column that names them
    unit: str | None = None  # of the durations, if anything tells it
    unit_is_assumed: bool = False  # seconds, for want of anything that tells it
    own: pd.DataFrame | None = None  # the user's columns, as they spelled them

    @classmethod
    def of(
        cls,
        table: pd.DataFrame,
        unit: str | None = None,
        *,
        orders: str | None = None,
        now: Any = None,
    ) -> "Jobs":
        table = table.rename(columns=str).reset_index(drop=True)
        _check_names(table)
        times, now, calendar = counted(table, unit or "s", now)
        order = _orders(table, orders)
        waits = stated_waits(table, unit or "s")
        if orders is not None:
            chain_orders(waits, order)
        after, lag = _linked(waits, numbers(table, "lag", blank=0.0, least=0))
        release = pd.Series(numbers(times, "release", blank=np.nan))
        since = release.groupby(order).transform("min").fillna(0.0)
        jobs = cls(
            table,
            release=release.fillna(since).to_numpy(),
            since=since.to_numpy(),
            due=numbers(times, "due", blank=np.nan),
            deadline=numbers(times, "deadline", blank=np.inf),
            weight=numbers(table, "weight", blank=np.nan, least=0),
            started=numbers(times, "started", blank=np.nan),
            order=order,
            after=after,
            lag=lag,
            topological=topological(after, table["job"].tolist()),
            calendar=calendar,
            orders=orders,
            unit="s" if calendar and not unit else unit,
            unit_is_assumed=bool(calendar and not unit),
        )
        return jobs._counted_once_an_order()._as_of(now)

    def _counted_once_an_order(self) -> "Jobs":
        counts = np.zeros(len(self), bool)
        counts[self.final] = True
        due, weight = self._of_order("due", np.inf), self._of_order("weight", 1.0)
        return replace(self, due=np.where(counts, due, np.inf), weight=np.where(counts, weight, 0))

    def _of_order(self, name: str, default: float) -> Floats:
        values = pd.Series(getattr(self, name))
        if self.orders is not None:
            first = values.groupby(self.order).transform("first")
            for job in np.flatnonzero(values.notna() & (values != first)):
                raise EmlError(
                    f"The operations of order {self.table[self.orders][job]} differ in {name!r}, "
                    "which counts once an order. Give one value, on any or all of its rows."
                )
            values = first
        return values.fillna(default).to_numpy()

    def _as_of(self, now: float | None) -> "Jobs":
        """Nothing new starts before `now`. By default that is when the last running job began."""
        running = self.running
        if now is None and running.any():
            now = float(np.nanmax(self.started))
        if now is None:
            return self
        for job in np.flatnonzero(running).tolist():
            name = self.names[job]
            if self.started[job] > now:
                raise EmlError(f"Job {name} has `started` later than --now. Correct one of them.")
            if self.after[job]:
                raise EmlError(
                    f"Job {name} has started, but waits for job {self.names[self.after[job][0]]}. "
                    "Leave out the jobs that have ended, and take them out of `after`."
                )
        release = np.where(running, now, np.maximum(self.release, now))
        since = pd.Series(np.fmin(self.since, self.started)).groupby(self.order).transform("min")
        return replace(self, release=release, since=since.to_numpy(), now=now)

    def with_waits(self, earlier: Ints, later: Ints) -> "Jobs":
        """These jobs under further precedences."""
        waits: Waits = [{} for _ in self.after]
        for (one, other), lag in zip(self.precedences.tolist(), self.lag.tolist(), strict=True):
            waits[other][one] = lag
        for one, other in zip(earlier.tolist(), later.tolist(), strict=True):
            waits[other].setdefault(one, 0.0)
        after, lags = _linked(waits, np.zeros(len(self)))
        return replace(self, after=after, lag=lags, topological=topological(after, self.names))

    @cached_property
    def names(self) -> list[Any]:
        return self.table["job"].tolist()

    @cached_property
    def index(self) -> pd.Index:
        return pd.Index(self.table["job"])

    @property
    def running(self) -> Bools:
        return ~np.isnan(self.started)

    @cached_property
    def before(self) -> list[list[int]]:
        """The rows that wait for each job."""
        waiting: list[list[int]] = [[] for _ in self.after]
        for earlier, later in self.precedences.tolist():
            waiting[earlier].append(later)
        return waiting

    @cached_property
    def precedences(self) -> Ints:
        """(earlier, later) pairs, ordered by the later job."""
        later = np.repeat(np.arange(len(self)), list(map(len, self.after)))
        earlier = np.array([job for waits in self.after for job in waits], np.int64)
        return np.column_stack([earlier, later])

    @cached_property
    def _last_operations(self) -> Ints:
        """The rows for which no other operation of their order waits."""
        if self.orders is None:
            return np.arange(len(self))
        earlier, later = self.precedences.T
        inner = earlier[self.order[earlier] == self.order[later]]
        return np.setdiff1d(np.arange(len(self)), inner)

    @cached_property
    def final(self) -> Ints:
        """For each order, a row for which none of its other operations waits."""
        final = np.zeros(self.order.max() + 1, np.int64)
        np.maximum.at(final, self.order[self._last_operations], self._last_operations)
        return final

    @property
    def has_open_orders(self) -> bool:
        """Whether the operation that ends some order depends on the schedule."""
        counts = np.zeros(len(self), bool)
        counts[self.final] = True
        weighted = (self.weight > 0) | np.isfinite(self.due)
        return len(self._last_operations) > len(self.final) or bool((weighted & ~counts).any())

    def order_ends(self, end: Floats | Ints) -> Floats:
        """For each job, when its whole order ends."""
        last = np.full(self.order.max() + 1, -np.inf)
        np.maximum.at(last, self.order, end)
        return last[self.order]

    def __len__(self) -> int:
        return len(self.table)


def numbers(
    table: pd.DataFrame, name: str, blank: float | None = None, least: float = -np.inf
) -> Floats:
    """A column of finite numbers. `blank`, if given, stands in for what is absent."""
    if name not in table:
        if blank is None:
            raise missing_column(table, name, "Add it to the jobs.")
        return np.full(len(table), blank)
    column = table[name]
    if column.dtype.kind in "mM":
        raise EmlError(f"{name!r} holds dates. Give numbers, in the unit of the durations.")
    values = pd.to_numeric(column, errors="coerce").to_numpy(float, na_value=np.nan)
    never = (values == np.inf) & (name in ("due", "deadline"))
    excused = (column.isna().to_numpy() | never) & (blank is not None)
    wrong = np.flatnonzero(~(excused | (np.isfinite(values) & (values >= least))))
    # One stray cell leaves a column of written times as text, and is the one to name.
    for row in sorted(wrong[:1000], key=lambda row: span(str(column.iloc[row])) is not None):
        cell = "a blank" if is_missing(column.iloc[row]) else column.iloc[row]
        remedy = "Give a number" if least == -np.inf else f"Give a number of at least {least:g}"
        if re.fullmatch(r"\d+:\d\d", str(cell)):
            remedy = "Say whether that is in hours or in minutes: --clock h:m or --clock m:s"
        raise EmlError(f"Job {table['job'].iloc[row]} has {cell} as {name!r}. {remedy}.")
    return values if blank is None else np.where(excused, blank, values)


def missing_column(table: pd.DataFrame, name: str, remedy: str) -> EmlError:
    names = list(map(str, table.columns))
    close = get_close_matches(name, names, 1, 0.75)
    guess = f" Did you mean {close[0]!r}?" if close else ""
    listed = ", ".join(names[:30]) + (", …" if len(names) > 30 else "")
    return EmlError(f"Column {name!r} is missing.{guess} The jobs have: {listed}. {remedy}")


def _check_names(table: pd.DataFrame) -> None:
    if table.columns.has_duplicates:
        twice = table.columns[table.columns.duplicated()][0]
        raise EmlError(f"The jobs have two columns named {twice!r}. Rename one.")
    if "job" not in table:
        raise missing_column(table, "job", "Add a `job` column with a name for each job.")
    if not 0 < len(table) <= MOST_JOBS:
        raise EmlError(f"There are {len(table):,} jobs. Give between 1 and {MOST_JOBS:,}.")
    names = table["job"]
    if names.isna().any():
        raise EmlError(f"The job in row {names.isna().argmax() + 1} has no name. Give it one.")
    if names.duplicated().any():
        twice = names[names.duplicated()].iloc[0]
        raise EmlError(f"Job {twice} appears twice. Give each job its own name.")


def _orders(table: pd.DataFrame, column: str | None) -> Ints:
    """A job with a blank in the column is an order of its own."""
    if column is None:
        return np.arange(len(table))
    if column not in table:
        raise missing_column(table, column, "Give --orders the column that names each job's order.")
    order = pd.factorize(table[column].map(label_text, na_action="ignore"))[0]
    return pd.factorize(np.where(order < 0, -1 - np.arange(len(order)), order))[0]


def _linked(waits: Waits, usual_lag: Floats) -> tuple[tuple[tuple[int, ...], ...], Floats]:
    """Each job's predecessors in order, and the lag of each precedence."""
    if (count := sum(map(len, waits))) > MOST_PRECEDENCES:
        raise EmlError(
            f"There are {count:,} precedences, and the limit is {MOST_PRECEDENCES:,}. Where many "
            "jobs wait for many, put a job of no length between them."
        )
    after = tuple(tuple(sorted(own)) for own in waits)
    lag = np.array([own[k] for own, rows in zip(waits, after, strict=True) for k in rows], float)
    return after, np.where(np.isnan(lag), np.repeat(usual_lag, list(map(len, after))), lag)
