"""y_g = the candidate of group g whose binary is set. Exactly one binary a group must be."""

import numpy as np

from eml.bounds.interval import Interval
from eml.encoders.forms import Forms
from eml.encoders.fragment import Builder
from eml.encoders.signal import ColumnSignal, measure, origin_of
from eml.predictors.arrays import Floats, Ints


def switch(
    builder: Builder,
    candidates: ColumnSignal,
    chosen: Ints,
    group: Ints,
    span: Interval,
    allowed: Floats,
) -> ColumnSignal:
    """`span` and `allowed` have one entry a group."""
    size = len(allowed)
    origin = origin_of(span) * builder.abilities.is_milp
    shared = ColumnSignal(
        candidates.forms - origin[group], _largest(candidates.error, group, size)[group]
    )
    measured = measure(builder, shared, span.shifted(-origin).at(group), allowed)
    reach = Interval(
        -_largest(-measured.span.lower, group, size), _largest(measured.span.upper, group, size)
    )
    output = builder.columns(
        "switched", reach, lambda at: np.bincount(group, at[chosen] * measured.at(at), size)
    )
    measured.equate(builder, "switch", Forms.of(output[group]), only_if=chosen)
    unit = _largest(measured.unit, group, size)
    return ColumnSignal(Forms.of(output) * unit + origin, _largest(measured.error, group, size))


def _largest(values: Floats, group: Ints, size: int) -> Floats:
    largest = np.full(size, -np.inf)
    np.maximum.at(largest, group, values)
    return largest
