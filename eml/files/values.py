"""Columns of text as numbers, durations (in seconds) or times, where every cell agrees."""

import re
from collections.abc import Collection
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from eml.errors import EmlError
from eml.files.cells import all_match, cast, characters, first_match, matching, nulled
from eml.files.conventions import Conventions
from eml.files.dates import date_columns
from eml.predictors.arrays import Floats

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
_ANY_NUMBER = "|".join(_NUMBER.values())
_EITHER_WAY = r"[-+]?(\d+|[1-9]\d{0,2}[.,]\d{3})"
_MOST_DIGITS = 18  # that a 64-bit integer always holds
_CLOCK = (
    r"(?:(?P<days>\d+)(?:-| days?,? ))?"
    r"(?:(?P<hours>\d+):)?(?P<minutes>\d+):(?P<seconds>[0-5]\d(?:[.,]\d+)?)|0"
)
_SPELLED = r"(\d+(\.\d+)? ?(d|days?|h|hr|hours?|m|min|minutes?|s|sec|seconds?|ms) ?)+|PT[\dHMS.]+|0"


class Typed(NamedTuple):
    columns: dict[str, Any]
    durations: list[str]  # the columns that were written as durations, and now hold seconds


def typed_columns(
    columns: dict[str, pa.Array], text: Collection[str], separator: str | None, given: Conventions
) -> Typed:
    """Convert what can be converted. One column may settle how another is to be read."""
    cells = {name: nulled(column, _BLANKS) for name, column in columns.items() if name not in text}
    typed = _numbers(cells, separator, given.decimal)
    rest = {name: column for name, column in cells.items() if name not in typed}
    typed |= date_columns(rest, given.date_order)
    seconds = {name: written_seconds(rest[name], given.clock) for name in rest if name not in typed}
    durations = {name: values for name, values in seconds.items() if values is not None}
    typed |= durations
    return Typed(
        columns={name: typed[name] if name in typed else _text(columns[name]) for name in columns},
        durations=list(durations),
    )


def readings(cells: pa.Array) -> list[Floats]:
    """Each way to read the cells as numbers or durations, where no convention has been settled."""
    cells = nulled(cells, _BLANKS)
    found = [_local_numbers(cells, mark) for mark in _NUMBER if all_match(cells, _NUMBER[mark])]
    found = found or [written_seconds(cells, clock) for clock in ("h:m", "m:s")]
    return [np.asarray(values, float) for values in found if values is not None]


def _text(cells: pa.Array) -> Any:
    """Text as typed, less the apostrophe that keeps a spreadsheet from running it."""
    if b"'" in characters(cells):
        cells = pc.replace_substring_regex(cells, r"^'('*[-=+@])", r"\1")
    return pd.array(nulled(cells, _BLANKS[:1]), "str")


def _numbers(
    columns: dict[str, pa.Array], separator: str | None, stated: str | None
) -> dict[str, Any]:
    """The columns that hold numbers. Those in doubt follow the decimal mark that others show."""
    typed, doubtful, shown = {}, [], set()
    for name, cells in columns.items():
        signs = characters(cells).translate(None, b"0123456789")
        if (signs and not first_match(cells, _ANY_NUMBER)) or _has_identifiers(cells):
            continue
        marks = {mark for mark in _NUMBER if mark.encode() in signs}
        if marks and all_match(cells, _EITHER_WAY):
            doubtful.append(name)
        elif (values := _plain_numbers(cells, signs)) is not None:
            typed[name] = values
            shown |= marks
        elif fitting := [mark for mark, pattern in _NUMBER.items() if all_match(cells, pattern)]:
            typed[name] = _local_numbers(cells, fitting[0])
            shown |= set(fitting if len(fitting) == 1 else ())
    for name in doubtful:
        mark = stated or _settle_mark(name, columns[name], separator, shown)
        typed[name] = _local_numbers(columns[name], mark)
    return typed


def _has_identifiers(cells: pa.Array) -> bool:
    """Whether a cell would not survive as a number: 007, or more digits than an integer holds."""
    digits = pc.ascii_is_decimal(cells)
    if not digits.true_count:
        return False
    digits = cells.filter(digits) if digits.false_count else cells
    lengths = pc.binary_length(digits)
    padded = lengths.filter(pc.starts_with(digits, "0"))
    return pc.max(lengths).as_py() > _MOST_DIGITS or (pc.max(padded).as_py() or 0) > 1


def _plain_numbers(cells: pa.Array, signs: bytes) -> Any:
    """Numbers as programs write them, or None. `signs` is what the cells hold beside digits."""
    if signs.translate(None, b"-+.eE"):
        return None
    return cast(cells, pa.float64() if signs.strip(b"-") else pa.int64())


def _local_numbers(cells: pa.Array, mark: str) -> Any:
    """Numbers with this decimal mark, and any thousands marks."""
    present = characters(cells)
    for thousands in ".,' ".replace(mark, ""):
        if thousands.encode() in present:
            cells = pc.replace_substring(cells, thousands, "")
    cells = pc.replace_substring(cells, ",", ".")
    return cast(cells, pa.int64() if all_match(cells, r"-?\d{1,18}") else pa.float64())


def _settle_mark(name: str, cells: pa.Array, separator: str | None, shown: set[str]) -> str:
    """The decimal mark of the likes of 1.234 or 1,234, given the marks that other columns show."""
    # Between commas, a cell such as "1,2" is as likely a list as a number.
    evidence = shown - {","} if separator == "," else shown
    if len(evidence) == 1:
        return next(iter(evidence))
    if separator != ";" and "," not in shown and b"," not in characters(cells):
        return "."
    example = cells.filter(matching(cells, ".*[.,].*"))[0].as_py()
    raise EmlError(
        f"{example!r} in column {name!r} may have a decimal mark or a thousands mark. "
        "Say which mark is decimal: --decimal . or --decimal ,"
    )


def written_seconds(cells: pa.Array, clock: str | None) -> Any:
    """Durations such as 1-02:03:04, 02:03:04 and 1h 30m, or None."""
    if all_match(cells, _CLOCK):
        return _clock_seconds(cells, clock)
    # 4m and 3d alone are as likely to be a size or a name.
    if all_match(cells, _SPELLED) and re.search(b"h|s|min|day|PT", characters(cells)):
        spelled = pc.replace_substring_regex(cells, r"d\b", "D").to_pandas()
        seconds = pd.to_timedelta(spelled, errors="coerce").dt.total_seconds()
        return seconds.to_numpy() if seconds.isna().sum() == cells.null_count else None
    return None


def _clock_seconds(cells: pa.Array, clock: str | None) -> Any:
    """None where nothing tells whether 1:30 is in hours or in minutes."""
    parts = pc.extract_regex(cells, f"^(?:{_CLOCK})$").flatten()
    parts[-1] = pc.replace_substring(parts[-1], ",", ".")
    numbers = np.array([cast(nulled(part, _BLANKS[:1]), pa.float64()) for part in parts])
    _, has_hours, has_minutes, _ = ~np.isnan(numbers)
    days, hours, minutes, seconds = np.nan_to_num(numbers)
    short = has_minutes & ~has_hours
    # Slurm writes minutes:seconds beside longer forms, and days-hours:minutes.
    if clock is None and short.any() and not has_hours.any() and not (seconds % 1).any():
        return None
    unit = np.where(short & ((clock == "h:m") | (days > 0)), 60.0, 1.0)
    total = 86400.0 * days + 3600.0 * hours + unit * (60.0 * minutes + seconds)
    return np.where(cells.is_null().to_numpy(zero_copy_only=False), np.nan, total)
