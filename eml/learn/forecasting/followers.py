"""Columns of a log that others settle, and that would go stale if a solver changed those."""

from collections.abc import Sequence
from itertools import combinations

import numpy as np
import pandas as pd

_ROWS_EXAMINED = 20_000
_COLUMNS_PAIRED = 24  # products are sought among triples of columns


def find_followers(table: pd.DataFrame, names: Sequence[str]) -> dict[str, list[str]]:
    """Columns that others settle by a plain rule, each with those others.

    The rules: one value for each category; rising with one number; one number times a factor for
    each category; the product of two numbers. Any looser test finds accidents of a small log.
    """
    rows = table[list(names)].iloc[:: 1 + len(table) // _ROWS_EXAMINED].drop_duplicates()
    numeric = [n for n in names if rows[n].dtype.kind in "iuf"]
    labels = [n for n in names if n not in numeric and 3 * rows[n].nunique() <= len(table)]
    followers: dict[str, list[str]] = {}
    for source in labels:
        settled = rows.groupby(source, dropna=False).nunique(dropna=False).max() == 1
        for name in settled.index[settled]:
            earlier_twin = name in labels[: labels.index(source)] and (
                rows[name].nunique() == rows[source].nunique()
            )
            if source not in followers and not earlier_twin:
                followers.setdefault(name, [source])
    positive = [n for n in numeric if rows[n].between(0, np.inf, inclusive="neither").all()]
    counts = [name for name in positive if name not in followers][:_COLUMNS_PAIRED]
    # A count comes before what it is multiplied into: fewer values, then smaller ones.
    counts.sort(key=lambda name: (rows[name].nunique(), rows[name].max()))
    free_labels = [name for name in labels if name not in followers]
    for position, name in enumerate(counts):
        sources = [source for source in counts[:position] if source not in followers]
        if found := _multiplied_from(rows, name, sources, free_labels):
            followers[name] = found
    return followers


def _multiplied_from(
    rows: pd.DataFrame, name: str, sources: list[str], labels: list[str]
) -> list[str] | None:
    values = rows[name].to_numpy(float)
    for source in sources:
        ratio = values / rows[source].to_numpy(float)
        if rows[source].nunique() > 2 and (_is_constant(ratio) or _in_step(rows, source, name)):
            return [source]
        for label in labels:
            factor = pd.Series(ratio).groupby(rows[label].to_numpy(), dropna=False).transform("max")
            if _is_constant(ratio / factor.to_numpy()) and (
                len(rows[[source, label]].drop_duplicates()) >= 2 * rows[label].nunique()
            ):
                return [source, label]
    for first, second in combinations(sources, 2):
        if _is_constant(values / rows[first].to_numpy(float) / rows[second].to_numpy(float)):
            return [first, second]
    return None


def _is_constant(ratio: np.ndarray) -> bool:
    return bool(np.ptp(ratio) <= 1e-6 * ratio.max())


def _in_step(rows: pd.DataFrame, source: str, name: str) -> bool:
    """Whether two columns take a handful of values each, always together and in the same order."""
    if not 3 < rows[source].nunique() == rows[name].nunique() <= len(rows) / 2:
        return False
    return bool(rows[source].rank().equals(rows[name].rank()))
