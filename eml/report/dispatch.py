"""The files of `eml dispatch`, with the chip as a heat map before and after."""

from typing import Any

import numpy as np
import pandas as pd

from eml.files.outputs import csv_text, json_text
from eml.predictors.arrays import Floats
from eml.report.page import ALERT, MUTED, PALETTE, Figure, Page, axis, label, number
from eml.thermal import Dispatch, Layout

_HOT_TO_COOL = [[0, "#b2182b"], [0.35, "#ef8a62"], [0.7, "#fde8d5"], [1, "#92c5de"]]
_LABELLED_CORES = 150  # past this, a tile has no room for its number
_NAMED_CORES = 64  # and past this, none for its name
_WIDTHS_TRIED = 8
_HEADERS = {"mean_cpi": "mean CPI", "min_cpi": "least CPI"}
_HEADERS |= {"neighbour_cpi": "neighbours' CPI", "other_cpi": "other cores' CPI"}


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
    problem = result.problem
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
    _add_heat_maps(page, result, shown)
    if not classified:
        _add_profile(page, result)
    cores = result.cores.sort_values(shown, kind="stable").dropna(axis=1, how="all").round(4)
    cores = cores.astype({"core": str}).replace({"efficient": {True: "yes", False: "no"}})
    headers = _HEADERS if classified else _HEADERS | {"efficient": f"reaches {problem.threshold:g}"}
    page.table("Cores after dispatch", cores.rename(columns=headers), "The weakest first.")
    return page


def _add_heat_maps(page: Page, result: Dispatch, shown: str) -> None:
    tables, places = (result.cores_before, result.cores), _places(result.problem.platform.layout)
    values = [table[shown].astype(float).where(table["jobs"] > 0) for table in tables]
    if shown == "efficient":
        span, caption = (0.0, 1.0), "An efficient core is 1, and any other 0."
    else:
        span = np.nanmin(values), np.nanmax(values)
        caption = "Each core's efficiency. Red cores lose the most to throttling."
    if result.problem.n_busy < result.problem.n_cores:
        caption += " Idle cores are blank."
    for title, table, value in zip(("Before", "After"), tables, values, strict=True):
        page.chart(
            title,
            [_heat_map(table, value.to_numpy(), places, span)],
            caption,
            height=420,
            half=True,
            xaxis={"visible": False},
            yaxis={"visible": False, "autorange": "reversed"},
        )


def _heat_map(
    cores: pd.DataFrame, values: Floats, places: Floats, span: tuple[float, float]
) -> dict[str, Any]:
    (xs, column), (ys, row) = (np.unique(along, return_inverse=True) for along in places.T)
    z = np.full((len(ys), len(xs)), np.nan)
    hover, tiles = np.full((2, *z.shape), "", object)
    z[row, column] = values
    named = len(cores) <= _NAMED_CORES
    tiles[row, column] = [
        "" if np.isnan(value) else f"{label(core)}<br>" * named + f"<b>{value:.3f}</b>"
        for core, value in zip(cores["core"], values, strict=True)
    ]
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
        **({"text": tiles, "texttemplate": "%{text}"} if len(cores) <= _LABELLED_CORES else {}),
        "colorscale": _HOT_TO_COOL,
        "colorbar": {"thickness": 10, "outlinewidth": 0},
        **dict(zip(("zmin", "zmax"), span, strict=True)),
        **dict.fromkeys(("xgap", "ygap"), 2 if len(cores) <= _LABELLED_CORES else 1),
    }


def _add_profile(page: Page, result: Dispatch) -> None:
    ranks = np.arange(len(result.cores)) + 1
    sides = ("before", result.cores_before, MUTED), ("after", result.cores, PALETTE[0])
    traces = [
        {"x": ranks, "y": np.sort(cores["efficiency"]), "name": name, "line": {"color": colour}}
        for name, cores, colour in sides
    ]
    if result.problem.objective == "count":
        ends = {"x": ranks[[0, -1]], "y": [result.problem.threshold] * 2, "mode": "lines"}
        traces.append(ends | {"name": "threshold", "line": {"color": ALERT, "dash": "dot"}})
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

    # In a grid, the core below is a row's width further down the list.
    steps = pd.Series(np.abs(links.row - links.col)).value_counts().index[:_WIDTHS_TRIED]
    return in_rows(min([square, *steps[steps > 1]], key=stretch))
