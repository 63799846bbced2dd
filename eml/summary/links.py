"""Links between tasks, from cells such as `12;14SS+3d`."""

import logging
import re
from collections.abc import Callable, Iterator
from graphlib import CycleError, TopologicalSorter
from typing import NamedTuple

import numpy as np
import pandas as pd

from eml.errors import EmlError
from eml.summary.clock import length_in_days

_LAG = r"(?P<lag>[-+] ?\d*[.,]?\d+ ?(?:%|[^\W\d]*\.?\??))"
_FORMS = (
    re.compile(rf"(?P<task>.+?)[ :]*(?P<kind>FS|SS|FF|SF) ?(?:{_LAG}|(?P<days>\d+))?", re.I),
    re.compile(rf"(?P<task>.+?) ?{_LAG}", re.I),
)

log = logging.getLogger("eml")


class Link(NamedTuple):
    before: int  # rows of the plan
    after: int
    kind: str  # which ends it joins: FS is the finish of `before` to the start of `after`
    lag: float  # days


def read_links(rows: pd.DataFrame, dated: bool) -> list[Link]:
    """Each link, after all those that lead up to it. `rows` are a plan's, with `unit`."""
    if not rows["predecessors"].any():
        return []
    find, length, links, unknown = _finder(rows), _lengths(rows).tolist(), [], []
    for after, (cell, unit) in enumerate(zip(rows["predecessors"], rows["unit"], strict=True)):
        for text in _references(cell, unit, find):
            before, kind, lag = _parsed(text, unit, find)
            if before is None:
                unknown.append((text, after + 1))
            else:
                days = _lag_in_days(lag, length[before], dated, after)
                links.append(Link(before, after, kind, days))
    if unknown:
        log.warning(
            "Left out %d link(s) from tasks that are not in the plan, first %r in row %d.",
            *(len(unknown), *unknown[0]),
        )
    return _sorted(_past_headings(_sorted(links, rows), rows), rows)


def laid_out(rows: pd.DataFrame, links: list[Link]) -> pd.DataFrame:
    """The rows, with each undated task placed as early as its links allow.

    If no task has a date, the plan starts on day 0. Otherwise a task needs a duration to be placed.
    """
    undated = rows["start"].isna()
    if not links or not undated.any() or rows["duration"].isna().all():
        return rows
    free = (undated & (undated.all() | rows["duration"].notna())).tolist()
    lengths = _lengths(rows).clip(lower=0)
    length = lengths.tolist()
    start = rows["start"].fillna(0.0 if undated.all() else -np.inf).tolist()
    for before, after, kind, lag in links:
        if free[after]:
            ready = start[before] + length[before] * (kind[0] == "F") + lag
            start[after] = max(start[after], ready - length[after] * (kind[1] == "F"))
    starts = pd.Series(start, rows.index).replace(-np.inf, np.nan)
    return rows.assign(start=starts, finish=rows["finish"].fillna(starts + lengths))


def _lengths(rows: pd.DataFrame) -> pd.Series:
    return (rows["finish"] - rows["start"]).fillna(rows["duration"]).fillna(0.0)


def _lag_in_days(lag: str, length: float, dated: bool, row: int) -> float:
    """`length` is the predecessor's, of which the lag may be a percentage."""
    if lag.endswith("%"):
        return float(lag[:-1].replace(",", ".")) / 100 * length
    if (days := length_in_days(lag or "0", dated)) is None:
        raise EmlError(f"Row {row + 1} has a link with the lag {lag!r}. Give one such as +3d.")
    return days


_Finder = Callable[[str, str], int | None]


def _finder(rows: pd.DataFrame) -> _Finder:
    """Looks a task up by its id, its name or else its row number, in its own unit first."""
    ids = rows["id"] if rows["id"].any() else map(str, range(1, len(rows) + 1))
    known: dict[tuple[str, str | None], int] = {}
    for keys in (ids, rows["name"]):
        for row, (key, unit) in enumerate(zip(keys, rows["unit"], strict=True)):
            known.setdefault((key, unit), row)
            known.setdefault((key, None), row)
    return lambda key, unit: known.get((key, unit), known.get((key, None)))


def _references(cell: str, unit: str, find: _Finder) -> Iterator[str]:
    """Semicolons part references. So do commas, then spaces, where the whole names no task."""

    def parts(text: str, separators: str) -> Iterator[str]:
        if separators and _parsed(text, unit, find)[0] is None:
            for part in text.split(separators[0]):
                yield from parts(part.strip(), separators[1:])
        elif text.strip("-"):
            yield text

    return (reference for text in cell.split(";") for reference in parts(text.strip(), ", "))


def _parsed(text: str, unit: str, find: _Finder) -> tuple[int | None, str, str]:
    if (row := find(text, unit)) is not None:
        return row, "FS", ""
    for form in _FORMS:
        if (found := form.fullmatch(text)) and (row := find(found["task"], unit)) is not None:
            parts = found.groupdict()
            lag = parts["lag"] or f"{parts.get('days') or 0}d"
            return row, parts.get("kind", "FS").upper(), lag.replace(" ", "")
    return None, "", ""


def _past_headings(links: list[Link], rows: pd.DataFrame) -> list[Link]:
    """Move each link of a heading to the tasks under it that the link holds back or waits for."""
    is_task = rows["is_task"].tolist()
    linked = {row for link in links for row in link[:2] if not is_task[row]}
    under: dict[int, list[int]] = {row: [] for row in linked}
    for row, above in rows.loc[rows["is_task"], "above"].items():
        for heading in linked.intersection(above):
            under[heading].append(row)

    def tasks(row: int, end: str) -> list[int]:
        if is_task[row]:
            return [row]
        times = rows.loc[under[row], "start" if end == "S" else "finish"].dropna()
        return [times.idxmin() if end == "S" else times.idxmax()] if len(times) else under[row]

    return [
        Link(before, after, link.kind, link.lag)
        for link in links
        for before in tasks(link.before, link.kind[0])
        for after in tasks(link.after, link.kind[1])
        if before != after
    ]


def _sorted(links: list[Link], rows: pd.DataFrame) -> list[Link]:
    sorter: TopologicalSorter[int] = TopologicalSorter()
    for link in links:
        sorter.add(link.after, link.before)
    try:
        rank = {row: position for position, row in enumerate(sorter.static_order())}
    except CycleError as error:
        cycle = rows.loc[error.args[1]]
        named = zip(cycle["name"], cycle["id"], cycle.index, strict=True)
        steps = [f"{name} ({key or f'row {row + 1}'})" for name, key, row in named]
        shown = steps if len(steps) <= 12 else [*steps[:10], "…", steps[-1]]
        raise EmlError(
            f"The plan's links form a cycle: {' → '.join(shown)}. Remove one of these links."
        ) from None
    return sorted(links, key=lambda link: rank[link.after])
