"""The page for a schedule, and the three files that the commands write."""

import numpy as np
import pandas as pd

from eml.files.outputs import csv_text, json_text
from eml.report.gantt import add_gantt, on_axis, time_axis, with_lateness
from eml.report.page import ALERT, MUTED, PALETTE, Figure, Page, axis, label, number
from eml.scheduling import Schedule
from eml.scheduling.validate import usage

OBJECTIVES = {
    "flow": "Weighted flow time",
    "makespan": "Makespan",
    "tardiness": "Weighted tardiness",
}
_MOST_POINTS = 3000


def schedule_files(schedule: Schedule) -> dict[str, str]:
    """The contents of schedule.csv, summary.json and report.html, by name."""
    return {
        "schedule.csv": csv_text(schedule.table),
        "summary.json": json_text(schedule.summary()),
        "report.html": schedule_page(schedule).html(),
    }


def schedule_page(schedule: Schedule) -> Page:
    inputs = schedule.inputs
    page = Page(
        f"Schedule of {len(schedule.table):,} jobs",
        f"{time_scale(schedule)}. The schedule has been checked against every constraint.",
    )
    page.figures(*_headlines(schedule, inputs))
    page.notes(schedule.notes)
    add_gantt(page, schedule, inputs)
    _add_resource_use(page, schedule, inputs)
    _add_gain(page, schedule)
    _add_accuracy(page, schedule)
    jobs = schedule.table.astype({"job": str, "machine": str}).sort_values("start", kind="stable")
    page.table("Jobs", with_lateness(schedule, jobs), "In order of start; all are in schedule.csv.")
    return page


def time_scale(schedule: Schedule) -> str:
    calendar, step = schedule.problem.jobs.calendar, schedule.resolution
    if calendar is None:
        return f"Times are in the unit of the durations, rounded up to multiples of {step:g}"
    return f"Times are in {calendar}, rounded up to multiples of {step * calendar.seconds:g} s"


def _headlines(schedule: Schedule, inputs: pd.DataFrame) -> list[Figure]:
    problem, table = schedule.problem, schedule.table
    proof = (
        "no schedule is better"
        if schedule.status == "optimal"
        else f"the best is at most {schedule.gap:.2%} lower"
    )
    ended = "stopped early" if schedule.interrupted else ""
    figures = [
        Figure(
            OBJECTIVES[problem.objective],
            schedule.objective,
            f"lower bound {number(schedule.bound)}",
        ),
        Figure("Status", schedule.status, proof),
    ]
    if schedule.baseline is not None:
        figures.append(Figure("Gain", f"{schedule.gain:.1%}", f"over {schedule.baseline[0]}"))
    if (dated := np.isfinite(problem.jobs.due)).any():
        late = (table["end"] > problem.jobs.due).sum()
        figures.append(Figure("Late jobs", late, f"of {dated.sum():,} with a due date"))
    for name, limit in problem.budget.items():
        spent = inputs[name].to_numpy(float) @ (table["end"] - table["start"])
        figures.append(Figure(f"{name} × time", spent, f"of a budget of {number(limit)}"))
    return [*figures, Figure("Found in", f"{schedule.seconds:.1f} s", ended)]


def _add_resource_use(page: Page, schedule: Schedule, inputs: pd.DataFrame) -> None:
    problem, table = schedule.problem, schedule.table
    resources = [(n, inputs[n].to_numpy(float), limit) for n, limit in problem.capacity.items()]
    if problem.machines is not None:
        resources.append(("machines", np.ones(len(table)), len(problem.machines.names)))
    for name, demand, limit in resources:
        times, used = usage(table["start"].to_numpy(float), table["end"].to_numpy(float), demand)
        mean = used[:-1] @ np.diff(times) / (np.ptp(times) or 1.0)
        changes = np.diff(used, prepend=np.nan) != 0
        use: dict[str, object] = {
            "x": on_axis(schedule, times[changes]),
            "y": used[changes].round(9),
        }
        use |= {"name": "in use", "mode": "lines", "fill": "tozeroy"}
        use |= {"line": {"shape": "hv", "width": 1}}
        most: dict[str, object] = {"x": on_axis(schedule, times[[0, -1]]), "y": [limit, limit]}
        most |= {"name": "available", "mode": "lines"}
        page.chart(
            f"Resource use: {name}",
            [use, most | {"line": {"color": ALERT, "dash": "dash", "width": 1}}],
            f"{mean / limit:.1%} in use, on average, from the first start to the last end.",
            height=200,
            xaxis=time_axis(schedule),
            yaxis=axis(name, range=[0, 1.08 * limit]),
        )


def _add_gain(page: Page, schedule: Schedule) -> None:
    if schedule.baseline is None:
        page.text("Gain", "No plainer plan was found within the budgets and the time.", half=True)
        return
    (name, baseline), fixed = schedule.baseline, bool(schedule.problem.choices)
    values = [baseline, schedule.objective, schedule.bound]
    bars: dict[str, object] = {
        "type": "bar",
        "x": ["fixed beforehand" if fixed else label(name), "this schedule", "lower bound"],
    }
    bars |= {"y": values, "text": list(map(number, values)), "hoverinfo": "skip", "width": 0.55}
    page.chart(
        "Gain over fixing the choices beforehand" if fixed else "Gain over a plain rule",
        [bars | {"marker": {"color": [MUTED, PALETTE[0], "#d5dbe1"]}}],
        f"The best schedule found with one choice for all has {name}." if fixed else "",
        half=True,
        yaxis=axis(OBJECTIVES[schedule.problem.objective].lower()),
    )


def _add_accuracy(page: Page, schedule: Schedule) -> None:
    runtime, title = schedule.problem.runtime, "Predicted against actual"
    if runtime is None:
        return
    if runtime.held_out is None or runtime.held_out.empty:
        page.text(title, "The model came without held-out runs to compare with.", half=True)
        return
    runs = runtime.held_out
    error = (runs["duration"] - runs["actual"]).abs().sum() / runs["actual"].sum()
    caption = f"{len(runs):,} held-out runs. The errors sum to {error:.1%} of their time."
    runs = runs.iloc[:: -(-len(runs) // _MOST_POINTS)]
    both = runs[["actual", "duration"]].to_numpy()
    ends = [both.min(), both.max()]
    scale = (
        {"type": "log", "dtick": "D2" if ends[1] < 1e3 * ends[0] else 1}
        if 0 < 20 * ends[0] < ends[1]
        else {}
    )
    page.chart(
        title,
        [
            {"x": ends, "y": ends, "mode": "lines", "line": {"color": MUTED, "width": 1}},
            {
                "x": runs["actual"],
                "y": runs["duration"],
                "mode": "markers",
                "marker": {"color": PALETTE[0], "size": 5, "opacity": 0.55},
                "hovertemplate": "actual %{x:.4~s}<br>predicted %{y:.4~s}<extra></extra>",
            },
        ],
        caption,
        half=True,
        showlegend=False,
        xaxis=axis("actual", minorloglabels="complete", **scale),
        yaxis=axis("predicted", minorloglabels="complete", **scale),
    )
