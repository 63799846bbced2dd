"""The table of closed times: nights, weekends, maintenance."""

import re
from collections.abc import Collection

import numpy as np
import pandas as pd

from eml.errors import EmlError
from eml.files import times
from eml.files.columns import column_key, numbers, require_column, respell
from eml.files.tables import Source, read_table
from eml.predictors.arrays import Floats
from eml.scheduling.dates import Calendar, span
from eml.scheduling.machines import Machines
from eml.scheduling.precedences import listed
from eml.scheduling.reading.columns import unused, unused_note
from eml.scheduling.rules import MOST_WINDOWS, Closed, merged

_COLUMNS = ("machine", "start", "end", "every")
_LIKE_A_RULE = re.compile(r"machine|resource|repeat|recur|period|freq|until|weekday|^days?$")
_TIME_OF_DAY = r"(?i)\s*\d\d?:\d\d(:\d\d)?( ?[ap]\.?m\.?)?\s*"


def closed_times(
    source: Source,
    machines: Machines | None,
    calendar: Calendar | None,
    unit: str,
    ignored: Collection[str],
) -> tuple[Closed | None, list[str]]:
    """The closed times, if the table has any rows, and notes on it."""
    table = respell(read_table(source, text=_COLUMNS), _COLUMNS).reset_index(drop=True)
    for name in ("start", "end"):
        require_column(table, name, "The table of closed times")
    others = unused(table, [*_COLUMNS, *ignored])
    for name in (name for name in others if _LIKE_A_RULE.search(column_key(name))):
        raise EmlError(
            f"The column {name!r} of the closed times looks like a rule, but only "
            f"{', '.join(_COLUMNS)} are honoured. Rename it, or say --ignore {name!r}."
        )
    if len(table) > MOST_WINDOWS:
        raise EmlError(f"There are over {MOST_WINDOWS:,} closed times. Use `every` for repeats.")
    if table.empty:
        return None, []
    table = times.in_unit(table, unit, ["every"]).reindex(columns=list(_COLUMNS))
    every = np.array(
        [
            np.inf if pd.isna(cell) else span(cell, unit, f"`every` in row {row + 1}")
            for row, cell in enumerate(table["every"].tolist())
        ]
    )
    start, end, every = _moments(table, every, calendar, unit)
    for row in np.flatnonzero(~(start < end)):
        raise EmlError(
            f"Row {row + 1} of the closed times does not end after it starts. Correct it."
        )
    for row in np.flatnonzero(every <= end - start):
        raise EmlError(
            f"Row {row + 1} of the closed times lasts {end[row] - start[row]:g} and repeats every "
            f"{every[row]:g}, so it never ends. Check `every` and its unit."
        )
    row, machine = np.array(
        [(row, at) for row, cell in enumerate(table["machine"]) for at in _places(cell, machines)]
    ).T
    closed = Closed(start=start[row], end=end[row], every=every[row], machine=machine)
    _check_opens(closed)
    return closed, unused_note(others, "closed times")


def _places(cell: object, machines: Machines | None) -> list[int]:
    if not (names := listed(cell, machines.find if machines else bool)):
        return [-1]
    if machines is None:
        raise EmlError(
            f"A closed time names the machine {names[0]!r}, but the jobs share a pool with no "
            "machines. Leave `machine` blank to close the pool, or give --machines."
        )
    return [at for name in names for at in machines.named(name, "A closed time")]


def _moments(
    table: pd.DataFrame, every: Floats, calendar: Calendar | None, unit: str
) -> tuple[Floats, Floats, Floats]:
    """Beside dates, a row with times of day alone is closed on every day."""
    start, end = np.empty((2, len(table)))
    daily = np.zeros(len(table), bool)
    if calendar is not None:
        daily = (
            table["start"].astype(str).str.fullmatch(_TIME_OF_DAY).to_numpy(bool, na_value=False)
        )
    if calendar is not None and daily.any():
        day = times.DAY / calendar.seconds
        clock = [times.times_of_day(table[name][daily].astype(str)) for name in ("start", "end")]
        if (
            clock[0] is None
            or clock[1] is None
            or (np.isfinite(every) & (every != day))[daily].any()
        ):
            raise EmlError(
                "A closed time that starts at a time of day must end at one, and repeats daily. "
                "For any other, give its first start and end as dates."
            )
        yesterday = calendar.origin.normalize().timestamp() - times.DAY
        start[daily] = calendar.count(yesterday + clock[0])
        end[daily] = calendar.count(yesterday + clock[1] + times.DAY * (clock[1] <= clock[0]))
        every = np.where(daily, day, every)
    if not daily.all():
        rest = times.in_unit(
            read_table(table.loc[~daily, ["start", "end"]]), unit, ["start", "end"]
        )
        start[~daily], end[~daily] = (_counted(rest, name, calendar) for name in ("start", "end"))
    return start, end, every


def _counted(table: pd.DataFrame, name: str, calendar: Calendar | None) -> Floats:
    if times.holds_dates(table[name]) == (calendar is None):
        raise EmlError(
            "The closed times are dates, so the schedule needs a date to start from. Give --now, "
            "or dates in the jobs' `release`."
            if calendar is None
            else f"The jobs have dates, but `{name}` of the closed times does not. Give dates."
        )
    return numbers(table, name) if calendar is None else calendar.count(times.instants(table, name))


def _check_opens(closed: Closed) -> None:
    """Rows with one period must not close a machine for good between them."""
    repeating = np.isfinite(closed.every)
    for machine, period in set(
        zip(closed.machine[repeating], closed.every[repeating], strict=True)
    ):
        own = np.isin(closed.machine, (-1, machine)) & (closed.every == period)
        start = closed.start[own] % period
        end = start + (closed.end - closed.start)[own]
        starts, ends = merged(np.append(start, start + period), np.append(end, end + period))
        if (ends - starts).max() >= period * (1 - 1e-12):
            raise EmlError(
                f"The closed times that repeat every {period:g} leave no time open. Shorten one, "
                "or take the machine out of the machines table."
            )
