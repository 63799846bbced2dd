"""The derivatives of a kernel sum at the middle of a box, and the remainders of its kernels."""

import numpy as np

from eml.predictors.arrays import Floats
from eml.solver.enclosure.forms import (
    ERROR,
    VALUE,
    EnclosureSpace,
    add_input,
    dot,
)
from eml.solver.enclosure.kernel_packing import (
    AMPLITUDE,
    BY_INPUT,
    CURVATURE,
    EXPONENT,
    EXPONENTIAL,
    FARTHEST,
    FIRST,
    FIRST_POWER,
    GAUSSIAN,
    IS_SPIKY,
    KERNELS,
    MATERN_3,
    MIDDLE,
    NEAREST,
    PAST_LINE,
    PAST_SQUARE,
    RADIUS,
    RATES,
    RATIONAL,
    SECOND,
    SECOND_POWER,
    SHARE,
    SPREAD,
    THIRD,
    WORK,
    PackedSum,
)

_WIDE = 0.05  # a squared radius, in length scales, past which plain intervals can be the closer


def _profile(profile: int, exponent: float, q: float) -> tuple[float, float, float]:
    """A kernel at a squared distance, with its first two derivatives."""
    if profile == GAUSSIAN:
        value = np.exp(-q)
        return value, -value, value
    if profile == RATIONAL:
        value, inverse = np.exp(-exponent * np.log1p(q)), 1 / (1 + q)
        return value, -exponent * value * inverse, exponent * (exponent + 1) * value * inverse**2
    s = np.sqrt(q)
    decay = np.exp(-s)
    if profile == EXPONENTIAL:
        return decay, -decay / (2 * s + 1e-150), decay * (1 + s) / (4 * s * q + 1e-150)
    if profile == MATERN_3:  # the last is only ever multiplied by distances
        return (1 + s) * decay, -decay / 2, decay / (4 * s + 1e-150)
    return (1 + s + q / 3) * decay, -(1 + s) * decay / 6, decay / 12


def at_middle(own: PackedSum, scratch: EnclosureSpace) -> None:
    """Each point's offset, kernel and gradient, and each term's derivatives in the distance."""
    n, d, rows, middle = own.n_points, own.inputs, scratch.by_point, scratch.by_input[MIDDLE]
    kernels, squares = rows[KERNELS], rows[WORK]
    for p in range(n):
        kernels[p], rows[PAST_LINE, p], rows[PAST_SQUARE, p] = own.constant, 0.0, 0.0
    for j in range(d):
        points, offsets, gradient = own.points[j * n :], rows[BY_INPUT + j], rows[BY_INPUT + d + j]
        at, slope = middle[j], own.slope
        for p in range(n):
            offsets[p], gradient[p] = at - points[p], slope * points[p]
            kernels[p] += slope * at * points[p]
    for t in range(len(own.profiles)):
        term, profile = own.terms[t * (RATES + d) :], own.profiles[t]
        falls, bends = rows[BY_INPUT + 3 * d + 2 * t], rows[BY_INPUT + 3 * d + 2 * t + 1]
        for p in range(n):
            squares[p] = 0.0
        for j in range(d):
            offsets, rate = rows[BY_INPUT + j], term[RATES + j]
            for p in range(n):
                squares[p] += rate * offsets[p] * offsets[p]
        for p in range(n):
            value, fall, bend = _profile(profile, term[EXPONENT], squares[p])
            kernels[p] += term[AMPLITUDE] * value
            falls[p], bends[p] = term[AMPLITUDE] * fall, term[AMPLITUDE] * bend
        if term[IS_SPIKY]:
            _around_spikes(own, scratch, t, falls, bends)
        for j in range(d):
            offsets, gradient, rate = rows[BY_INPUT + j], rows[BY_INPUT + d + j], term[RATES + j]
            for p in range(n):
                gradient[p] += 2 * rate * falls[p] * offsets[p]


def _around_spikes(
    own: PackedSum, scratch: EnclosureSpace, t: int, falls: Floats, bends: Floats
) -> None:
    """Each point's remainders of a term, after degrees 1 and 2. A spike nearby counts as flat."""
    rows, term, q = scratch.by_point, own.terms[t * (RATES + own.inputs) :], 0.0
    for j in range(own.inputs):
        q += term[RATES + j] * scratch.by_input[RADIUS, j] ** 2
    profile, a, radius = own.profiles[t], term[EXPONENT], np.sqrt(q)
    for p in range(own.n_points):
        s = np.sqrt(rows[WORK, p])
        gap = max(s - radius, 0.0)
        if gap <= radius / 2 and (profile == EXPONENTIAL or q > 1):
            falls[p] = bends[p] = 0.0
            value = _profile(profile, a, s * s)[0]
            rise = _profile(profile, a, gap * gap)[0] - value
            past_line = past_square = max(rise, value - _profile(profile, a, (s + radius) ** 2)[0])
        elif q == 0:
            continue
        elif profile == EXPONENTIAL:  # on a line, s has derivatives up to 1, 1 / s and 1.16 / s²
            size, inverse = np.exp(-gap) * q, 1 / gap
            past_line = size * max(1.0, inverse) / 2
            past_square = size * radius * (1 + 1.16 * inverse * (1 + inverse)) / 6
        else:  # the Taylor coefficients are Gegenbauer polynomials, which are largest at 1
            inverse = 1 / (1 + gap * gap)
            past_line = a * (2 * a + 1) * q * inverse ** (1 + a)
            past_square = past_line * (2 * a + 2) / 3 * radius * np.sqrt(inverse)
        rows[PAST_LINE, p] += term[AMPLITUDE] * past_line
        rows[PAST_SQUARE, p] += term[AMPLITUDE] * past_square


def remainders(own: PackedSum, by_input: Floats) -> tuple[float, float, float, bool]:
    """Those of φ after degrees 1 and 2, that of one kernel after 2, and whether the box is wide."""
    first = second = third = widest = shares = 0.0
    for j in range(own.inputs):
        by_input[SHARE, j] = 0.0
    for t in range(len(own.profiles)):
        term, q = own.terms[t * (RATES + own.inputs) :], 0.0
        for j in range(own.inputs):
            q += term[RATES + j] * by_input[RADIUS, j] ** 2
        if q > 0:
            part = term[AMPLITUDE] * term[FIRST] * q ** term[FIRST_POWER]
            second += term[AMPLITUDE] * term[SECOND] * q ** term[SECOND_POWER]
            third += term[AMPLITUDE] * term[THIRD] * q * np.sqrt(q) / 6
            first, widest = first + part, max(widest, term[SPREAD] * q)
            part = term[AMPLITUDE] * q if term[IS_SPIKY] else part
            shares += part
            for j in range(own.inputs):
                by_input[SHARE, j] += part * term[RATES + j] * by_input[RADIUS, j] ** 2 / q
    for j in range(own.inputs):
        by_input[SHARE, j] /= shares + 1e-300
    return np.sqrt(first), np.sqrt(second), third, widest > _WIDE


def derivatives(
    own: PackedSum, scratch: EnclosureSpace, w: Floats, slopes: Floats, factor: float
) -> None:
    """Write a multiple of a sum's gradient, and of half its second derivatives."""
    n, d, rows, radius = own.n_points, own.inputs, scratch.by_point, scratch.by_input[RADIUS]
    work, curvature = rows[WORK], scratch.by_input[CURVATURE:]
    for j in range(d):
        slopes[j] = factor * dot(w, rows[BY_INPUT + d + j], n) if radius[j] > 0 else 0.0
        for k in range(j + 1):
            curvature[j, k] = 0.0
    for t in range(len(own.profiles)):
        rates, bends = own.terms[t * (RATES + d) + RATES :], rows[BY_INPUT + 3 * d + 2 * t + 1]
        fall = dot(w, rows[BY_INPUT + 3 * d + 2 * t], n)
        for j in range(d):
            if radius[j] > 0:
                offsets = rows[BY_INPUT + j]
                for p in range(n):
                    work[p] = w[p] * bends[p] * offsets[p]
                curvature[j, j] += factor * rates[j] * fall
                for k in range(j + 1):
                    if radius[k] > 0:
                        bend = dot(work, rows[BY_INPUT + k], n)
                        curvature[j, k] += 2 * factor * rates[j] * rates[k] * bend


def quadratic_range(
    scratch: EnclosureSpace, stage: int, i: int, inputs: int, rest: float
) -> tuple[float, float]:
    """Of the quadratic part on the box, row by row. Also shares out the blame for output i."""
    by_input, urge = scratch.by_input, scratch.urge[stage, i * inputs :]
    under = over = 0.0
    for j in range(inputs):
        radius, others = by_input[RADIUS, j], 0.0
        for k in range(inputs):
            if k != j:
                others += abs(by_input[CURVATURE + max(j, k), min(j, k)]) * by_input[RADIUS, k]
        own = by_input[CURVATURE + j, j] * radius
        least, most = min(own - others, 0.0) * radius, max(own + others, 0.0) * radius
        under, over = under + least, over + most
        urge[j] = (most - least) / 2 + rest * by_input[SHARE, j]
    return under, over


def write_form(
    scratch: EnclosureSpace,
    stage: int,
    i: int,
    inputs: int,
    value: float,
    under: float,
    over: float,
    lanes: int,
) -> None:
    """The tangent plane at the middle, from which the output strays between `under` and `over`."""
    y, slopes = scratch.forms[stage + 1], scratch.jacobian[stage, i * inputs :]
    y[VALUE, i] = value + (under + over) / 2 - dot(slopes, scratch.by_input[MIDDLE], inputs)
    y[ERROR, i] = scratch.error[stage, i] = (over - under) / 2
    scratch.slope[stage, i] = 1.0  # it is not flat
    for j in range(inputs):
        add_input(y, i, scratch.forms[stage], j, slopes[j], lanes)


def kernel_ranges(own: PackedSum, scratch: EnclosureSpace) -> None:
    """Each point's radial kernels at the box's nearest and farthest."""
    n, d, rows, radius = own.n_points, own.inputs, scratch.by_point, scratch.by_input[RADIUS]
    for p in range(n):
        rows[NEAREST, p] = rows[FARTHEST, p] = own.constant
        for t in range(len(own.profiles)):
            term, near, far = own.terms[t * (RATES + d) :], 0.0, 0.0
            for j in range(d):
                near += term[RATES + j] * max(abs(rows[BY_INPUT + j, p]) - radius[j], 0.0) ** 2
                far += term[RATES + j] * (abs(rows[BY_INPUT + j, p]) + radius[j]) ** 2
            rows[NEAREST, p] += term[AMPLITUDE] * _profile(own.profiles[t], term[EXPONENT], near)[0]
            rows[FARTHEST, p] += term[AMPLITUDE] * _profile(own.profiles[t], term[EXPONENT], far)[0]


HELPERS = (
    at_middle,
    _around_spikes,
    remainders,
    derivatives,
    quadratic_range,
    write_form,
    kernel_ranges,
)
INLINED = (_profile,)
