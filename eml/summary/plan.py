"""A plan's tasks in plain columns, whatever file and headers they came in."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from eml.errors import EmlError
from eml.files.columns import column_key, find_column, numbers
from eml.files.plans import read_plan_table
from eml.files.tables import Source, read_table
from eml.predictors.arrays import Floats
from eml.summary.clock import length_in_days, read_times
from eml.summary.outline import read_outline
from eml.summary.roles import categories, find_roles, text_headers, texts

MOST_TASKS = 500_000
THREE_POINTS = ["optimistic", "likely", "pessimistic"]
_TIMES = ("start", "finish", "baseline_start", "baseline_finish", "actual_start", "actual_finish")
# These activities last as long as the work that they support, and hold nothing up.
_SUPPORT = r"yes|level of effort|(tt_)?loe|hammock|wbs summary|tt_wbs"

log = logging.getLogger("eml")


@dataclass(frozen=True)
class ProjectPlan:
    """Both tables have a row for each row of the file, headings and blank rows included."""

    owner: str  # how messages name it
    table: pd.DataFrame  # as read, with a column for each WBS level
    rows: pd.DataFrame  # a column for each role, times as days; `is_task`, `is_support`, `above`
    dated: bool  # whether times are dates
    costed: bool  # whether it has a column of costs

    def column(self, name: str) -> pd.Series | None:
        """A column, an activity code, or a WBS level such as wbs:2, as categories."""
        header = find_column(self.table, name, name.replace(":", "_"))
        return None if header is None else categories(self.table[header])


def read_plan(
    source: Source, owner: str, columns: Mapping[str, str], text: Sequence[str] = ()
) -> ProjectPlan:
    table = read_plan_table(source, [*text_headers(columns), *text]).reset_index(drop=True)
    if not 0 < len(table) <= MOST_TASKS:
        raise EmlError(f"{owner} has {len(table):,} tasks. Give from 1 to {MOST_TASKS:,}.")
    roles = find_roles(table, columns, owner)
    rows = pd.DataFrame(index=table.index)
    for role in ("name", "id", "predecessors"):
        rows[role] = texts(table[roles[role]]) if role in roles else ""
    times, dated = read_times(table, [roles[role] for role in _TIMES if role in roles])
    for role in _TIMES:
        rows[role] = times.get(roles.get(role, ""), np.nan)
    rows["duration"] = _lengths(table, roles.get("duration"), dated)
    for role in THREE_POINTS:
        rows[role] = _lengths(table, roles.get(role), False)
    rows["likely"] = rows["likely"].fillna(_lengths(table, roles.get("duration"), False))
    rows["cost"] = _costs(table, roles["cost"]) if "cost" in roles else np.nan
    if "duration" in roles:
        _check_durations(rows, texts(table[roles["duration"]]), owner)
    _fill_times(rows, owner)

    kinds = texts(table[roles["type"]]) if "type" in roles else pd.Series("", table.index)
    rows["is_support"] = kinds.str.fullmatch(_SUPPORT, case=False).astype(bool)
    rows.loc[rows["is_support"], [*_TIMES, "duration", *THREE_POINTS]] = np.nan

    outline = read_outline(table, roles)
    if not outline.is_heading.any():
        rows.loc[_parked_headings(rows), ["start", "finish"]] = np.nan
    lasts = (rows["finish"] > rows["start"]) | (rows["duration"] > 0) | (rows["cost"] > 0)
    is_blank = (rows["name"] == "") & (rows["predecessors"] == "") & ~lasts
    rows["is_task"], rows["above"] = ~outline.is_heading & ~is_blank, outline.above
    if not rows["is_task"].any():
        raise EmlError(f"{owner} has only headings. Export it with all its tasks shown.")
    for header, level in outline.levels.items():
        if find_column(table, header) is None:
            table[header] = level
    return ProjectPlan(owner=owner, table=table, rows=rows, dated=dated, costed="cost" in roles)


def _lengths(table: pd.DataFrame, header: str | None, dated: bool) -> pd.Series:
    """Days, or NaN where a cell holds no length."""
    if header is None:
        return pd.Series(np.nan, table.index)
    cells = texts(table[header])
    unit = "h" * column_key(header).endswith(("durationh", "hours"))
    days = {c: length_in_days(c + unit * c[-1:].isdigit(), dated) for c in cells.unique()}
    return cells.map(days).astype(float)


def _check_durations(rows: pd.DataFrame, cells: pd.Series, owner: str) -> None:
    """A length that stands in for a missing date must be understood."""
    needed = rows["start"].isna() | rows["finish"].isna()
    if (unread := needed & rows["duration"].isna() & cells.str.contains(r"\d")).any():
        raise EmlError(
            f"{owner} has the duration {cells[unread.idxmax()]!r} in row {unread.idxmax() + 1}. "
            "Give a number of days, or a length such as 5d, 2 wks or 8h."
        )


def takes_no_time(rows: pd.DataFrame) -> pd.Series:
    """Where dates have no time of day, only its duration tells a one-day task from a milestone."""
    return (rows["start"] == rows["finish"]) & ~(rows["duration"] > 0)


def _parked_headings(rows: pd.DataFrame) -> pd.Series:
    """Titles typed into a flat plan. Planning tools date them at the start of the project."""
    at_start = takes_no_time(rows) & (rows["start"] == rows["start"].min())
    parked = at_start & rows["name"].str.isupper() & (rows["predecessors"] == "")
    return parked & (rows["name"][parked].nunique() > 1)  # one alone is an opening milestone


def _costs(table: pd.DataFrame, header: str) -> Floats:
    if table[header].dtype.kind == "O":
        bare = texts(table[header]).str.replace(r"[$€£¥₹]|\b[A-Z]{3}\b", "", regex=True)
        table = read_table(bare.to_frame(header))
    return numbers(table, header, missing=True)


def _fill_times(rows: pd.DataFrame, owner: str) -> None:
    """One date and a duration give the other date. One date alone is a milestone."""
    length = rows["duration"].fillna(0.0).clip(lower=0)
    rows["finish"] = rows["finish"].fillna(rows["start"] + rows["duration"].clip(lower=0))
    start, finish = (
        rows[end].fillna(rows[f"actual_{end}"]).fillna(rows[f"baseline_{end}"])
        for end in ("start", "finish")
    )
    start, finish = start.fillna(finish - length), finish.fillna(start + length)
    # Planning tools end a milestone on the working evening before it starts.
    if (backward := finish < start - 4).any():
        log.warning(
            "%s has %d task(s) that finish before they start, first in row %d. "
            "They count as milestones at their finish.",
            owner,
            backward.sum(),
            backward.argmax() + 1,
        )
    rows["start"], rows["finish"] = np.minimum(start, finish), finish
