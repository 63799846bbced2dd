"""The jobs table, checked: names, dates, weights and precedences."""

import re
from dataclasses import dataclass
from functools import cached_property
from graphlib import CycleError, TopologicalSorter
from typing import Any

import numpy as np
import pandas as pd

from eml.errors import EmlError
from eml.files.columns import label_text
from eml.predictors.arrays import Floats, Ints
from eml.predictors.features import is_missing
from eml.scheduling.dates import Calendar, counted

MOST_JOBS = 200_000


@dataclass(frozen=True, eq=False)
class Jobs:
    """A row of `table` a job. A job with no due date has an infinite one.

    Times are in the unit of the durations. `calendar` relates them to dates, if dates were given.
    """

    table: pd.DataFrame
    release: Floats
    due: Floats
    weight: Floats
    after: tuple[tuple[int, ...], ...]  # the rows that must end before each job starts
    topological: Ints  # the rows, each after all that it waits for
    calendar: Calendar | None = None

    @classmethod
    def of(cls, table: pd.DataFrame, unit: str = "s") -> "Jobs":
        table = table.rename(columns=str).reset_index(drop=True)
        _check_names(table)
        after, (times, calendar) = _predecessors(table), counted(table, unit)
        return cls(
            table,
            release=numbers(times, "release", blank=0.0),
            due=numbers(times, "due", blank=np.inf),
            weight=numbers(table, "weight", blank=1.0, least=0),
            after=after,
            topological=_sorted(after, table["job"].tolist()),
            calendar=calendar,
        )

    @cached_property
    def names(self) -> list[Any]:
        return self.table["job"].tolist()

    @cached_property
    def before(self) -> list[list[int]]:
        """The rows that wait for each job."""
        waiting: list[list[int]] = [[] for _ in self.after]
        for earlier, later in self.precedences.tolist():
            waiting[earlier].append(later)
        return waiting

    @cached_property
    def precedences(self) -> Ints:
        """(earlier, later) pairs, ordered by the later job."""
        pairs = [(earlier, job) for job, waits in enumerate(self.after) for earlier in waits]
        return np.array(pairs, np.int64).reshape(-1, 2)

    def __len__(self) -> int:
        return len(self.table)


def numbers(
    table: pd.DataFrame, name: str, blank: float | None = None, least: float = -np.inf
) -> Floats:
    """A column of finite numbers. `blank`, if given, stands in for what is absent."""
    if name not in table:
        if blank is None:
            raise EmlError(f"Column {name!r} is missing. Add it to the jobs.")
        return np.full(len(table), blank)
    column = table[name]
    if column.dtype.kind in "mM":
        raise EmlError(f"{name!r} holds dates. Give numbers, in the unit of the durations.")
    values = pd.to_numeric(column, errors="coerce").to_numpy(float, na_value=np.nan)
    excused = (column.isna().to_numpy() | (values == blank)) & (blank is not None)
    for row in np.flatnonzero(~(excused | (np.isfinite(values) & (values >= least)))):
        cell = "a blank" if is_missing(column.iloc[row]) else column.iloc[row]
        remedy = "Give a number" if least == -np.inf else f"Give a number of at least {least:g}"
        if re.fullmatch(r"\d+:\d\d", str(cell)):
            remedy = "Say whether that is in hours or in minutes: --clock h:m or --clock m:s"
        raise EmlError(f"Job {table['job'].iloc[row]} has {cell} as {name!r}. {remedy}.")
    return values if blank is None else np.where(excused, blank, values)


def _check_names(table: pd.DataFrame) -> None:
    if table.columns.has_duplicates:
        twice = table.columns[table.columns.duplicated()][0]
        raise EmlError(f"The jobs have two columns named {twice!r}. Rename one.")
    if "job" not in table:
        raise EmlError("The jobs have no `job` column. Add one with a name for each job.")
    if not 0 < len(table) <= MOST_JOBS:
        raise EmlError(f"There are {len(table):,} jobs. Give between 1 and {MOST_JOBS:,}.")
    names = table["job"]
    if names.isna().any():
        raise EmlError(f"The job in row {names.isna().argmax() + 1} has no name. Give it one.")
    if names.duplicated().any():
        twice = names[names.duplicated()].iloc[0]
        raise EmlError(f"Job {twice} appears twice. Give each job its own name.")


def _text(name: Any) -> str:
    return label_text(name).strip()


def _listed(cell: Any, rows: dict[str, int]) -> list[str]:
    """The names in one cell of `after`. Spaces separate names unless they are part of one."""
    if isinstance(cell, list | tuple | set | np.ndarray):
        return [_text(name) for name in cell]
    if is_missing(cell):
        return []
    if _text(cell) in rows:
        return [_text(cell)]
    parts = [part.strip() for part in re.split("[;,|]", _text(cell))]
    return [name for part in parts for name in ([part] if part in rows else part.split())]


def _predecessors(table: pd.DataFrame) -> tuple[tuple[int, ...], ...]:
    if "after" not in table:
        return ((),) * len(table)
    rows = {_text(name): row for row, name in enumerate(table["job"])}
    # Job 3 may be written as 3.0, and job 003 may have been read as 3.
    aliases = {str(int(name)): row for name, row in rows.items() if name.isdecimal()}
    rows = aliases | {f"{name}.0": row for name, row in aliases.items()} | rows
    after = []
    for job, cell in zip(table["job"], table["after"], strict=True):
        names = _listed(cell, rows)
        if unknown := [name for name in names if name not in rows]:
            raise EmlError(
                f"Job {job} is after {unknown[0]!r}, which is not among the jobs. "
                "In `after`, list job names separated by semicolons."
            )
        after.append(tuple(sorted({rows[name] for name in names})))
    return tuple(after)


def _sorted(after: tuple[tuple[int, ...], ...], names: list[Any]) -> Ints:
    if not any(after):
        return np.arange(len(after))
    try:
        return np.array(list(TopologicalSorter(dict(enumerate(after))).static_order()))
    except CycleError as error:
        cycle = [str(names[row]) for row in error.args[1]]
        shown = cycle if len(cycle) <= 12 else [*cycle[:10], "…", cycle[-1]]
        raise EmlError(
            f"The precedences form a cycle: {' → '.join(shown)}. Remove one of them from `after`."
        ) from None
