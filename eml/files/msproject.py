"""MS Project's XML export. It is read as a stream, and entities are refused."""

from collections.abc import Iterator
from io import BytesIO
from typing import Any
from xml.etree.ElementTree import Element, ParseError

import pandas as pd
from defusedxml import DefusedXmlException
from defusedxml.ElementTree import iterparse

from eml.errors import EmlError
from eml.files.lags import ALWAYS, WorkingWeek, shift_hours
from eml.files.times import date_column

_DATES = {
    "start": "Start",
    "finish": "Finish",
    "baseline_start": "Baseline[Number='0']/Start",
    "baseline_finish": "Baseline[Number='0']/Finish",
    "actual_start": "ActualStart",
    "actual_finish": "ActualFinish",
}
_LINK_TYPES = {"0": "FF", "1": "FS", "2": "SF", "3": "SS"}
_PERCENT_LAGS = {"19", "20", "51", "52"}
_ELAPSED_LAGS = {"4", "6", "8", "10", "12", "36", "38", "40", "42", "44"}
_BULKY = {"Task", "Calendar", "Resource", "Assignment"}
_DEEPEST = 100


def parse_msproject(data: bytes) -> pd.DataFrame:
    """A row for each active task or heading, with a column for each custom field."""
    try:
        return _table(_elements(data))
    except DefusedXmlException:
        raise EmlError(
            "It declares XML entities, which are never expanded. Save it again from MS Project."
        ) from None
    except EmlError:
        raise
    except (ParseError, ValueError, LookupError) as error:
        cause = str(error)[:100]
        raise EmlError(f"It is damaged or cut short ({cause}). Export it again.") from None


def _elements(data: bytes) -> Iterator[Element]:
    """Each element once it is complete, without its namespace. The root comes last."""
    depth = 0
    for event, element in iterparse(BytesIO(data), ("start", "end")):
        depth += 1 if event == "start" else -1
        if depth > _DEEPEST:
            raise ValueError(f"its elements nest over {_DEEPEST} deep")
        if event == "start":
            continue
        element.tag = element.tag.rpartition("}")[2]
        yield element
        if element.tag in _BULKY:
            element.clear()


def _table(elements: Iterator[Element]) -> pd.DataFrame:
    tasks, weeks = [], {}
    for root in elements:
        if root.tag == "Task" and _is_listed(root):
            tasks.append(_task(root))
        elif root.tag == "Calendar" and _is_base(root) and (days := _working_days(root)):
            weeks[root.findtext("UID")] = WorkingWeek(hours=sum(days), days=len(days))
    if root.tag != "Project" or not tasks:
        raise EmlError(
            "It is XML, but has no MS Project tasks. Give MS Project XML, Primavera XER, "
            "CSV or Excel."
        )
    ids = {task.pop("uid"): task["id"] for task in tasks}
    day = float(root.findtext("MinutesPerDay") or 0) or 480
    usual = weeks.get(root.findtext("CalendarUID"), WorkingWeek(hours=5 * day / 60))
    names, values = _custom_fields(root)
    for task in tasks:
        week = weeks.get(task.pop("calendar"), usual)  # a lag follows the successor's calendar
        links = [ids[uid] + _link(week, *how) for uid, *how in task.pop("links") if uid in ids]
        task["predecessors"] = ";".join(links) or None
        for field, value, listed in task.pop("fields"):
            task.setdefault(names.get(field, field), values.get(listed, value))
    table = pd.DataFrame(tasks)
    for name in _DATES:
        table[name] = date_column(table[name].str[:19])
    table = table.dropna(axis=1, how="all")
    table.attrs["status_date"] = root.findtext("StatusDate")
    return table


def _is_listed(task: Element) -> bool:
    blank, inactive = task.findtext("IsNull") == "1", task.findtext("Active") == "0"
    is_the_project = task.findtext("OutlineLevel") == "0"
    return not (blank or inactive or is_the_project)


def _task(task: Element) -> dict[str, Any]:
    uid, cost = task.findtext("UID"), task.findtext("Cost") or task.findtext("FixedCost")
    return {
        "uid": uid,
        "id": task.findtext("ID") or uid or "",
        "name": (task.findtext("Name") or "").strip(),
        **{name: task.findtext(path) or "" for name, path in _DATES.items()},
        "cost": float(cost or 0) / 100 or None,  # stored in hundredths
        "outline_level": int(task.findtext("OutlineLevel") or 1),
        "calendar": task.findtext("CalendarUID"),
        "links": [
            [link.findtext(tag) for tag in ("PredecessorUID", "Type", "LinkLag", "LagFormat")]
            for link in task.iterfind("PredecessorLink")
        ],
        "fields": [
            [field.findtext(tag) for tag in ("FieldID", "Value", "ValueID")]
            for field in (*task.iterfind("ExtendedAttribute"), *task.iterfind("OutlineCode"))
        ],
    }


def _is_base(calendar: Element) -> bool:
    """Other calendars are resources', and list only how they differ."""
    return calendar.findtext("IsBaseCalendar") != "0"


def _working_days(calendar: Element) -> list[float]:
    """The hours of each weekday that is worked. DayType 0 is an exception, such as a holiday."""
    worked = calendar.iterfind("WeekDays/WeekDay[DayWorking='1']")
    shifts = (day.findall("WorkingTimes/*") for day in worked if day.findtext("DayType") != "0")
    return [
        sum(shift_hours(s.findtext("FromTime", ""), s.findtext("ToTime", "")) for s in day) or 8
        for day in shifts
    ]


def _link(week: WorkingWeek, kind: str | None, lag: str | None, form: str | None) -> str:
    """What follows a predecessor's number, as in FS+2d. Lags are stored in tenths of a minute."""
    text, size = " " + _LINK_TYPES[kind or "1"], float(lag or 0)
    if not size:
        return text
    if form in _PERCENT_LAGS:
        return f"{text}{size:+g}%"
    return text + (ALWAYS if form in _ELAPSED_LAGS else week).lag(size / 600)


def _custom_fields(project: Element) -> tuple[dict[Any, Any], dict[Any, Any]]:
    """The fields' names, and the entries of their lookup tables, each by its number."""
    fields = project.findall("ExtendedAttributes/*") + project.findall("OutlineCodes/*")
    names = {
        field.findtext("FieldID"): name
        for field in fields
        if (name := field.findtext("Alias") or field.findtext("FieldName"))
    }
    entries = project.iterfind("OutlineCodes/*/Values/Value")
    return names, {entry.findtext("ValueID", ""): entry.findtext("Value") for entry in entries}
