"""Release and due dates as numbers: the time since the first release, in the durations' unit."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from eml.errors import EmlError
from eml.files.columns import instants, refuse_serial_dates

UNITS = {"ms": "milliseconds", "s": "seconds", "min": "minutes", "h": "hours", "d": "days"}
_DATE = r"\d+[-/.]\d+[-/.]\d+|.*\d{4}\b.*:"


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

    def dates(self, times: ArrayLike) -> pd.DatetimeIndex:
        """To the nearest second."""
        since_1970 = self.origin.timestamp() + np.asarray(times, float) * self.seconds
        return pd.DatetimeIndex(np.rint(since_1970).astype(np.int64).astype("datetime64[s]"))


def counted(table: pd.DataFrame, unit: str) -> tuple[pd.DataFrame, Calendar | None]:
    """The jobs with numbers in `release` and `due`, and a calendar if those held dates."""
    if unit not in UNITS:
        raise EmlError(f"{unit!r} is not a unit of time. Use one of {', '.join(UNITS)}.")
    given = [name for name in ("release", "due") if name in table and table[name].notna().any()]
    dated = [name for name in given if _holds_dates(table[name])]
    if not dated:
        for name in given:
            # Beside durations in days, a spreadsheet's day numbers are right as they stand.
            if unit != "d" and table[name].dtype.kind == "f":
                refuse_serial_dates(table[name].to_numpy(float, na_value=np.nan), name)
        return table, None
    if "release" not in dated:
        raise EmlError(
            "`due` holds dates, so the schedule needs a date to start from. Give at least one job "
            "a date in `release`; jobs with none there are released with the first."
        )
    if dated != given:
        raise EmlError("`release` holds dates, but `due` does not. Give dates in both.")
    moments = {name: instants(table, name, missing=True) for name in dated}
    first = np.nanmin(moments["release"])
    calendar = Calendar(pd.Timestamp(first, unit="s").round("us"), UNITS[unit])
    times = {name: (moment - first).round(6) / calendar.seconds for name, moment in moments.items()}
    return table.assign(**times), calendar


def _holds_dates(column: pd.Series) -> bool:
    """One stray cell leaves a column of dates as text."""
    if column.dtype.kind != "O":
        return column.dtype.kind == "M"
    return bool(column.dropna().astype(str).str.match(_DATE).any())
