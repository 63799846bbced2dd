"""Pages for the loop: how active learning went, and accuracy against optimisation."""

from typing import Any

import pandas as pd

from eml.learn.active.loop import Decision
from eml.report.page import MUTED, PALETTE, Figure, Page, axis


def decision_page(
    decision: Decision, title: str, objective: str, naive: float | None = None
) -> Page:
    """The decision's true value, beside a naive policy's if given, and each round on the way."""
    ending = "model and simulator agreed" if decision.agreed else "the budget ended"
    page = Page(title, f"{len(decision.runs)} simulator runs, until {ending}.")
    figures = [
        Figure(objective, decision.value, "simulated"),
        Figure("Predicted", decision.predicted, "before that run"),
        Figure("Naive policy", naive, "simulated"),
    ]
    page.figures(*(figure for figure in figures if pd.notna(figure.value)))
    page.notes([] if decision.feasible else ["No run kept the limits. This one came closest."])
    rounds = decision.rounds.assign(round=decision.rounds.index + 1, naive=naive)
    traces = [
        _trace(rounds, "round", "predicted", PALETTE[1], "markers"),
        _trace(rounds, "round", "true", PALETTE[0], "markers"),
        _trace(rounds, "round", "best", PALETTE[0], "lines") | {"line": {"shape": "hv"}},
        *([] if naive is None else [_trace(rounds, "round", "naive", MUTED, "lines")]),
    ]
    caption = (
        "Each round's proposal, and the best run so far. "
        "A true value beyond the line of the best broke a limit."
    )
    page.chart("Rounds", traces, caption, xaxis=axis("round"), yaxis=axis(objective))
    for heading, values in ("Inputs", decision.inputs), ("Outputs", decision.outputs):
        table = pd.DataFrame({"name": list(values), "value": list(values.values())})
        page.table(f"{heading} of the best run", table, half=True)
    return page


def study_page(study: pd.DataFrame, title: str = "Accuracy against optimisation") -> Page:
    """Plots of what `eml.learn.accuracy_study` returns."""
    page, sizes = (
        Page(title, "A size is a number of hidden neurons; 0 is a linear model."),
        axis("model size", type="category"),
    )
    for heading, column, unit in (
        ("Prediction error", "error", "root mean square, held out"),
        ("Time to decide", "seconds", "seconds"),
    ):
        trace = _trace(study, "size", column, PALETTE[0])
        page.chart(heading, [trace], half=True, xaxis=sizes, yaxis=axis(unit, rangemode="tozero"))
    traces = [
        _trace(study, "size", "predicted", PALETTE[1]),
        _trace(study, "size", "true", PALETTE[0]),
    ]
    page.chart("Quality of the decision", traces, xaxis=sizes, yaxis=axis("objective"))
    page.table("Figures", study.replace({"feasible": {True: "yes", False: "no"}}))
    return page


def _trace(
    table: pd.DataFrame, x: str, y: str, colour: str, mode: str = "lines+markers"
) -> dict[str, Any]:
    return {"x": table[x], "y": table[y], "name": y, "mode": mode, "marker": {"color": colour}}
