"""Curves and products as they are, for a solver that takes nonlinear constraints.

    full-space      y = f(w·x + b)
    reduced-space   f(w·x + b) stands wherever y would
    nonlinear       full space for a global solver, which relaxes each part of a formula by itself

For that solver, the sum gets a bounded column of its own, unless it does better without.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from eml.bounds.interval import Interval
from eml.bounds.lines import deviation
from eml.encoders.forms import Forms
from eml.encoders.fragment import Builder, Inlined, Nonlinear
from eml.encoders.product import Factors, product_error
from eml.encoders.signal import ColumnSignal, Site, held, power_below
from eml.errors import EmlError
from eml.predictors import Curve
from eml.predictors.arrays import Floats
from eml.predictors.curves import SHAPES, Functions

# The arguments at which a formula's exponent passes 36, which nears a global solver's infinity,
# and about 280, whose square nears that of float64.
_WIDE = {
    Curve.TANH: (18, 140),
    Curve.SIGMOID: (36, 280),
    Curve.SOFTPLUS: (36, 280),
    Curve.SILU: (36, 280),
    Curve.GELU: (7, 14),
    Curve.GELU_TANH: (7, 14),
}
_PLAIN = Curve.TANH, Curve.SIGMOID, Curve.SOFTPLUS  # their formulas name the argument once
_SATURATED = 36.0  # past this, a sigmoid is 0 or 1 to within 3e-16
_UNDER_ROOT = 1e-20  # keeps a root's slope finite at zero
_FINEST_UNIT = 2.0**-8
_SPARE = 4  # since `check` allows a solver less than the default tolerance


@dataclass(frozen=True)
class NonlinearEncoder:
    """Encodes curves when it is called, and products by `product`."""

    kind: type[Nonlinear] = Nonlinear
    is_global: bool = False

    def __call__(
        self, builder: Builder, curve: Curve, signal: ColumnSignal, site: Site
    ) -> ColumnSignal:
        shape, span = SHAPES[curve], site.before.widened(signal.error)
        if np.isnan(site.after).any():
            raise EmlError(
                f"The model's {curve.name.lower()} is undefined within these bounds. "
                "Narrow the bounds of the inputs."
            )
        is_nested = builder.abilities.nests_sums and curve in _PLAIN
        x = signal.forms if is_nested else self._argument(builder, signal, site.before)
        error = shape.formula_error + deviation(curve, span, signal.error)
        if curve == Curve.SQRT:
            error += np.sqrt(_UNDER_ROOT) * (span.lower.min() <= 0)
        y = self._outputs(builder, "curve", site, error, lambda at: shape.value(x.at(at)))
        wide = span.magnitude > _WIDE.get(curve, (np.inf, np.inf))[not self.is_global]
        for is_wide in np.unique(wide).tolist():
            own = np.flatnonzero(wide == is_wide)
            formula = partial(_formula, curve, is_wide, bool(span.lower.min() <= 0))
            self._define(builder, y[own], formula, (x[own],))
        return ColumnSignal(y, error)

    def product(
        self,
        builder: Builder,
        left: ColumnSignal,
        right: ColumnSignal,
        factors: Factors,
        site: Site,
    ) -> ColumnSignal:
        a, b = map(partial(self._argument, builder), (left, right), factors)
        error = product_error(left, right, factors)
        y = self._outputs(builder, "product", site, error, lambda at: a.at(at) * b.at(at))
        self._define(builder, y, _times, (a, b))
        return ColumnSignal(y, error)

    def _argument(self, builder: Builder, signal: ColumnSignal, span: Interval) -> Forms:
        if self.is_global:
            signal = held(builder, "argument", signal, span, signal.error)
        return signal.forms

    def _outputs(
        self,
        builder: Builder,
        name: str,
        site: Site,
        error: Floats,
        value: Callable[[Floats], Floats],
    ) -> Forms:
        """Columns in units that make a solver's tolerance about the error that is allowed."""
        span, unit = site.after.widened(error), np.ones(len(error))
        span = span.widened(1e-9 * np.nan_to_num(span.magnitude, posinf=0))
        if self.kind is not Inlined:
            # A global solver makes use of its tolerance, while a local one converges far past it.
            finest = np.minimum(span.magnitude, 1) * (_FINEST_UNIT if self.is_global else 2)
            wanted = site.allowed / _SPARE / builder.abilities.tolerance
            unit = power_below(np.maximum(np.minimum(wanted, span.magnitude), np.fmin(finest, 1)))
        if self.is_global:
            # A solver that splits a formula into parts holds each to its tolerance, in no unit.
            felt = unit / _SPARE if builder.abilities.nests_sums else np.maximum(unit, 1) * _SPARE
            builder.need(feasibility=float((site.allowed / felt).min()))
        scaled = Interval(span.lower / unit, span.upper / unit)
        return Forms.of(builder.columns(name, scaled, lambda at: value(at) / unit)) * unit

    def _define(
        self, builder: Builder, y: Forms, formula: Any, arguments: tuple[Forms, ...]
    ) -> None:
        builder.structured.append(self.kind(y.column, 1 / y.coefficient, formula, arguments))


def _formula(curve: Curve, wide: bool, reaches_zero: bool, plain: Functions, x: Any) -> Any:
    """A curve, in a form that a solver can evaluate anywhere within its bounds."""
    if wide and curve == Curve.SOFTPLUS:
        return (x + plain.abs(x)) / 2 + SHAPES[curve].formula(-plain.abs(x), plain)

    def clipped(x: Any, limit: float) -> Any:
        return (plain.abs(x + limit) - plain.abs(x - limit)) / 2

    safe = plain
    if reaches_zero:
        safe = safe._replace(sqrt=lambda x: plain.sqrt((x + plain.abs(x)) / 2 + _UNDER_ROOT))
    if wide and not plain.saturates:
        safe = safe._replace(
            tanh=lambda x: plain.tanh(clipped(x, _SATURATED / 2)),
            sigmoid=lambda x: plain.sigmoid(clipped(x, _SATURATED)),
        )
    return SHAPES[curve].formula(x, safe)


def _times(_: Functions, left: Any, right: Any) -> Any:
    return left * right
