"""When each row of a table arrived, and how long it stayed."""

import logging
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from eml.errors import EmlError
from eml.files.columns import find_column, instants, label_text, require_column
from eml.predictors.arrays import Floats

DAY = 86400.0
_TIME_OF_DAY = r"(?i)^(\d\d?):([0-5]\d)(?::([0-5]\d(?:\.\d+)?))?\s*(?:([ap])\.?m\.?)?$"


class Columns(NamedTuple):
    """Where a log keeps its times. With a `date`, the other two are times of day."""

    arrival: str
    departure: str
    date: str | None
    per_second: int = 1  # ticks, where the times are numbers

    @classmethod
    def find(cls, table: pd.DataFrame, arrival: str, departure: str, date: str | None) -> Self:
        arrival, departure = (require_column(table, n, "The log") for n in (arrival, departure))
        if arrival == departure:
            raise EmlError(f"{arrival!r} is both the arrival and the departure. Name two columns.")
        if _is_date(table[arrival]) != _is_date(table[departure]) and table[departure].count():
            for name in (arrival, departure):
                instants(table, name, missing=True)  # names a cell that is no time
            raise EmlError(
                f"Only one of {arrival!r} and {departure!r} holds dates. Give both as moments on "
                "one clock; the departure is not a duration."
            )
        if date is not None:
            date = require_column(table, date, "The log")
            if _times_of_day(table[arrival]) is None:
                raise EmlError(f"{arrival!r} does not hold times of day. Leave out --date.")
        elif _times_of_day(table[arrival]) is not None:
            dates = [name for name in table.columns if _is_date(table[name])]
            date = dates[0] if len(dates) == 1 else find_column(table, "date")
        return cls(arrival, departure, date, _ticks_per_second(_with_long_numbers(table[arrival])))

    def arrivals(self, table: pd.DataFrame, missing: bool = False) -> Floats:
        """Seconds since 1970, or on the table's own clock."""
        name = require_column(table, self.arrival, "The table of arrivals")
        times = self._seconds(table, name, missing)
        if self.date is None or _is_date(table[name]):
            return times
        return times + _midnights(table, require_column(table, self.date), missing)

    def stays(self, table: pd.DataFrame) -> Floats:
        """Seconds from arrival to departure: NaN if either is missing, and negative if swapped."""
        arrived, left = (
            self._seconds(table, require_column(table, name, "The log"), missing=True)
            for name in (self.arrival, self.departure)
        )
        stays = left - arrived
        if self.date is not None:  # a stay may pass midnight
            stays[stays < -DAY / 2] += DAY
        # Seconds since 1970 are only good to a fraction of a microsecond.
        return stays.round(6) if np.nanmax(arrived, initial=0) > 1e8 else stays

    def _seconds(self, table: pd.DataFrame, name: str, missing: bool) -> Floats:
        column = _with_long_numbers(table[name])
        if column.dtype.kind == "O" and (times := _times_of_day(column)) is not None:
            column = pd.Series(times)
        ticks = 1 if _is_date(column) else self.per_second
        return instants(column.to_frame(name), name, missing=missing) / ticks


def warn_of_unusable(arrivals: Floats, stays: Floats) -> dict[str, int]:
    """How many rows have no service time to learn from, by cause."""
    counts = {
        "no arrival": np.isnan(arrivals),
        "no departure": np.isnan(stays) & ~np.isnan(arrivals),
        "departure before arrival": (stays < 0) & ~np.isnan(arrivals),
    }
    skipped = {cause: int(rows.sum()) for cause, rows in counts.items() if rows.any()}
    for cause, count in skipped.items():
        logging.getLogger("eml").warning(f"Skipped {count:,} of {len(stays):,} rows: {cause}.")
    return skipped


def _is_date(column: pd.Series) -> bool:
    return bool(column.dtype.kind == "M")


def _with_long_numbers(column: pd.Series) -> pd.Series:
    """Nanoseconds since 1970 have so many digits that the reader keeps them as identifiers."""
    is_text = isinstance(column.dtype, pd.StringDtype)
    return (
        column.astype(float)
        if is_text and column.dropna().str.fullmatch(r"\d{19}").all()
        else column
    )


def _ticks_per_second(column: pd.Series) -> int:
    """A finer unit is taken only if it puts every number between the years 2001 and 2096."""
    known = column.dropna()
    units = (10**3, 10**6, 10**9) if column.dtype.kind in "iuf" else ()
    return next((unit for unit in units if known.between(1e9 * unit, 4e9 * unit).all()), 1)


def _times_of_day(column: pd.Series) -> Floats | None:
    """Seconds since midnight, if the column holds numbers within a day or the likes of 8:05 PM."""
    if column.dtype.kind in "iuf":
        return column.to_numpy(float) if column.dropna().between(0, DAY).all() else None
    if _is_date(column):
        return None
    parts = column.astype("string").str.extract(_TIME_OF_DAY)
    if parts[0].count() < column.count():
        return None
    hours, minutes, seconds = (parts[k].astype(float).to_numpy() for k in range(3))
    half = parts[3].str.lower().fillna("").to_numpy(str)
    hours = np.where(half == "", hours, hours % 12 + 12 * (half == "p"))
    return 3600 * hours + 60 * minutes + np.nan_to_num(seconds)


def _midnights(table: pd.DataFrame, name: str, missing: bool) -> Floats:
    """Dates may also be written without separators, as 20260131 or 260131."""
    if not _is_date(table[name]):
        digits = table[name].map(label_text, na_action="ignore").astype("string")
        layout = "%y%m%d" if digits.str.len().dropna().eq(6).all() else "%Y%m%d"
        dates = pd.to_datetime(digits, format=layout, errors="coerce")
        table = pd.DataFrame({name: dates if dates.count() == digits.count() else digits})
    return instants(table, name, missing=missing) // DAY * DAY
