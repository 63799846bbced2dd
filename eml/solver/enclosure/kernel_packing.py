"""A kernel sum as flat arrays, with the constants that bound its remainders."""

from typing import NamedTuple

import numpy as np
from scipy.spatial.distance import cdist

from eml.predictors.arrays import Floats, Ints
from eml.predictors.kernel_sum import KernelSum, Profile
from eml.solver.enclosure.forms import (
    ROUNDING,
)

KERNEL_SUM = -1  # a kind of step that only an enclosure takes
GAUSSIAN, MATERN_3, MATERN_5, RATIONAL, EXPONENTIAL = map(int, Profile)
# What is stored of a term. For a squared distance q, the squared remainder of φ is at most
# FIRST q^FIRST_POWER after its linear part, and SECOND q^SECOND_POWER after its quadratic part.
# No third derivative along a line passes THIRD, and the prior variance of a slope is SPREAD.
AMPLITUDE, EXPONENT, SPREAD, FIRST, FIRST_POWER, SECOND, SECOND_POWER, THIRD = range(8)
IS_SPIKY, RATES = 8, 9  # a spiky term is bounded point by point, and these constants are unused
# Rows of `by_point`. Three more follow for each input, and two for each term.
KERNELS, WHITENED, SOLVED, NEAREST, FARTHEST, PAST_LINE, PAST_SQUARE, WORK, BY_INPUT = range(9)
# Rows of `by_input`. The rows of a matrix of second derivatives follow.
MIDDLE, RADIUS, SHARE, CURVATURE = range(4)


class PackedSum(NamedTuple):
    """Views of a packed sum. Matrices are flat, with a row for each input or output."""

    n_points: int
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
    sways: Floats  # the length of each column of the whitening
    whitening: Floats


def packed(stage: KernelSum) -> tuple[Floats, Ints]:
    terms = [
        [amplitude, exponent, *_constants(Profile(profile), exponent, stage.points, rates), *rates]
        for profile, amplitude, exponent, rates in zip(
            stage.profiles, stage.amplitudes, stage.exponents, stage.rates, strict=True
        )
    ]
    parts = [stage.constant, stage.slope, stage.noise], terms, _norms(stage), stage.points.T
    whitening = np.zeros((0, 0)) if stage.whitening is None else stage.whitening
    sways = np.linalg.norm(whitening, axis=0)
    sizes = len(stage.points), len(stage.weights), len(terms), stage.whitening is not None
    reals = np.concatenate([np.ravel(part) for part in (*parts, stage.weights, sways, whitening)])
    return reals, np.append(sizes, stage.profiles)


def room_for(stage: KernelSum) -> tuple[int, int, int, int]:
    """The shapes of `by_point` and of `by_input`."""
    rows = BY_INPUT + 3 * stage.n_inputs + 2 * len(stage.profiles)
    return rows, len(stage.points), CURVATURE + stage.n_inputs, stage.n_inputs


def _constants(profile: Profile, exponent: float, points: Floats, rates: Floats) -> list[float]:
    """From the moments of the kernel's spectrum, or from its tail where a moment is infinite."""
    if profile == Profile.EXPONENTIAL or (
        profile == Profile.RATIONAL and _are_apart(points, rates)
    ):
        return [1.0, 0.0, 1.0, 0.0, 1.0, 0.0, True]
    if profile == Profile.MATERN_3:
        return [1.0, 4 / 3, 1.5, 1e200, 0.0, 2.0, False]
    if profile == Profile.MATERN_5:
        return [1 / 3, 1 / 4, 2.0, 4 / 15, 2.5, 3**-0.5, False]
    rising = np.cumprod(exponent + np.arange(3)) if profile == Profile.RATIONAL else 1.0
    second, fourth, sixth = np.array([2.0, 12.0, 120.0]) * rising
    return [second, fourth / 4, 2.0, sixth / 36, 3.0, np.sqrt(second * fourth), False]


def _are_apart(points: Floats, rates: Floats) -> bool:
    """Whether most points lie outside each other's peaks, where a heavy tail bends far less."""
    squares = cdist(points[:: 1 + len(points) // 100], points, "sqeuclidean", w=rates)
    return bool(np.median(squares.min(axis=1, where=squares > 0, initial=np.inf)) > 1)


def _norms(stage: KernelSum) -> Floats:
    """Of the sums' radial parts, with the rounding of wᵀKw allowed for."""
    weights, squares = stage.weights, np.zeros(len(stage.weights))
    for rows in np.array_split(np.arange(len(stage.points)), 1 + len(stage.points) ** 2 // 10**6):
        squares += (weights[:, rows] * (weights @ stage.radial(stage.points[rows]).T)).sum(axis=1)
    rounding = ROUNDING * np.abs(weights).sum(axis=1) ** 2 * stage.amplitudes.sum()
    return np.sqrt(np.maximum(squares, 0.0) + rounding)
