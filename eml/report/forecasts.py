"""The page of `eml leaderboard`."""

from typing import TYPE_CHECKING

import pandas as pd

from eml.report.page import MUTED, Figure, Page, axis, label

if TYPE_CHECKING:
    from eml.learn.forecasting.comparison import Leaderboard

_SHOWN_FEATURES = 12
_HEADINGS = {
    "rows": "runs learned from",
    "mae": "MAE",
    "rmse": "RMSE",
    "mape": "MAPE %",
    "wmape": "WMAPE %",
    "r2": "R²",
    "pinball_25": "pinball q25",
    "pinball_50": "pinball q50",
    "pinball_75": "pinball q75",
    "median_wmape": "WMAPE of q50 %",
    "coverage": "inside quartiles %",
    "relative_width": "width over q50 %",
}


def leaderboard_page(board: "Leaderboard") -> str:
    lead = " ".join([f"Every score is on {board.split}, held out.", *board.notes])
    page = Page(f"Forecasts of {board.target}", lead)
    mean, quantile = board.means.iloc[0], board.quantiles.iloc[0]
    winner = ", ".join(part for part in mean[["model", "transform"]] if part not in ("", "none"))
    page.figures(
        Figure("Least WMAPE of a mean", f"{mean['wmape']:.1%}", winner),
        Figure("Least WMAPE of a median", f"{quantile['median_wmape']:.1%}", quantile["method"]),
        Figure("Runs inside its quartiles", f"{quantile['coverage']:.0%}", "50% is right"),
    )
    _calibration(page, board.calibration)
    _importance(page, board.importance.head(_SHOWN_FEATURES))
    page.table("Quantiles", readable(board.quantiles), "The width is q75 less q25, the IQ.")
    page.table(
        "Conditional mean",
        readable(board.means),
        "WMAPE is the total error over the total duration. A transform applies to the target, and "
        "for the elastic net, neighbours and SVR to the features too.",
    )
    page.table(
        "Models of the IQ", readable(board.iq), "Scored against the IQ of eml's quantile forest."
    )
    return page.html()


def readable(scores: pd.DataFrame) -> pd.DataFrame:
    """Scores under headings for people, with shares as percentages."""
    table = scores.rename(columns=_HEADINGS)
    percents = {name: (100 * table[name]).round(1) for name in table if name.endswith("%")}
    return table.assign(**percents).round({"R²": 3})


def _calibration(page: Page, shares: pd.DataFrame) -> None:
    line = {"color": MUTED, "dash": "dot"}
    ideal = {"x": [0, 1], "y": [0, 1], "mode": "lines", "line": line, "showlegend": False}
    curves = [
        {"x": shares["level"], "y": shares[name], "name": name} for name in shares.columns[1:]
    ]
    page.chart(
        "Calibration",
        [*curves, ideal],
        "On the dotted line, a quantile holds as often as it says.",
        height=380,
        half=True,
        xaxis=axis("level of the quantile", tickformat=".0%"),
        yaxis=axis("runs that end within it", tickformat=".0%"),
    )


def _importance(page: Page, shares: pd.DataFrame) -> None:
    names = list(map(label, shares["feature"]))
    remembers = bool(shares["feature"].str.startswith("history.").any())
    measures = {"duration": "duration", "iq": "IQ", "relative_iq": "relative IQ"}
    page.chart(
        "What explains the duration, and what the spread",
        [
            {"type": "bar", "orientation": "h", "y": names, "x": shares[column], "name": name}
            for column, name in measures.items()
        ],
        "Each feature's share in how far a forecast moves when one feature is shuffled."
        + " Those named history come from the user's earlier jobs." * remembers,
        height=380,
        half=True,
        xaxis={"tickformat": ".0%"},
        yaxis={"autorange": "reversed", "type": "category"},
    )
