"""Gantt charts: every job in the lane of its machine, and again in that of its operator or tool."""

from collections.abc import Iterator
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from eml.predictors.arrays import Bools, Floats, Ints
from eml.report.lanes import Bars, in_capacity, in_lanes
from eml.report.page import ALERT, PALETTE, Page, axis, label, number, short_label
from eml.report.quantities import Quantities
from eml.scheduling.result import lanes
from eml.scheduling.rules import closed_before
from eml.scheduling.ways import as_text

Trace = dict[str, Any]

_MOST_BARS = 2500  # beyond this, jobs are strokes of one line, which a browser draws at once
_MOST_DRAWN = 30_000  # jobs; a browser needs seconds for many more
_MOST_NAMED = 150
_MOST_IDLE_LANES = 50  # machines, up to which those without a job are shown
_SLIGHTEST = 1e-3  # of a capacity, for a block to be seen
_INK, _SHUT = "#1d2630", "rgba(196, 203, 211, 0.8)"
_SHADES = ("#cfe1f2", "#a3c7e4", "#72a9d3", "#4a8ac2", "#2f6fb2", "#1d4f8a", "#123561", "#0a1f3d")
_COLOURS = (
    *PALETTE,
    *("#8fb8de", "#f3cf7a", "#7fd0b4", "#e6b9d3", "#1f8fa3", "#eba676", "#bfb2e0", "#c2c28a"),
)


class Group(NamedTuple):
    name: str
    colour: str
    jobs: Bools


def add_gantt(page: Page, units: Quantities, details: pd.DataFrame, critical: list[int]) -> None:
    """`details` has a row of text for each job, for pointing at it, unless there are too many."""
    schedule, problem = units.schedule, units.schedule.problem
    line, chart = schedule.timeline, _Chart(units, details, critical)
    if problem.machines is None:
        _add_pool(page, chart)
    else:
        names = problem.machines.names
        shown = np.arange(len(names)) if len(names) <= _MOST_IDLE_LANES else np.unique(line.machine)
        lane = np.searchsorted(shown, line.machine)
        layout = in_lanes(lane, [names[machine] for machine in shown], chart.start, line.end)
        marks = [*chart.changeovers(layout), *chart.closed(layout, problem.machines.kind[shown])]
        chart.add(page, "Gantt chart", "A lane is a machine.", layout, marks)
    for name in problem.exclusive:
        lane, holders = pd.factorize(as_text(line.rows[name]), sort=True)
        if len(holders):
            layout = in_lanes(lane, list(holders), chart.start, line.end)
            marks = list(chart.closed(layout, np.full(len(holders), -1)))
            chart.add(page, f"Gantt chart by {name}", "The same jobs.", layout, marks, plain=True)


def _add_pool(page: Page, chart: "_Chart") -> None:
    """Blocks on the fullest capacity of which every job takes a part, or else plain lanes."""
    line, problem = chart.line, chart.line.problem
    length = line.end - chart.start
    shares = {n: line.rows[n].to_numpy(float) / most for n, most in problem.capacity.items()}
    common = [name for name, share in shares.items() if (share[length > 0] >= _SLIGHTEST).all()]
    if common and len(length) <= _MOST_BARS:
        name = max(common, key=lambda name: shares[name] @ length)
        limit = problem.capacity[name]
        layout = in_capacity(chart.start, line.end, shares[name] * limit, limit)
        caption = f"A block is as tall as the job's {name}, and may be drawn in several pieces."
        marks, yaxis = chart.closed(layout, np.zeros(1, int)), axis(name, range=[0, limit])
    else:
        lane = lanes(chart.start, line.end) - 1
        layout = in_lanes(lane, [""] * (lane.max() + 1), chart.start, line.end)
        caption, yaxis = "Jobs that run together stand above one another.", None
        marks = chart.closed(layout, np.zeros(len(layout.names), int))
    chart.add(page, "Gantt chart", caption, layout, list(marks), yaxis=yaxis)


class _Chart:
    def __init__(self, units: Quantities, details: pd.DataFrame, critical: list[int]) -> None:
        self.units, self.line = units, units.schedule.timeline
        self.start, self.end = self.line.table["start"].to_numpy(float), self.line.end
        first = np.argsort(self.start, kind="stable")[:_MOST_DRAWN]
        self.drawn = np.isin(np.arange(len(self.end)), first)
        self.names = np.full(len(self.end), "", object)
        self.names[self.drawn] = _labels(as_text(self.line.table["job"][self.drawn]))
        self.hover = self.names
        if len(details) == len(self.names):
            lines = (
                np.where(cells == "", "", f"{label(name)}: " + _labels(cells) + "<br>")
                for name, cells in details.sort_index().items()
            )
            self.hover = np.array(list(map("".join, zip(*lines, strict=True))), object)
        self.critical = np.isin(np.arange(len(self.end)), critical)
        self.legend, self.groups = _colours(units)

    def add(
        self,
        page: Page,
        title: str,
        caption: str,
        layout: Bars,
        marks: list[Trace],
        *,
        yaxis: Trace | None = None,
        plain: bool = False,
    ) -> None:
        height = 440 if yaxis else int(min(110 + 28 * layout.edges[-1], 900))
        height += 0 if plain else 20 * (sum(bool(group.name) for group in self.groups) // 4)
        few = len(layout.job) <= 2 * _MOST_BARS and len(self.end) <= _MOST_BARS
        traces = []
        for group in self.groups:
            pieces = np.flatnonzero((group.jobs & self.drawn)[layout.job])
            drawn = self._bars(layout, pieces) if few else self._strokes(layout, pieces, height)
            drawn["marker" if few else "line"]["color"] = group.colour
            traces.append(drawn | {"name": short_label(group.name), "showlegend": bool(group.name)})
        traces += [*marks, *self._milestones(layout)]
        if not plain:
            traces += [*self._critical(layout), *self._dates(layout), *self._now(layout, yaxis)]
        if not self.drawn.all():
            caption += f" Only the first {_MOST_DRAWN:,} jobs to start are drawn."
        colour = f" Colour shows the {self.legend}." if self.legend else ""
        page.chart(
            title,
            traces,
            f"{caption}{colour} Drag to zoom; point at a job for its details.",
            height=height,
            barmode="overlay",
            showlegend=not plain,
            uniformtext={"minsize": 10, "mode": "hide"},
            xaxis=self.units.time_axis(self._until),
            yaxis=yaxis or _lane_axis(layout),
        )

    @property
    def _until(self) -> float:
        """To the deadlines that are near the end, or to the first job that is not drawn."""
        first, last = self.units.span
        if not self.drawn.all() and (cut := float(self.start[~self.drawn].min())) > first:
            return cut
        deadline = self.line.problem.jobs.deadline
        return float(deadline[deadline <= last + 0.15 * (last - first)].max(initial=last))

    def _bars(self, layout: Bars, pieces: Ints) -> Trace:
        job = layout.job[pieces]
        return {
            "type": "bar",
            "orientation": "h",
            "base": self.units.on_axis(self.start[job]),
            "x": self.units.along_axis(self.end[job] - self.start[job]),
            "y": layout.y[pieces],
            "width": layout.height[pieces],
            "text": self.names[job] if len(self.end) <= _MOST_NAMED else "",
            "textposition": "inside",
            "insidetextanchor": "middle",
            "textangle": 0,
            "hovertext": self.hover[job],
            "hoverinfo": "text",
            "marker": {"line": {"color": "#fff", "width": min(1, 150 / len(self.end))}},
        }

    def _strokes(self, layout: Bars, pieces: Ints, height: int) -> Trace:
        job, y = layout.job[pieces], layout.y[pieces].round(3)
        thickness = (height - 90) / layout.edges[-1]
        return {
            **self._paths([self.start[job], self.end[job]], [y, y]),
            "hovertext": [text for own in self.hover[job] for text in (own, "", "")],
            "hoverinfo": "text",
            "line": {"width": max(thickness, 0.7), "simplify": False},
        }

    def _paths(self, times: list[Floats], heights: list[Floats]) -> Trace:
        """Many short lines as one trace. Each list has an array for each corner."""
        gaps = [None] * len(times[0])
        x = zip(*map(self.units.on_axis, times), gaps, strict=True)
        y = zip(*(np.round(corner, 4).tolist() for corner in heights), gaps, strict=True)
        points = {"x": [at for path in x for at in path], "y": [at for path in y for at in path]}
        return {"mode": "lines", "hoverinfo": "skip", **points}

    def _boxes(self, start: Floats, end: Floats, low: Floats, high: Floats) -> Trace:
        return self._paths([start, end, end, start, start], [low, low, high, high, low])

    def closed(self, layout: Bars, kinds: Ints) -> Iterator[Trace]:
        """Drawn over the jobs, so that a pause shows. `kinds` has an entry a lane; -1 is any."""
        if self.line.problem.closed is None:
            return
        windows = {kind: np.array(self.line.closed_times(kind)) for kind in set(kinds.tolist())}
        boxes, first = [], self.units.span[0]
        for _, alike in groupby(range(len(kinds)), lambda lane: windows[kinds[lane]].tobytes()):
            top, *others = alike
            start, end = windows[kinds[top]]
            seen = (end > first) & (start < self._until)
            edges = layout.edges[[top, top + len(others) + 1], None].repeat(seen.sum(), axis=1)
            boxes.append(
                [np.maximum(start[seen], first), np.minimum(end[seen], self._until), *edges]
            )
        if (corners := np.hstack(boxes)).size:
            filled = {"fill": "toself", "fillcolor": _SHUT, "line": {"width": 0}}
            yield self._boxes(*corners) | filled | {"name": "closed"}

    def changeovers(self, layout: Bars) -> Iterator[Trace]:
        """Each is drawn as late as it can be: in the open time just before its job."""
        line = self.line
        if not len(job := np.flatnonzero(line.changeover > 0)):
            return
        begin = self.start[job] - line.changeover[job]
        for kind, own in pd.Series(job).groupby(line.kind[job]).indices.items():
            starts, ends = line.closed_times(kind)
            opened = begin[own] - closed_before(self.start[job[own]], starts, ends)
            passed = np.searchsorted(starts - closed_before(starts, starts, ends), opened, "right")
            begin[own] = opened + np.append(0.0, np.cumsum(ends - starts))[passed]
        y, half = layout.y[job], layout.height[job] / 5
        filled = {"fill": "toself", "fillcolor": "#4b5563", "line": {"width": 0}}
        yield (
            self._boxes(begin, self.start[job], y - half, y + half)
            | filled
            | {"name": "changeover"}
        )

    def _critical(self, layout: Bars) -> Iterator[Trace]:
        pieces = np.flatnonzero(self.critical[layout.job])
        job, y, half = layout.job[pieces], layout.y[pieces], layout.height[pieces] / 2
        if 1 < self.critical.sum() < len(self.end):
            width = 1.8 if len(job) <= _MOST_NAMED else 0.5
            outline = {"name": "critical path", "line": {"color": _INK, "width": width}}
            yield self._boxes(self.start[job], self.end[job], y - half, y + half) | outline

    def _milestones(self, layout: Bars) -> Iterator[Trace]:
        pieces = np.flatnonzero((self.end == self.start)[layout.job])
        yield from self._markers("no length", self.end, layout, pieces, "diamond", _INK, 0)

    def _dates(self, layout: Bars) -> Iterator[Trace]:
        jobs, late = self.line.problem.jobs, self.line.late_by > 0
        pieces = np.unique(layout.job, return_index=True)[1]
        dated = pieces[jobs.deadline <= self._until]
        yield from self._markers(
            "deadline", jobs.deadline, layout, dated, "triangle-down", _INK, -1
        )
        if late.any():
            y = (layout.y + layout.height / 2 + 0.09 * bool(layout.names))[pieces[late]]
            due = np.maximum(jobs.due[late], self.units.span[0])
            overdue = self._paths([due, jobs.order_ends(self.end)[late]], [y, y])
            width = 2.5 if late.sum() <= _MOST_NAMED else 0.8
            yield overdue | {
                "name": "late, from its due date",
                "line": {"color": ALERT, "width": width},
            }

    def _markers(
        self,
        name: str,
        at: Floats,
        layout: Bars,
        pieces: Ints,
        symbol: str,
        colour: str,
        side: int,
    ) -> Iterator[Trace]:
        if len(job := layout.job[pieces]):
            side *= 1 if layout.names else -1  # lanes count downward, a capacity upward
            yield {
                "type": "scatter",
                "mode": "markers",
                "name": name,
                "x": self.units.on_axis(at[job]),
                "y": layout.y[pieces] + side * layout.height[pieces] / 2,
                "hovertext": [f"{name}: {own}" for own in self.names[job]],
                "hoverinfo": "text",
                "cliponaxis": False,
                "marker": {"symbol": symbol, "color": colour, "size": 9 if len(job) < 200 else 4},
            }

    def _now(self, layout: Bars, yaxis: Trace | None) -> Iterator[Trace]:
        now = self.line.problem.jobs.now
        if now is not None and now > self.units.span[0]:
            ends = (yaxis or _lane_axis(layout))["range"]
            upright = self._paths([np.array([now])] * 2, [np.array([end]) for end in ends])
            yield upright | {"name": "now", "line": {"color": _INK, "width": 1.5, "dash": "dot"}}


def _labels(texts: pd.Series) -> Any:
    code, distinct = pd.factorize(texts, use_na_sentinel=False)
    return np.array([short_label(text, 100) for text in distinct.tolist()], object)[code]


def _lane_axis(layout: Bars) -> Trace:
    ticks = range(0, len(layout.names), -(-len(layout.names) // 45))
    labels = [short_label(layout.names[tick]) for tick in ticks]
    middles = ((layout.edges[1:] + layout.edges[:-1]) / 2)[ticks]
    return axis("", tickvals=middles, ticktext=labels, showgrid=False, range=[layout.edges[-1], 0])


def _colours(units: Quantities) -> tuple[str, list[Group]]:
    """What the colours stand for, and the jobs of each."""
    problem, table = units.schedule.problem, units.schedule.table
    if (name := problem.jobs.orders) is not None:
        return name, _by_label(problem.jobs.table[name], problem.jobs.order)
    if problem.setup is not None:
        return problem.setup.column, _by_label(
            problem.jobs.table[problem.setup.column], problem.setup.family
        )
    if not problem.choices:
        running = problem.jobs.running
        return "", [
            Group("", PALETTE[0], ~running),
            *[Group("running", PALETTE[2], running)][: int(running.any())],
        ]
    column = table[name := problem.choices[0].name]
    if column.dtype.kind not in "iuf":
        return name, _by_label(column, pd.factorize(column, sort=True)[0])
    parts = column if column.nunique() <= len(_SHADES) - 1 else pd.cut(column, 6)
    groups = [part for _, part in column.groupby(parts, observed=True)]
    shades = np.linspace(1, len(_SHADES) - 2 + (len(groups) > 6), len(groups)).round().astype(int)
    return name, [
        Group(
            name=" to ".join(dict.fromkeys(map(number, (part.min(), part.max())))),
            colour=_SHADES[shade],
            jobs=table.index.isin(part.index),
        )
        for part, shade in zip(groups, shades, strict=True)
    ]


def _by_label(labels: pd.Series, code: Ints) -> list[Group]:
    """With more labels than colours, they share colours and go unnamed."""
    count, first = int(code.max()) + 1, np.unique(code, return_index=True)[1]
    names = [""] * len(_COLOURS)
    if count <= len(_COLOURS):
        names = [text or "none" for text in as_text(labels).iloc[first].fillna("")]
    return [
        Group(name=names[k], colour=_COLOURS[k], jobs=code % len(_COLOURS) == k)
        for k in range(min(count, len(_COLOURS)))
    ]
