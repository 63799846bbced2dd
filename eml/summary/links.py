"""Links between tasks, from cells such as `12;14SS+3d`.

A link to a heading holds back all the tasks under it, and one from it waits for them all. So that
this takes no link for each pair, a heading has two gates, its start and its finish, which are
numbered on from the plan's rows and linked to its tasks.
"""

import logging
import re
from collections.abc import Callable, Iterator
from graphlib import CycleError, TopologicalSorter
from itertools import chain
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


class TaskLink(NamedTuple):
    before: int  # rows of the plan, or gates
    after: int
    kind: str  # which ends it joins: FS is the finish of `before` to the start of `after`
    lag: float  # days
    is_inner: bool = False  # whether it joins a gate to one of its own tasks


def read_links(rows: pd.DataFrame, dated: bool) -> list[TaskLink]:
    """Each link, after all those that lead up to it. `rows` are a plan's, with `unit`."""
    if not rows["predecessors"].any():
        return []
    find, length, links, unknown = _finder(rows), _lengths(rows).tolist(), [], []
    is_support = rows["is_support"].tolist()
    for after, (cell, unit) in enumerate(zip(rows["predecessors"], rows["unit"], strict=True)):
        for text, (before, kind, lag) in _references(cell, unit, find):
            if before is None:
                unknown.append((text, after + 1))
            elif not (is_support[before] or is_support[after]):
                days = _lag_in_days(lag, length[before], dated, after)
                links.append(TaskLink(before=before, after=after, kind=kind, lag=days))
    if unknown:
        log.warning(
            "Left out %d link(s) from tasks that are not in the plan, first %r in row %d.",
            len(unknown),
            *unknown[0],
        )
    links = _sorted(links, rows)
    return links if rows["is_task"].all() else _sorted(_past_headings(links, rows), rows)


def laid_out(rows: pd.DataFrame, links: list[TaskLink]) -> pd.DataFrame:
    """The rows, with each undated task placed as early as its links allow.

    If no task has a date, the plan starts on day 0. Otherwise a task needs a duration to be placed.
    """
    undated = rows["start"].isna()
    if not links or not undated.any() or rows["duration"].isna().all():
        return rows
    gates, earliest = 2 * len(rows), 0.0 if undated.all() else -np.inf
    free = (undated & (undated.all() | rows["duration"].notna())).tolist() + [True] * gates
    lengths = _lengths(rows).clip(lower=0)
    length = lengths.tolist() + [0.0] * gates
    start = rows["start"].fillna(earliest).tolist() + [earliest] * gates
    for before, after, kind, lag, _ in links:
        if free[after]:
            ready = start[before] + length[before] * (kind[0] == "F") + lag
            start[after] = max(start[after], ready - length[after] * (kind[1] == "F"))
    starts = pd.Series(start[: len(rows)], rows.index).replace(-np.inf, np.nan)
    starts = starts.mask(rows["is_support"])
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
_Parsed = tuple[int | None, str, str]  # the predecessor's row, the kind of link and its lag


def _finder(rows: pd.DataFrame) -> _Finder:
    """Looks a task up by its id, its name or else its row number, in its own unit first."""
    ids = rows["id"] if rows["id"].any() else map(str, range(1, len(rows) + 1))
    known: dict[tuple[str, str | None], int] = {}
    for keys in (ids, rows["name"]):
        for row, (key, unit) in enumerate(zip(keys, rows["unit"], strict=True)):
            known.setdefault((key, unit), row)
            known.setdefault((key, None), row)
    return lambda key, unit: known.get((key, unit), known.get((key, None)))


def _references(cell: str, unit: str, find: _Finder) -> Iterator[tuple[str, _Parsed]]:
    """Semicolons part references. So do commas, then spaces, where the whole names no task."""

    def parts(text: str, separators: str) -> Iterator[tuple[str, _Parsed]]:
        if (parsed := _parsed(text, unit, find))[0] is None and separators:
            for part in text.split(separators[0]):
                yield from parts(part.strip(), separators[1:])
        elif text.strip("-"):
            yield text, parsed

    return (reference for text in cell.split(";") for reference in parts(text.strip(), ", "))


def _parsed(text: str, unit: str, find: _Finder) -> _Parsed:
    if (row := find(text, unit)) is not None:
        return row, "FS", ""
    for form in _FORMS:
        if (found := form.fullmatch(text)) and (row := find(found["task"], unit)) is not None:
            parts = found.groupdict()
            lag = parts["lag"] or f"{parts.get('days') or 0}d"
            return row, parts.get("kind", "FS").upper(), lag.replace(" ", "")
    return None, "", ""


def _past_headings(links: list[TaskLink], rows: pd.DataFrame) -> list[TaskLink]:
    """Move each link of a heading to one of its gates, or to the task that opens or closes it."""
    is_task, above = rows["is_task"].tolist(), rows["above"].tolist()
    linked = {row for link in links for row in (link.before, link.after) if not is_task[row]}
    under: dict[int, list[int]] = {row: [] for row in linked}
    for row in rows.index[rows["is_task"] & ~rows["is_support"]]:
        for heading in linked.intersection(above[row]):
            under[heading].append(row)
    inner: dict[int, list[TaskLink]] = {}

    def moved(row: int, end: str, leaves: bool) -> list[int]:
        if is_task[row]:
            return [row]
        if not under[row] or leaves != (end == "F"):
            times = rows.loc[under[row], "start" if end == "S" else "finish"].dropna()
            return [times.idxmin() if end == "S" else times.idxmax()] if len(times) else under[row]
        if (gate := row + len(rows) * (1 + leaves)) not in inner:
            pairs = ((task, gate) if leaves else (gate, task) for task in under[row])
            inner[gate] = [
                TaskLink(before=a, after=b, kind="FS", lag=0.0, is_inner=True) for a, b in pairs
            ]
        return [gate]

    outer = [
        link._replace(before=before, after=after)
        for link in links
        if link.before not in above[link.after] and link.after not in above[link.before]
        for before in moved(link.before, link.kind[0], leaves=True)
        for after in moved(link.after, link.kind[1], leaves=False)
        if before != after
    ]
    return [*outer, *chain.from_iterable(inner.values())]


def _sorted(links: list[TaskLink], rows: pd.DataFrame) -> list[TaskLink]:
    sorter: TopologicalSorter[int] = TopologicalSorter()
    for link in links:
        sorter.add(link.after, link.before)
    try:
        rank = {row: position for position, row in enumerate(sorter.static_order())}
    except CycleError as error:
        cycle = rows.loc[[row % len(rows) for row in error.args[1]]]
        named = zip(cycle["name"], cycle["id"], cycle.index, strict=True)
        steps = [f"{name} ({key or f'row {row + 1}'})" for name, key, row in named]
        shown = steps if len(steps) <= 12 else [*steps[:10], "…", steps[-1]]
        raise EmlError(
            f"The plan's links form a cycle: {' → '.join(shown)}. Remove one of these links."
        ) from None
    return sorted(links, key=lambda link: rank[link.after])
