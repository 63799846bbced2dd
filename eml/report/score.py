"""The page and the words of `eml score`."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from eml.files.outputs import csv_text, json_text
from eml.files.times import UNITS
from eml.report.page import ALERT, MUTED, PALETTE, Figure, Page, axis, number, short_label
from eml.scheduling.objectives import TERMS
from eml.scheduling.problem import terms_of
from eml.scheduling.scoring import PlanScore

_MOST_BARS, _MOST_BLAMED, _MOST_POINTS = 40, 10, 3000


def score_files(scored: PlanScore) -> dict[str, str]:
    """Their names differ from a schedule's, so that they can go in its folder."""
    return {
        "score.csv": csv_text(scored.table),
        "score.json": json_text(scored.summary()),
        "score.html": score_page(scored).html(),
    }


def verdict(scored: PlanScore) -> str:
    real, planned, expected = scored.real, scored.planned, scored.plan.expected
    words = f"{_name(scored)} {_amount(scored, real)}, planned {_amount(scored, planned)}"
    if planned:
        words += f" ({real / planned - 1:+.1%})"
    if expected is None:
        return words
    side = "inside" if scored.in_range else "above" if real > expected.high else "below"
    return f"{words}: {side} the 80% range of {number(expected.low)} to {number(expected.high)}"


def findings(scored: PlanScore) -> Iterator[str]:
    """What else there is to say, the most telling first."""
    if scored.observed is not None:
        yield f"As the log has the starts and ends: {_amount(scored, scored.observed)}"
    if scored.real_gain is not None and scored.plan.baseline is not None:
        yield f"Real gain {scored.real_gain:.1%} over {scored.plan.baseline[0]}"
    if scored.missed_deadlines:
        yield f"{scored.missed_deadlines:,} deadline(s) missed"
    yield f"The durations were off by {scored.error:.1%} of their time"
    for job in _blamed(scored).head(3).itertuples():
        yield (
            f"Job {job.job} took {number(job.real)}, planned {number(job.planned)}, which "
            f"{'added' if job.effect > 0 else 'saved'} {_amount(scored, abs(job.effect))}"
        )


def score_page(scored: PlanScore) -> Page:
    page = Page(f"How the plan of {len(scored.table):,} jobs held", f"{verdict(scored)}.")
    page.figures(*_headlines(scored))
    page.notes(scored.notes)
    _add_times(page, scored)
    _add_effects(page, scored)
    _add_durations(page, scored)
    if len(groups := scored.by_decision):
        groups = groups.assign(**{"over plan %": 100 * (groups["real"] / groups["planned"] - 1)})
        worst = np.argsort(-(groups["real"] - groups["planned"]).abs())
        page.table("By machine and choice", groups.iloc[worst].round({"over plan %": 1}), limit=30)
    table = scored.table.iloc[np.argsort(-scored.table["effect"].abs().fillna(0), kind="stable")]
    table = table.dropna(axis=1, how="all").rename(columns=lambda name: name.replace("_", " "))
    page.table("Jobs", table, "Low and high bound a duration's 80% range. All are in score.csv.")
    return page


def _name(scored: PlanScore) -> str:
    minimised = scored.plan.minimised
    return TERMS[minimised].label if minimised in TERMS else minimised.capitalize()


def _amount(scored: PlanScore, value: float) -> str:
    is_time = terms_of(scored.plan.minimised).keys().isdisjoint({"late", "cost"})
    return f"{number(value)} {scored.plan.unit or ''}".strip() if is_time else number(value)


def _unit(scored: PlanScore) -> str:
    return UNITS.get(scored.plan.unit or "", "time units")


def _blamed(scored: PlanScore) -> pd.DataFrame:
    table = scored.table[scored.table["effect"].abs() > 0]
    return table.iloc[np.argsort(-table["effect"].abs(), kind="stable")]


def _headlines(scored: PlanScore) -> Iterator[Figure]:
    expected, baseline = scored.plan.expected, scored.plan.baseline
    spread = f"80% range {number(expected.low)} to {number(expected.high)}" if expected else ""
    yield Figure("Planned", _amount(scored, scored.planned), spread)
    yield Figure("Real", _amount(scored, scored.real), "the plan's order, on the real durations")
    if scored.observed is not None:
        yield Figure("Observed", _amount(scored, scored.observed), "by the log's starts and ends")
    if scored.real_gain is not None and baseline is not None:
        yield Figure("Real gain", f"{scored.real_gain:.1%}", f"over {baseline[0]}")
    if dated := np.isfinite(scored.plan.order.deadline).sum():
        yield Figure("Deadlines missed", f"{scored.missed_deadlines:,} of {dated:,}")
    ranged = scored.table.dropna(subset=["real", "low"])
    inside = ranged["real"].between(ranged["low"], ranged["high"]).mean()
    note = f"{inside:.0%} lay in their 80% range" if len(ranged) else ""
    yield Figure("Error of the durations", f"{scored.error:.1%}", note)


def _add_times(page: Page, scored: PlanScore) -> None:
    table = scored.table
    by_effect = np.lexsort((-table["end"], -table["effect"].abs().fillna(0)))
    shown = table.iloc[by_effect[:_MOST_BARS]].sort_values("planned_start", kind="stable")
    rows, overran = np.arange(len(shown)), shown["real"] > shown["high"].fillna(shown["planned"])
    above = "above its range" if table["high"].notna().any() else "longer than planned"

    def bars(
        name: str, colour: str, prefix: str, kept: pd.Series, shift: float
    ) -> dict[str, object]:
        start, end = shown[f"{prefix}start"][kept], shown[f"{prefix}end"][kept]
        return {
            "type": "bar",
            "orientation": "h",
            "name": name,
            "y": rows[kept] + shift,
            "base": start,
            "x": end - start,
            "width": 0.38,
            "marker": {"color": colour},
            "hovertemplate": "%{base:,.5~r} to %{x:,.5~r}",
        }

    page.chart(
        "Planned and real times",
        [
            bars("planned", MUTED, "planned_", overran | True, -0.2),
            bars("real", PALETTE[0], "", ~overran, 0.2),
            bars(f"real, {above}", ALERT, "", overran, 0.2),
        ],
        "The plan's order is kept, so a job that overruns delays those that wait for it."
        + f" These are the {_MOST_BARS} jobs that mattered most." * (len(table) > _MOST_BARS),
        height=110 + 20 * len(shown),
        barmode="overlay",
        xaxis=axis(_unit(scored)),
        yaxis={
            "tickvals": rows,
            "ticktext": list(map(short_label, shown["job"])),
            "autorange": "reversed",
            "showgrid": False,
        },
    )


def _add_effects(page: Page, scored: PlanScore) -> None:
    title, blamed = "Where it went wrong", _blamed(scored).head(_MOST_BLAMED)
    if blamed.empty:
        page.text(title, "No one job's error changed the objective.", half=True)
        return
    rows = np.arange(len(blamed))
    bars = {
        "type": "bar",
        "orientation": "h",
        "y": rows,
        "x": blamed["effect"],
        "marker": {"color": np.where(blamed["effect"] > 0, ALERT, PALETTE[2])},
        "hovertemplate": "%{x:+,.4~r}<extra></extra>",
    }
    names = list(map(short_label, blamed["job"]))
    page.chart(
        title,
        [bars],
        "What each job's error added: the mean of its effect alone and beside all the others.",
        half=True,
        xaxis=axis(f"added to the {_name(scored).lower()}"),
        yaxis={"tickvals": rows, "ticktext": names, "autorange": "reversed", "showgrid": False},
    )


def _add_durations(page: Page, scored: PlanScore) -> None:
    ran = scored.table.dropna(subset="real")
    ran = ran.iloc[:: -(-len(ran) // _MOST_POINTS)]
    both = ran[["planned", "real"]].to_numpy()
    ends = [both.min(), both.max()]
    scale = {"type": "log"} if 0 < 20 * ends[0] < ends[1] else {}
    points = {
        "x": ran["planned"],
        "y": ran["real"],
        "text": list(map(short_label, ran["job"])),
        "mode": "markers",
        "marker": {"color": PALETTE[0], "size": 6, "opacity": 0.7},
        "hovertemplate": "%{text}<br>planned %{x:.4~s}<br>real %{y:.4~s}<extra></extra>",
    }
    page.chart(
        "Real against planned durations",
        [{"x": ends, "y": ends, "mode": "lines", "line": {"color": MUTED, "width": 1}}, points],
        "A job above the line took longer than planned.",
        half=True,
        showlegend=False,
        xaxis=axis(f"planned, in {_unit(scored)}", **scale),
        yaxis=axis(f"real, in {_unit(scored)}", **scale),
    )
