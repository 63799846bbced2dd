"""Times as days. A plan has either dates, counted from 1970, or day numbers of its own."""

import re
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from eml.errors import EmlError
from eml.files.columns import numbers
from eml.files.tables import read_table
from eml.files.times import DAY, SERIAL_1970, as_datetimes, holds_dates, instants
from eml.predictors.arrays import Floats
from eml.summary.roles import texts

WORK_TO_CALENDAR = 7 / 5

_SERIAL_DATES = (SERIAL_1970, 73050)  # a workbook's day numbers up to 2100
_MARK = r"\s*(\bA|\*)$"  # Primavera puts it after actual and constrained dates
_LENGTH = re.compile(r"([-+]?\d*[.,]?\d+) ?(e?)([^\W\d]*)\.?\??", re.IGNORECASE)


class _Unit(NamedTuple):
    names: str  # a pattern, for the languages whose headers are recognised
    working_days: float
    elapsed_days: float


_UNITS = (
    _Unit(r"m|min\w*", 1 / 480, 1 / 1440),
    _Unit(r"hr?s?|hours?|heures?|horas?|ore?|u|uu?r\w*|st|std\w*|stunden?|timm?\w*", 1 / 8, 1 / 24),
    _Unit(
        r"|d\w*|t|tg|tag\w*|j|jrs?|jours?|gg?|giorn[oi]|wds?|w(ork\w*)?days?|werk[dt]ag\w*", 1, 1
    ),
    _Unit(r"w\w*|sem\w*|sett\w*", 5, 7),
    _Unit(r"mo\w*|mths?|m[eê]s\w*|maand\w*|mnd", 20, 28),
)


def read_times(table: pd.DataFrame, headers: list[str]) -> tuple[dict[str, Floats], bool]:
    """Columns as days, NaN where there is none, and whether they are dates."""
    table = table[list(dict.fromkeys(headers))].copy()
    for header, column in table.items():
        if column.dtype.kind == "O":
            cells = texts(column).str.replace(_MARK, "", regex=True)
            table[header] = cells.where(cells.str.contains(r"\d"))
    typed = read_table(table, text=())
    days, dated = {}, set()
    for header, column in typed.dropna(axis=1, how="all").items():
        if column.dtype.kind not in "iuf" or holds_dates(column):
            days[header], is_date = instants(typed, header, missing=True) / DAY, True
        else:
            is_date = bool(column.dropna().between(*_SERIAL_DATES).all())
            days[header] = numbers(typed, header, missing=True) - SERIAL_1970 * is_date
        dated.add(is_date)
    if len(dated) > 1:
        raise EmlError(f"Of {', '.join(days)}, some hold dates and some numbers. Use one kind.")
    return days, dated == {True}


def read_time(value: Any, dated: bool, name: str) -> float:
    """One date, or one day number for a plan that has no dates."""
    days, is_date = read_times(pd.DataFrame({name: [value]}), [name])
    if not days or is_date != dated:
        example = "a date such as 2027-03-31" if dated else "a day number, as the plan has no dates"
        raise EmlError(f"The {name} is {str(value)!r}. Give {example}.")
    return float(days[name][0])


@lru_cache(1024)
def length_in_days(text: str, dated: bool) -> float | None:
    """A length such as 3, 2 wks or 5ed. Between dates, five working days take a week."""
    if not (found := _LENGTH.fullmatch(text)):
        return None
    size, elapsed, name = float(found[1].replace(",", ".")), found[2], found[3].lower()
    unit = next((unit for unit in _UNITS if re.fullmatch(unit.names, name)), None)
    if unit is None:
        return None
    if elapsed:
        return size * unit.elapsed_days
    return size * unit.working_days * (WORK_TO_CALENDAR if dated and name else 1)


def as_times(days: Any, dated: bool) -> Any:
    """Days as the plan gives them: dates to the second, or numbers."""
    if not dated:
        return np.round(days, 6)
    return as_datetimes(np.asarray(days, float) * DAY)


def time_text(time: Any) -> str:
    if pd.isna(time):
        return ""
    return f"{time:%Y-%m-%d}" if isinstance(time, pd.Timestamp) else f"day {round(time, 1):g}"
