"""Columns of written dates. Each spelling is rewritten as ISO 8601, which Arrow parses."""

from bisect import bisect_left

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from eml.errors import EmlError
from eml.files.cells import all_match, cast, characters, first_match
from eml.files.contents import notify

_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_MONTH = rf"(?i:{'|'.join(_MONTHS)})[a-zA-Z]*\.?"
_TIME = r"(,?[ T]+\d\d?:\d\d.*)?"
_YEAR_FIRST = r"\d{4}[-/.]\d\d?[-/.]\d\d?" + _TIME
_YEAR_LAST = r"(\d\d?[-/.]\d\d?[-/.]\d{4}|\d\d?/\d\d?/\d\d)" + _TIME
_MONTH_NAMED = rf"(\d\d?\.?[ -]{_MONTH},?[ -]|{_MONTH} +\d\d?,? )(\d{{4}}|\d\d){_TIME}"
_CTIME = rf"{_MONTH} +\d\d? \d\d:\d\d.* \d{{4}}"
# The name of a weekday, in any language, as MS Project and `date` put it first.
_WEEKDAY = r"^(?:[A-Za-zÀ-ÿ]{2,3}\.?,? (\d+[-/.]\d)|(?i:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )"

# Each is a pattern and its replacement, applied in order.
_Rewrites = tuple[tuple[str, str], ...]
_CENTURIES: _Rewrites = ((r"^([7-9]\d-)", r"19\1"), (r"^(\d\d-)", r"20\1"))
_NAMED_MONTHS: _Rewrites = (
    (rf"^({_MONTH}) +(\d\d?) (\d\d:\d\d.*) (\d{{4}})$", r"\4-\1-\2 \3"),
    (rf"^({_MONTH}) +(\d\d?),? (\d+)", r"\3-\1-\2"),
    (rf"^(\d\d?)\.?[ -]({_MONTH}),?[ -](\d+)", r"\3-\2-\1"),
    *((rf"(?i)-{name}[a-z]*\.?-", f"-{number}-") for number, name in enumerate(_MONTHS, 1)),
    *_CENTURIES,
)
_TO_ISO: _Rewrites = (
    (r"^(\d+)[-/.](\d+)[-/.](\d+),?[ T]*", r"\1-\2-\3 "),
    (r" $", " 00:00"),
    (r"−", "-"),
    (r"(:\d\d)[.,](\d{1,6})\d*", r"\1.\2"),
    (r"(?i) ?[ap]\.?m\b\.?", ""),
    (r" ?(?:UTC|GMT)? ?([-+][\d:]+)( [A-Z]+| ?[(\[].*)?$", r"\1"),  # an offset outranks a name
    (r" ?(UTC|GMT|Z)$", "+00"),
    (r"([-+ ])(\d)\b", r"\10\2"),  # a leading zero
)
_OFFSET = r" [\d:.]+[-+]"


def date_columns(columns: dict[str, pa.Array], order: str | None) -> dict[str, np.ndarray]:
    """Those columns that hold dates. One that shows the order of day and month settles the rest."""
    columns = {
        name: _without_weekdays(cells)
        for name, cells in columns.items()
        if cells.null_count < len(cells)
    }
    local = {name: cells for name, cells in columns.items() if all_match(cells, _YEAR_LAST)}
    shown = {name: _date_order(cells) for name, cells in local.items()}
    orders = set(shown.values()) - {None}
    common = orders.pop() if len(orders) == 1 else None
    for name, cells in local.items():
        columns[name] = _year_first(name, cells, order or shown[name] or common)
    found = {name: datetimes(name, cells) for name, cells in columns.items()}
    return {name: times for name, times in found.items() if times is not None}


def datetimes(name: str, cells: pa.Array) -> np.ndarray | None:
    """Dates with the year first or the month named, in UTC if they have an offset. Else None."""
    if not first_match(cells, f"{_YEAR_FIRST}|{_MONTH_NAMED}|{_CTIME}"):
        return None
    if (times := _from_iso(cells, None)) is not None:
        return times
    iso = _rewritten(cells, _TO_ISO if all_match(cells, _YEAR_FIRST) else _NAMED_MONTHS + _TO_ISO)
    zoned = pc.match_substring_regex(iso, _OFFSET)
    if name and zoned.true_count and zoned.false_count:
        notify(f"Only some times in column {name!r} have a UTC offset. The others count as UTC.")
    times = _from_iso(pc.if_else(zoned, iso, pc.binary_join_element_wise(iso, "Z", "")), "UTC")
    return None if times is None else times + _half_days(cells) * np.timedelta64(12, "h")


def count_dates(cells: pa.Array) -> int:
    """How many cells stand above the first that is no date, or is not spelled as they are."""

    def is_spoilt(last: int) -> bool:
        part = _without_weekdays(cells[: last + 1])
        if part.null_count == len(part):
            return False
        if all_match(part, _YEAR_LAST):
            part = _year_first("", part, _date_order(part) or "dmy")
        return datetimes("", part) is None

    return bisect_left(range(len(cells)), True, key=is_spoilt)


def _from_iso(cells: pa.Array, zone: str | None) -> np.ndarray | None:
    kind = pa.timestamp("us", zone)
    # Arrow is slow to refuse a long column, so its first cells go ahead.
    return None if cast(cells[:100], kind) is None else cast(cells, kind)


def _rewritten(cells: pa.Array, rewrites: _Rewrites) -> pa.Array:
    for pattern, replacement in rewrites:
        cells = pc.replace_substring_regex(cells, pattern, replacement)
    return cells


def _half_days(cells: pa.Array) -> np.ndarray | int:
    """What a 12-hour clock leaves out: 1 from 1:00 PM on, and -1 for 12:30 AM."""
    if b"m" not in characters(cells).lower():
        return 0
    late, early = (
        pc.match_substring_regex(cells, rf"(?i)[ T]({hours}):[\d:.,]+ ?{half}\.?m\b")
        .fill_null(False)
        .to_numpy(zero_copy_only=False)
        for hours, half in ((r"0?\d|1[01]", "p"), ("12", "a"))
    )
    return late.astype(int) - early


def _without_weekdays(cells: pa.Array) -> pa.Array:
    named = first_match(cells, _WEEKDAY + ".*")
    return pc.replace_substring_regex(cells, _WEEKDAY, r"\1") if named else cells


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
    day, month = (r"\1", r"\2") if order == "dmy" else (r"\2", r"\1")
    dates = pc.replace_substring_regex(cells, r"^(\d+)\D(\d+)\D(\d+),?", rf"\3-{month}-{day}")
    impossible = pc.match_substring_regex(dates, r"^\d+-(1[3-9]|[2-9]\d)-")
    if impossible.true_count:
        raise EmlError(
            f"{cells.filter(impossible)[0].as_py()!r} in column {name!r} is no date in the "
            f"order {order}. Write all dates one way, and check --dates."
        )
    return _rewritten(dates, _CENTURIES) if b"/" in characters(cells) else dates
