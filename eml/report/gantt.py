"""The Gantt chart: a row a machine, or blocks as tall as their share of a capacity."""

import heapq
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from eml.report.page import ALERT, PALETTE, Page, axis, label, number, short_label
from eml.scheduling import Schedule

_MOST_BARS = 5000
_MOST_NAMED = 60
_SHADES = ("#cfe1f2", "#a3c7e4", "#72a9d3", "#4a8ac2", "#2f6fb2", "#1d4f8a", "#123561", "#0a1f3d")


def add_gantt(page: Page, schedule: Schedule, inputs: pd.DataFrame) -> None:
    problem, table = schedule.problem, schedule.table
    shown = table.nsmallest(_MOST_BARS, "start").sort_values(["start", "end"])
    if problem.machines is None and problem.capacity:
        name, limit = next(iter(problem.capacity.items()))
        bars = pd.DataFrame(_stacked(shown, inputs[name], limit), columns=["row", "y", "width"])
        yaxis, height = axis(name, range=[0, limit]), 420
        caption = f"A block is as tall as the job's {name}. A job may be drawn in several pieces."
    else:
        used = set(table["machine"])
        listed = sorted(used) if problem.machines is None else problem.machines.names
        names = [name for name in listed if name in used or len(listed) <= 50]
        rows = shown["machine"].map({name: row for row, name in enumerate(names)})
        bars = pd.DataFrame({"row": shown.index, "y": rows.to_numpy(), "width": 0.8})
        ticks = range(0, len(names), -(-len(names) // 40))
        yaxis = axis(
            "machine", tickvals=list(ticks), ticktext=[short_label(names[t]) for t in ticks]
        )
        yaxis |= {"range": [len(names) - 0.5, -0.5], "showgrid": False}
        height, caption = min(110 + 36 * len(names), 760), "A row is a machine."
    if len(shown) < len(table):
        caption += f" The first {len(shown):,} jobs to start are shown."
    legend, colours = _colours(schedule)
    traces = [
        _bars(schedule, bars[bars["row"].isin(rows)], name, colour)
        for name, colour, rows in colours
    ]
    page.chart(
        "Gantt chart",
        traces,
        f"{caption} Drag to zoom; point at a job for its details.",
        height=height,
        barmode="overlay",
        showlegend=bool(legend),
        legend={"title": {"text": label(legend)}},
        uniformtext={"minsize": 10, "mode": "hide"},
        xaxis=time_axis(schedule),
        yaxis=yaxis,
    )


def on_axis(schedule: Schedule, times: ArrayLike) -> list[Any]:
    """Times as the charts take them: as dates, if the jobs came with dates."""
    calendar = schedule.problem.jobs.calendar
    return np.asarray(times if calendar is None else calendar.dates(times).astype(str)).tolist()


def time_axis(schedule: Schedule) -> dict[str, Any]:
    span = on_axis(schedule, [schedule.table["start"].min(), schedule.table["end"].max()])
    if schedule.problem.jobs.calendar is None:
        return axis("time", range=span)
    return axis("", range=span, type="date")


def _bars(schedule: Schedule, bars: pd.DataFrame, name: str, colour: str) -> dict[str, Any]:
    table, calendar = schedule.table, schedule.problem.jobs.calendar
    per_unit = 1 if calendar is None else 1000 * calendar.seconds  # dates count milliseconds
    jobs = table.loc[bars["row"]]
    lines = [_detail(str(name), column) for name, column in with_lateness(schedule, jobs).items()]
    return {
        "type": "bar",
        "orientation": "h",
        "name": short_label(name),
        "base": on_axis(schedule, jobs["start"]),
        "x": per_unit * (jobs["end"] - jobs["start"]),
        "y": bars["y"],
        "width": bars["width"],
        "text": jobs["job"].map(label) if len(table) <= _MOST_NAMED else "",
        "textposition": "inside",
        "insidetextanchor": "middle",
        "textangle": 0,
        "hovertext": list(map("<br>".join, zip(*lines, strict=True))),
        "hoverinfo": "text",
        "marker": {"color": colour, "line": {"color": "#fff", "width": min(1, 150 / len(table))}},
    }


def _detail(name: str, column: pd.Series) -> list[str]:
    heading = label(name)
    if column.dtype.kind in "iuf" and name not in ("job", "machine"):
        return [f"{heading}: {number(value)}" for value in column.tolist()]
    return [f"{heading}: {short_label(value, 100)}" for value in column.astype(str).tolist()]


def with_lateness(schedule: Schedule, jobs: pd.DataFrame) -> pd.DataFrame:
    """Some rows of the schedule, with how late each job ends if there are due dates."""
    due = schedule.problem.jobs.due
    if not np.isfinite(due).any():
        return jobs
    return jobs.assign(**{"late by": (jobs["end"] - due[jobs.index]).clip(lower=0)})


def _colours(schedule: Schedule) -> tuple[str, list[tuple[str, str, pd.Index]]]:
    """What the colours stand for, and each one's name and jobs."""
    problem, table = schedule.problem, schedule.table
    if not problem.choices:
        late = table["end"] > problem.jobs.due
        groups = [("on time", PALETTE[0], table.index[~late]), ("late", ALERT, table.index[late])]
        return "due date" if late.any() else "", groups
    column = table[problem.choices[0].name]
    ordered = column.dtype.kind in "iuf"
    if ordered and column.nunique() > len(_SHADES):
        bins = column.groupby(pd.cut(column, 6), observed=True)
        parts = [(f"{number(part.min())} to {number(part.max())}", part) for _, part in bins]
    else:
        parts = [(number(value), part) for value, part in column.groupby(column)]
    shades = np.linspace(1, len(_SHADES) - 2, len(parts)).round().astype(int)
    if len(parts) > len(_SHADES) - 2:
        shades = np.arange(len(parts))
    colours = [_SHADES[s] if ordered else PALETTE[k % len(PALETTE)] for k, s in enumerate(shades)]
    return column.name, [(n, c, part.index) for (n, part), c in zip(parts, colours, strict=True)]


def _stacked(
    jobs: pd.DataFrame, demand: pd.Series, limit: float
) -> Iterator[tuple[int, float, float]]:
    """Give each job, in order of start, free stretches of the capacity: (row, middle, height)."""
    free, crumb = [(0.0, float(limit))], 1e-9 * limit
    held: list[tuple[float, float, float]] = []
    for row, start, end in zip(jobs.index, jobs["start"], jobs["end"], strict=True):
        while held and held[0][0] <= start:
            free.append(heapq.heappop(held)[1:])
        free, need = _merged(free), float(demand[row])
        while need > crumb and free:
            roomy = [piece for piece in free if piece[1] - piece[0] >= need - crumb]
            low, high = min(roomy, key=_length) if roomy else max(free, key=_length)
            top = min(low + need, high)
            free.remove((low, high))
            free += [(top, high)] if high - top > crumb else []
            heapq.heappush(held, (end, low, top))
            need -= top - low
            yield row, (low + top) / 2, top - low


def _length(piece: tuple[float, float]) -> float:
    return piece[1] - piece[0]


def _merged(pieces: list[tuple[float, float]]) -> list[tuple[float, float]]:
    merged: list[tuple[float, float]] = []
    for low, high in sorted(pieces):
        if merged and merged[-1][1] >= low:
            low = merged.pop()[0]
        merged.append((low, high))
    return merged
