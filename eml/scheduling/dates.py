"""Dates and written spans as numbers in the unit of the durations."""

import re
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from eml.errors import EmlError
from eml.files import times
from eml.predictors.arrays import Floats

MOMENTS = ("release", "due", "deadline", "started")
_WORDS = {"hour": "1h", "hourly": "1h", "day": "1d", "daily": "1d", "week": "7d", "weekly": "7d"}
_UNIT_NAMES = {
    "ms": "ms|msec|millis|milliseconds?",
    "s": "s|secs?|seconds?",
    "min": "mins|minutes?|(?<=.)min",
    "h": "h|hrs?|hours?",
    "d": "days?",
}
_PER = re.compile(r"(?<![a-z])per(?![a-z])|/")


@dataclass(frozen=True)
class Calendar:
    """The moment that a schedule calls 0, and the name of what it counts."""

    origin: pd.Timestamp
    unit: str

    def __str__(self) -> str:
        return f"{self.unit} since {self.origin}"

    @property
    def seconds(self) -> float:
        """In one unit."""
        return pd.Timedelta(1, self.unit).total_seconds()

    def dates(self, moments: ArrayLike) -> pd.DatetimeIndex:
        """To the nearest second."""
        since_1970 = self.origin.timestamp() + np.asarray(moments, float) * self.seconds
        return pd.DatetimeIndex(np.rint(since_1970).astype(np.int64).astype("datetime64[s]"))

    def count(self, since_1970: ArrayLike) -> Floats:
        """Seconds since 1970 as times of the schedule."""
        return (np.asarray(since_1970, float) - self.origin.timestamp()).round(6) / self.seconds


def counted(
    table: pd.DataFrame, unit: str, now: Any = None
) -> tuple[pd.DataFrame, float | None, Calendar | None]:
    """The jobs and `now` with numbers for moments, and a calendar if those were dates."""
    times.seconds_in(unit)
    table = table.drop(columns=[n for n in MOMENTS if n in table and table[n].isna().all()])
    columns = {name: table[[name]] for name in MOMENTS if name in table}
    if now is not None:
        columns["--now"] = pd.DataFrame({"--now": [now]})
    dated = [name for name, column in columns.items() if times.holds_dates(column[name])]
    if not dated:
        for name, column in columns.items():
            # Beside durations in days, a spreadsheet's day numbers are right as they stand.
            if unit != "d" and column[name].dtype.kind == "f":
                times.refuse_serial_dates(column[name].to_numpy(float, na_value=np.nan), name)
        return table, None if now is None else span(now, unit, "--now"), None
    if not (beginnings := [name for name in dated if name not in ("due", "deadline")]):
        raise EmlError(
            f"`{dated[0]}` holds dates, so the schedule needs a date to start from. Give --now, "
            "or a date in `release`; jobs with none there are released with the first."
        )
    if plain := [name for name in columns if name not in dated]:
        raise EmlError(f"`{dated[0]}` holds dates, but `{plain[0]}` does not. Give dates in both.")
    moments = {n: times.instants(table, n, missing=True) for n in dated if n != "--now"}
    if now is not None:
        moments["--now"] = np.array([times.instant(now, "--now")])
    first = min(np.nanmin(moments[name]) for name in beginnings)
    calendar = Calendar(pd.Timestamp(first, unit="s").round("us"), times.UNITS[unit])
    numbered = {name: calendar.count(moment) for name, moment in moments.items()}
    present = float(numbered.pop("--now")[0]) if now is not None else None
    return table.assign(**numbered), present, calendar


def span(value: Any, unit: str, owner: str) -> float:
    """A number as it is, or the likes of 90min, 2:00:00 and "daily" counted in `unit`."""
    try:
        length = float(value)
    except (TypeError, ValueError):
        text = str(value).strip().lower()
        text = re.sub(r"^(\d+) ?w(eeks?)?$", lambda weeks: f"{7 * int(weeks[1])}d", text)
        seconds = times.span(_WORDS.get(text, text))
        length = np.nan if seconds is None else seconds / times.seconds_in(unit)
    if not np.isfinite(length):
        raise EmlError(f"{owner} is {str(value)!r}. Give a number, or a time such as 90min or 1d.")
    return length


def unit_in_name(name: str) -> str | None:
    """The unit that a column's name states, as `minutes`, `runtime_ms` and `Duration (h)` do."""
    text = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower()
    if _PER.search(text):
        return None
    text = " ".join(re.findall(r"[a-z0-9]+", text))
    ending = (u for u, names in _UNIT_NAMES.items() if re.search(rf"(^| )({names})$", text))
    return next(ending, None)
