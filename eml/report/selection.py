"""The page of `eml select`."""

from itertools import pairwise
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from eml.learn.forecasting.summary import left_out_columns, skipped_rows
from eml.report.page import ALERT, MUTED, PALETTE, Figure, Page, axis, label

if TYPE_CHECKING:
    from eml.learn.selection import Selection

_MOST_IN_HEATMAP = 200
_MOST_NAMED = 30
_MOST_LISTED = 5


def selection_page(selection: "Selection") -> str:
    page = Page(
        f"Features for {selection.target}",
        f"{selection.rows:,} rows. Held out: {selection.split}. The same rows steered the search, "
        "so expect a little more error on new ones.",
    )
    offered = len(selection.correlations)
    page.figures(
        Figure("Features kept", len(selection.features), f"of {offered}"),
        Figure("Error", f"{selection.error:.4g}", f"{selection.error_of_all:.4g} with all"),
        Figure("Subsets tried", selection.evaluations, f"by the {selection.method} method"),
        Figure("Correlation groups", len(selection.groups), f"above {selection.threshold:g}"),
    )
    _errors(page, selection)
    page.table("Kept", _kept(selection), half=True)
    if len(selection.groups) < offered:
        _groups(page, selection)
        _members(page, selection)
    if selection.thresholds is not None and selection.thresholds["groups"].nunique() > 1:
        _thresholds(page, selection.thresholds)
    if lines := [*skipped_rows(selection.skipped), *left_out_columns(selection.left_out)]:
        page.text("Not used", *lines)
    return page.html()


def _errors(page: Page, selection: "Selection") -> None:
    path = selection.path
    before: list[list[str]] = [[], *path["features"]]
    gained = [
        "<br>".join([f"+ {label(name)}" for name in names if name not in earlier][:8])
        for names, earlier in zip(path["features"], before, strict=False)
    ]
    is_wide = path["size"].max() > _MOST_NAMED
    scale = {"type": "log", "dtick": np.log10(2)} if is_wide else {"rangemode": "tozero"}
    kept = {"x": [len(selection.features)], "y": [selection.error], "mode": "markers"}
    page.chart(
        "Error against the number of features",
        [
            {"x": path["size"], "y": path["error"], "text": gained, "mode": "lines+markers"}
            | {"name": "subsets on the way"},
            kept | {"name": "kept", "marker": {"size": 12, "color": ALERT}},
        ],
        "Point at a subset to see what it has beyond the next smaller one.",
        half=True,
        height=340,
        xaxis=axis("features", **scale),
        yaxis=axis("held-out error"),
    )


def _kept(selection: "Selection") -> pd.DataFrame:
    sizes = {name: len(group) for group in selection.groups for name in group}
    table = pd.DataFrame({"feature": selection.features})
    table["size of its group"] = table["feature"].map(sizes)
    if selection.pinned:
        table["pinned"] = np.where(table["feature"].isin(selection.pinned), "yes", "")
    return table


def _groups(page: Page, selection: "Selection") -> None:
    order = [name for group in selection.groups for name in group][:_MOST_IN_HEATMAP]
    strength = selection.correlations.loc[order, order].abs().round(2).to_numpy()
    ends = np.cumsum([0, *map(len, selection.groups)]) - 0.5
    outline = {"type": "rect", "line": {"color": PALETTE[1], "width": 2}}
    names = list(map(label, order))
    heatmap = {"type": "heatmap", "z": strength, "x": names, "y": names, "zmin": 0, "zmax": 1}
    page.chart(
        "Correlation groups",
        [heatmap | {"colorscale": [[0, "#ffffff"], [1, PALETTE[0]]]}],
        f"Absolute correlations. A chain of them above {selection.threshold:g} makes a box.",
        half=True,
        height=440,
        shapes=[
            outline | {"x0": start, "y0": start, "x1": end, "y1": end}
            for start, end in pairwise(ends)
            if start + 1 < end < len(order)
        ],
        xaxis={"type": "category", "showticklabels": False, "ticks": "", "showgrid": False},
        yaxis={"type": "category", "showticklabels": len(order) <= _MOST_NAMED}
        | {"autorange": "reversed", "ticks": "", "showgrid": False},
    )


def _members(page: Page, selection: "Selection") -> None:
    groups = [group for group in selection.groups if len(group) > 1]
    lists = [", ".join(g[:_MOST_LISTED]) + ", …" * (len(g) > _MOST_LISTED) for g in groups]
    page.table(
        "Members",
        pd.DataFrame({"size": list(map(len, groups)), "features": lists}),
        f"{len(selection.groups) - len(groups)} feature(s) stand alone. selection.json lists all.",
        half=True,
    )


def _thresholds(page: Page, sweep: pd.DataFrame) -> None:
    line = {"x": sweep["threshold"], "mode": "lines+markers"}
    page.chart(
        "What the threshold costs",
        [line | {"y": sweep["error"]}],
        f"Grouping at each threshold, then keeping {sweep['size'].iloc[0]} features.",
        half=True,
        xaxis=axis("threshold"),
        yaxis=axis("held-out error"),
    )
    page.chart(
        "What the threshold saves",
        [
            line | {"y": sweep["evaluations"], "name": "subsets tried"},
            line | {"y": sweep["groups"], "name": "groups", "line": {"color": MUTED}},
        ],
        "At 1, each feature is a group of its own.",
        half=True,
        xaxis=axis("threshold"),
        yaxis=axis("count", rangemode="tozero"),
    )
