"""y ≈ f(a) for a smooth curve f, by chords that each stray from it by a proven amount at most.

A MILP gets the logarithmic form: (a, y) is a convex combination of the breakpoints, and the Gray
code of a segment, in ⌈log₂ segments⌉ binaries, confines the weights to its two ends. CP and SMT
solvers get the incremental form: a fills the segments in order, and y rises at their slopes.
"""

from typing import NamedTuple

import numpy as np

from eml.bounds.interval import Interval
from eml.bounds.lines import chord_slope, deviation, intercept, leeway
from eml.encoders.forms import Forms
from eml.encoders.fragment import Builder, PrecisionError, UnboundedError
from eml.encoders.signal import ColumnSignal, Site, equation_scale, held, measure, power_below
from eml.errors import EmlError
from eml.predictors import Curve
from eml.predictors.arrays import Floats, Ints, spans
from eml.predictors.curves import SHAPES

MAX_SEGMENTS = 4096  # for one neuron


class Segments(NamedTuple):
    neuron: Ints  # ascending
    span: Interval
    error: Floats  # one a neuron

    @property
    def first(self) -> Ints:
        return np.flatnonzero(np.diff(self.neuron, prepend=-1))


def piecewise(builder: Builder, curve: Curve, signal: ColumnSignal, site: Site) -> ColumnSignal:
    if not np.isfinite(site.before).all():
        raise UnboundedError("approximating a curve needs finite bounds")
    if not np.isfinite(site.after).all():
        raise EmlError(
            f"The model's {curve.name.lower()} is undefined or overflows within these bounds. "
            "Narrow the bounds of the inputs."
        )
    return (_logarithmic if builder.abilities.is_milp else _incremental)(
        builder, curve, signal, site
    )


def segments(curve: Curve, span: Interval, allowed: Floats) -> Segments:
    """Split each segment evenly, as its error asks, until none strays too far."""
    neuron = np.arange(len(allowed))
    while True:
        error = _chord_error(curve, span)
        if not np.isfinite(error).all():
            raise PrecisionError(
                f"The model's {curve.name.lower()} comes too near to where it is undefined. "
                "Lower `tolerance`, or narrow the inputs' bounds."
            )
        # The error falls with the square of the width; few parts at a time follow the curvature.
        parts = np.clip(np.ceil(np.sqrt(error / allowed[neuron])), 1, 4).astype(np.int64)
        if (parts == 1).all():
            firsts = np.flatnonzero(np.diff(neuron, prepend=-1))
            return Segments(neuron, span, np.maximum.reduceat(error, firsts))
        if np.bincount(neuron, parts).max() > MAX_SEGMENTS:
            raise PrecisionError(
                f"Following the model's {curve.name.lower()} this closely takes over "
                f"{MAX_SEGMENTS} segments. Raise `tolerance`, or narrow the inputs' bounds."
            )
        neuron, span = np.repeat(neuron, parts), span.divided(parts)


def _chord_error(curve: Curve, span: Interval) -> Floats:
    slope = np.where(span.width > 0, chord_slope(curve, span), 0.0)
    chord = SHAPES[curve].value(span.lower) - slope * span.lower
    above, below = (intercept(curve, slope, span, sign)[0] for sign in (1, -1))
    return np.maximum(np.abs(above - chord), np.abs(chord - below))


def _logarithmic(builder: Builder, curve: Curve, signal: ColumnSignal, site: Site) -> ColumnSignal:
    span = site.before.widened(signal.error)
    pieces = segments(curve, span, site.allowed)
    knots = np.insert(pieces.span.upper, pieces.first, span.lower)
    owner = np.insert(pieces.neuron, pieces.first, pieces.neuron[pieces.first])
    weight = Forms.of(interpolating_weights(builder, signal.forms, knots, owner))
    y, base = SHAPES[curve].value(knots), SHAPES[curve].value(span.lower)
    output = (weight * (y - base[owner])).summed(owner, len(base)) + base
    error = pieces.error + deviation(curve, span, signal.error)
    if curve == Curve.SQRT:  # its foot magnifies the solver's tolerances
        builder.resolve(builder.abilities.tolerance * span.width / leeway(curve, span, error))
    return held(builder, "curve", ColumnSignal(output, error), site.after, site.allowed)


def interpolating_weights(builder: Builder, arguments: Forms, knots: Floats, owner: Ints) -> Ints:
    """A weight a knot. Argument i is the weighted mean of two neighbours among its own knots."""
    size, counts = len(arguments), np.bincount(owner) - 1
    first = np.flatnonzero(np.diff(owner, prepend=-1))
    rank, ends = np.arange(len(knots)) - first[owner], Interval(knots[first], knots[first + counts])

    def segment_at(at: Floats) -> Ints:
        passed = np.bincount(owner, arguments.at(at)[owner] >= knots).astype(np.int64)
        return np.clip(passed - 1, 0, counts - 1)

    def interpolation(at: Floats) -> Floats:
        left, weights = first + segment_at(at), np.zeros(len(knots))
        width = np.maximum(knots[left + 1] - knots[left], 1e-300)
        along = np.clip((arguments.at(at) - knots[left]) / width, 0, 1)
        weights[left], weights[left + 1] = 1 - along, along
        return weights

    columns = builder.shares("curve_weight", len(knots), interpolation, binary=False)
    weight = Forms.of(columns)
    builder.rows("curve_weights", weight.summed(owner, size), 1, 1)
    # From the point nearest to zero, where a curve bends, the terms that matter are small.
    origin = np.clip(0.0, *ends)
    position = (weight * (knots - origin[owner])).summed(owner, size) + origin
    builder.rows("curve_argument", (arguments - position) * equation_scale(ends.width), 0, 0)

    n_bits = np.ceil(np.log2(counts)).astype(np.int64)
    first_bit = np.cumsum(n_bits) - n_bits

    def code(at: Floats) -> Ints:
        return _gray_bit(np.repeat(segment_at(at), n_bits), spans(0 * n_bits, n_bits))

    bits = Forms.of(builder.shares("curve_segment", n_bits.sum(), code))
    point = np.repeat(np.arange(len(knots)), n_bits[owner])
    bit, neuron = spans(0 * owner, n_bits[owner]), owner[point]
    neighbours = np.maximum(rank[point] - 1, 0), np.minimum(rank[point], counts[neuron] - 1)
    agreement = _gray_bit(neighbours[0], bit) + _gray_bit(neighbours[1], bit)
    for needed, room in ((2, bits), (0, bits * -1.0 + 1.0)):
        confined = (weight[point] * (agreement == needed)).summed(
            first_bit[neuron] + bit, len(bits)
        )
        builder.rows("curve_segment", confined - room, upper=0)
    return columns


def _gray_bit(number: Ints, bit: Ints) -> Ints:
    return ((number ^ (number >> 1)) >> bit) & 1


def _incremental(builder: Builder, curve: Curve, signal: ColumnSignal, site: Site) -> ColumnSignal:
    # Exact arithmetic is far faster on short numbers, so breakpoints and slopes are rounded too.
    fine = leeway(curve, site.before, 0.1 * site.allowed)
    fine = np.minimum(fine, np.maximum(site.before.magnitude, 1) / 1024)
    argument = measure(builder, signal, site.before, fine)
    unit, size = argument.unit, len(fine)
    grid = unit if builder.abilities.integer_only else power_below(fine)
    reach = argument.span.lower * unit / grid, argument.span.upper * unit / grid
    span = Interval(np.floor(reach[0]) * grid, np.ceil(reach[1]) * grid)
    pieces = segments(curve, span, 0.6 * site.allowed)
    owner, step = pieces.neuron, grid[pieces.neuron]
    part = Interval(*(np.round(end / step) * step for end in pieces.span))
    width, scale = part.width, unit[owner]

    def filled(at: Floats) -> Floats:
        return argument.at(at)[owner] - part.lower / scale

    fill = builder.columns("curve_fill", Interval(0 * width, width / scale), filled)
    argument.equate(
        builder, "curve_argument", Forms.of(fill).summed(owner, size) + span.lower / unit
    )
    inner = np.flatnonzero(owner[1:] == owner[:-1])
    full = (width / scale)[inner]
    passed = builder.shares("curve_passed", len(inner), lambda at: 1.0 * (filled(at)[inner] > full))
    builder.rows("curve_full", Forms.of(fill[inner]), lower=full, only_if=passed)
    builder.rows("curve_empty", Forms.of(fill[inner + 1]), upper=0, unless=passed)
    following = np.flatnonzero(np.diff(inner) == 1)
    builder.rows("curve_order", Forms.of(passed[following]) - Forms.of(passed[following + 1]), 0)

    slope = np.where(width > 0, chord_slope(curve, part), 0.0)
    tick = power_below(0.1 * site.allowed / span.width)[owner]
    short = np.round(slope / tick) * tick
    error = deviation(curve, span, argument.error)
    error += np.bincount(owner, np.abs(short - slope) * width)
    has_inside = (width > step) | (not builder.abilities.integer_only)
    error += np.maximum.reduceat(_chord_error(curve, part) * has_inside, pieces.first)
    output = (Forms.of(fill) * (short * scale)).summed(owner, size) + SHAPES[curve].value(
        span.lower
    )
    return held(builder, "curve", ColumnSignal(output, error), site.after, site.allowed / 10)
