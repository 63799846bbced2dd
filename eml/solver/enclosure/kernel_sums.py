"""The rule for a sum of kernels: its Taylor polynomial of degree 2 at the middle of the box.

Fitted weights are huge and cancel, so bounding each term by itself gets nowhere. But a kernel is an
inner product, k(x, p) = <φ(x), φ(p)>, and so f(x) = Σ w k(x, p) is <φ(x), f>. The remainder of f is
then at most that of φ, which is known in closed form, times the norm √(wᵀKw), which stays small.
"""

import numpy as np

from eml.predictors.arrays import Floats, Ints
from eml.solver.enclosure.blame import blame_input
from eml.solver.enclosure.forms import (
    ROUNDING,
    EnclosureSpace,
    dot,
    keep_interval,
)
from eml.solver.enclosure.kernel_packing import (
    FARTHEST,
    KERNELS,
    MIDDLE,
    NEAREST,
    PAST_LINE,
    PAST_SQUARE,
    RADIUS,
    RATES,
    PackedSum,
)
from eml.solver.enclosure.taylor import (
    at_middle,
    derivatives,
    kernel_ranges,
    quadratic_range,
    remainders,
    write_form,
)
from eml.solver.enclosure.variance import variance


def kernel_sum(
    reals: Floats, wholes: Ints, scratch: EnclosureSpace, stage: int, inputs: int, lanes: int
) -> None:
    count, sums, n_terms = wholes[0], wholes[1], wholes[2]
    norms = 3 + n_terms * (RATES + inputs)
    weights = norms + sums + inputs * count
    own = PackedSum(
        n_points=count,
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
        sways=reals[weights + sums * count :],
        whitening=reals[weights + (sums + wholes[3]) * count :],
    )
    low, high, by_input = scratch.lower[stage], scratch.upper[stage], scratch.by_input
    for j in range(inputs):
        by_input[MIDDLE, j], by_input[RADIUS, j] = (low[j] + high[j]) / 2, (high[j] - low[j]) / 2
    at_middle(own, scratch)
    first, second, third, is_wide = remainders(own, by_input)
    if is_wide:
        kernel_ranges(own, scratch)
    for i in range(sums):
        w, size, total = own.weights[i * count :], 0.0, 0.0
        past_line, past_square = own.norms[i] * first, 0.0
        for p in range(count):
            size += abs(w[p] * scratch.by_point[KERNELS, p])
            total += abs(w[p])
            past_line += abs(w[p]) * scratch.by_point[PAST_LINE, p]
            past_square += abs(w[p]) * scratch.by_point[PAST_SQUARE, p]
        scratch.rounding[i] = ROUNDING * size
        derivatives(own, scratch, w, scratch.jacobian[stage, i * inputs :], 1.0)
        rest = min(own.norms[i] * second, total * third) + past_square
        under, over = quadratic_range(scratch, stage, i, inputs, rest)
        under, over = max(under - rest, -past_line), min(over + rest, past_line)
        value = dot(w, scratch.by_point[KERNELS], count)
        write_form(scratch, stage, i, inputs, value, under, over, lanes)
        least, most = -np.inf, np.inf
        if is_wide:
            least, most = _sum_range(own, scratch, w)
        keep_interval(scratch, stage, i, least, most, lanes)
    if wholes[3]:
        variance(own, scratch, stage, first, second, third, is_wide, lanes)


def _sum_range(own: PackedSum, scratch: EnclosureSpace, w: Floats) -> tuple[float, float]:
    least = most = 0.0
    for p in range(own.n_points):
        near, far = w[p] * scratch.by_point[NEAREST, p], w[p] * scratch.by_point[FARTHEST, p]
        least, most = least + min(near, far), most + max(near, far)
    for j in range(own.inputs):
        slope = own.slope * dot(w, own.points[j * own.n_points :], own.n_points)
        at, swing = slope * scratch.by_input[MIDDLE, j], abs(slope) * scratch.by_input[RADIUS, j]
        least, most = least + at - swing, most + at + swing
    return least, most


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


HELPERS = kernel_sum, _sum_range, kernel_sum_back
