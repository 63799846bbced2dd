"""The one-dimensional functions that a neuron or a link can apply."""

from collections.abc import Callable
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from eml.predictors.arrays import Floats


class Curve(IntEnum):
    """Every curve is non-decreasing. Model files store these numbers, so they never change."""

    IDENTITY = 0
    RELU = 1
    TANH = 2
    SIGMOID = 3
    SOFTPLUS = 4
    EXP = 5
    LOG = 6
    SIGNED_SQUARE = 7  # x * |x|


class Shape(NamedTuple):
    """A curve, its derivative, and where it bends which way.

    `bend` holds the sign of the second derivative left and right of zero. `tangent_at` gives the
    points, left and right of zero, where the derivative equals a slope (NaN where there is none).
    """

    value: Callable[[Floats], Floats]
    slope: Callable[[Floats], Floats]
    bend: tuple[int, int]
    tangent_at: Callable[[Floats], tuple[Floats, Floats]]


def _sigmoid(x: Floats) -> Floats:
    return np.exp(-np.logaddexp(0.0, -x))


def _mirrored(x: Floats) -> tuple[Floats, Floats]:
    return -x, x


def _twice(x: Floats) -> tuple[Floats, Floats]:
    return x, x


SHAPES = {
    Curve.IDENTITY: Shape(lambda x: x, np.ones_like, (0, 0), lambda s: _twice(0 * s)),
    Curve.RELU: Shape(
        lambda x: np.maximum(x, 0.0),
        lambda x: np.heaviside(x, 0.0),
        (1, 1),
        lambda s: _twice(0 * s),
    ),
    Curve.TANH: Shape(
        np.tanh, lambda x: np.cosh(x) ** -2, (1, -1), lambda s: _mirrored(np.arccosh(s**-0.5))
    ),
    Curve.SIGMOID: Shape(
        _sigmoid,
        lambda x: _sigmoid(x) * _sigmoid(-x),
        (1, -1),
        lambda s: _mirrored(2 * np.arccosh((4 * s) ** -0.5)),
    ),
    Curve.SOFTPLUS: Shape(
        lambda x: np.logaddexp(0.0, x), _sigmoid, (1, 1), lambda s: _twice(np.log(s / (1 - s)))
    ),
    Curve.EXP: Shape(np.exp, np.exp, (1, 1), lambda s: _twice(np.log(s))),
    Curve.LOG: Shape(np.log, np.reciprocal, (-1, -1), lambda s: _twice(1 / s)),
    Curve.SIGNED_SQUARE: Shape(
        lambda x: x * np.abs(x), lambda x: 2 * np.abs(x), (-1, 1), lambda s: _mirrored(s / 2)
    ),
}
