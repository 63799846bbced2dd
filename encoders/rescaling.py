"""Whole-numbered outputs in the unit of an earlier model's, on which the user's rows rest."""

import numpy as np

from eml.bounds.interval import Interval
from eml.encoders.forms import Forms
from eml.encoders.fragment import Builder, PrecisionError
from eml.encoders.outputs import OutputColumns
from eml.encoders.signal import Measured, hold


def in_unit(builder: Builder, outputs: OutputColumns, unit: float, allowed: float) -> OutputColumns:
    """Both units are powers of two, so a finer one loses nothing."""
    columns, own, error = outputs
    error = error + (unit / 2 if unit > own else 0)
    if error.max() > allowed:
        raise PrecisionError(
            f"The outputs count in steps of {unit:g}, which is too coarse for the new model. Pass "
            f"tolerance={2 * unit:g} or more, or remove() the embedding and embed again."
        )
    span = Interval(builder.lower[columns] * own / unit, builder.upper[columns] * own / unit)
    forms, units = Forms.of(columns) * max(own / unit, 1), np.full(len(columns), unit)
    measured = Measured(forms, max(unit / own, 1), units, span, error)
    return OutputColumns(hold(builder, "rescaled_output", measured), unit, error)
