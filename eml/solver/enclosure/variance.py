"""The rule for a Gaussian process's variance.

It is Q(φ(x), φ(x)), for a form Q between 0 and the inner product of `kernel_sums.py`. With c the
middle and Δ = φ(x) - φ(c), that is Q(φ(c), φ(c)) + 2 Q(φ(c), Δ) + Q(Δ, Δ). The second term is
another sum of kernels, whose norm is at most the standard deviation at c. The third is known but
for the remainder of Δ. Where the kernel is spiky, that of φ is of no use, and the remainders of
the single kernels are added up instead.
"""

import numpy as np

from eml.predictors.arrays import Floats
from eml.solver.enclosure.forms import (
    ROUNDING,
    SLOPES,
    EnclosureSpace,
    dot,
    keep_interval,
)
from eml.solver.enclosure.kernel_packing import (
    AMPLITUDE,
    BY_INPUT,
    CURVATURE,
    FARTHEST,
    IS_SPIKY,
    KERNELS,
    MIDDLE,
    NEAREST,
    PAST_LINE,
    PAST_SQUARE,
    RADIUS,
    RATES,
    SOLVED,
    SPREAD,
    WHITENED,
    PackedSum,
)
from eml.solver.enclosure.taylor import (
    derivatives,
    quadratic_range,
    write_form,
)


def variance(
    own: PackedSum,
    scratch: EnclosureSpace,
    stage: int,
    first: float,
    second: float,
    third: float,
    is_wide: bool,
    lanes: int,
) -> None:
    """`first`, `second` and `third` are as `remainders` gives them."""
    n, d, i, rows, by_input = own.n_points, own.inputs, own.sums, scratch.by_point, scratch.by_input
    middle, radius, solved = by_input[MIDDLE], by_input[RADIUS], rows[SOLVED]
    _whiten(own, scratch)
    prior, is_spiky = own.constant, False
    for t in range(len(own.profiles)):
        prior += own.terms[t * (RATES + d) + AMPLITUDE]
        is_spiky = is_spiky or own.terms[t * (RATES + d) + IS_SPIKY] > 0
    least = most = prior + own.noise
    sway = 0.0  # how far the whitened kernels can move
    for j in range(d):
        prior += own.slope * middle[j] ** 2
        least += own.slope * max(abs(middle[j]) - radius[j], 0.0) ** 2
        most += own.slope * (abs(middle[j]) + radius[j]) ** 2
        sway += np.sqrt(own.slope) * radius[j]
    total, past_square, off_line = 1.0, 0.0, first
    for p in range(n):
        total += abs(solved[p])
        past_square += abs(solved[p]) * rows[PAST_SQUARE, p]
        off_line += own.sways[p] * rows[PAST_LINE, p]
        sway += own.sways[p] * (rows[NEAREST, p] - rows[FARTHEST, p]) if is_wide else np.inf
    explained = dot(rows[WHITENED], rows[WHITENED], n)
    rounding = ROUNDING * prior * (total + dot(solved, solved, n))
    slopes = scratch.jacobian[stage, i * d :]
    derivatives(own, scratch, solved, slopes, -2.0)
    swing = _second_order(own, scratch, slopes, is_spiky)
    rest = total * third + past_square
    if not is_spiky:
        rest = min(rest, np.sqrt(max(prior - explained, 0.0) + rounding) * second)
    # A root magnifies an error near zero, so the form must carry the rounding to it.
    rest = 2 * rest + 2 * np.sqrt(swing + rounding) * off_line + rounding
    under, over = quadratic_range(scratch, stage, i, d, rest + off_line**2)
    under, over = under - rest - off_line**2 * is_spiky, over + rest + first**2
    if lanes == SLOPES:
        under = over = 0.0
    scratch.rounding[i] = scratch.rounding[-1] = rounding
    write_form(scratch, stage, i, d, prior - explained + own.noise, under, over, lanes)
    least = max(least - (np.sqrt(explained) + sway) ** 2, own.noise)
    most -= max(np.sqrt(explained) - sway, 0.0) ** 2
    keep_interval(scratch, stage, i, least - rounding, max(most, least) + rounding, lanes)


def _whiten(own: PackedSum, scratch: EnclosureSpace) -> None:
    """Whiten the kernels and their gradients, and solve for the weights of Q(φ(c), ·)."""
    n, d, rows, solved = own.n_points, own.inputs, scratch.by_point, scratch.by_point[SOLVED]
    for p in range(n):
        solved[p] = 0.0
    for p in range(n):
        whitening = own.whitening[p * n :]  # a lower triangle
        rows[WHITENED, p] = value = dot(whitening, rows[KERNELS], p + 1)
        for other in range(p + 1):
            solved[other] += value * whitening[other]
        for j in range(d):
            if scratch.by_input[RADIUS, j] > 0:
                rows[BY_INPUT + 2 * d + j, p] = dot(whitening, rows[BY_INPUT + d + j], p + 1)


def _second_order(own: PackedSum, scratch: EnclosureSpace, slopes: Floats, is_spiky: bool) -> float:
    """Complete the derivatives. Returns the most of Q on the linear part of Δ.

    With spikes, it is the most of what the points explain of that part.
    """
    d, rows, by_input, swing = own.inputs, scratch.by_point, scratch.by_input, 0.0
    radius = by_input[RADIUS]
    for j in range(d):
        if radius[j] > 0:
            slopes[j] += 2 * own.slope * by_input[MIDDLE, j]
            by_input[CURVATURE + j, j] += own.slope
            spread = own.slope
            for t in range(len(own.profiles)):
                term = own.terms[t * (RATES + d) :]
                spread += term[AMPLITUDE] * term[SPREAD] * term[RATES + j]
            for k in range(j + 1):
                if radius[k] > 0:
                    known = dot(
                        rows[BY_INPUT + 2 * d + j], rows[BY_INPUT + 2 * d + k], own.n_points
                    )
                    by_input[CURVATURE + j, k] -= known
                    entry = 2 * known if k < j else known if is_spiky else spread - known
                    swing += abs(entry) * radius[j] * radius[k]
    return swing


HELPERS = variance, _whiten, _second_order
