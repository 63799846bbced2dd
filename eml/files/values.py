"""Columns of text as numbers, durations (in seconds) or times, where every cell agrees."""

import re
from collections.abc import Collection
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from eml.errors import EmlError
from eml.files.conventions import Conventions

# These stand for a missing value among numbers and times. Among names they are names.
_BLANKS = pa.array(
    [
        *("", "-", "--", "?", "NA", "N/A", "n/a", "na", "NaN", "nan", "NaT", "<NA>", "\\N"),
        *("null", "NULL", "None", "none", "#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NUM!", "#NAME?"),
        *("Unknown", "UNLIMITED", "Partition_Limit", "INVALID"),
    ]
)
_NUMBER = {
    ".": r"[-+]?(((\d+|[1-9]\d{0,2}([, ']\d{3})+)(\.\d*)?|\.\d+)([eE][-+]?\d+)?|(?i:inf(inity)?))",
    ",": r"[-+]?(\d+|[1-9]\d{0,2}([. ']\d{3})+)(,\d+)?([eE][-+]?\d+)?",
}
_EITHER_WAY = r"[-+]?(\d+|[1-9]\d{0,2}[.,]\d{3})"
_IDENTIFIER = r"0\d+|\d{19,}"
_CLOCK = r"(?:(?P<days>\d+)(?:-| days?,? ))?(?:(?P<a>\d+):)?(?P<b>\d+):(?P<c>[0-5]\d(?:[.,]\d+)?)|0"
_SPELLED = r"(\d+(\.\d+)? ?(d|days?|h|hours?|m|min|minutes?|s|sec|seconds?|ms) ?)+|PT[\dHMS.]+"
_TIME = r"(,?[ T]\d{1,2}:\d\d.*)?"
_YEAR_FIRST = r"\d{4}[-/.]\d\d?[-/.]\d\d?" + _TIME
_YEAR_LAST = r"(\d\d?[-/.]\d\d?[-/.]\d{4}|\d\d?/\d\d?/\d\d)" + _TIME
_MONTH = r"(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_MONTH_NAMED = rf"(\d\d?[ -]{_MONTH}[ -]|{_MONTH} \d\d?,? )(\d{{4}}|\d\d)" + _TIME


def typed_columns(
    columns: dict[str, pa.Array], text: Collection[str], separator: str | None, given: Conventions
) -> dict[str, Any]:
    """Convert what can be converted. One column may settle how another is to be read."""
    cells = {name: _nulled(column, _BLANKS) for name, column in columns.items() if name not in text}
    typed = _numbers(cells, separator, given.decimal)
    rest = {name: column for name, column in cells.items() if name not in typed}
    typed |= _times(rest, given.dates)
    for name in rest.keys() - typed.keys():
        if (seconds := _seconds(rest[name], given.clock)) is not None:
            typed[name] = seconds
    return {name: typed[name] if name in typed else _text(columns[name]) for name in columns}


def _nulled(cells: pa.Array, blanks: pa.Array) -> pa.Array:
    blank = pc.is_in(cells, blanks)
    # A copy, since if_else garbles a slice of text in pyarrow 22 and before.
    return pc.if_else(blank, None, pa.concat_arrays([cells])) if blank.true_count else cells


def _matching(cells: pa.Array, pattern: str) -> pa.Array:
    return pc.match_substring_regex(cells, f"^(?:{pattern})$")


def _all_match(cells: pa.Array, pattern: str) -> bool:
    return not any(_matching(part, pattern).false_count for part in (cells[:20], cells))


def _text(cells: pa.Array) -> Any:
    """Text as typed, less the apostrophe that keeps a spreadsheet from running it."""
    if pc.starts_with(cells, "'").true_count:
        cells = pc.replace_substring_regex(cells, r"^'('*[-=+@])", r"\1")
    return _nulled(cells, _BLANKS[:1]).to_pandas().array


def _numbers(
    columns: dict[str, pa.Array], separator: str | None, stated: str | None
) -> dict[str, Any]:
    marks = {name: _decimal_marks(cells) for name, cells in columns.items()}
    shown = {found for found in marks.values() if found in (".", ",")}
    typed = {}
    for name, found in marks.items():
        if found == ".,":
            found = _settle_mark(name, columns[name], separator, stated, shown)
        if found is not None:
            typed[name] = _cast(columns[name], found)
    return typed


def _decimal_marks(cells: pa.Array) -> str | None:
    """The marks under which every cell is a number: "" if all are digits, None if none fits."""
    digits = pc.ascii_is_decimal(cells)
    odd = pc.or_(pc.starts_with(cells, "0"), pc.greater(pc.binary_length(cells), 18))
    if _matching(cells.filter(pc.and_(digits, odd)), _IDENTIFIER).true_count:
        return None
    if not len(rest := cells.filter(pc.invert(digits))):
        return ""
    if _all_match(rest, _EITHER_WAY):
        return ".,"
    fitting = [mark for mark, pattern in _NUMBER.items() if _all_match(rest, pattern)]
    return " " if len(fitting) == 2 else next(iter(fitting), None)


def _settle_mark(
    name: str, cells: pa.Array, separator: str | None, stated: str | None, shown: set[str]
) -> str:
    """The decimal mark of a column that holds only the likes of 1.234 or 1,234."""
    doubtful = cells.filter(_matching(cells, r".*[.,].*"))
    if stated or not len(doubtful):
        return stated or "."
    # Between commas, a cell such as "1,2" is as likely a list as a number.
    evidence = shown - {","} if separator == "," else shown
    if len(evidence) == 1:
        return next(iter(evidence))
    if separator != ";" and "," not in shown and not pc.match_substring(cells, ",").true_count:
        return "."
    raise EmlError(
        f"{doubtful[0].as_py()!r} in column {name!r} may have a decimal mark or a thousands mark. "
        "Say which mark is decimal: --decimal . or --decimal ,"
    )


def _cast(cells: pa.Array, mark: str) -> Any:
    if mark == ",":
        cells = pc.replace_substring(pc.replace_substring_regex(cells, "[. ']", ""), ",", ".")
    elif mark and any(pc.match_substring(cells, group).true_count for group in ", '"):
        cells = pc.replace_substring_regex(cells, "[, ']", "")
    whole = not mark or _all_match(cells, r"-?\d{1,18}")
    return cells.cast(pa.int64() if whole else pa.float64()).to_pandas().to_numpy(copy=True)


def _seconds(cells: pa.Array, clock: str | None) -> Any:
    """Durations such as 1-02:03:04, 02:03:04 and 1h 30m."""
    if _all_match(cells, _CLOCK):
        parts = pc.extract_regex(cells, f"^(?:{_CLOCK})$").flatten()
        days, a, b, c = (
            _cast(_nulled(pc.replace_substring(p, ",", "."), _BLANKS), ".") for p in parts
        )
        short = np.isnan(a) & ~np.isnan(b)
        # Slurm writes minutes:seconds beside longer forms, and days-hours:minutes.
        if clock is None and short.any() and np.isnan(a).all() and not np.nansum(c % 1):
            return None
        days, a, b, c = map(np.nan_to_num, (days, a, b, c))
        unit = np.where(short & ((clock == "h:m") | (days > 0)), 60.0, 1.0)
        seconds = 86400.0 * days + 3600.0 * a + unit * (60.0 * b + c)
        return np.where(cells.is_null().to_numpy(zero_copy_only=False), np.nan, seconds)
    if _all_match(cells, _SPELLED) and pc.match_substring_regex(cells, "h|s|min|PT").true_count:
        spelled = pc.replace_substring_regex(cells, r"d\b", "D").to_pandas()
        seconds = pd.to_timedelta(spelled, errors="coerce").dt.total_seconds()
        return seconds.to_numpy() if seconds.isna().sum() == cells.null_count else None
    return None


def _times(columns: dict[str, pa.Array], order: str | None) -> dict[str, Any]:
    local = {name: cells for name, cells in columns.items() if _all_match(cells, _YEAR_LAST)}
    shown = {name: _date_order(cells) for name, cells in local.items()}
    orders = set(shown.values()) - {None}
    typed = {}
    for name, cells in columns.items():
        if name in local:
            settled = order or shown[name] or (next(iter(orders)) if len(orders) == 1 else None)
            cells = _year_first(name, cells, settled)
        elif not _all_match(cells, f"{_YEAR_FIRST}|{_MONTH_NAMED}"):
            continue
        for layout in ("ISO8601", "mixed"):
            times = pd.to_datetime(cells.to_pandas(), format=layout, utc=True, errors="coerce")
            if times.isna().sum() == cells.null_count:
                typed[name] = times.dt.tz_localize(None).dt.as_unit("us").to_numpy()
                break
    return typed


def _date_order(cells: pa.Array) -> str | None:
    """The order that some cell proves. Dates with dots are day first everywhere."""
    if pc.match_substring_regex(cells, r"^(1[3-9]|[23]\d|\d+\.)").true_count:
        return "dmy"
    return "mdy" if pc.match_substring_regex(cells, r"^\d+\D(1[3-9]|[23]\d)\D").true_count else None


def _year_first(name: str, cells: pa.Array, order: str | None) -> pa.Array:
    if order is None:
        raise EmlError(
            f"{cells.drop_null()[0].as_py()!r} in column {name!r} may have the day or the month "
            "first. Say which: --dates dmy or --dates mdy"
        )
    for two_digits, century in ((r"[7-9]\d", "19"), (r"\d\d", "20")):
        cells = pc.replace_substring_regex(
            cells, rf"^(\d+/\d+/)({two_digits})\b", rf"\1{century}\2"
        )
    day, month = (r"\1", r"\2") if order == "dmy" else (r"\2", r"\1")
    dates = pc.replace_substring_regex(cells, r"^(\d+)\D(\d+)\D(\d+),?", rf"\3-{month}-{day}")
    impossible = pc.match_substring_regex(dates, r"^\d+-(1[3-9]|[2-9]\d)-")
    if impossible.true_count:
        raise EmlError(
            f"{cells.filter(impossible)[0].as_py()!r} in column {name!r} is no date in the "
            f"order {order}. Write all dates one way, and check --dates."
        )
    return dates


def looks_like_clock(cell: object) -> bool:
    return re.fullmatch(r"\d+:[0-5]\d", str(cell)) is not None
