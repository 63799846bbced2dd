"""Run a fitted transformer on values of eml's choosing."""

from collections.abc import Sequence
from typing import Any

from eml.predictors.arrays import Floats
from eml.readers.columns import Frame, Opaque
from eml.readers.signals import Signal
from eml.readers.tabular import rows_of


def as_fitted(step: Any, rows: Any) -> Any:
    """A copy of an array, with the column names that a step was fitted on."""
    if (names := getattr(step, "feature_names_in_", None)) is None:
        return rows.copy()
    import pandas as pd

    return pd.DataFrame(rows.copy(), columns=names)


def transform_array(step: Any, rows: Any) -> Floats:
    return rows_of(step.transform(as_fitted(step, rows)), len(rows))


def opaque(step: Any, frame: Frame, needs: Sequence[frozenset[int]]) -> Signal:
    """A step's outputs as further inputs, each computed by the prelude from those it `needs`."""
    return Opaque(
        len(needs),
        name=type(step).__name__,
        needs=needs,
        compute=lambda table: step.transform(frame.compute(table)),
    ).output()
