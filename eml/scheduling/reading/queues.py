"""A log or a live queue as a table of jobs: names, releases, durations and what is running."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from eml.errors import EmlError
from eml.files import logs, times
from eml.files.columns import find_column, numbers
from eml.scheduling.dates import unit_in_name


class Queue(NamedTuple):
    table: pd.DataFrame
    used: tuple[str, ...] = ()  # the user's columns that went into it
    now: Any = None
    notes: tuple[str, ...] = ()


def is_log(table: pd.DataFrame) -> bool:
    """Whether the rows record runs, as those of SWF and sacct do, rather than state jobs."""
    names = logs.roles(table)
    recorded = "runtime" in names or {"state", "submit"} <= names.keys()
    return logs.is_native(table) or (recorded and find_column(table, "duration") is None)


def duration_column(table: pd.DataFrame) -> str | None:
    """`duration`, a log's runtime, or the one column that is named like `Duration (min)`."""
    named = [
        str(name)
        for name in table.columns
        if str(name).lower().startswith("duration") and unit_in_name(str(name))
    ]
    runtime = logs.roles(table).get("runtime")
    return find_column(table, "duration") or runtime or (named[0] if len(named) == 1 else None)


def queue_of(table: pd.DataFrame, unit: str, has_model: bool) -> Queue:
    """With no model, a log's job lasts as long as it ran, or as it asks to if it has not ended."""
    names = logs.roles(table)
    queue = Queue(table)
    if is_log(table):
        queue = _from_log(table, names, unit, has_model)
    elif not has_model and (name := duration_column(table)) and not find_column(table, "duration"):
        queue = Queue(table.assign(duration=times.in_unit(table, unit, [name])[name]), (name,))
    if "job" in names and "job" not in queue.table:
        named = queue.table.assign(job=queue.table[names["job"]])
        if find_column(table, "job"):
            named = named.drop(columns=names["job"])
        queue = queue._replace(table=named, used=(*queue.used, names["job"]))
    elif "job" not in names and logs.is_native(table):
        queue = queue._replace(table=queue.table.assign(job=logs.job_names(table)))
    return queue


def _from_log(table: pd.DataFrame, names: dict[str, str], unit: str, has_model: bool) -> Queue:
    log, live, native = logs.outcomes(table, names), logs.live_queue(table), logs.is_native(table)
    moments = [names[role] for role in ("submit", "start") if role in names]
    dated = any(times.holds_dates(table[name]) for name in moments)
    in_seconds = native or "runtime" not in names or times.in_seconds(table, names["runtime"])
    scale = times.seconds_in(unit) if in_seconds and (native or dated or "runtime" in names) else 1
    kept = log["state"] == "unfinished" if live else pd.Series(True, table.index)
    notes = [f"{(~kept).sum():,} job(s) have ended, and are left out."] if not kept.all() else []
    outcomes = ("state", "start", "end", "runtime") if live or not has_model else ()
    used = [names[role] for role in outcomes if role in names]

    # A log's own columns of these names record what happened, and are no rules.
    is_past = bool(names.keys() & {"state", "end"}) or log["start"].notna().all()
    spent = ["eligible"] * native + ["started"] * bool(is_past)
    added: dict[str, Any] = {}
    if not has_model and not find_column(table, "duration"):
        duration = log["runtime"].where(log["state"].isin(logs.RAN_TO_END))
        if live and "requested_time" in names:
            duration = pd.Series(numbers(table, names["requested_time"], missing=True), table.index)
            used.append(names["requested_time"])
        for name in log["job"][kept & duration.isna()] if live else ():
            raise EmlError(
                f"Job {name} has not ended and asks for no time, so nothing tells how long it "
                "lasts. Give a model (--model) or a log to learn one from (--history)."
            )
        if left_out := int((kept & duration.isna()).sum()):
            notes.append(f"{left_out:,} job(s) were cancelled or have no duration: left out.")
        added["duration"], kept = duration / scale, kept & duration.notna()

    origin = log["submit"][kept].min() if "submit" in names else 0.0

    def moment(seconds: Any) -> Any:
        return times.as_datetimes(seconds, "ms") if dated else (seconds - origin) / scale

    if (
        "submit" in names
        and not find_column(table, "release")
        and (native or live or not has_model)
    ):
        added["release"] = moment(log["submit"].to_numpy())
        used.append(names["submit"])
    now = None
    if live:
        added["started"], now = moment(live.started), moment(np.array([live.now]))[0]
    table = table.drop(columns=[found for name in spent if (found := find_column(table, name))])
    table = table.assign(**added)[kept]
    if not find_column(table, "after") and (links := logs.predecessors(table))["after"].count():
        table = table.assign(after=links["after"], lag=links["lag"] / scale)
        used += ["preceding_job", "think_time"]
    return Queue(table, tuple(used), now, tuple(notes))
