"""Lines that enclose a neuron's curve between its bounds.

For a smooth curve any slope gives a valid line, because the offset comes from the exact extreme of
curve(z) - slope * z. That is at a bound, or where the curve has this slope.
"""

import math

import numpy as np

from eml.predictors.compiled import EXP, LOG, SIGMOID, SIGNED_SQUARE, SOFTPLUS, TANH, apply_curve
from eml.search.lanes import kernel
from eml.search.networks.nodes import LINEAR, RELU, NetNode, Work

ABOVE, BELOW, ALSO_ABOVE, ALSO_BELOW = range(4)  # the backward pass uses the first two
EPSILON = 2.0**-52


@kernel
def _touching_point(curve: int, slope: float, side: float) -> float:
    """Where a line of this slope touches from above (side 1) or below (-1); NaN if nowhere."""
    if curve == TANH:
        return side * np.arccosh(1 / np.sqrt(slope))
    if curve == SIGMOID:
        return side * 2 * np.arccosh(0.5 / np.sqrt(slope))
    if curve == SIGNED_SQUARE:
        return -side * slope / 2
    if curve == LOG:
        return 1 / slope if side > 0 else math.nan
    if side > 0:
        return math.nan
    return np.log(slope / (1 - slope) if curve == SOFTPLUS else slope)


@kernel
def offset_for(curve: int, low: float, high: float, slope: float, side: float) -> float:
    """The offset that puts a line above (side 1) or below (-1) a smooth curve on [low, high]."""
    inner = _touching_point(curve, slope, side)
    extreme = -math.inf
    for z in (low, high, inner if low < inner < high else low):
        y = apply_curve(curve, z)
        extreme = max(side * (y - slope * z) + 8 * EPSILON * (abs(y) + abs(slope * z)), extreme)
    return side * extreme


LINE_HELPERS = _touching_point, offset_for
for _helper in LINE_HELPERS:  # other kernels call them too, so they have options of their own
    vars(_helper)["numba_options"] = vars(apply_curve)["numba_options"] | {"forceinline": False}


@kernel
def _envelope_slope(curve: int, low: float, high: float, z: float, side: float) -> float:
    """The slope at z of the tightest concave cover above (side 1) or convex cover below (-1).

    The cover runs straight from one bound until it touches the curve, and then follows it.
    """
    y = apply_curve(curve, z)
    if curve in (SOFTPLUS, EXP):
        return y if curve == EXP else -np.expm1(-y)
    start, end = (low, high) if side > 0 else (high, low)
    base = apply_curve(curve, start)
    slope = 1 - y * y if curve == TANH else y * (1 - y)
    if side * z > 0 and side * (y + slope * (start - z) - base) >= 0:
        return slope
    touch = end
    for _ in range(3):
        slope = (apply_curve(curve, touch) - base) / (touch - start)
        touch = _touching_point(curve, slope, side)
        if not low < touch < high:
            break
    return slope


@kernel
def _enclose_smooth(node: NetNode, work: Work, j: int) -> None:
    """Lines that are tight in the middle of the interval, and lines that are tight at the apex."""
    curve, low, high = node.curve[j], node.lower[j], node.upper[j]
    chord = (apply_curve(curve, high) - apply_curve(curve, low)) / (high - low)
    work.tally.effort += 1000
    for line in range(4):
        side, slope = 1.0 - 2 * (line & 1), chord
        if side < 0 or curve < SOFTPLUS:
            at_apex = line >= ALSO_ABOVE and low <= node.apex[j] <= high
            z = node.apex[j] if at_apex else (low + high) / 2
            slope = _envelope_slope(curve, low, high, z, side)
        slope = slope if 0 < slope < math.inf else 0.0
        work.slope[line][j] = slope
        work.offset[line][j] = offset_for(curve, low, high, slope, side)


@kernel
def line_gap(node: NetNode, work: Work, j: int) -> float:
    """How far apart neuron j's first two lines are: at a ReLU's kink, else in the middle."""
    z = 0.0 if node.curve[j] == RELU else (node.lower[j] + node.upper[j]) / 2
    tilt = work.slope[ABOVE][j] - work.slope[BELOW][j]
    return max(work.offset[ABOVE][j] - work.offset[BELOW][j] + tilt * z, 0.0)


@kernel
def enclose(node: NetNode, work: Work, start: int, end: int) -> None:
    """Fit the four lines of each neuron in a range to its present bounds."""
    slope, offset = work.slope, work.offset
    for j in range(start, end):
        if node.curve[j] > RELU:
            _enclose_smooth(node, work, j)
            continue
        low, high = node.lower[j], node.upper[j]
        chord = 1.0 if node.curve[j] > LINEAR and high > 0 else 0.0
        lift, flat, other = 0.0, chord, chord
        if chord > 0 and low < 0:
            chord = high / (high - low)
            lift = -low * chord * (1 + 8 * EPSILON)
            flat = 1.0 if high > -low else 0.0
            other = 1 - flat
        slope[ABOVE][j] = slope[ALSO_ABOVE][j] = chord
        offset[ABOVE][j] = offset[ALSO_ABOVE][j] = lift
        slope[BELOW][j], slope[ALSO_BELOW][j] = flat, other
        offset[BELOW][j] = offset[ALSO_BELOW][j] = 0.0
