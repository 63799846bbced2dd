"""The phases that a training plan gives its tasks, and the units that part a plan."""

import re

import numpy as np
import pandas as pd

from eml.errors import EmlError
from eml.files.columns import find_column, require_column
from eml.files.tables import Source, read_table
from eml.summary.clock import read_times
from eml.summary.plan import ProjectPlan, takes_no_time
from eml.summary.roles import categories


def required(plan: ProjectPlan, name: str) -> pd.Series:
    if (column := plan.column(name)) is not None:
        return column
    if re.fullmatch(r"wbs:\d+", name, re.IGNORECASE):
        depth = sum(bool(re.fullmatch(r"wbs_\d+", header)) for header in plan.table)
        raise EmlError(
            f"{plan.owner} has {depth} WBS level(s), so {name} names none. "
            "Choose a level that it has, or a column."
        )
    return categories(plan.table[require_column(plan.table, name, plan.owner)])


def units_of(plan: ProjectPlan, unit: str | None) -> pd.Series:
    """Each row's unit, or "". An undated row with none is a heading of the unit below it."""
    if unit is None or (column := plan.column(unit)) is None:
        return pd.Series("", plan.rows.index, object)
    return column.mask(plan.rows["start"].isna(), column.bfill()).fillna("")


def labels_of(plan: ProjectPlan, units: pd.Series, label: str) -> pd.Series:
    """From a column, an activity code, wbs:N, or the words `headings` and `milestones`."""
    if plan.column(label) is None and label == "headings":
        return _under_headings(plan.rows)
    if plan.column(label) is None and label == "milestones":
        return _between(plan, units, _own_milestones(plan, units), closing=True)
    return required(plan, label)


def labels_between_milestones(plan: ProjectPlan, units: pd.Series, milestones: Source) -> pd.Series:
    """`milestones` has `phase`, each phase's `start` or else its `finish`, and perhaps `unit`."""
    table = read_table(milestones, text=("phase", "milestone", "name", "unit"))
    phase = find_column(table, "phase", "milestone", "name")
    when = find_column(table, "start", "finish", "date", "end")
    if phase is None or when is None:
        raise EmlError("The milestones need the columns `phase`, and `start` or `finish`.")
    times, dated = read_times(table, [when])
    if not times or dated != plan.dated:
        raise EmlError("Milestones and the training plan must both have dates. Fill them in.")
    unit = find_column(table, "unit")
    marks = pd.DataFrame({"phase": categories(table[phase]), "time": times[when], "unit": None})
    if unit is not None:
        marks["unit"] = categories(table[unit])
    return _between(plan, units, marks, closing=when != find_column(table, "start"))


def _under_headings(rows: pd.DataFrame) -> pd.Series:
    """In a flat plan, a heading is a row with no dates, or one in capitals that takes no time."""
    shouted = rows["name"].str.isupper() & takes_no_time(rows)
    undated = rows["start"].isna() & rows["start"].notna().any()
    return categories(rows["name"].where((shouted | undated) & (rows["name"] != "")).ffill())


def _own_milestones(plan: ProjectPlan, units: pd.Series) -> pd.DataFrame:
    """Tasks that take no time, named without their unit so that units share their phases."""
    marks = plan.rows[plan.rows["is_task"] & takes_no_time(plan.rows)]
    pairs = zip(marks["name"], units[marks.index], strict=True)
    names = pd.Series([name.replace(unit, "").strip(" -:") for name, unit in pairs], marks.index)
    return pd.DataFrame({"phase": categories(names), "time": marks["start"], "unit": units})


def _between(plan: ProjectPlan, units: pd.Series, marks: pd.DataFrame, closing: bool) -> pd.Series:
    """The phase in which each task's middle falls. A mark with no unit holds for all."""
    marks = marks.dropna(subset=["phase", "time"]).sort_values("time", kind="stable")
    labels = pd.Series(None, plan.rows.index, object)
    middles = ((plan.rows["start"] + plan.rows["finish"]) / 2).dropna()
    for unit, middle in middles.groupby(units):
        own = marks[marks["unit"].isna() | (marks["unit"] == unit)]
        phases = np.array([*own["phase"], None] if closing else [None, *own["phase"]], object)
        side = "left" if closing else "right"
        labels[middle.index] = phases[own["time"].searchsorted(middle, side)]
    return labels
