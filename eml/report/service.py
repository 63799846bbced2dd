"""The page of `eml queue`: real against generated service times."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from eml.learn.service.scoring import REAL
from eml.learn.service.summary import NAMES, readable, verdict
from eml.report.page import PALETTE, Figure, Page, axis

if TYPE_CHECKING:
    from eml.learn.service import ServiceModel
    from eml.learn.service.scoring import Scores

_MOST_BINS = 40
_COLOURS = dict(zip(NAMES, PALETTE, strict=False)) | {REAL: "#1d2630"}
_LOG = {"type": "log", "dtick": 1, "exponentformat": "power"}


def service_page(model: "ServiceModel", scores: "Scores", scored_on: str) -> str:
    page = Page(
        f"Seconds from {model.arrival} to {model.columns.departure}",
        f"Scored on {scores.rows:,} rows from {scored_on}. {verdict(scores)}",
    )
    own, plain = scores.table.loc[model.kind], scores.table.loc["resampling"]
    page.figures(
        Figure("Samples come from", NAMES[model.kind], f"learned from {model.rows:,} rows"),
        Figure("CRPS", f"{own['crps']:.4g} s", f"{plain['crps']:.4g} s for resampling"),
        Figure("KS distance", f"{own['ks']:.3f}", f"{plain['ks']:.3f} for resampling"),
        Figure("Times above their q90", f"{own['above_q90']:.1%}", "10% is right"),
    )
    page.notes(f"Training skipped {n:,} row(s): {cause}." for cause, n in model.skipped.items())
    if (scores.quantiles[REAL] > 0).any():
        _histogram(page, scores.quantiles, scores.rows)
        _tail(page, scores.quantiles, scores.rows)
    page.table(
        "Scores",
        readable(scores),
        "CRPS is the error of each arrival's own distribution, in seconds. KS and the quantiles "
        "compare all times together, so resampling does well on them without knowing anything.",
    )
    return page.html()


def _trace(name: str, x: Any, y: Any) -> dict[str, Any]:
    style = {"mode": "markers", "marker": {"size": 6}} if name == REAL else {"mode": "lines"}
    return {"x": x, "y": y, "name": NAMES[name], "line": {"color": _COLOURS[name]}} | style


def _histogram(page: Page, quantiles: pd.DataFrame, rows: int) -> None:
    """Shares too small for the real rows to show would be an artefact of interpolation."""
    positive, levels = quantiles[REAL][quantiles[REAL] > 0], quantiles.index.to_numpy()
    bins, least = int(np.clip(np.sqrt(rows), 5, _MOST_BINS)), max(levels[1] / 5, 0.5 / rows)
    edges = np.geomspace(0.99 * positive.min(), 1.01 * positive.max(), bins + 1)
    traces = []
    for name in quantiles.columns[::-1]:
        shares = np.diff(np.interp(edges, quantiles[name], levels))
        shown = np.where(shares >= least, shares, np.nan)
        traces.append(_trace(name, np.sqrt(edges[1:] * edges[:-1]), shown))
    page.chart(
        "Real and generated times",
        traces,
        "The share of times in each bin. Times of zero have no place on these axes.",
        half=True,
        height=400,
        xaxis=axis("seconds", **_LOG),
        yaxis=axis("share", **_LOG),
    )


def _tail(page: Page, quantiles: pd.DataFrame, rows: int) -> None:
    longer = 1 - quantiles.index.to_numpy()
    shares = np.geomspace(0.9, max(longer[-2], 1 / rows), min(rows, 60))
    places = np.unique(np.searchsorted(-longer, -shares))
    places = places[places < len(longer) - 1]
    page.chart(
        "The tail",
        [_trace(n, quantiles[n].iloc[places], longer[places]) for n in quantiles.columns[::-1]],
        "The share of times that are longer.",
        half=True,
        height=400,
        xaxis=axis("seconds", **_LOG),
        yaxis=axis("share", **_LOG),
    )
