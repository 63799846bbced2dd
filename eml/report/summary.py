"""The files of `eml summarize`, and its page: the summary beside the original, and the risk."""

from itertools import cycle
from typing import Any

import numpy as np
import pandas as pd

from eml.files.outputs import csv_text, json_text
from eml.files.times import DAY
from eml.report.page import ALERT, MUTED, PALETTE, Figure, Page, axis, number, short_label
from eml.summary import Risk, Summary
from eml.summary.clock import time_text
from eml.summary.network import span_rows

TABLES = ("tasks", "phases", "review", "links", "jobs")  # each is written as CSV
_MOST_LANES = 60  # beyond this, a phase's units share one lane
_SCREEN_PIXELS = 600  # a taller chart has its dates on top, where they are seen
_MOST_BARS = 6000
_MOST_DRIVERS = 12
_MOST_POINTS = 1500
_COLOURS = (*PALETTE, "#1b3a5c", "#8c510a", "#01665e", "#8e0152", "#b2abd2", "#5f6b76")


def risk_figures(risk: Risk, date: Any = None, budget: float | None = None) -> dict[str, Any]:
    """P50 and P80, and the confidence in a date and a budget, by default the plan's own."""
    date = risk.planned_finish if date is None else date
    figures = {"planned_finish": risk.planned_finish, "p50": risk.p50, "p80": risk.p80}
    figures |= {"date": date, "date_confidence": risk.confidence(date)}
    if risk.planned_cost is not None or budget is not None:
        budget = risk.planned_cost if budget is None else budget
        figures |= {
            "planned_cost": risk.planned_cost,
            "p50_cost": risk.cost(0.5),
            "p80_cost": risk.cost(0.8),
            "budget": budget,
            "joint_confidence": risk.confidence(date, budget),
        }
    basis = list(risk.phases["basis"].unique())
    return figures | {"runs": len(risk.runs), "basis": basis, "assumption": risk.assumption or None}


def confidence_text(figures: dict[str, Any]) -> str:
    date = figures["date"] if isinstance(figures["date"], str) else time_text(figures["date"])
    text = f"{figures['date_confidence']:.0%} of runs finish by {date}"
    if "budget" in figures:
        budget = number(figures["budget"])
        text += f", and {figures['joint_confidence']:.0%} do so within a budget of {budget}"
    return f"{text}. Durations come from {' and '.join(figures['basis'])}."


def summary_files(
    summary: Summary, date: Any = None, budget: float | None = None
) -> dict[str, str]:
    facts = {
        "tasks": len(summary.tasks),
        "phases": len(summary.network.phases),
        "doubtful": summary.doubtful,
        "model": str(summary.validation.settings),
        "held_out_accuracy": summary.validation.accuracy,
        "agreement": summary.agreement,
        **(risk_figures(summary.risk, date, budget) if summary.risk else {}),
        "notes": summary.notes,
    }
    return {f"{name}.csv": csv_text(getattr(summary, name)) for name in TABLES} | {
        "summary.json": json_text(facts),
        "report.html": summary_page(summary, date, budget).html(),
    }


def summary_page(summary: Summary, date: Any = None, budget: float | None = None) -> Page:
    risk, checked = summary.risk, summary.validation
    page = Page("Plan summary", repr(summary).splitlines()[0])
    figures = risk_figures(risk, date, budget) if risk else {}
    page.figures(
        *_risk_headlines(figures),
        Figure("Accuracy", f"{checked.accuracy:.0%}", f"on held-out training {checked.held_out}"),
    )
    page.notes(summary.notes)
    if risk:
        _gantt_charts(page, summary)
        _finish_chart(page, risk, figures)
    if risk and risk.planned_cost is not None:
        _joint_chart(page, risk, figures)
    if len(summary.drivers):
        _drivers_chart(page, summary.drivers.head(_MOST_DRIVERS))
    page.table("Phases", _readable(summary.phases), "Phases may overlap.")
    if summary.doubtful:
        doubtful = summary.review.head(summary.doubtful).drop(columns="correction")
        how = "Fill in the column correction of review.csv, and pass that file as --corrections."
        page.table("To review", doubtful, f"The most doubtful tasks first. {how}", limit=100)
    trials = checked.trials.head(10).round(3).rename(columns={"timed": "place in time"})
    flags = {name: np.where(trials[name], "yes", "no") for name in trials.select_dtypes(bool)}
    trials = _readable(trials.assign(**flags))
    page.table(
        "The best models tried", trials, f"Used: {checked.settings}. A low Brier score is good."
    )
    return page


def _risk_headlines(figures: dict[str, Any]) -> list[Figure]:
    if not figures:
        return []
    planned = figures["planned_finish"]
    headlines = [Figure("Planned finish", time_text(planned))]
    for name in ("p50", "p80"):
        late = figures[name] - planned
        days = late / pd.Timedelta(days=1) if isinstance(late, pd.Timedelta) else late
        note = ", on ".join(filter(None, (f"{round(days):+,} days", figures["assumption"])))
        headlines.append(Figure(f"{name.upper()} finish", time_text(figures[name]), note))
    if "budget" in figures:
        joint = f"{figures['joint_confidence']:.0%}"
        headlines.append(Figure("Joint confidence", joint, "of the date and the budget"))
    return headlines


def _readable(table: pd.DataFrame) -> pd.DataFrame:
    dates = {name: table[name].map(time_text) for name in table.select_dtypes("datetime")}
    return table.assign(**dates).rename(columns=lambda name: name.replace("_", " "))


def _gantt_charts(page: Page, summary: Summary) -> None:
    """Two charts with the same lanes: one bar for each phase, and one for each of its tasks."""
    phases = summary.network.phases.dropna(subset="start")
    tasks = summary.timeline.dropna(subset="start")
    lane, ticks = _lanes(phases)
    spans = phases.assign(lane=lane, name=(phases["unit"] + " " + phases["phase"]).str.strip())
    tasks = tasks.assign(lane=lane[span_rows(phases, tasks)])
    scale = 1000 * DAY if summary.network.dated else 1.0  # Plotly counts dates in milliseconds
    first, last = phases["start"].min(), phases["finish"].max()
    margin, pixels = 0.02 * (last - first) or 1.0, max(22 * len(ticks), 280)
    xaxis: dict[str, Any] = {"range": [scale * (first - margin), scale * (last + margin)]}
    xaxis |= {"side": "top" if pixels > _SCREEN_PIXELS else "bottom"}
    xaxis |= {"type": "date"} if summary.network.dated else axis("day")
    yaxis = {"tickvals": list(range(len(ticks))), "ticktext": ticks}
    yaxis |= {"range": [len(ticks) - 0.5, -0.5], "showgrid": False}
    colours = dict(zip(phases["phase"].unique(), cycle(_COLOURS)))
    for title, table, what in (("Summary", spans, "phase"), ("Original plan", tasks, "task")):
        caption = f"A bar for each {what}."
        if len(table) > _MOST_BARS:
            caption = f"{_MOST_BARS:,} of {len(table):,} {what}s, picked at random."
            table = table.sample(_MOST_BARS, random_state=0)
        if len(ticks) < len(phases):
            caption += " The units share a phase's lane."
        bars = _bars(table, colours, scale, margin / 8, pixels / len(ticks))
        page.chart(title, [bars], caption, height=pixels + 60, half=True, xaxis=xaxis, yaxis=yaxis)


def _lanes(phases: pd.DataFrame) -> tuple[np.ndarray, list[str]]:
    """The lane of each unit's phase, and each lane's name."""
    if phases["unit"].nunique() > 1 and len(phases) <= _MOST_LANES:
        pairs = zip(phases["unit"], phases["phase"], strict=True)
        return np.arange(len(phases)), [
            f"{short_label(u, 18)} · {short_label(p, 24)}" for u, p in pairs
        ]
    lane, names = pd.factorize(phases["phase"])
    return lane, [short_label(name, 30) for name in names]


def _bars(
    table: pd.DataFrame, colours: dict[str, str], scale: float, shortest: float, lane_pixels: float
) -> dict[str, Any]:
    """The bars of a lane step down in order of start, and stay at least a pixel thick."""
    table = table.sort_values("start")
    grouped = table.groupby("lane")
    share = 0.8 / grouped["lane"].transform("size")
    return {
        "type": "bar",
        "orientation": "h",
        "base": table["start"] * scale,
        "x": (table["finish"] - table["start"]).clip(lower=shortest) * scale,
        "y": (table["lane"] - 0.4 + share * (grouped.cumcount() + 0.5)).round(4),
        "width": share.clip(lower=1.5 / lane_pixels).round(4),
        "marker": {"color": table["phase"].map(colours), "line": {"width": 0}},
        "hovertext": table["name"].map(lambda name: short_label(name, 90)),
        "hoverinfo": "text",
    }


def _finish_chart(page: Page, risk: Risk, figures: dict[str, Any]) -> None:
    levels = np.linspace(0.005, 0.995, 199)
    finishes = risk.runs["finish"].quantile(levels, interpolation="higher")
    marked = {"Plan": risk.planned_finish, "P50": risk.p50, "P80": risk.p80}
    marks = {
        "x": list(marked.values()),
        "y": [risk.confidence(risk.planned_finish), 0.5, 0.8],
        "text": list(marked),
        "mode": "markers+text",
        "textposition": "top left",
        "marker": {"size": 9, "color": [ALERT, PALETTE[0], PALETTE[0]]},
    }
    page.chart(
        "Chance of finishing by a date",
        [{"x": finishes, "y": levels, "mode": "lines", "name": ""}, marks | {"name": ""}],
        f"{len(risk.runs):,} runs. {confidence_text(figures)}",
        half=risk.planned_cost is not None,
        showlegend=False,
        yaxis={"tickformat": ".0%", "range": [-0.03, 1.05]},
    )


def _drivers_chart(page: Page, drivers: pd.DataFrame) -> None:
    bars = {
        "type": "bar",
        "orientation": "h",
        "x": drivers["added_days"],
        "y": drivers.index,
        "text": drivers["criticality"].map("critical in {:.0%} of runs".format),
        "marker": {"color": PALETTE[0]},
        "hoverinfo": "x",
    }
    names = [short_label(name, 40) for name in drivers["name"]]
    page.chart(
        "What drives the finish",
        [bars],
        "The days by which each phase overruns while on the critical path, averaged over all runs.",
        height=28 * len(drivers) + 90,
        xaxis=axis("days added"),
        yaxis={"tickvals": list(drivers.index), "ticktext": names, "autorange": "reversed"},
    )


def _joint_chart(page: Page, risk: Risk, figures: dict[str, Any]) -> None:
    runs = risk.runs.head(_MOST_POINTS)
    met = risk.meets(figures["date"], figures["budget"])[:_MOST_POINTS]
    traces = [
        {
            "x": runs["finish"][rows],
            "y": runs["cost"][rows],
            "name": name,
            "mode": "markers",
            "marker": {"size": 4, "color": colour},
        }
        for rows, name, colour in ((~met, "Late or over", MUTED), (met, "Meets both", PALETTE[2]))
    ]
    costs = ", ".join(f"{n} {number(figures[f'{n.lower()}_cost'])}" for n in ("P50", "P80"))
    caption = f"A point for each of {len(runs):,} runs. Planned cost {number(risk.planned_cost)}, "
    money = axis("Cost", exponentformat="B")
    page.chart("Cost and finish", traces, f"{caption}{costs}.", half=True, yaxis=money)
