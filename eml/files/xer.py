"""Primavera P6's XER export: tab-separated tables, each under a %T line and a %F header."""

import re
from collections import defaultdict
from typing import Any

import pandas as pd

from eml.errors import EmlError
from eml.files.lags import ALWAYS, WorkingWeek, shift_hours
from eml.files.times import date_column

Row = dict[str, str]
Tables = dict[str, list[Row]]

_USED = {"PROJECT", "CALENDAR", "PROJWBS", "TASK", "TASKPRED", "TASKRSRC", "PROJCOST"}
_USED |= {"ACTVTYPE", "ACTVCODE", "TASKACTV", "SCHEDOPTIONS"}
# For each column, the fields that may hold it. The first that is filled counts.
_DATES = {
    "start": ("act_start_date", "early_start_date", "target_start_date"),
    "finish": ("act_end_date", "early_end_date", "target_end_date"),
    "baseline_start": ("target_start_date",),
    "baseline_finish": ("target_end_date",),
    "actual_start": ("act_start_date",),
    "actual_finish": ("act_end_date",),
}
_SPENT_AND_LEFT = ("act_reg_cost", "act_ot_cost", "act_cost", "remain_cost")
_LAG_CALENDAR = "sched_calendar_on_relationship_lag"
_SHIFT = r"[sf]\|\d\d?:\d\d\|[sf]\|\d\d?:\d\d"  # as in s|08:00|f|12:00
_DEEPEST_WBS = 50


def parse_xer(text: str) -> pd.DataFrame:
    """A row an activity, with a column for each WBS level and each type of activity code."""
    tables = _tables(text)
    if not tables["TASK"]:
        raise EmlError("It has no activities. Export a project, not resources or roles.")
    try:
        return _activities(tables)
    except KeyError as error:
        raise EmlError(f"It is damaged: {error} is missing. Export it again.") from None
    except ValueError as error:
        raise EmlError(f"It is damaged ({str(error)[:100]}). Export it again.") from None


def _tables(text: str) -> Tables:
    tables: Tables = defaultdict(list)
    name, fields = "", []
    for line in text.split("\n"):
        mark, *cells = map(str.strip, line.split("\t"))
        if mark == "%T":
            name = "".join(cells)
        elif mark == "%F":
            fields = cells
        elif mark == "%R" and name in _USED:
            tables[name].append({f: cell for f, cell in zip(fields, cells, strict=False) if cell})
        elif mark == "%E":
            return tables
    raise EmlError("It is cut short: its last line, %E, is missing. Export or copy it again.")


def _activities(tables: Tables) -> pd.DataFrame:
    tasks = [task for task in tables["TASK"] if task.get("task_type") != "TT_WBS"]
    projects = {row["proj_id"]: row.get("proj_short_name") for row in tables["PROJECT"]}
    ids = {task["task_id"]: task.get("task_code", task["task_id"]) for task in tasks}
    if len(set(ids.values())) < len(ids):  # a code is unique only within its project
        ids = {t["task_id"]: f"{projects[t['proj_id']]}/{ids[t['task_id']]}" for t in tasks}
    links, costs = _links(tables, ids), _costs(tables)
    levels, codes = _wbs_levels(tables), _codes(tables)
    rows = []
    for task in tasks:
        key = task["task_id"]
        row: dict[str, Any] = {"id": ids[key], "name": _unquoted(task.get("task_name", ""))}
        row |= {name: _first_filled(task, fields) for name, fields in _DATES.items()}
        row |= {"predecessors": ";".join(links[key]) or None, "cost": costs.get(key)}
        row |= {"project": projects.get(task.get("proj_id", ""))}
        row |= {"level_of_effort": "yes" if task.get("task_type") == "TT_LOE" else None}
        row |= levels.get(task.get("wbs_id", ""), {})
        rows.append(row | {name: code for name, code in codes[key].items() if name not in row})
    table = pd.DataFrame(rows, columns=None if rows else ["name", *_DATES])
    for name in _DATES:
        table[name] = date_column(table[name])
    table = table.dropna(axis=1, how="all")
    active = {task.get("proj_id") for task in tasks}
    updated = [p.get("last_recalc_date", "") for p in tables["PROJECT"] if p["proj_id"] in active]
    table.attrs["status_date"] = min(filter(None, updated), default=None)
    return table


def _first_filled(row: Row, fields: tuple[str, ...]) -> str | None:
    return next((row[field] for field in fields if field in row), None)


def _unquoted(text: str) -> str:
    return text.replace('""', '"')


def _number(row: Row, field: str) -> float:
    return float(row.get(field, "0").replace(",", "."))


def _links(tables: Tables, ids: dict[str, str]) -> dict[str, list[str]]:
    """Each task's predecessors, as in A100 FS+2d. Links to other files are left out."""
    weeks = {row["clndr_id"]: _working_week(row) for row in tables["CALENDAR"]}
    tasks = {task["task_id"]: task for task in tables["TASK"]}
    projects = {row["proj_id"]: row for row in tables["PROJECT"]}
    rules = {row.get("proj_id"): row.get(_LAG_CALENDAR, "") for row in tables["SCHEDOPTIONS"]}
    links = defaultdict(list)
    for link in tables["TASKPRED"]:
        if (before := link["pred_task_id"]) not in ids or link["task_id"] not in ids:
            continue
        after = tasks[link["task_id"]]
        rule = rules.get(after.get("proj_id"), "").lower()
        owners = {
            "rcal_successor": after,
            "rcal_projdefault": projects.get(after.get("proj_id", ""), {}),
        }
        calendar = owners.get(rule, tasks[before]).get("clndr_id", "")
        week = ALWAYS if rule == "rcal_24hour" else weeks.get(calendar, WorkingWeek())
        kind = link["pred_type"].removeprefix("PR_")[:2]
        links[link["task_id"]].append(
            f"{ids[before]} {kind}{week.lag(_number(link, 'lag_hr_cnt'))}"
        )
    return links


def _working_week(calendar: Row) -> WorkingWeek:
    """From the shifts of its weekdays, or else from the hours by which P6 shows days and weeks."""
    weekdays = re.split("VIEW|Exceptions", calendar.get("clndr_data", ""))[0]
    days = [
        sum(
            shift_hours(shift[shift.index("s") + 1], shift[shift.index("f") + 1])
            for shift in shifts
        )
        for day in re.split(r"\(0\|\|[1-7]\(\)", weekdays)
        if (shifts := [text.split("|") for text in re.findall(_SHIFT, day)])
    ]
    if days:
        return WorkingWeek(hours=sum(days), days=len(days))
    day = _number(calendar, "day_hr_cnt") or 8
    hours = _number(calendar, "week_hr_cnt") or day * (7 if day == 24 else 5)
    return WorkingWeek(hours=hours, days=hours / day)


def _costs(tables: Tables) -> dict[str, float]:
    """The cost at completion of resources and expenses, or else their budget."""
    costs: dict[str, float] = defaultdict(float)
    for row in tables["TASKRSRC"] + tables["PROJCOST"]:
        at_completion = sum(_number(row, field) for field in _SPENT_AND_LEFT)
        costs[row.get("task_id", "")] += at_completion or _number(row, "target_cost")
    return costs


def _wbs_levels(tables: Tables) -> dict[str, Row]:
    """For each node, the names on the way down to it. The project itself is no level."""
    nodes = {row["wbs_id"]: row for row in tables["PROJWBS"] if row.get("proj_node_flag") != "Y"}
    levels = {}
    for key in nodes:
        names, above = [], key
        while above in nodes:
            names.append(_unquoted(nodes[above].get("wbs_name", above)))
            above = nodes[above].get("parent_wbs_id", "")
            if len(names) > _DEEPEST_WBS:
                raise ValueError(
                    f"WBS element {names[0]!r} lies within itself, or over {_DEEPEST_WBS} deep"
                )
        levels[key] = {f"wbs_{depth}": name for depth, name in enumerate(reversed(names), 1)}
    return levels


def _codes(tables: Tables) -> dict[str, Row]:
    types = {row["actv_code_type_id"]: row["actv_code_type"] for row in tables["ACTVTYPE"]}
    values = {
        row["actv_code_id"]: _unquoted(row.get("actv_code_name") or row["short_name"])
        for row in tables["ACTVCODE"]
    }
    codes: dict[str, Row] = defaultdict(dict)
    for row in tables["TASKACTV"]:
        if row["actv_code_type_id"] in types and row["actv_code_id"] in values:
            codes[row["task_id"]][types[row["actv_code_type_id"]]] = values[row["actv_code_id"]]
    return codes
