"""Run a fitted transformer on values of eml's choosing."""

from collections.abc import Callable
from typing import Any

import numpy as np

from eml.predictors.arrays import Floats, Ints
from eml.readers.columns import Frame, Opaque
from eml.readers.signals import Signal
from eml.readers.tabular import rows_of


def transform_array(step: Any, rows: Any) -> Floats:
    """A step's output for an array, with the column names that it was fitted on."""
    table = rows.copy()
    if (names := getattr(step, "feature_names_in_", None)) is not None:
        import pandas as pd

        table = pd.DataFrame(table, columns=names)
    return rows_of(step.transform(table), len(rows))


def by_column(step: Any, width: int) -> Callable[[Ints, Floats], Floats]:
    """A step that treats columns alone, applied to values that each stand in a given column."""

    def apply(columns: Ints, values: Floats) -> Floats:
        order = np.argsort(columns, kind="stable")
        rows = np.empty(len(columns), np.int64)
        rows[order] = np.arange(len(columns)) - np.searchsorted(columns[order], columns[order])
        table = np.ones((rows.max(initial=0) + 1, width))
        known = ~np.isnan(values)
        table[rows[known], columns[known]] = values[known]
        return np.where(known, transform_array(step, table)[rows, columns], np.nan)

    return apply


def opaque(step: Any, frame: Frame, width: int, per_column: bool = False) -> Signal:
    """A step's outputs as further inputs, which the prelude will compute."""
    needs = [column.needs for column in frame.columns] if per_column else [frame.needs()] * width
    return Opaque(
        width,
        name=type(step).__name__,
        needs=needs,
        compute=lambda table: step.transform(frame.compute(table)),
    ).output()
