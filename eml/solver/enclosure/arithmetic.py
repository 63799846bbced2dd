"""The rules for sums and for products.

Around the middle (a, b) of two ranges, xy = bx + ay - ab + (x - a)(y - b). The last term is the
error.
"""

import numpy as np

from eml.predictors.arrays import Floats, Ints
from eml.solver.enclosure.blame import blame_input
from eml.solver.enclosure.forms import (
    ERROR,
    HUGE,
    ROUNDING,
    VALUE,
    EnclosureSpace,
    add_input,
    keep_interval,
)


def affine(
    reals: Floats, bands: Ints, x: Floats, inputs: int, y: Floats, outputs: int, lanes: int
) -> None:
    """An input's band is the first output that it reaches, and how many follow from there."""
    bias = reals[inputs * outputs :]
    for lane in range(lanes):
        for j in range(inputs):
            value = x[lane, j]
            if value == 0:
                continue
            start, count = bands[2 * j], bands[2 * j + 1]
            weights, total = reals[j * outputs + start :], y[lane, start:]
            if lane == ERROR:
                for i in range(count):
                    total[i] += abs(weights[i]) * value
            elif np.isnan(value):  # a zero weight ignores a missing value
                for i in range(count):
                    total[i] = total[i] if weights[i] == 0 else value
            else:
                for i in range(count):
                    total[i] += weights[i] * value
    for i in range(outputs):
        y[VALUE, i] += bias[i]


def affine_intervals(
    reals: Floats, bands: Ints, scratch: EnclosureSpace, stage: int, inputs: int, outputs: int
) -> None:
    least, most = scratch.reach[0], scratch.reach[1]
    for i in range(outputs):
        least[i] = most[i] = reals[inputs * outputs + i]
    for j in range(inputs):
        start, low, high = bands[2 * j], scratch.lower[stage, j], scratch.upper[stage, j]
        weights = reals[j * outputs + start :]
        least, most = scratch.reach[0, start:], scratch.reach[1, start:]
        for i in range(bands[2 * j + 1]):
            least[i] += weights[i] * (low if weights[i] > 0 else high)
            most[i] += weights[i] * (high if weights[i] > 0 else low)


def affine_rounding(
    reals: Floats,
    bands: Ints,
    scratch: EnclosureSpace,
    stage: int,
    inputs: int,
    outputs: int,
    pull: Floats,
) -> float:
    """What rounding can do to a feature in this stage. It matters where large terms cancel."""
    total = 0.0
    for j in range(inputs + 1):  # the bias comes last
        start, count, size, weight = 0, outputs, 1.0, 0.0
        if j < inputs:
            start, count = bands[2 * j], bands[2 * j + 1]
            size = max(abs(scratch.lower[stage, j]), abs(scratch.upper[stage, j]))
        weights, pulls = reals[j * outputs + start :], pull[start:]
        for i in range(count):
            weight += abs(weights[i] * pulls[i])
        total += weight * size if weight > 0 else 0.0
    return ROUNDING * total


def product(pairs: Ints, scratch: EnclosureSpace, stage: int, outputs: int, lanes: int) -> None:
    x, y = scratch.forms[stage], scratch.forms[stage + 1]
    low, high = scratch.lower[stage], scratch.upper[stage]
    for i in range(outputs):
        j, k = pairs[i], pairs[outputs + i]
        error, least, most = 0.0, low[j], high[j]
        if k < 0:
            add_input(y, i, x, j, 1.0, lanes)
        else:
            a, b = (low[j] + high[j]) / 2, (low[k] + high[k]) / 2
            error = (high[j] - a) * (high[k] - b) / (2 if j == k else 1)
            y[VALUE, i], y[ERROR, i] = (error if j == k else 0.0) - a * b, error
            add_input(y, i, x, j, b, lanes)
            add_input(y, i, x, k, a, lanes)
            p, q, r, s = low[j] * low[k], low[j] * high[k], high[j] * low[k], high[j] * high[k]
            least, most = min(min(p, q), min(r, s)), max(max(p, q), max(r, s))
            if j == k:
                least = 0.0 if q < 0 else min(p, s)
            least, most = min(max(least, -HUGE), HUGE), min(max(most, -HUGE), HUGE)
        scratch.slope[stage, i], scratch.error[stage, i] = 1.0, error  # the slope: it is not flat
        keep_interval(scratch, stage, i, least, most, lanes)


def product_back(
    pairs: Ints,
    scratch: EnclosureSpace,
    stage: int,
    outputs: int,
    pull: Floats,
    before: Floats,
    lower: Floats,
    upper: Floats,
) -> None:
    low, high = scratch.lower[stage], scratch.upper[stage]
    for i in range(outputs):
        j, k, rate = pairs[i], pairs[outputs + i], scratch.slope[stage, i] * pull[i]
        if k < 0:
            before[j] += rate
            continue
        if rate != 0:
            before[j] += rate * (low[k] + high[k]) / 2
            before[k] += rate * (low[j] + high[j]) / 2
        cost = abs(pull[i]) * scratch.error[stage, i]
        if cost > 0:
            for factor in j, k:
                blame_input(scratch, stage, factor, cost / 2, lower, upper)


HELPERS = affine, affine_intervals, affine_rounding, product, product_back
