"""When each row of a table arrived, and how long it stayed."""

import logging
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from eml.errors import EmlError
from eml.files.columns import find_column, require_column
from eml.files.times import DAY, instants, midnights, ticks_per_second, times_of_day
from eml.predictors.arrays import Floats


class TimeColumns(NamedTuple):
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
            if times_of_day(table[arrival]) is None:
                raise EmlError(f"{arrival!r} does not hold times of day. Leave out --date.")
        elif times_of_day(table[arrival]) is not None:
            dates = [name for name in table.columns if _is_date(table[name])]
            date = dates[0] if len(dates) == 1 else find_column(table, "date")
        return cls(arrival, departure, date, ticks_per_second(table[arrival]))

    def arrivals(self, table: pd.DataFrame, missing: bool = False) -> Floats:
        """Seconds since 1970, or on the table's own clock."""
        name = require_column(table, self.arrival, "The table of arrivals")
        times = self._seconds(table, name, missing)
        if self.date is None or _is_date(table[name]):
            return times
        return times + midnights(table, self.date, missing=missing)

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
        column = table[name]
        if column.dtype.kind == "O" and (times := times_of_day(column)) is not None:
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
