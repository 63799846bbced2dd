"""The last layers of a model as one polyline, where they hang on a single varying value."""

from collections.abc import Sequence

import numpy as np

from eml.bounds.chain import undecided
from eml.bounds.interval import Interval
from eml.bounds.lagrangian import Layer
from eml.bounds.trace import Polyline, trace
from eml.encoders.forms import Forms
from eml.encoders.fragment import Builder, PrecisionError
from eml.encoders.inputs import rescaled
from eml.encoders.piecewise import MAX_SEGMENTS, interpolating_weights
from eml.encoders.signal import ColumnSignal, held
from eml.predictors import Activation, Curve, Impute, OneHot, Product, Stage

_USUAL_GAIN = 8  # the steepest slope over the mean one


def traceable_from(stages: Sequence[Stage], spans: Sequence[Interval], relus: bool) -> int | None:
    """The first stage from which one value a row decides layers with several smooth curves.

    With `relus`, open ReLUs count as curves too, if that value is an input.
    """
    first, smooth, kinked = None, 0, 0
    for position in reversed(range(len(stages))):
        stage, span = stages[position], spans[position]
        if not isinstance(stage, Layer):
            break
        if isinstance(stage, Activation):
            smooth += open_curves(stage, span)
            kinked += (undecided(stage, span) & (stage.curves == Curve.RELU)).sum(axis=1).max()
        elif isinstance(stage, Product):  # a polyline is far tighter than even one of these
            smooth += 2 * (open_curves(stage, span) > 0)
        is_input = all(isinstance(earlier, OneHot | Impute) for earlier in stages[:position])
        curves = smooth + kinked * (relus and is_input)
        if curves > 1 and np.isfinite(span).all() and ((span.width > 0).sum(axis=1) <= 1).all():
            first = position
    return first


def open_curves(stage: Stage, span: Interval) -> int:
    """The most smooth curves, or products of two varying values, that a row leaves in a stage."""
    opened = undecided(stage, span)
    if isinstance(stage, Product):
        opened = opened[:, stage.left] & opened[:, stage.right] & (stage.right >= 0)
    else:
        opened = opened & (isinstance(stage, Activation) and stage.curves > Curve.RELU)
    return int(opened.sum(axis=1).max())


def polylines(stages: Sequence[Stage], span: Interval, tolerance: float) -> list[Polyline]:
    """One for each row of a batch."""
    layers = [stage for stage in stages if isinstance(stage, Layer)]
    _, first, position = np.unique(np.hstack(span), axis=0, return_index=True, return_inverse=True)
    lines = trace(layers, span.at(first), tolerance)
    if lines is None or any(line.error.any() and len(line.knots) > MAX_SEGMENTS for line in lines):
        raise PrecisionError(
            "The model is undefined within these bounds, or bends too much to be followed this "
            "closely. Raise `tolerance`, or narrow the inputs' bounds."
        )
    return [lines[row] for row in position]


def along(
    builder: Builder, lines: list[Polyline], signal: ColumnSignal
) -> tuple[ColumnSignal, Interval]:
    """The outputs and their bounds, from the signal that enters the traced layers."""
    n_rows, k = len(lines), lines[0].values.shape[1]
    width = len(signal.error) // n_rows
    entries = np.array([row * width + line.entry for row, line in enumerate(lines)])
    ends = Interval(*np.array([line.knots[[0, -1]] for line in lines]).T)
    argument = rescaled(builder, signal[entries], ends, np.ones(n_rows, bool), weight=1.0)
    # An inexact argument can lie past the ends, where the line runs on level.
    padded = [_padded(line, by) for line, by in zip(lines, argument.error, strict=True)]
    owner = np.repeat(np.arange(n_rows), [len(line.knots) for line in padded])
    knots = np.concatenate([line.knots for line in padded])
    values = np.vstack([line.values for line in padded])
    weight = interpolating_weights(builder, argument.forms, knots, owner)

    least = np.array([line.values.min(axis=0) for line in lines])
    most = np.array([line.values.max(axis=0) for line in lines])
    knot, output = np.nonzero(rises := values - least[owner])
    outputs = Forms(owner[knot] * k + output, weight[knot], rises[knot, output], least.ravel())
    error = np.array([line.error for line in lines])
    span = Interval(least, most).widened(error)
    steepest = np.array([line.steepest for line in lines])
    error += steepest * argument.error[:, None]
    # A steep stretch, as at the foot of a square root, magnifies the solver's tolerances too.
    builder.resolve(steepest * ends.width[:, None] / np.maximum(span.width, 1e-300) / _USUAL_GAIN)
    return held(
        builder, "curve", ColumnSignal(outputs, error.ravel()), span.flat(), error.ravel()
    ), span


def _padded(line: Polyline, by: float) -> Polyline:
    if not by:
        return line
    knots = np.concatenate([line.knots[:1] - by, line.knots, line.knots[-1:] + by])
    return line._replace(knots=knots, values=np.pad(line.values, ((1, 1), (0, 0)), "edge"))
