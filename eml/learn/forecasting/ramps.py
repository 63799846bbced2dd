"""An amount to add to a forecast's logarithm as one input passes the largest that a log held."""

from typing import NamedTuple

from eml.predictors.arrays import Floats, Ints


class Ramps(NamedTuple):
    """A curve for each of some labels, after a first one for all other jobs."""

    label: int | None  # the category that picks the curve
    codes: Floats  # of the labels with a curve of their own, ascending
    columns: Ints  # each curve's size
    sizes: Floats  # (curves, points), from the largest in the log
    rises: Floats  # (curves, points), to add at those sizes
