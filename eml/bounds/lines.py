"""How far a curve strays from a line on an interval. Bounds and approximations both rest on it."""

import numpy as np

from eml.bounds.interval import Interval
from eml.predictors import Curve
from eml.predictors.arrays import Floats
from eml.predictors.curves import SHAPES


def chord_slope(curve: Curve, span: Interval) -> Floats:
    shape = SHAPES[curve]
    with np.errstate(all="ignore"):
        rise = shape.value(span.upper) - shape.value(span.lower)
        return np.where(span.width > 0, rise / span.width, shape.slope(span.lower))


def steepest(curve: Curve, span: Interval) -> Floats:
    """The largest size of the derivative."""
    return Interval(*SHAPES[curve].slopes_on(*span)).magnitude


def deviation(curve: Curve, span: Interval, error: Floats) -> Floats:
    """How far the curve can move, within the span, if its argument moves by `error`."""
    moved = np.where(error > 0, steepest(curve, span), 0.0) * error
    return np.minimum(moved, np.sqrt(error)) if curve == Curve.SQRT else moved


def leeway(curve: Curve, span: Interval, allowed: Floats) -> Floats:
    """How far the argument may move, for the curve to move by `allowed` at most."""
    error = allowed / np.fmax(steepest(curve, span), 1e-6)
    return np.maximum(error, allowed**2) if curve == Curve.SQRT else error


def intercept(curve: Curve, slope: Floats, span: Interval, sign: float) -> tuple[Floats, Floats]:
    """The extreme of curve(x) - slope * x, and its x: the maximum for sign 1, the minimum for -1.

    It lies at an end, or at a point whose tangent has that slope.
    """
    shape = SHAPES[curve]
    with np.errstate(all="ignore"):
        point = span.lower + 0 * slope
        best = sign * (shape.value(point) - slope * point)
        for candidate in (span.upper, *shape.tangent_at(slope)):
            x = np.clip(candidate, span.lower, span.upper)
            height = sign * (shape.value(x) - slope * x)
            point, best = np.where(height > best, x, point), np.fmax(height, best)
    return sign * best, point
