"""The page for a replay, and the files that the command writes."""

import pandas as pd

from eml.files.outputs import csv_text, json_text
from eml.report.page import MUTED, PALETTE, Figure, Page, axis
from eml.scheduling.uncertain.policies import ROBUST
from eml.scheduling.uncertain.replay import Replay

_MEANINGS = {
    "first-come": "a free machine takes the oldest waiting job",
    "shortest-requested": "a free machine takes the least requested time",
    "shortest-forecast": "a free machine takes the least forecast",
    "point": "planned for the forecasts",
    "pad-absolute": "planned for forecast + λ·IQ",
    "pad-exponential": "planned for forecast + IQ^λ",
    "pad-relative": "planned for forecast + λ·IQ/forecast",
    "balance": "planned with IQ spread evenly over machines",
    "scenarios": "planned for the mean over sampled durations",
    "cvar": "planned for the worst 10% of the samples",
}


def replay_files(replay: Replay) -> dict[str, str]:
    return {
        "summary.json": json_text(replay.summary()),
        "windows.csv": csv_text(replay.flows),
        "report.html": replay_page(replay).html(),
    }


def readable(replay: Replay) -> pd.DataFrame:
    """The table of policies as text, the best first."""
    table = replay.table.sort_values("mean", kind="stable")
    rows = [
        {
            "Policy": row["policy"],
            "λ": "" if pd.isna(row["strength"]) else f"{row['strength']:g}",
            "Mean regret": f"{row['mean']:.1%} ({row['ci_low']:.1%} to {row['ci_high']:.1%})",
            "Median": f"{row['median']:.1%}",
            "Quartiles": f"{row['q25']:.1%} to {row['q75']:.1%}",
            "Gain over point": "" if row["policy"] == "point" else gain_text(row),
        }
        for _, row in table.iterrows()
    ]
    return pd.DataFrame(rows)


def gain_text(row: pd.Series) -> str:
    if pd.isna(row["gain"]):
        return ""
    return f"{row['gain']:+z.0%} ({row['gain_ci_low']:+z.0%} to {row['gain_ci_high']:+z.0%})"


def replay_page(replay: Replay) -> Page:
    where = "its planned machine" if replay.execution == "pinned" else "the first free machine"
    page = Page(
        f"Replay of {len(replay.flows):,} windows on {replay.machines:,} machines",
        f"Each window of {replay.window} jobs was planned with what was known as it opened, then "
        f"run with the true durations, each job in its turn on {where}. Regret is the total flow "
        "time above that of an oracle that knew the durations.",
    )
    page.figures(*_headlines(replay))
    page.notes(replay.notes)
    table = replay.table.sort_values("mean", ascending=False, kind="stable")
    _add_means(page, table)
    _add_spreads(page, replay, table)
    shown = readable(replay)
    page.table(
        "Policies",
        shown.assign(Rule=shown["Policy"].map(_MEANINGS)),
        "Brackets hold 95% intervals, from resampling the windows. λ was tuned on earlier windows.",
    )
    _add_course(page, replay)
    return page


def _headlines(replay: Replay) -> list[Figure]:
    rows = replay.table.set_index("policy")
    gain, _, interval = gain_text(rows.iloc[rows.index.get_loc(ROBUST)]).partition(" ")
    return [
        Figure("Best here", replay.best, f"mean regret {rows['mean'][replay.best]:.1%}"),
        Figure("Robust default", f"{rows['mean'][ROBUST]:.1%}", f"mean regret of {ROBUST}"),
        Figure("Point forecast", f"{rows['mean']['point']:.1%}", "mean regret"),
        Figure("Regret saved", gain or "none", f"by the default {interval}"),
        Figure("Oracle's gap", f"{replay.oracle_gap:.2%}", "above its bound, on average"),
    ]


def _colour(policy: str) -> str:
    return {ROBUST: PALETTE[0], "point": PALETTE[1]}.get(policy, MUTED)


def _add_means(page: Page, table: pd.DataFrame) -> None:
    errors = {
        "array": table["ci_high"] - table["mean"],
        "arrayminus": table["mean"] - table["ci_low"],
        "thickness": 1,
    }
    bars = {"type": "bar", "orientation": "h", "x": table["mean"], "y": table["policy"]}
    page.chart(
        "Mean regret",
        [{**bars, "error_x": errors, "marker": {"color": table["policy"].map(_colour)}}],
        "With 95% intervals.",
        half=True,
        height=340,
        xaxis=axis("regret", tickformat=".1~%"),
    )


def _add_spreads(page: Page, replay: Replay, table: pd.DataFrame) -> None:
    style = {"type": "box", "boxpoints": False, "line": {"width": 1.2}}
    page.chart(
        "Regret from window to window",
        [
            {**style, "x": replay.regrets[name], "name": name, "marker": {"color": _colour(name)}}
            for name in table["policy"]
        ],
        "Quartiles and extremes. The axis is cut where few windows reach.",
        half=True,
        height=340,
        showlegend=False,
        xaxis=axis("regret", tickformat=".1~%", range=[0, 2.5 * table["q75"].max() or 0.01]),
    )


def _add_course(page: Page, replay: Replay) -> None:
    means, count = replay.regrets.expanding().mean(), list(range(1, len(replay.regrets) + 1))
    page.chart(
        "Mean regret as the log goes on",
        [
            {"x": count, "y": means[name], "name": name, "mode": "lines"}
            for name in (ROBUST, "point", "shortest-forecast", "first-come")
        ],
        height=260,
        xaxis=axis("windows so far"),
        yaxis=axis("regret", tickformat=".1~%", rangemode="tozero"),
    )
