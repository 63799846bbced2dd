"""The page for a replay on the real pool, and the files that the command writes."""

import numpy as np
import pandas as pd

from eml.files.outputs import csv_text, json_text
from eml.files.times import DAY
from eml.report.page import MUTED, PALETTE, Figure, Page, axis, number
from eml.scheduling import PoolReplay
from eml.scheduling.pool.verdict import TITLES, spans, verdict

FILES = ("starts.csv", "left_out.csv", "summary.json", "report.html")
_COLOURS = {"fcfs": MUTED, "easy": PALETTE[1], "easy_forecast": PALETTE[2], "eml": PALETTE[0]}
_RULES = {
    "fcfs": "In order of submission; nothing passes a job that does not fit",
    "easy": "Later jobs may pass if, by their requests, they do not delay the oldest",
    "easy_forecast": "The same by forecasts, the shortest first",
    "eml": "Short and narrow jobs first, with room kept for them, until a wait grows long",
}
_RUNTIMES = {"under 1 min": 60.0, "1–10 min": 600, "10–60 min": 3600, "1–8 h": 8 * 3600}
_WIDTHS = {"up to 2%": 0.02, "2–10%": 0.1, "10–25%": 0.25, "25–50%": 0.5}
_POINTS = 200  # in a line


def pool_files(replay: PoolReplay) -> dict[str, str]:
    contents = (
        csv_text(replay.starts),
        csv_text(replay.left_out),
        json_text(replay.summary()),
        pool_page(replay).html(),
    )
    return dict(zip(FILES, contents, strict=True))


def policy_table(replay: PoolReplay) -> pd.DataFrame:
    """The scores as text."""
    table = replay.table
    return pd.DataFrame(
        {
            "Policy": table["policy"].map(TITLES),
            "Mean slowdown": table["mean_slowdown"].map("{:,.1f}".format),
            "Mean wait": spans(table["mean_wait"]),
            "99% start within": spans(table["p99_wait"]),
            "Longest wait": spans(table["longest_wait"]),
            "Pool in use": table["utilisation"].map("{:.0%}".format),
        }
    )


def pool_page(replay: PoolReplay) -> Page:
    pool = " and ".join(f"{number(n)} {name}" for name, n in replay.workload.capacity.items())
    earlier = replay.workload.first
    page = Page(
        f"Replay of {len(replay.runtime):,} jobs on {pool}",
        "Each job arrives when the log says, with its real width and runtime. The pool starts "
        "empty, and no policy knows a runtime before the job ends."
        + (f" The log's {earlier:,} earlier jobs only start the forecasts." if earlier else ""),
    )
    page.figures(*_headlines(replay))
    page.notes(replay.notes)
    page.table(
        "Policies",
        policy_table(replay).assign(Rule=replay.table["policy"].map(_RULES)),
        "A job's bounded slowdown is its wait plus its runtime, over its runtime or 10 s if that "
        "is more. A job that starts at once has 1.",
    )
    _add_course(page, replay)
    _add_tails(page, replay)
    width = replay.workload.jobs.width[replay.workload.first :]
    _add_classes(page, replay, "runtime", _classes(replay.runtime, _RUNTIMES, "over 8 h"))
    _add_classes(page, replay, "share of the pool", _classes(width, _WIDTHS, "over 50%"))
    answer, *grounds = verdict(replay.comparison)
    page.text(f"Verdict: {answer}", " ".join(grounds))
    return page


def _headlines(replay: PoolReplay) -> list[Figure]:
    c, errors = replay.comparison, replay.forecast_errors

    def against(label: str, texts: pd.Series) -> Figure:
        note = f"under eml; {texts[c.reference]} under {TITLES[c.reference]}"
        return Figure(label, texts["eml"], note)

    pair = ["eml", c.reference]
    requests = f"; requests are off by {errors['requests']:,.0%}" if "requests" in errors else ""
    return [
        against("Mean bounded slowdown", c.slowdown.map("{:,.1f}".format)),
        against("Mean wait", spans(c.mean_wait[pair])),
        against("Longest wait", spans(c.longest_wait[pair])),
        Figure("Forecast error", f"{errors['forecasts']:,.0%}", f"of all runtime{requests}"),
        Figure(
            "Load",
            f"{replay.load:,.0%}" if np.isfinite(replay.load) else "all at once",
            "work submitted, over what the pool can do",
        ),
    ]


def _line(policy: str, x: object, y: object) -> dict[str, object]:
    style = {"color": _COLOURS[policy], "width": 2.5 if policy == "eml" else 1.5}
    return {"x": x, "y": y, "name": TITLES[policy], "mode": "lines", "line": style}


def _add_course(page: Page, replay: PoolReplay) -> None:
    rows = np.unique(np.linspace(0, len(replay.submit) - 1, _POINTS).astype(int))
    since = replay.submit[rows] - replay.submit[0]
    size, unit = (DAY, "days") if since[-1] >= 3 * DAY else (3600, "hours")
    means = replay.slowdowns.expanding().mean().iloc[rows]
    page.chart(
        "Mean slowdown as the log goes on",
        [_line(policy, since / size, means[policy]) for policy in means],
        "Of all jobs submitted so far.",
        half=True,
        height=340,
        xaxis=axis(unit),
        yaxis=axis("bounded slowdown", type="log", minorloglabels="complete"),
    )


def _add_tails(page: Page, replay: PoolReplay) -> None:
    shares = np.geomspace(1, 1 / len(replay.waits), _POINTS)
    hours = replay.waits.quantile(1 - shares, interpolation="higher") / 3600
    # First come, first served is often so far off that it would squeeze the others together.
    reach = 1.1 * hours.drop(columns="fcfs").to_numpy().max() or 1.0
    page.chart(
        "How many jobs wait how long",
        [_line(policy, hours[policy], shares) for policy in hours],
        "The share of jobs that wait longer than a given time.",
        half=True,
        height=340,
        xaxis=axis("hours", range=[0, reach]),
        yaxis=axis("share of jobs", type="log", tickformat="~%", dtick=1),
    )


def _classes(values: np.ndarray, edges: dict[str, float], rest: str) -> pd.Categorical:
    return pd.cut(values, [-np.inf, *edges.values(), np.inf], labels=[*edges, rest])


def _add_classes(page: Page, replay: PoolReplay, by: str, classes: pd.Categorical) -> None:
    groups = replay.waits.drop(columns="fcfs").groupby(classes, observed=True)
    hours = groups.mean() / 3600
    names = [f"{name}<br>{count:,} jobs" for name, count in groups.size().items()]
    bars = {"type": "bar", "x": names}
    page.chart(
        f"Who gains and who pays, by {by}",
        [
            {**bars, "y": hours[p], "name": TITLES[p], "marker": {"color": _COLOURS[p]}}
            for p in hours
        ],
        half=True,
        height=340,
        yaxis=axis("mean wait in hours"),
    )
