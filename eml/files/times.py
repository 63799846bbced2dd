"""Times as every command takes them from a table: moments, times of day and units of duration."""

import re
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import ArrayLike

from eml.errors import EmlError
from eml.files import conventions
from eml.files.columns import bad_cell, column_key, find_column, label_text, numbers, require_column
from eml.files.contents import notify
from eml.files.dates import count_dates, date_columns
from eml.files.values import written_seconds
from eml.predictors.arrays import Floats

DAY = 86400.0
UNITS = {"ms": "milliseconds", "s": "seconds", "min": "minutes", "h": "hours", "d": "days"}
SERIAL_1970 = 25569  # a spreadsheet's number for 1 January 1970

_SECONDS = {"ms": 1e-3, "s": 1.0, "min": 60.0, "h": 3600.0, "d": DAY}
_SERIAL_DAYS = (36526, 54789)  # the years 2000 to 2049, as a spreadsheet counts
_LIKE_A_DATE = r"\d+[-/.]\d+[-/.]\d+|\d{4}\b.*:|\d+\W[^\W\d]{3}\w*\W\d\d"
_COMPACT_DATE = r"(19[7-9]\d|20\d\d)(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])"
_TIME_OF_DAY = r"(?i)\d\d?:\d\d(:\d\d(\.\d+)?)?( ?[ap]\.?m\.?)?"
# These pass for versions, codes or numbers until a time is needed. Each becomes a plain date.
_SPELLINGS = {
    r"^\D*(\d\d)\.(\d\d)\.(\d\d)\b": r"20\3-\2-\1",
    rf"^{_COMPACT_DATE}$": r"\1-\2-\3",
    rf"^{_COMPACT_DATE}[T ]?(\d\d):?(\d\d):?(\d\d)": r"\1-\2-\3 \4:\5:\6",
}


def instants(table: pd.DataFrame, name: str, *, missing: bool = False) -> Floats:
    """A column of dates as seconds since 1970. Numbers are on the table's own clock, and stay."""
    column = table[name := require_column(table, name)]
    if pd.api.types.is_numeric_dtype(column):
        if in_seconds(table, name) or not _are_compact_dates(column):
            values = numbers(table, name, missing=missing)
            if not in_seconds(table, name):
                refuse_serial_dates(values, name)
            return values
        notify(f"Read column {name!r} as dates. If it holds seconds: --dates seconds")
    if column.dtype.kind != "M" and _are_nanoseconds(column):
        return numbers(table, name, missing=missing)
    times = column if column.dtype.kind == "M" else _parsed(column)
    times = times if times.dt.tz is None else times.dt.tz_convert(None)
    # Placeholders such as 9999-12-31 are no times, and nanoseconds cannot hold them.
    wrong = (~times.dt.year.between(1678, 2261) & ~(missing & column.isna())).to_numpy()
    if wrong.any():
        raise _bad_time(column, int(wrong.argmax()))
    return (times - pd.Timestamp(0)).dt.total_seconds().to_numpy(float, copy=True)


def instant(value: Any, name: str) -> float:
    """One date, such as a flag's, as seconds since 1970. A number stays as it is."""
    if isinstance(value, str) and re.fullmatch(r"[-+]?\d*\.?\d+", value.strip()):
        value = float(value)
    try:
        return float(instants(pd.DataFrame({name: [value]}), name)[0])
    except EmlError as error:
        raise EmlError(str(error).replace(f"Row 1 of column {name!r}", name)) from None


def date_column(texts: pd.Series) -> pd.Series:
    """Text as datetimes, with NaT where it is empty. Any other cell must be a date."""
    table = texts.mask(texts == "").to_frame()
    seconds = instants(table, str(texts.name), missing=True)
    return pd.Series(as_datetimes(seconds), texts.index, "datetime64[us]")


def holds_dates(column: pd.Series) -> bool:
    """Whether `instants` gives dates. One stray cell leaves a column of dates as text."""
    if column.dtype.kind != "O":
        return column.dtype.kind == "M" or _are_compact_dates(column)
    cells = column.dropna().astype(str)
    return bool(cells.str.count(f"{_LIKE_A_DATE}|^{_COMPACT_DATE}([T ]|$)").any())


def as_datetimes(seconds: ArrayLike, resolution: str = "s") -> Any:
    """Seconds since 1970 as dates, to the nearest second or millisecond. NaN becomes NaT."""
    return pd.to_datetime(
        np.rint(np.asarray(seconds, float) / _SECONDS[resolution]), unit=resolution
    )


def times_of_day(column: pd.Series) -> Floats | None:
    """Seconds since midnight, if the column holds numbers within a day or the likes of 8:05 PM."""
    if column.dtype.kind in "iuf":
        return column.to_numpy(float) if column.dropna().between(0, DAY).all() else None
    cells = column.astype("string")
    if column.dtype.kind == "M" or not cells.dropna().str.fullmatch(_TIME_OF_DAY).all():
        return None
    is_end_of_day = cells.str.fullmatch("24:00(:00)?").to_numpy(bool, na_value=False)
    times = _parsed("1970-01-01 " + cells.mask(is_end_of_day, "00:00"))
    seconds = (times - pd.Timestamp(0)).dt.total_seconds().to_numpy() + DAY * is_end_of_day
    return seconds if times.count() == cells.count() else None


def midnights(table: pd.DataFrame, name: str, *, missing: bool = False) -> Floats:
    """The start of each day in a column of dates, which may also be written as 260131."""
    column = table[name := require_column(table, name)]
    if column.dtype.kind != "M":
        column = _texts(column).str.replace(r"^(\d{6})$", r"20\1", regex=True)
    return instants(column.to_frame(name), name, missing=missing) // DAY * DAY


def ticks_per_second(column: pd.Series) -> int:
    """1,000 for milliseconds since 1970, and so on, if that puts all between 2001 and 2096."""
    if column.dtype.kind not in "iuf":
        return 10**9 if column.dtype.kind == "O" and _are_nanoseconds(column) else 1
    known = column.dropna()
    return next((n for n in (10**3, 10**6, 10**9) if known.between(1e9 * n, 4e9 * n).all()), 1)


def seconds_in(unit: str) -> float:
    if unit not in UNITS:
        raise EmlError(f"{unit!r} is not a unit of time. Use one of {', '.join(UNITS)}.")
    return _SECONDS[unit]


def span(text: str) -> float | None:
    """One written duration, such as 1d, 90 min, 2 weeks or 2:00:00, as seconds. Else None."""
    if found := re.fullmatch(
        r"(\d*\.?\d+) ?(w|wks?|weeks?|d|days?|m)", text := text.strip().lower()
    ):
        return float(found[1]) * {"w": 7 * DAY, "d": DAY, "m": 60.0}[found[2][0]]
    seconds = written_seconds(pa.array([text]), conventions.current().clock)
    return None if seconds is None or text == "0" else float(seconds[0])


def mark_seconds(table: pd.DataFrame, names: Iterable[str]) -> pd.DataFrame:
    """Note, in `attrs`, that the file itself gave the unit of these columns, now seconds."""
    ranges = {column_key(name): _range(table[name]) for name in names}
    if ranges:
        table.attrs["seconds"] = table.attrs.get("seconds", {}) | ranges
    return table


def in_seconds(table: pd.DataFrame, name: str) -> bool:
    """Whether a column is known to hold seconds, as it does if it was written as 2h or 2:00:00."""
    marked = table.attrs.get("seconds", {}).get(column_key(name))
    if marked is None or (found := find_column(table, name)) is None:
        return False
    # A caller may since have converted the column, which takes it out of its range.
    least, most = _range(table[found])
    return bool(marked[0] <= least and most <= marked[1])


def in_unit(table: pd.DataFrame, unit: str, names: Iterable[str]) -> pd.DataFrame:
    """The table, with those of `names` that are known to hold seconds counted in `unit`."""
    seconds = seconds_in(unit)
    found = {require_column(table, name) for name in names if in_seconds(table, name)}
    if seconds == 1 or not found:
        return table
    table = table.assign(**{name: table[name] / seconds for name in found})
    converted = set(map(column_key, found))
    table.attrs["seconds"] = {k: v for k, v in table.attrs["seconds"].items() if k not in converted}
    return table


def refuse_serial_dates(values: Floats, name: object) -> None:
    """A spreadsheet counts days, so its fractions are whole seconds, or cut to five decimals."""
    (first, last), values = _SERIAL_DAYS, values[~np.isnan(values)]
    if not len(values) or values.min() < first or values.max() > last:
        return
    if conventions.current().dates == "seconds" or _are_multiples(values, 1e-3):
        return
    if _are_multiples(values, 1e-5) or _are_multiples(values, 1 / DAY):
        meant = as_datetimes((values[:1] - SERIAL_1970) * DAY)[0]
        raise EmlError(
            f"{values[0]} in column {name!r} looks like a spreadsheet's number for {meant}. "
            "Format the column as dates and save it again. If it holds seconds: --dates seconds"
        )


def _are_multiples(values: Floats, step: float) -> bool:
    return np.allclose(values, np.round(values / step) * step, rtol=0, atol=1e-9)


def _range(column: pd.Series) -> tuple[float, float]:
    """The least and the greatest of the positive numbers."""
    values = pd.to_numeric(column, errors="coerce").to_numpy(float, na_value=np.nan)
    values = values[values > 0]
    return float(values.min(initial=np.inf)), float(values.max(initial=0))


def _texts(column: pd.Series) -> pd.Series:
    if not isinstance(column.dtype, pd.StringDtype):
        column = column.astype(object).map(label_text, na_action="ignore")
    return column.astype("str").str.strip()


def _are_compact_dates(column: pd.Series) -> bool:
    known = column.dropna()
    if conventions.current().dates == "seconds" or known.empty or known.dtype.kind not in "iuf":
        return False
    in_range = known.between(1970e4, 2100e4).all()
    return bool(in_range and _texts(known).str.fullmatch(_COMPACT_DATE).all())


def _are_nanoseconds(column: pd.Series) -> bool:
    """Since 1970 they have so many digits that the reader keeps them as identifiers."""
    return bool(column.count() and column.dropna().astype(str).str.fullmatch(r"\d{19}").all())


def _parsed(column: pd.Series) -> pd.Series:
    """Text as datetimes. If a cell is no date, it is the first NaT and the rest mean nothing."""
    texts = _texts(column)
    for pattern, replacement in _SPELLINGS.items():
        texts = texts.str.replace(pattern, replacement, regex=True)
    cells, name = pa.array(texts.to_numpy(object, na_value=None), pa.string()), str(column.name)
    times = np.full(len(cells), np.datetime64("NaT", "us"))
    if name in (found := date_columns({name: cells}, conventions.current().date_order)):
        times = found[name]
    else:
        times[: count_dates(cells)] = np.datetime64(0, "us")
    return pd.Series(times, column.index).where(column.notna())


def _bad_time(column: pd.Series, row: int) -> EmlError:
    if re.search(r":\d\d ?(?![AP]M|UTC|GMT)[A-Z]{2,5}\b", str(column.iloc[row])):
        needed = "a time with an offset such as +01:00, since a zone's letters are ambiguous"
        return bad_cell(column, row, needed)
    return bad_cell(column, row, "a time such as 2026-01-31 08:00:00")
