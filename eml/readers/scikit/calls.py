"""Run a fitted transformer on values of eml's choosing."""

from typing import Any

from eml.predictors.arrays import Floats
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


def opaque(step: Any, frame: Frame, width: int, per_column: bool = False) -> Signal:
    """A step's outputs as further inputs, which the prelude will compute."""
    needs = [column.needs for column in frame.columns] if per_column else [frame.needs()] * width
    return Opaque(
        width,
        name=type(step).__name__,
        needs=needs,
        compute=lambda table: step.transform(frame.compute(table)),
    ).output()
