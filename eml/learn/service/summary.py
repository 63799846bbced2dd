"""Which model of service times won, and by how much, in plain words."""

import pandas as pd

from eml.learn.forecasting.summary import left_out_columns, skipped_rows
from eml.learn.service.model import ServiceModel
from eml.learn.service.scoring import REAL, Scores

NAMES = {
    "gan": "GAN",
    "forest": "quantile forest",
    "lognormal": "log-normal",
    "resampling": "resampling",
    REAL: "real times",
}
_NO_GAIN = 0.01


def verdict(scores: Scores) -> str:
    crps = scores.table["crps"]
    best, gain = crps.index[0], 1 - crps.iloc[0] / crps["resampling"] if crps["resampling"] else 0
    if best == "resampling":
        return "Resampling wins: no other model has a lower CRPS."
    words = f"The {NAMES[best]} wins, with a CRPS {gain:.1%} below resampling's."
    if gain < _NO_GAIN:
        words += " That is next to nothing: what is known on arrival hardly tells the time."
    return words


def readable(scores: Scores) -> pd.DataFrame:
    """A row a model and one for the real times, under headings for people."""
    table = scores.table
    shown = pd.DataFrame({"CRPS": table["crps"], "KS": table["ks"].round(4)})
    shown = shown.reindex([*table.index, REAL]).join(scores.tails)
    for level in ("q90", "q99"):
        shown[f"% above own {level}"] = (100 * table[f"above_{level}"]).round(1)
    return shown.rename(NAMES).rename_axis("model").reset_index()


def comparison(scores: Scores) -> str:
    table = readable(scores).to_string(index=False, na_rep="", float_format="{:.5g}".format)
    return f"{table}\n{verdict(scores)}"


def summary(model: ServiceModel) -> str:
    labels = model.context.covariates.categories
    features = [name + " (category)" * (name in labels) for name in model.features]
    clock = ["the clock"] * model.context.history.daily
    lines = [
        f"Learned the seconds from {model.arrival} to {model.columns.departure} "
        f"from {model.rows:,} rows.",
        *skipped_rows(model.skipped, "  "),
        f"Inputs: {', '.join(['earlier arrivals', *clock, *features])}",
        *left_out_columns(model.left_out, "  "),
        "On the last 20% by time:",
        comparison(model.validation),
        f"Samples come from: {NAMES[model.kind]}.",
    ]
    return "\n".join(lines)
