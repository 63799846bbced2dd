"""The files of `eml dispatch`, with the chip as a heat map before and after."""

from typing import Any

import numpy as np
import pandas as pd

from eml.files.outputs import csv_text, json_text
from eml.predictors.arrays import Floats
from eml.report.page import MUTED, PALETTE, Figure, Page, axis, label, number
from eml.thermal import Dispatch, Layout

_HOT_TO_COOL = [[0, "#b2182b"], [0.35, "#ef8a62"], [0.7, "#fde8d5"], [1, "#92c5de"]]
_LABELLED_CORES = 150  # past this, a tile has no room for its number
_CORES_TO_INFER_FROM = 2000


def dispatch_files(result: Dispatch) -> dict[str, str | bytes]:
    return {
        "mapping.csv": csv_text(result.mapping),
        "summary.json": json_text(result.summary()),
        "report.html": dispatch_page(result).html(),
    }


def objective_name(result: Dispatch) -> str:
    if result.problem.objective == "worst":
        return "Worst efficiency"
    classified = all(model.classifies for model in result.problem.platform.models)
    return "Efficient cores" if classified else f"Cores at {result.problem.threshold:g} or more"


def dispatch_page(result: Dispatch) -> Page:
    problem, before, after = result.problem, result.cores_before, result.cores
    page = Page(
        "Thermal dispatch",
        f"{problem.n_real:,} jobs on {problem.n_cores:,} cores. "
        "Every efficiency is a prediction of the platform's models.",
    )
    bound = round(result.bound, 4) if np.isfinite(result.bound) else "none"
    page.figures(
        Figure(objective_name(result), round(result.objective, 4), "after dispatch"),
        Figure("Before", round(result.before, 4), result.start),
        Figure("Upper bound", bound, f"no mapping does better; gap {result.gap:.1%}"),
        Figure("Status", result.status, f"{result.seconds:.1f} s"),
    )
    classified = any(model.classifies for model in problem.platform.models)
    shown = "efficient" if classified else "efficiency"
    values = [table[shown].astype(float).where(table["jobs"] > 0) for table in (before, after)]
    span = (0.0, 1.0) if classified else (np.nanmin(values), np.nanmax(values))
    places = _places(problem.platform.layout)
    meaning = "1 is an efficient core." if classified else "Red cores lose the most to throttling."
    for title, table, value in zip(("Before", "After"), (before, after), values, strict=True):
        page.chart(
            title,
            [_heat_map(table, value.to_numpy(), places, span)],
            meaning,
            height=420,
            half=True,
            xaxis={"visible": False},
            yaxis={"visible": False, "autorange": "reversed"},
        )
    if not classified:
        _add_profile(page, values[0], values[1])
    ordered = after.sort_values(shown, kind="stable").dropna(axis=1, how="all")
    ordered["efficient"] = np.where(ordered["efficient"], "yes", "no")
    page.table("Cores after dispatch", ordered.round(4), "The weakest first.")
    return page


def _heat_map(
    cores: pd.DataFrame, values: Floats, places: Floats, span: tuple[float, float]
) -> dict[str, Any]:
    (xs, column), (ys, row) = (np.unique(along, return_inverse=True) for along in places.T)
    z, hover = np.full((len(ys), len(xs)), np.nan), np.full((len(ys), len(xs)), "", object)
    z[row, column] = values
    hover[row, column] = [
        f"core {label(core.core)}: {number(value)}<br>{core.jobs} jobs, "
        f"mean CPI {core.mean_cpi:.3g}, least {core.min_cpi:.3g}"
        for core, value in zip(cores.itertuples(), values, strict=True)
    ]
    return {
        "type": "heatmap",
        "z": z,
        "hovertext": hover,
        "hoverinfo": "text",
        "hoverongaps": False,
        "texttemplate": "%{z:.3f}" if len(cores) <= _LABELLED_CORES else "",
        "colorscale": _HOT_TO_COOL,
        "colorbar": {"thickness": 10, "outlinewidth": 0},
        **dict(zip(("zmin", "zmax"), span, strict=True)),
        **dict.fromkeys(("xgap", "ygap"), 2 if len(cores) <= _LABELLED_CORES else 1),
    }


def _add_profile(page: Page, before: pd.Series, after: pd.Series) -> None:
    traces = [
        {
            "x": np.arange(len(values)) + 1,
            "y": np.sort(values),
            "name": name,
            "line": {"color": colour},
        }
        for name, values, colour in (("before", before, MUTED), ("after", after, PALETTE[0]))
    ]
    page.chart(
        "Cores from worst to best", traces, xaxis=axis("rank"), yaxis=axis("predicted efficiency")
    )


def _places(layout: Layout) -> Floats:
    """The platform's own places, or rows of the width that puts neighbours closest together."""
    if layout.places is not None and len(np.unique(layout.places, axis=0)) == len(layout):
        return layout.places
    cores, links = np.arange(len(layout)), layout.adjacency.tocoo()
    square = int(np.ceil(np.sqrt(len(layout))))

    def in_rows(width: int) -> Floats:
        return np.column_stack(np.divmod(cores, width)[::-1]).astype(float)

    def stretch(width: int) -> tuple[float, int]:
        places = in_rows(width)
        return float(np.abs(places[links.row] - places[links.col]).sum()), abs(width - square)

    widths = (
        range(max(1, square // 4), 4 * square) if len(layout) <= _CORES_TO_INFER_FROM else [square]
    )
    return in_rows(min(widths, key=stretch))
