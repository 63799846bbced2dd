"""The rule for a sum of kernels: its Taylor polynomial of degree 2 at the middle of the box.

Fitted weights are huge and cancel, so bounding each term by itself gets nowhere. But a kernel is an
inner product, k(x, p) = <φ(x), φ(p)>, and so f(x) = Σ w k(x, p) is <φ(x), f>. The remainder of f is
then at most that of φ, which is known in closed form, times the norm √(wᵀKw), which stays small.

A posterior variance is Q(φ(x), φ(x)), for a form Q between 0 and the inner product. With c the
middle and Δ = φ(x) - φ(c), it is Q(φ(c), φ(c)) + 2 Q(φ(c), Δ) + Q(Δ, Δ). The second term is
another sum of kernels, whose norm is at most the standard deviation at c. The third is known but
for the remainder of Δ.
"""

from typing import NamedTuple

import numpy as np

from eml.predictors.arrays import Floats, Ints
from eml.predictors.kernel_sum import KernelSum, Profile
from eml.solver.enclosure.blame import blame_input
from eml.solver.enclosure.forms import (
    ERROR,
    ROUNDING,
    SLOPES,
    VALUE,
    EnclosureSpace,
    add_input,
    dot,
    keep_interval,
)

KERNEL_SUM = -1  # a kind of step that only an enclosure takes
GAUSSIAN, MATERN_3, MATERN_5, RATIONAL = map(int, Profile)
# What is stored of a term. For a squared distance q, the squared remainder of φ is at most
# FIRST q^FIRST_POWER after its linear part, and SECOND q^SECOND_POWER after its quadratic part.
# No third derivative along a line passes THIRD, and the prior variance of a slope is SPREAD.
AMPLITUDE, EXPONENT, SPREAD, FIRST, FIRST_POWER, SECOND, SECOND_POWER, THIRD, RATES = range(9)
# Rows of `by_point`. Three more follow for each input, and two for each term.
KERNELS, WHITENED, SOLVED, NEAREST, FARTHEST, WORK, BY_INPUT = range(7)
# Rows of `by_input`. The rows of a matrix of second derivatives follow.
MIDDLE, RADIUS, SHARE, CURVATURE = range(4)
_WIDE = 0.05  # a squared radius, in length scales, past which plain intervals can be the closer


class PackedSum(NamedTuple):
    """Views of a packed sum. Matrices are flat, with a row of `count` for each input or output."""

    count: int  # of points
    inputs: int
    sums: int
    profiles: Ints
    constant: float
    slope: float
    noise: float
    terms: Floats  # for each term, RATES numbers and then its rates
    norms: Floats
    points: Floats
    weights: Floats
    whitening: Floats


def packed(stage: KernelSum) -> tuple[Floats, Ints]:
    terms = [
        [amplitude, exponent, *_constants(Profile(profile), exponent), *rates]
        for profile, amplitude, exponent, rates in zip(
            stage.profiles, stage.amplitudes, stage.exponents, stage.rates, strict=True
        )
    ]
    parts = [stage.constant, stage.slope, stage.noise], terms, _norms(stage), stage.points.T
    whitening = () if stage.whitening is None else stage.whitening
    sizes = len(stage.points), len(stage.weights), len(terms), stage.whitening is not None
    reals = np.concatenate([np.ravel(part) for part in (*parts, stage.weights, whitening)])
    return reals, np.append(sizes, stage.profiles)


def room_for(stage: KernelSum) -> tuple[int, int, int, int]:
    """The shapes of `by_point` and of `by_input`."""
    rows = BY_INPUT + 3 * stage.n_inputs + 2 * len(stage.profiles)
    return rows, len(stage.points), CURVATURE + stage.n_inputs, stage.n_inputs


def _constants(profile: Profile, exponent: float) -> tuple[float, ...]:
    """From the moments of the kernel's spectrum, or from its tail where a moment is infinite."""
    if profile == Profile.MATERN_3:
        return 1.0, 4 / 3, 1.5, 1e200, 0.0, 2.0
    if profile == Profile.MATERN_5:
        return 1 / 3, 1 / 4, 2.0, 4 / 15, 2.5, 3**-0.5
    rising = np.cumprod(exponent + np.arange(3)) if profile == Profile.RATIONAL else 1.0
    second, fourth, sixth = np.array([2.0, 12.0, 120.0]) * rising
    return second, fourth / 4, 2.0, sixth / 36, 3.0, np.sqrt(second * fourth)


def _norms(stage: KernelSum) -> Floats:
    """Of the sums' radial parts, with the rounding of wᵀKw allowed for."""
    weights, squares = stage.weights, np.zeros(len(stage.weights))
    for rows in np.array_split(np.arange(len(stage.points)), 1 + len(stage.points) ** 2 // 10**6):
        squares += (weights[:, rows] * (weights @ stage.radial(stage.points[rows]).T)).sum(axis=1)
    rounding = ROUNDING * np.abs(weights).sum(axis=1) ** 2 * stage.amplitudes.sum()
    return np.sqrt(np.maximum(squares, 0.0) + rounding)


def kernel_sum(
    reals: Floats, wholes: Ints, scratch: EnclosureSpace, stage: int, inputs: int, lanes: int
) -> None:
    count, sums, n_terms = wholes[0], wholes[1], wholes[2]
    norms = 3 + n_terms * (RATES + inputs)
    weights = norms + sums + inputs * count
    own = PackedSum(
        count=count,
        inputs=inputs,
        sums=sums,
        profiles=wholes[4 : 4 + n_terms],
        constant=reals[0],
        slope=reals[1],
        noise=reals[2],
        terms=reals[3:],
        norms=reals[norms:],
        points=reals[norms + sums :],
        weights=reals[weights:],
        whitening=reals[weights + sums * count :],
    )
    low, high, by_input = scratch.lower[stage], scratch.upper[stage], scratch.by_input
    for j in range(inputs):
        by_input[MIDDLE, j], by_input[RADIUS, j] = (low[j] + high[j]) / 2, (high[j] - low[j]) / 2
    _at_middle(own, scratch)
    first, second, third, is_wide = _remainders(own, by_input)
    if is_wide:
        _kernel_ranges(own, scratch)
    for i in range(sums):
        w, size, total = own.weights[i * count :], 0.0, 0.0
        for p in range(count):
            size += abs(w[p] * scratch.by_point[KERNELS, p])
            total += abs(w[p])
        scratch.rounding[i] = ROUNDING * size
        _derivatives(own, scratch, w, scratch.jacobian[stage, i * inputs :], 1.0)
        rest = min(own.norms[i] * second, total * third)
        under, over = _quadratic_range(scratch, stage, i, inputs, rest)
        under, over = (
            max(under - rest, -own.norms[i] * first),
            min(over + rest, own.norms[i] * first),
        )
        value = dot(w, scratch.by_point[KERNELS], count)
        _write_form(scratch, stage, i, inputs, value, under, over, lanes)
        least, most = -np.inf, np.inf
        if is_wide:
            least, most = _sum_range(own, scratch, w)
        keep_interval(scratch, stage, i, least, most, lanes)
    if wholes[3]:
        _variance(own, scratch, stage, first, second, third, lanes)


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
    if profile == MATERN_3:  # the last is only ever multiplied by distances
        return (1 + s) * decay, -decay / 2, decay / (4 * s + 1e-150)
    return (1 + s + q / 3) * decay, -(1 + s) * decay / 6, decay / 12


def _at_middle(own: PackedSum, scratch: EnclosureSpace) -> None:
    """Each point's offset, kernel and gradient, and each term's derivatives in the distance."""
    n, d, rows, middle = own.count, own.inputs, scratch.by_point, scratch.by_input[MIDDLE]
    kernels, squares = rows[KERNELS], rows[WORK]
    for p in range(n):
        kernels[p] = own.constant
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
        for j in range(d):
            offsets, gradient, rate = rows[BY_INPUT + j], rows[BY_INPUT + d + j], term[RATES + j]
            for p in range(n):
                gradient[p] += 2 * rate * falls[p] * offsets[p]


def _remainders(own: PackedSum, by_input: Floats) -> tuple[float, float, float, bool]:
    """Those of φ after degrees 1 and 2, that of one kernel after 2, and whether the box is wide."""
    first = second = third = widest = 0.0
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
            for j in range(own.inputs):
                by_input[SHARE, j] += part * term[RATES + j] * by_input[RADIUS, j] ** 2 / q
    for j in range(own.inputs):
        by_input[SHARE, j] /= first + 1e-300
    return np.sqrt(first), np.sqrt(second), third, widest > _WIDE


def _derivatives(
    own: PackedSum, scratch: EnclosureSpace, w: Floats, slopes: Floats, factor: float
) -> None:
    """Write a multiple of a sum's gradient, and of half its second derivatives."""
    n, d, rows, radius = own.count, own.inputs, scratch.by_point, scratch.by_input[RADIUS]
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


def _quadratic_range(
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


def _write_form(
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


def _kernel_ranges(own: PackedSum, scratch: EnclosureSpace) -> None:
    """Each point's radial kernels at the box's nearest and farthest."""
    n, d, rows, radius = own.count, own.inputs, scratch.by_point, scratch.by_input[RADIUS]
    for p in range(n):
        rows[NEAREST, p] = rows[FARTHEST, p] = own.constant
        for t in range(len(own.profiles)):
            term, near, far = own.terms[t * (RATES + d) :], 0.0, 0.0
            for j in range(d):
                near += term[RATES + j] * max(abs(rows[BY_INPUT + j, p]) - radius[j], 0.0) ** 2
                far += term[RATES + j] * (abs(rows[BY_INPUT + j, p]) + radius[j]) ** 2
            rows[NEAREST, p] += term[AMPLITUDE] * _profile(own.profiles[t], term[EXPONENT], near)[0]
            rows[FARTHEST, p] += term[AMPLITUDE] * _profile(own.profiles[t], term[EXPONENT], far)[0]


def _sum_range(own: PackedSum, scratch: EnclosureSpace, w: Floats) -> tuple[float, float]:
    least = most = 0.0
    for p in range(own.count):
        near, far = w[p] * scratch.by_point[NEAREST, p], w[p] * scratch.by_point[FARTHEST, p]
        least, most = least + min(near, far), most + max(near, far)
    for j in range(own.inputs):
        slope = own.slope * dot(w, own.points[j * own.count :], own.count)
        at, swing = slope * scratch.by_input[MIDDLE, j], abs(slope) * scratch.by_input[RADIUS, j]
        least, most = least + at - swing, most + at + swing
    return least, most


def _variance(
    own: PackedSum,
    scratch: EnclosureSpace,
    stage: int,
    first: float,
    second: float,
    third: float,
    lanes: int,
) -> None:
    n, d, i, rows, by_input = own.count, own.inputs, own.sums, scratch.by_point, scratch.by_input
    middle, radius, solved = by_input[MIDDLE], by_input[RADIUS], rows[SOLVED]
    for p in range(n):
        solved[p] = 0.0
    for p in range(n):
        whitening = own.whitening[p * n :]  # a lower triangle
        rows[WHITENED, p] = value = dot(whitening, rows[KERNELS], p + 1)
        for other in range(p + 1):
            solved[other] += value * whitening[other]
        for j in range(d):
            if radius[j] > 0:
                rows[BY_INPUT + 2 * d + j, p] = dot(whitening, rows[BY_INPUT + d + j], p + 1)
    prior, total = own.constant, 1.0
    for t in range(len(own.profiles)):
        prior += own.terms[t * (RATES + d) + AMPLITUDE]
    largest = prior + own.noise
    for j in range(d):
        prior += own.slope * middle[j] ** 2
        largest += own.slope * (abs(middle[j]) + radius[j]) ** 2
    for p in range(n):
        total += abs(solved[p])
    latent = prior - dot(rows[WHITENED], rows[WHITENED], n)
    rounding = ROUNDING * prior * (total + dot(solved, solved, n))
    slopes, swing = scratch.jacobian[stage, i * d :], 0.0
    _derivatives(own, scratch, solved, slopes, -2.0)
    for j in range(d):
        if radius[j] > 0:
            slopes[j] += 2 * own.slope * middle[j]
            spread = own.slope
            for t in range(len(own.profiles)):
                term = own.terms[t * (RATES + d) :]
                spread += term[AMPLITUDE] * term[SPREAD] * term[RATES + j]
            by_input[CURVATURE + j, j] += own.slope
            for k in range(j + 1):
                if radius[k] > 0:
                    known = dot(rows[BY_INPUT + 2 * d + j], rows[BY_INPUT + 2 * d + k], n)
                    by_input[CURVATURE + j, k] -= known
                    swing += (
                        (abs(spread - known) if j == k else 2 * abs(known)) * radius[j] * radius[k]
                    )
    rest = 2 * min(np.sqrt(max(latent, 0.0) + rounding) * second, total * third)
    rest += 2 * np.sqrt(swing + rounding) * first
    under, over = _quadratic_range(scratch, stage, i, d, rest + first * first)
    # A root magnifies an error near zero, so the form must carry the rounding to it.
    under, over = under - rest - rounding, over + rest + first * first + rounding
    if lanes == SLOPES:
        under = over = 0.0
    scratch.rounding[i] = scratch.rounding[-1] = rounding
    _write_form(scratch, stage, i, d, latent + own.noise, under, over, lanes)
    keep_interval(scratch, stage, i, own.noise - rounding, largest, lanes)


def kernel_sum_back(
    scratch: EnclosureSpace,
    stage: int,
    inputs: int,
    outputs: int,
    pull: Floats,
    before: Floats,
    lower: Floats,
    upper: Floats,
) -> None:
    for i in range(outputs):
        urge, total = scratch.urge[stage, i * inputs :], 1e-300
        for j in range(inputs):
            total += urge[j]
        for j in range(inputs):
            before[j] += pull[i] * scratch.slope[stage, i] * scratch.jacobian[stage, i * inputs + j]
            cost = abs(pull[i]) * scratch.error[stage, i] * (urge[j] / total)
            if cost > 0:
                blame_input(scratch, stage, j, cost, lower, upper)


HELPERS = (
    kernel_sum,
    _at_middle,
    _remainders,
    _derivatives,
    _quadratic_range,
    _write_form,
    _kernel_ranges,
    _sum_range,
    _variance,
    kernel_sum_back,
)
INLINED = (_profile,)
