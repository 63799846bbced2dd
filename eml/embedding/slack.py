"""What `eml.solve` needs to answer for a model that the default chords follow only coarsely."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from eml.bounds.interval import Interval
from eml.encoders.allowances import Accuracy, approximates
from eml.encoders.forms import Forms
from eml.encoders.fragment import Builder
from eml.encoders.signal import ColumnSignal
from eml.predictors import Argmax, Stage, Trees, WeightedMedian
from eml.predictors.arrays import Ints

# Shares of the outputs' spread up to which an error is like the margin at a split.
_FINE_IN_A_MILP, _FINE_ELSEWHERE = 5e-5, 1e-4


class Slack(NamedTuple):
    """In a MILP, each output that has an error gets that times a column, which is fixed at 0.

    From -1 to 1, these let the MILP hold every true point, unless it `drops_points`: a label or a
    split that follows the chords keeps their error clear of its boundary.
    """

    columns: Ints
    drops_points: bool
    share: float  # the error, or that clearance, as a share of the spread


def with_slack(
    builder: Builder, stages: Sequence[Stage], signal: ColumnSignal, accuracy: Accuracy
) -> tuple[ColumnSignal, Slack | None]:
    """None where the chords are fine. The accuracy is a default one, so it tells the spread."""
    abilities, spread = builder.abilities, accuracy.tolerance / accuracy.resolution
    fine = _FINE_IN_A_MILP if abilities.is_milp else _FINE_ELSEWHERE
    inexact = np.cumsum([approximates(stage, abilities.integer_only) for stage in stages]) > 0
    decides = [isinstance(stage, Argmax | Trees | WeightedMedian) for stage in stages]
    drops_points = accuracy.resolution > fine and bool(np.any(inexact[:-1] * decides[1:]))
    share = max(signal.error.max() / spread, drops_points * accuracy.resolution)
    if share <= fine:
        return signal, None
    moving = np.flatnonzero(signal.error * abilities.is_milp)
    zeros, (forms, error) = np.zeros(len(moving)), (signal.forms[moving], signal.error[moving])
    columns = builder.columns("chord_error", Interval(zeros, zeros), lambda _: zeros)
    moved = ColumnSignal(forms + Forms.of(columns) * error, error)
    return signal.replaced(moving, moved), Slack(columns, drops_points, share)
