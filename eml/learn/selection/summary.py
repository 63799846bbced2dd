"""A selection as lines of text, and as plain values."""

from typing import Any

from eml.learn.selection.methods import Selection
from eml.learn.summary import left_out_columns, skipped_rows

_PLAIN = (
    *("features", "pinned", "method", "target", "error", "error_of_all", "split", "rows"),
    *("evaluations", "threshold", "groups", "left_out", "skipped"),
)


def plain(selection: Selection) -> dict[str, Any]:
    tables = {"path": selection.path, "thresholds": selection.thresholds}
    return {name: getattr(selection, name) for name in _PLAIN} | {
        name: table.to_dict("records") for name, table in tables.items() if table is not None
    }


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
