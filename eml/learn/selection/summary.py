"""A selection as lines of text, and as plain values."""

from typing import Any

from eml.learn.forecasting.summary import left_out_columns, skipped_rows
from eml.learn.selection.methods import Selection

_TABLES = ("path", "thresholds")


def plain(selection: Selection) -> dict[str, Any]:
    """All but the matrix of correlations, for which its groups stand."""
    values: dict[str, Any] = vars(selection) | {"groups": selection.groups}
    del values["correlations"]
    for name in _TABLES:
        if (table := values.pop(name)) is not None:
            values[name] = table.to_dict("records")
    return values


def summary(selection: Selection) -> str:
    kept, offered = len(selection.features), len(selection.correlations)
    lines = [
        f"Kept {kept} of {offered} features for {selection.target}, from {selection.rows:,} rows:",
        *(f"  {name}{' (pinned)' * (name in selection.pinned)}" for name in selection.features),
        f"RMSE {selection.error:.4g}, against {selection.error_of_all:.4g} with all {offered}. "
        f"Held out: {selection.split}.",
        f"The {selection.method} method tried {selection.evaluations:,} subsets on those same "
        "rows, so expect a little more error on new ones.",
        *skipped_rows(selection.skipped),
        *left_out_columns(selection.left_out),
    ]
    return "\n".join(lines)
