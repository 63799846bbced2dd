"""The columns that the user sees, and the tolerances that an objective made of them needs."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from eml.bounds.interval import Interval
from eml.encoders.forms import Forms
from eml.encoders.fragment import Builder
from eml.encoders.signal import (
    ColumnSignal,
    equation_scale,
    hold,
    measure,
    origin_of,
    power_below,
)
from eml.predictors import Affine, Argmax, OneHot, Stage, Trees
from eml.predictors.arrays import Floats, Ints

_CLEARANCE = 1e-4  # of an output's range, between it and its variable's bounds
_LEAST_CLEARANCE = 1e-5  # presolve fixes a variable whose bounds are within its tolerance
_NARROWEST = 2.0**-16  # the least range that an output's row is scaled to
_TINY = 2.0**-10
_RESOLUTION = 1e-4  # of an output's scale: what a solver must tell apart in an objective


class OutputColumns(NamedTuple):
    """Output i is unit times column columns[i], within error[i] of the model's prediction."""

    columns: Ints
    unit: float
    error: Floats


def output_columns(
    builder: Builder,
    stages: Sequence[Stage],
    signal: ColumnSignal,
    span: Interval,
    scales: Floats,
    allowed: float,
) -> OutputColumns:
    """`scales` are those of `output_scales`; `allowed` is the error that fixed point may add."""
    if builder.abilities.integer_only:
        measured = measure(builder, signal, span, np.array([allowed]))
        return OutputColumns(hold(builder, "output", measured), measured.unit[0], measured.error)
    builder.need(stepwise=any(isinstance(s, Trees) and s.slopes is None for s in stages))
    label = bool(stages) and isinstance(stages[-1], Argmax)
    # A bound within tolerance of the optimum would be a false vertex, with inexact binaries.
    clearance = _CLEARANCE * span.width
    if builder.abilities.is_milp:
        clearance = np.maximum(clearance, _LEAST_CLEARANCE * np.maximum(span.magnitude, 1))
    reach = span if label else span.widened(signal.error + clearance + 1e-12 * span.magnitude)
    if builder.abilities.raw_integers and _ends_in_steps(stages):
        # Presolve removes a column whose row implies its bounds. Left in, that dense row would
        # blur the solution: 2.9999999999999996 for an integer, or 1e-16 for a zero.
        implied = builder.range_of(signal.forms)
        reach = Interval(np.fmin(reach.lower, implied.lower), np.fmax(reach.upper, implied.upper))
    # A row would hold a tiny constant only to the solver's tolerance.
    reach = Interval(*np.where(signal.forms.term_counts() == 0, signal.forms.offset, reach))
    if builder.abilities.is_milp and not label:
        signal = _well_scaled(builder, signal, span, reach)
    columns = builder.columns("output", reach, signal.forms.at, integer=label)
    # SCIP takes a value below 1e-9 for zero, which the row must not magnify past the tolerance.
    width = np.where(scales < _TINY, np.fmin(span.width, scales), span.width)
    least = max(_NARROWEST, 1e-3 * width.max(where=np.isfinite(width), initial=0))
    scale = equation_scale(np.maximum(width, np.maximum(1e-6 * span.magnitude, min(least, 1))))
    scale[signal.forms.term_counts() == 0] = 1
    builder.rows("output", (Forms.of(columns) - signal.forms) * scale, 0, 0)
    return OutputColumns(columns, 1.0, signal.error)


def _well_scaled(
    builder: Builder, signal: ColumnSignal, span: Interval, reach: Interval
) -> ColumnSignal:
    """Give each tiny or far-off output a copy near 1, for presolve to keep in its place.

    Tolerances on the output itself, absolute or relative to its size, would span much of its range.
    """
    tiny = span.magnitude < _TINY
    awkward = tiny | (origin_of(span) != 0) & bool(builder.abilities.bound_tolerance)
    awkward &= (signal.forms.term_counts() > 0) & (span.width > 0)
    if not len(index := np.flatnonzero(awkward)):
        return signal
    origin, unit = origin_of(span)[index], np.minimum(power_below(span.width[index]), 1)
    unit = np.maximum(unit, np.maximum(_NARROWEST, power_below(1e-6 * span.magnitude[index])))
    # A relative tolerance grows with the distance from zero.
    builder.resolve(
        builder.abilities.bound_tolerance * abs(origin) / span.width[index] / _RESOLUTION
    )
    share = (signal.forms[index] - origin) * (1 / unit)
    ends = Interval(*((end - origin) / unit for end in reach.at(index)))
    copy = Forms.of(builder.keep(builder.columns("scaled_output", ends, share.at)))
    builder.rows("scaled_output", copy - share, 0, 0)
    return signal.replaced(index, ColumnSignal(copy * unit + origin, signal.error[index]))


def output_scales(span: Interval, sizes: Floats) -> Floats:
    """How far each output varies. Where bounds are loose, the `sizes` of its terms stand in."""
    width = np.where(np.isfinite(span.width), span.width, sizes.ravel()).reshape(sizes.shape)
    return np.tile(np.fmin(width, np.fmax(4 * sizes, 1e-6 * width)).max(axis=0), len(sizes))


def resolve_objective(builder: Builder, scales: Floats, error: Floats) -> None:
    """Solvers judge an objective and its slopes in absolute terms, however small the outputs."""
    gaps = np.maximum(_RESOLUTION * scales, error)
    if (scales > 0).any():
        gap, ranges = float(gaps[scales > 0].min()), builder.upper - builder.lower
        builder.need(gap=gap, optimality=gap / ranges[np.isfinite(ranges)].max(initial=1))


def _ends_in_steps(stages: Sequence[Stage]) -> bool:
    """Whether the outputs are sums over leaves or categories, which nothing bends afterwards."""
    last = next((stage for stage in stages[::-1] if not isinstance(stage, Affine)), None)
    return isinstance(last, Trees | OneHot)
