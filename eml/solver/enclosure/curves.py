"""The rule for a function of one value: its chord, moved to the middle of the curve's gap."""

import numpy as np

from eml.predictors.compiled import (
    EXP,
    IDENTITY,
    IMPUTE,
    LOG,
    MATERN_3,
    ONE_HOT,
    RELU,
    RSQRT,
    SIGNED_SQUARE,
    SQRT,
    SQUARE,
    apply_curve,
)
from eml.search.networks import envelopes

_PARTS = 4  # in which a gated curve is sampled
_MOST_BEND, _LEAST_BEND = 0.8, -0.12  # its second derivative lies between these,
_DIP = 0.28  # and its value at most this far below a ReLU's


def line(
    kind: int, given: float, low: float, high: float
) -> tuple[float, float, float, float, float]:
    """The slope, offset and error of a line, then the least and the greatest value.

    `given` is the curve, the match or the fill.
    """
    if kind == IMPUTE:
        return (0.0, given, 0.0, given, given) if np.isnan(low) else (1.0, 0.0, 0.0, low, high)
    if kind == ONE_HOT:
        if np.isnan(given):
            return 1.0, 0.0, 0.0, low, high
        if not low <= given <= high:
            return 0.0, 0.0, 0.0, 0.0, 0.0
        return (0.0, 1.0, 0.0, 1.0, 1.0) if low == high else (0.0, 0.5, 0.5, 0.0, 1.0)
    curve = int(given)
    if curve == IDENTITY or (curve == RELU and low >= 0):
        return 1.0, 0.0, 0.0, low, high
    if curve == RELU:
        slope = high / (high - low) if high > 0 else 0.0
        return slope, -slope * low / 2, -slope * low / 2, 0.0, max(high, 0.0)
    if low == high:
        value = apply_curve(curve, low)
        return 0.0, value, 0.0, value, value
    return _curved(curve, low, high)


def _curved(curve: int, low: float, high: float) -> tuple[float, float, float, float, float]:
    if curve == LOG:  # where a model is undefined or overflows, it has no solutions to bound
        low, high = max(low, 1e-300), max(high, 1e-300)
    elif curve == RSQRT:
        low, high = max(low, 1e-100), max(high, 1e-100)
    elif curve == EXP:
        low, high = min(low, 300.0), min(high, 300.0)
    first, last = apply_curve(curve, low), apply_curve(curve, high)
    least, most = min(first, last), max(first, last)
    slope = (last - first) / (high - low) if high > low else 0.0
    under = over = first - slope * low
    if curve <= SIGNED_SQUARE:
        if last > first:
            under = envelopes.offset_for(curve, low, high, slope, -1.0)
            over = envelopes.offset_for(curve, low, high, slope, 1.0)
        else:
            slope, under, over = 0.0, first, last
    elif curve <= RSQRT:  # the gap is widest at a tangent, or at the root's kink
        touch = slope / 2
        if curve != SQUARE:
            touch = 0.25 / slope**2 if curve == SQRT else (-2 * slope) ** (-2 / 3)
        for inner in touch, 0.0:
            if low < inner < high:
                value = apply_curve(curve, inner)
                under, over = min(under, value - slope * inner), max(over, value - slope * inner)
                least = min(least, value)
    elif curve >= MATERN_3:  # flat up to zero, then convex: the middle shows half of the gap
        start = min(max(low, 0.0), high)
        kink, middle = first - slope * start, (start + high) / 2
        half_way = apply_curve(curve, middle) - slope * middle
        under, over = min(under, 2 * half_way - kink), max(over, kink)
    else:
        under, over = _gated_offsets(curve, low, high, slope, under)
        if low < 0 and high > -1.3:  # the lowest point may lie inside
            least = max(min(least, min(slope * low, slope * high) + under), -_DIP)
    return slope, (under + over) / 2, (over - under) / 2, least, most


def _gated_offsets(
    curve: int, low: float, high: float, slope: float, chord: float
) -> tuple[float, float]:
    """Between samples, the curve strays no further than its second derivative lets it."""
    step, under, over = (high - low) / _PARTS, chord, chord
    for part in range(1, _PARTS):
        offset = apply_curve(curve, low + part * step) - slope * (low + part * step)
        under, over = min(under, offset), max(over, offset)
    distance = max(max(low, -high), 0.0)
    fading = (2 + distance) * np.exp(-distance)  # no second derivative is larger that far out
    under -= min(_MOST_BEND, fading) * step * step / 8
    over -= max(_LEAST_BEND, -fading) * step * step / 8
    left, right = max(low, 0.0) - slope * low, max(high, 0.0) - slope * high  # a ReLU's offsets
    lowest = min(min(left, right), 0.0 if low < 0 < high else left)
    return max(under, lowest - _DIP), min(over, max(left, right))


HELPERS = line, _curved, _gated_offsets
