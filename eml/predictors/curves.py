"""The one-dimensional functions that a neuron or a link can apply."""

from collections.abc import Callable
from enum import IntEnum
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from eml.predictors.arrays import Floats


class Curve(IntEnum):
    """Model files store these numbers, so they never change. All past RELU are curved."""

    IDENTITY = 0
    RELU = 1
    TANH = 2
    SIGMOID = 3
    SOFTPLUS = 4
    EXP = 5
    LOG = 6
    SIGNED_SQUARE = 7  # x * |x|; the curves up to here never fall
    SQUARE = 8
    SQRT = 9  # 0 below zero, where rounding can take a variance
    RSQRT = 10  # 1 / sqrt(x), for x > 0
    SILU = 11
    GELU = 12
    GELU_TANH = 13
    MATERN_3 = 14  # (1 + s) exp(-s), where s = SQRT(x)
    MATERN_5 = 15  # (1 + s + s² / 3) exp(-s)


class Functions(NamedTuple):
    """A modelling library's functions, over which `Shape.formula` writes a curve."""

    exp: Callable[[Any], Any]
    log: Callable[[Any], Any]
    sqrt: Callable[[Any], Any]
    tanh: Callable[[Any], Any]
    sigmoid: Callable[[Any], Any]
    abs: Callable[[Any], Any] = abs
    saturates: bool = False  # whether its tanh and sigmoid take any argument without overflow


class Shape(NamedTuple):
    """A curve, its derivative, and where it bends which way."""

    value: Callable[[Floats], Floats]
    slope: Callable[[Floats], Floats]
    # Every point whose tangent has a given slope is among these. Others, and NaN, do no harm.
    tangent_at: Callable[[Floats], tuple[Floats, ...]]
    formula: Callable[[Any, Functions], Any]  # also uses arithmetic
    bend: tuple[int, ...]  # the sign of the second derivative before, between and after
    inflections: tuple[float, ...] = ()
    lowest_at: float = -np.inf  # the curve falls up to here, and never after
    formula_error: float = 0.0  # the most by which the formula differs from the value

    @property
    def rises(self) -> bool:
        return self.lowest_at == -np.inf

    def range_on(self, lower: Floats, upper: Floats) -> tuple[Floats, Floats]:
        """The least and the greatest value, without allowance for rounding."""
        with np.errstate(all="ignore"):
            ends = self.value(lower), self.value(upper)
            if self.rises:
                return ends
            return self.value(np.clip(self.lowest_at, lower, upper)), np.maximum(*ends)

    def slopes_on(self, lower: Floats, upper: Floats) -> tuple[Floats, Floats]:
        """The least and the greatest derivative, which lie at ends or inflections."""
        with np.errstate(all="ignore"):
            inner = (np.clip(x, lower, upper) for x in self.inflections)
            slopes = np.array([self.slope(x) for x in (lower, upper, *inner)])
        return slopes.min(axis=0), slopes.max(axis=0)


GELU_GAIN, GELU_CUBIC = 2 * (2 / np.pi) ** 0.5, 0.044715
_SATURATED = 800.0  # past this, every gate is exactly 0 or 1
_TABLE = 1 << 14  # points


def _sigmoid(x: Floats) -> Floats:
    return np.exp(-np.logaddexp(0.0, -x))


def _sigmoid_slope(x: Floats) -> Floats:
    return _sigmoid(x) * _sigmoid(-x)


def _normal(x: Floats) -> Floats:
    from scipy.special import ndtr

    return ndtr(x)


def _normal_logit(x: Any) -> Any:
    """Solvers have no erf. This least-squares fit of its logit gives GELU to within 1e-8."""
    s = x * x
    above = 1.595769282299837 + s * (
        0.19778147473679358 + s * (0.014975766731959416 + s * 0.0003788269905133784)
    )
    below = 1 + s * (0.0784016178390051 + s * (0.005860193819336022 + s * 3.970058610272553e-05))
    return x * above / below


def _cubic_logit(x: Any) -> Any:
    return GELU_GAIN * (x + GELU_CUBIC * x**3)


def _mirrored(x: Floats) -> tuple[Floats, Floats]:
    return -x, x


def _root(x: Floats) -> Floats:
    return np.sqrt(np.maximum(x, 0.0))


def _from_tables(
    slope: Callable[[Floats], Floats], bends: Callable[[], tuple[Floats, ...]]
) -> Callable[[Floats], tuple[Floats, ...]]:
    """`tangent_at`, given points along each bend in order of rising slope.

    The height of a tangent is flat in its point, so interpolation costs it under 1e-12.
    """
    tables = cache(lambda: [(np.maximum.accumulate(slope(x)), x) for x in bends()])
    return lambda s: tuple(np.interp(s, *table) for table in tables())


def _matern(factor: Callable[[Any], Any], fall: Callable[[Floats], Floats]) -> Shape:
    """factor(s) exp(-s) at s = SQRT(x), whose slope is -fall(s) exp(-s): convex from zero up."""

    def decayed(times: Callable[[Floats], Floats], x: Floats) -> Floats:
        s = np.minimum(_root(x), _SATURATED)
        return times(s) * np.exp(-s)

    def slope(x: Floats) -> Floats:
        return np.where(x < 0, 0.0, -decayed(fall, x))

    tangents = _from_tables(slope, lambda: ((np.geomspace(1, 750, 4 * _TABLE) - 1) ** 2,))
    return Shape(
        value=lambda x: decayed(factor, x),
        slope=slope,
        tangent_at=lambda s: (np.zeros_like(s), *tangents(s)),
        formula=lambda x, f: factor(f.sqrt(x)) * f.exp(-f.sqrt(x)),  # from zero up
        bend=(0, 1),
        inflections=(0.0,),
        lowest_at=np.inf,
    )


def _gated(
    gate: Callable[[Floats], Floats],
    gate_slope: Callable[[Floats], Floats],
    logit: Callable[[Any], Any],
    inflection: float,
    lowest_at: float,
    formula_error: float = 0.0,
) -> Shape:
    """x times a gate that opens from 0 to 1: convex around zero, and concave further out."""

    def value(x: Floats) -> Floats:
        return np.maximum(x, -_SATURATED) * gate(np.clip(x, -_SATURATED, _SATURATED))

    def slope(x: Floats) -> Floats:
        x = np.clip(x, -_SATURATED, _SATURATED)
        return gate(x) + x * gate_slope(x)

    def bends() -> tuple[Floats, ...]:
        far = np.geomspace(45.0, inflection, _TABLE)
        return -far[::-1], np.linspace(-inflection, inflection, _TABLE), far

    return Shape(
        value=value,
        slope=slope,
        tangent_at=_from_tables(slope, bends),
        formula=lambda x, f: x * f.sigmoid(logit(x)),
        bend=(-1, 1, -1),
        inflections=(-inflection, inflection),
        lowest_at=lowest_at,
        formula_error=formula_error,
    )


SHAPES = {
    Curve.IDENTITY: Shape(
        value=lambda x: x,
        slope=np.ones_like,
        tangent_at=lambda s: (),
        formula=lambda x, f: x,
        bend=(0,),
    ),
    Curve.RELU: Shape(
        value=lambda x: np.maximum(x, 0.0),
        slope=lambda x: np.heaviside(x, 0.0),
        tangent_at=lambda s: (0 * s,),
        formula=lambda x, f: (x + f.abs(x)) / 2,
        bend=(1,),
    ),
    Curve.TANH: Shape(
        value=np.tanh,
        slope=lambda x: np.cosh(x) ** -2,
        tangent_at=lambda s: _mirrored(np.arccosh(s**-0.5)),
        formula=lambda x, f: f.tanh(x),
        bend=(1, -1),
        inflections=(0.0,),
    ),
    Curve.SIGMOID: Shape(
        value=_sigmoid,
        slope=_sigmoid_slope,
        tangent_at=lambda s: _mirrored(2 * np.arccosh((4 * s) ** -0.5)),
        formula=lambda x, f: f.sigmoid(x),
        bend=(1, -1),
        inflections=(0.0,),
    ),
    Curve.SOFTPLUS: Shape(
        value=lambda x: np.logaddexp(0.0, x),
        slope=_sigmoid,
        tangent_at=lambda s: (np.log(s / (1 - s)),),
        formula=lambda x, f: f.log(1 + f.exp(x)),
        bend=(1,),
    ),
    Curve.EXP: Shape(
        value=np.exp,
        slope=np.exp,
        tangent_at=lambda s: (np.log(s),),
        formula=lambda x, f: f.exp(x),
        bend=(1,),
    ),
    Curve.LOG: Shape(
        value=np.log,
        slope=np.reciprocal,
        tangent_at=lambda s: (1 / s,),
        formula=lambda x, f: f.log(x),
        bend=(-1,),
    ),
    Curve.SIGNED_SQUARE: Shape(
        value=lambda x: x * np.abs(x),
        slope=lambda x: 2 * np.abs(x),
        tangent_at=lambda s: _mirrored(s / 2),
        formula=lambda x, f: x * f.abs(x),
        bend=(-1, 1),
        inflections=(0.0,),
    ),
    Curve.SQUARE: Shape(
        value=np.square,
        slope=lambda x: 2 * x,
        tangent_at=lambda s: (s / 2,),
        formula=lambda x, f: x**2,
        bend=(1,),
        lowest_at=0.0,
    ),
    Curve.SQRT: Shape(
        value=_root,
        slope=lambda x: np.where(x < 0, 0.0, 0.5 / np.sqrt(np.abs(x))),
        tangent_at=lambda s: (np.zeros_like(s), 0.25 / s**2),
        formula=lambda x, f: f.sqrt(x),  # from zero up
        bend=(0, -1),
        inflections=(0.0,),
    ),
    Curve.RSQRT: Shape(
        value=lambda x: 1 / np.sqrt(x + 0.0),
        slope=lambda x: -0.5 * x**-1.5,
        tangent_at=lambda s: ((-2 * s) ** (-2 / 3),),
        formula=lambda x, f: x**-0.5,
        bend=(1,),
        lowest_at=np.inf,
    ),
    Curve.SILU: _gated(
        gate=_sigmoid,
        gate_slope=_sigmoid_slope,
        logit=lambda x: x,
        inflection=2.3993572805154675,
        lowest_at=-1.278464542761074,
    ),
    Curve.GELU: _gated(
        gate=_normal,
        gate_slope=lambda x: np.exp(-x * x / 2) / np.sqrt(2 * np.pi),
        logit=_normal_logit,
        inflection=2**0.5,
        lowest_at=-0.7517915246935641,
        formula_error=1e-8,
    ),
    Curve.GELU_TANH: _gated(
        gate=lambda x: _sigmoid(_cubic_logit(x)),
        gate_slope=lambda x: (
            _sigmoid_slope(_cubic_logit(x)) * GELU_GAIN * (1 + 3 * GELU_CUBIC * x * x)
        ),
        logit=_cubic_logit,
        inflection=1.418504008790828,
        lowest_at=-0.752461422071016,
    ),
    Curve.MATERN_3: _matern(lambda s: 1 + s, lambda s: np.full_like(s, 0.5)),
    Curve.MATERN_5: _matern(lambda s: 1 + s + s * s / 3, lambda s: (1 + s) / 6),
}
