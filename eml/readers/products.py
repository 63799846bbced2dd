"""Products, quotients and powers of values that depend on the inputs.

Exporters spell out squares, SiLU, GELU and normalisation in plain arithmetic. Each is put back
together here, since one curve is bounded and encoded far more tightly than its parts.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from eml.errors import UnsupportedError
from eml.predictors import Activation, Curve
from eml.predictors.arrays import Floats, nonzeros
from eml.readers import links
from eml.readers.choices import is_comparison, ratio, where
from eml.readers.signals import Node, Signal, Unfinished, constant

_NEVER_NEGATIVE = (
    *(Curve.RELU, Curve.SIGMOID, Curve.SOFTPLUS, Curve.EXP),
    *(Curve.SQUARE, Curve.SQRT, Curve.RSQRT),
)
_HIGHEST_DEGREE = 16


@dataclass(frozen=True, eq=False)
class _Erf(Unfinished):
    refusal: str = (
        "eml reads erf only as part of GELU, x * (1 + erf(x / sqrt(2))) / 2. Use GELU or tanh."
    )


class _Scaled(NamedTuple):
    """A signal that is its bias plus `factor` × one curve of `argument`, element by element."""

    curve: Curve | type[_Erf]
    argument: Signal
    factor: Floats


def erf(x: Signal) -> Signal:
    return _Erf(x.size, None, x.reshape(-1)).output().reshape(x.shape)


def product(a: Any, b: Any) -> Signal:
    a, b = Signal.of(a), Signal.of(b)
    if is_comparison(a) or is_comparison(b):
        return where(a, b, 0.0) if is_comparison(a) else where(b, a, 0.0)
    if a.terms and b.terms and a.shape == b.shape:
        if (factor := ratio(b, a)) is not None:
            return a.curved(Curve.SQUARE) * factor
        if gated := _self_gated(a, b) or _self_gated(b, a):
            return gated
    return a * b


def quotient(a: Any, b: Any) -> Signal:
    a, b = Signal.of(a), Signal.of(b)
    if not b.terms:
        return a / b
    part = _as_scaled(b)
    if part and part.curve == Curve.SQRT and not b.bias.any():
        return product(a, inverse_root(part.argument) / part.factor)
    return product(a, inverse_root(b).curved(Curve.SQUARE))


def root(x: Signal) -> Signal:
    """The curve SQRT is 0 below zero, where the source has no value; the logarithm has none."""
    return x.curved(Curve.SQRT) if _is_never_negative(x) else links.power(x, 0.5)


def inverse_root(x: Signal) -> Signal:
    if not _is_never_negative(x):
        raise UnsupportedError("it divides by a value that is not positive by construction")
    return x.curved(Curve.RSQRT)


def raised(base: Any, exponent: Any) -> Signal:
    base, exponent = Signal.of(base), Signal.of(exponent)
    if not base.terms and (base.bias > 0).all():
        return (exponent * np.log(base.bias)).curved(Curve.EXP)
    degrees = constant(exponent)
    base = base.broadcast(np.broadcast_shapes(base.shape, degrees.shape))
    degree = degrees.flat[0] if np.ptp(degrees) == 0 else np.nan
    if degree == 0.5:
        return root(base)
    if degree == -0.5:
        return base.curved(Curve.RSQRT)
    if abs(degree) in range(1, _HIGHEST_DEGREE + 1):
        power = _whole_power(base, int(abs(degree)))
        return power if degree > 0 else quotient(1.0, power)
    if np.any(degrees % 1 == 0):  # defined for a negative base, which `power` does not follow
        raise UnsupportedError(f"it raises values to the power {degrees}")
    return links.power(base, degrees)


def _whole_power(x: Signal, degree: int) -> Signal:
    if degree == 1:
        return x
    even = _whole_power(x, degree // 2).curved(Curve.SQUARE)
    return even * x if degree % 2 else even


def _self_gated(x: Signal, gate: Signal) -> Signal | None:
    """x × gate, if the gate is the sigmoid or the erf of a multiple of x."""
    part = _as_scaled(gate)
    if part is None or part.curve not in (Curve.SIGMOID, _Erf):
        return None
    if (multiple := ratio(x, part.argument)) is None:
        return None
    if part.curve == Curve.SIGMOID:
        curved, rest = part.argument.curved(Curve.SILU), gate.bias
    else:  # u erf(u) = √2 GELU(√2 u) - u
        curved = (part.argument * np.sqrt(2)).curved(Curve.GELU) * np.sqrt(2)
        rest = gate.bias - part.factor
    return curved * (multiple * part.factor) + x * rest


def _as_scaled(x: Signal) -> _Scaled | None:
    (node, matrix), *others = x.terms.items()
    if others or node.argument is None or (nonzeros(matrix, 1) != 1).any():
        return None
    picks = (matrix != 0) @ np.arange(node.width)
    curves = set(node.stage.curves[picks]) if isinstance(node.stage, Activation) else set()
    if len(curves) != 1 and not isinstance(node, _Erf):
        return None
    return _Scaled(
        curve=Curve(curves.pop()) if curves else _Erf,
        argument=node.argument.take(picks.reshape(x.shape)),
        factor=matrix.sum(axis=1).reshape(x.shape),
    )


def _is_never_negative(x: Signal) -> bool:
    """Whether it only adds up values that cannot be negative."""

    def adds(node: Node, matrix: Any) -> bool:
        if not isinstance(node.stage, Activation) or node.argument is None or (matrix < 0).sum():
            return False
        read, curves = nonzeros(matrix, 0) > 0, node.stage.curves
        passed = np.flatnonzero(read & (curves == Curve.IDENTITY))
        if len(passed) and not _is_never_negative(node.argument.take(passed)):
            return False
        return bool(np.isin(curves[read], (Curve.IDENTITY, *_NEVER_NEGATIVE)).all())

    return bool((x.bias >= 0).all()) and all(adds(*term) for term in x.terms.items())
