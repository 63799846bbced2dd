"""Tables and a performance plot from timed runs."""

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from benchmarks.harness import GAP

HARD_SECONDS = 1.0  # the headline ratio counts instances that take the peer this long


def times(runs: pd.DataFrame) -> pd.DataFrame:
    """Seconds to a proven optimum: a row an instance, a column a solver."""
    shown = runs["seconds"].map("{:.3g}".format)
    shown = shown.where(runs["proven"], "> " + shown).mask(runs["refused"], "refused")
    wide = runs.assign(shown=shown).pivot(index="instance", columns="solver", values="shown")
    return wide.loc[runs["instance"].unique(), runs["solver"].unique()].reset_index()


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
    return pd.DataFrame(rows)


def disagreements(runs: pd.DataFrame) -> pd.DataFrame:
    """Proven optima that differ from the first solver's by more than the two gaps."""
    pairs = _pairs(runs)
    apart = (pairs["value"] - pairs["value_own"]).abs() > 2 * GAP * pairs["value_own"].abs() + 1e-6
    columns = ["instance", "solver", "value", "value_own"]
    return pairs.loc[pairs["proven"] & pairs["proven_own"] & apart, columns]


def markdown(table: pd.DataFrame) -> str:
    rows = [table.columns, ["---"] * table.shape[1], *table.to_numpy()]
    return "".join("| " + " | ".join(map(str, row)) + " |\n" for row in rows)


def performance_plot(runs: pd.DataFrame, title: str) -> str:
    """An offline page with the number of instances that each solver proves within a time."""
    figure = go.Figure()
    for solver, own in runs.groupby("solver", sort=False):
        seconds = np.sort(own.loc[own["proven"], "seconds"])
        x = [runs["seconds"].min(), *seconds, runs["seconds"].max()]
        y = [*range(len(seconds) + 1), len(seconds)]
        figure.add_scatter(x=x, y=y, name=solver, mode="lines", line_shape="hv")
    figure.update_layout(title=title, template="simple_white")
    figure.update_xaxes(type="log", dtick=1, title="seconds, reading and building included")
    figure.update_yaxes(title=f"instances proven, of {runs['instance'].nunique()}")
    return figure.to_html(include_plotlyjs=True)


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
        "ratio": f"{sign}{np.exp(np.log(ratio).mean()):.1f}×",
        "worst": f"{ratio.min():.1f}×",
        "peer open": peer_open,
        "own open": own_open,
        "both open": both_open,
    }
