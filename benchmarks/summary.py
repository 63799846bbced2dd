"""Tables and a performance plot from timed runs."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from benchmarks.harness import GAP, Instance

HARD_SECONDS = 1.0  # the headline ratio counts instances that take the peer this long
_TICKS = [first * 10.0**power for power in range(-4, 5) for first in (1, 3)]
_DASHES = "solid", "dash", "dashdot", "dot", "longdash"
_RATIOS = "Peer's time over the first solver's"
_KEYS = {
    _RATIOS: "`ratio` is the geometric mean, and above 1 the first solver is faster; `worst` is "
    "the least. A run that is open at its limit counts at that limit, so `>` marks a lower bound. "
    "Instances that both leave open are not in the mean.\n\n"
}


def tables(runs: pd.DataFrame, instances: Sequence[Instance], success: str = "proven") -> str:
    """Every table that has something to say, as Markdown."""
    published = pd.DataFrame([one.published for one in instances], [one.name for one in instances])
    published = published.add_suffix(" (published)")
    shown = published.map(lambda s: "" if np.isnan(s) else "open" if np.isinf(s) else f"{s:.5g}")
    found = {
        "Wrong answers": runs.loc[runs["wrong"], ["instance", "solver", "note"]],
        "Optima that disagree": disagreements(runs),
        f"Instances {success}": counts(runs, published),
        _RATIOS: ratios(runs),
        "Mean excess over the best known value, %": excess(runs, "group"),
        "Excess over the best known value, %": excess(runs, "instance"),
        f"Seconds until {success}": times(runs).join(shown, on="instance"),
        "Peak memory, MB": _wide(runs, "group", "megabytes", "max").astype("Int64").reset_index(),
        "Refused": runs[runs["refused"]].value_counts(["solver", "note"]).reset_index(),
    }
    return "\n".join(
        f"## {title}\n\n{_KEYS.get(title, '')}{markdown(one)}"
        for title, one in found.items()
        if len(one)
    )


def times(runs: pd.DataFrame) -> pd.DataFrame:
    """Seconds to a proof: a row an instance, a column a solver."""
    shown = runs["seconds"].map("{:.3g}".format)
    shown = shown.where(runs["proven"], "> " + shown).mask(runs["refused"], "refused")
    return _wide(runs.assign(shown=shown), "instance", "shown", "first").reset_index()


def counts(runs: pd.DataFrame, published: pd.DataFrame) -> pd.DataFrame:
    """By group. The published runs had their own limits and hardware."""
    group = runs.groupby("instance", sort=False)["group"].first()
    theirs = np.isfinite(published).where(published.notna()).astype(float)
    table = pd.concat(
        [
            group.value_counts(sort=False).rename("instances"),
            _wide(runs, "group", "proven", "sum"),
            theirs.groupby(group).sum(min_count=1),
        ],
        axis=1,
    )
    if len(table) > 1:
        table.loc["all"] = table.sum()
    return table.astype("Int64").rename_axis("group").reset_index()


def excess(runs: pd.DataFrame, by: str) -> pd.DataFrame:
    """A mean is blank unless the solver has a value for each of the instances."""
    known = _with_excess(runs)
    if known.empty:
        return known
    table = _wide(known, by, "excess", lambda column: column.mean(skipna=False))
    own = known[known["solver"] == known["solver"].iloc[0]]
    table[f"bound of {table.columns[0]}"] = own.groupby(by)["bound_excess"].mean()
    return (table.round(2) + 0.0).reset_index()


def ratios(runs: pd.DataFrame) -> pd.DataFrame:
    """Each peer's time over the first solver's, as geometric means.

    An unproven run counts at its time limit, so a mean with open peer runs is a lower bound.
    Instances that neither proves are counted apart.
    """
    rows = []
    for peer, pairs in _with_fastest(_pairs(runs)).groupby("solver", sort=False):
        subsets = {"all": pairs, "peer ≥ 1 s": pairs[pairs["seconds"] >= HARD_SECONDS]}
        if pairs["group"].nunique() > 1:
            subsets |= dict(list(pairs.groupby("group", sort=False)))
        rows += [
            {"peer": peer, "on": on} | _ratio(part) for on, part in subsets.items() if len(part)
        ]
    return pd.DataFrame([row for row in rows if row["instances"] or row["on"] == "all"])


def disagreements(runs: pd.DataFrame) -> pd.DataFrame:
    """Proven optima that differ from the first solver's by more than the two gaps."""
    pairs = _pairs(runs)
    apart = (pairs["value"] - pairs["value_own"]).abs() > 2 * GAP * pairs["value_own"].abs() + 1e-6
    columns = ["instance", "solver", "value", "value_own"]
    return pairs.loc[pairs["proven"] & pairs["proven_own"] & apart, columns]


def markdown(table: pd.DataFrame) -> str:
    rows = [table.columns, ["---"] * table.shape[1], *table.to_numpy()]
    return "".join("| " + " | ".join(map(_cell, row)) + " |\n" for row in rows)


def performance_plot(runs: pd.DataFrame, name: str, setting: str, success: str) -> str:
    """An offline page: instances proven within a time, and within an excess over the best known."""
    total = runs["instance"].nunique()
    figure = _figure(f"{name}: instances {success} within a given time", setting, total)
    for solver, own in runs.groupby("solver", sort=False):
        seconds = np.sort(own.loc[own["proven"], "seconds"])
        x = [runs["seconds"].min() / 1.5, *seconds, runs["seconds"].max()]
        y = [*range(len(seconds) + 1), len(seconds)]
        refused = f", {own['refused'].sum()} refused" * bool(own["refused"].any())
        _add_steps(figure, x, y, f"{solver}: {len(seconds)} of {total}{refused}")
    label = "seconds for one instance, reading and building included (log scale)"
    figure.update_xaxes(
        type="log", tickvals=_TICKS, ticktext=[f"{t:g}" for t in _TICKS], title=label
    )
    figure.update_xaxes(range=np.log10([runs["seconds"].min() / 1.5, runs["seconds"].max() * 1.1]))
    figures = [figure]
    if len(known := _with_excess(runs)):
        title = f"{name}: instances within a given excess over the best known value"
        figures.append(_figure(title, setting, known["instance"].nunique()))
        for solver, own in known.groupby("solver", sort=False):
            x = [*np.sort(own["excess"].dropna()), known["excess"].max()]
            _add_steps(figures[1], x, [*range(1, len(x)), len(x) - 1], str(solver))
        figures[1].update_xaxes(title="excess, %")
    config = {"displaylogo": False, "modeBarButtons": [["zoom2d", "resetScale2d", "toImage"]]}
    parts = [
        one.to_html(config, full_html=False, include_plotlyjs=one is figure, default_height=480)
        for one in figures
    ]
    return f'<!doctype html><meta charset="utf-8"><title>{name}</title>{"".join(parts)}'


def _figure(title: str, setting: str, total: int) -> go.Figure:
    hint = f"<sub>Higher and further left is better. {setting}</sub>"
    layout = {"title": f"{title}<br>{hint}", "template": "simple_white", "showlegend": True}
    figure = go.Figure(layout=layout)
    figure.add_hline(
        total, line_dash="dot", line_width=1, opacity=0.6, annotation_text=f"all {total}"
    )
    figure.update_xaxes(showgrid=True)
    step = 1 if total < 10 else None  # counts are whole
    return figure.update_yaxes(title="instances", range=[-0.02 * total, 1.08 * total], dtick=step)


def _add_steps(figure: go.Figure, x: Sequence[float], y: Sequence[int], name: str) -> None:
    """Each line has its own dash, so that it shows where another lies on it."""
    dash = _DASHES[len(figure.data) % len(_DASHES)]
    figure.add_scatter(x=x, y=y, name=name, mode="lines", line_shape="hv", line_dash=dash)


def _cell(value: object) -> str:
    return "" if pd.isna(value) else " ".join(str(value).replace("|", r"\|").split())


def _wide(runs: pd.DataFrame, by: str, column: str, how: object) -> pd.DataFrame:
    """A column a solver, with rows and columns in the order of the runs."""
    wide = runs.groupby([by, "solver"])[column].agg(how).unstack()
    return wide.loc[runs[by].unique(), runs["solver"].unique()]


def _with_excess(runs: pd.DataFrame) -> pd.DataFrame:
    known = runs[runs["best_known"].abs() > 0]
    best = known["best_known"]
    return known.assign(
        excess=100 * (known["value"] - best) / best.abs(),
        bound_excess=100 * (known["bound"] - best) / best.abs(),
    )


def _pairs(runs: pd.DataFrame) -> pd.DataFrame:
    """Each peer's runs beside the first solver's, where the peer took the instance."""
    is_own = runs["solver"] == runs["solver"].iloc[0]
    peers = runs[~is_own & ~runs["refused"]]
    return peers.merge(runs[is_own & ~runs["refused"]], on="instance", suffixes=("", "_own"))


def _with_fastest(pairs: pd.DataFrame) -> pd.DataFrame:
    """Where several peers ran, one more that stands for the best of them on each instance."""
    peers = pairs[~pairs["solver"].str.startswith("eml")]
    if peers["solver"].nunique() < 2:
        return pairs
    in_order = peers.sort_values(["proven", "seconds"], ascending=[False, True])
    fastest = in_order.drop_duplicates("instance").sort_index()
    return pd.concat([pairs, fastest.assign(solver="the fastest peer")])


def _ratio(pairs: pd.DataFrame) -> dict[str, object]:
    decided = pairs["proven"] | pairs["proven_own"]
    both_open, pairs = (~decided).sum(), pairs[decided]
    ratio = pairs["seconds"] / pairs["seconds_own"]
    peer_open, own_open = (~pairs["proven"]).sum(), (~pairs["proven_own"]).sum()
    sign = "> " if peer_open and not own_open else ""
    return {
        "instances": len(pairs),
        "ratio": f"{sign}{np.exp(np.log(ratio).mean()):.1f}×" if len(pairs) else "",
        "worst": f"{ratio.min():.1f}×" if len(pairs) else "",
        "peer open": peer_open,
        "own open": own_open,
        "both open": both_open,
    }
