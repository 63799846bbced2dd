"""Values on their way through a model, and how they are stored in columns.

With real arithmetic, a column holds a value divided by a power of two, so that the solver's
absolute tolerances are small beside it. With integers only, that power of two is the fixed-point
step, and the rounding adds to the signal's proven error.
"""

from dataclasses import dataclass
from fractions import Fraction
from math import lcm
from typing import NamedTuple

import numpy as np

from eml.bounds.interval import Interval
from eml.encoders.forms import Forms
from eml.encoders.fragment import Builder
from eml.predictors.arrays import Floats, Ints

_FINEST_WITHOUT_ROUNDING = 2.0**12  # a step this much finer than needed saves a rounding row
USUAL_ARGUMENT = 2.0**8  # the widest range of a neuron or a score that tight bounds tend to give
_LARGEST_COLUMN, _WIDEST_ROW = 2.0**13, 2.0**10
_FAR = 2.0**6  # widths from zero, past which a range is measured from its own end


@dataclass(frozen=True, eq=False)
class ColumnSignal:
    """Each true value lies within `error` of its form. Rows of a batch follow one another."""

    forms: Forms
    error: Floats

    @classmethod
    def exact(cls, forms: Forms) -> "ColumnSignal":
        return cls(forms, np.zeros(len(forms)))

    def __getitem__(self, index: Ints) -> "ColumnSignal":
        return ColumnSignal(self.forms[index], self.error[index])

    def replaced(self, index: Ints, by: "ColumnSignal") -> "ColumnSignal":
        error = self.error.copy()
        error[index] = by.error
        return ColumnSignal(self.forms.replaced(index, by.forms), error)


class Site(NamedTuple):
    """What an encoder knows of a stage: flat bounds on both sides, and the error it may add."""

    before: Interval
    after: Interval
    allowed: Floats


class Measured(NamedTuple):
    """Values in column units: unit * forms / ratio, rounded to a whole number if ratio > 1."""

    forms: Forms
    ratio: float
    unit: Floats
    span: Interval
    error: Floats

    def at(self, values: Floats) -> Floats:
        exact = self.forms.at(values) / self.ratio
        return np.floor(exact + 0.5) if self.ratio > 1 else exact

    def equate(self, builder: Builder, name: str, to: Forms, only_if: Ints | None = None) -> None:
        half = self.ratio // 2
        builder.rows(name, self.forms - to * self.ratio, -half, max(half - 1, 0), only_if)

    def signal(self, columns: Ints) -> ColumnSignal:
        return ColumnSignal(Forms.of(columns) * self.unit, self.error)


def power_below(values: Floats | float) -> Floats:
    """The largest power of two that is no greater; 1 for zero or infinity."""
    usable = np.isfinite(values) & (values > 0)
    return np.where(usable, np.ldexp(0.5, np.frexp(values)[1]), 1.0)


def unit_for(magnitude: Floats) -> Floats:
    """The power of two nearest to 1 that brings a magnitude between 1 and about 16,000.

    Large values shrink no further, since their bounds may be far looser than the values in play.
    """
    size = power_below(magnitude)
    return size / np.clip(size, 1, _LARGEST_COLUMN)


def row_scale(width: Floats) -> Floats:
    """Brings a range near 1, but keeps a user's variable clear of the solver's zero."""
    return np.clip(1 / power_below(width), 2.0**-20, 2.0**30)


def equation_scale(width: Floats) -> Floats:
    """As `row_scale`, but a wide range, which may only be loose, stays as wide as it safely can."""
    return row_scale(np.clip(1.0, width / _WIDEST_ROW, width))


def origin_of(span: Interval) -> Floats:
    """The near end of each range that lies far from zero, and else zero."""
    nearest = np.clip(0.0, *span)
    return np.where(np.abs(nearest) > _FAR * span.width, nearest, 0.0)


def measure(builder: Builder, signal: ColumnSignal, span: Interval, allowed: Floats) -> Measured:
    """Choose units for a signal whose true values lie in `span`."""
    if not builder.abilities.integer_only:
        held = span.widened(signal.error)
        unit = unit_for(held.magnitude)
        scaled = Interval(held.lower / unit, held.upper / unit)
        return Measured(signal.forms * (1 / unit), 1, unit, scaled, signal.error)
    forms = signal.forms
    lower, upper = builder.lower[forms.column], builder.upper[forms.column]
    middle = np.floor((lower + upper) / 2)
    step = float(power_below(allowed.min()))
    fine = step / (2 * float(power_below(1 + forms.totals(upper - middle).max())))
    fine = max(fine, min(1.0, _last_bit(np.append(forms.coefficient, forms.offset))))
    step = fine if step / fine <= _FINEST_WITHOUT_ROUNDING else step
    # Centred on the middle of each column, a rounded coefficient errs by half the range at most.
    coefficient = np.round(forms.coefficient / fine)
    lost = forms.coefficient / fine - coefficient
    offset = forms.offset / fine + forms.totals(lost * middle)
    drift = forms.totals(np.abs(lost) * (upper - middle)) + np.abs(offset - np.round(offset))
    error = signal.error + fine * drift + (step / 2 if step > fine else 0)
    held = span.widened(error)
    return Measured(
        Forms(forms.row, forms.column, coefficient, np.round(offset)) * 1.0,
        step / fine,
        np.full(len(forms), step),
        Interval(np.floor(held.lower / step), np.ceil(held.upper / step)),
        error,
    )


def hold(builder: Builder, name: str, measured: Measured) -> Ints:
    """Give each value a column of its own."""
    columns = builder.columns(name, measured.span, measured.at)
    measured.equate(builder, name, Forms.of(columns))
    return columns


def held(
    builder: Builder, name: str, signal: ColumnSignal, span: Interval, allowed: Floats
) -> ColumnSignal:
    """The same values, each as a multiple of one column, plus a constant in a MILP."""
    origin = origin_of(span.widened(signal.error)) * builder.abilities.is_milp
    centred = ColumnSignal(signal.forms - origin, signal.error)
    measured = measure(builder, centred, span.shifted(-origin), allowed)
    stored = measured.signal(hold(builder, name, measured))
    return ColumnSignal(stored.forms + origin, stored.error)


def quantize(builder: Builder, constants: Floats, allowed: float) -> tuple[Floats, float]:
    """Constants as multiples of one unit: whole multiples, off by allowed / 2, where need be."""
    if not builder.abilities.integer_only:
        unit = float(unit_for(np.abs(constants).max(initial=0)))
        return constants / unit, unit
    unit = max(float(power_below(allowed)), min(1.0, _last_bit(constants)))
    return np.round(constants / unit), unit


def _last_bit(values: Floats) -> float:
    """The largest power of two that divides all the values."""
    fraction, exponent = np.frexp(values[values != 0])
    digits = np.ldexp(np.abs(fraction), 53).astype(np.int64)
    return float(np.ldexp((digits & -digits).astype(float), exponent - 53).min(initial=np.inf))


def grid_steps(builder: Builder, forms: Forms) -> Floats:
    """For each form that equals offset + step * (a whole number), that step; else 0."""
    size = np.abs(forms.coefficient)
    step = np.full(len(forms), np.inf)
    np.minimum.at(step, forms.row, size)
    step[(forms.totals(1.0 - builder.integer[forms.column]) > 0) | np.isinf(step)] = 0
    multiple = size / np.where(step > 0, step, 1)[forms.row]
    uneven = forms.totals(np.abs(multiple - np.round(multiple)) / multiple) > 1e-14
    for row in np.flatnonzero(uneven & (step > 0)):
        step[row] = _common_step(np.unique(size[forms.row == row]))
    return step


def _common_step(sizes: Floats) -> float:
    parts = 1
    for multiple in sizes / sizes[0]:
        fraction = Fraction(multiple).limit_denominator(10_000)
        parts = lcm(parts, fraction.denominator)
        if abs(fraction - multiple) > 1e-14 * multiple or parts > 1_000_000:
            return 1.0 if (sizes == np.round(sizes)).all() else 0.0
    return sizes[0] / parts


def in_steps(forms: Forms, step: Floats) -> Forms:
    """The whole number that each form on a grid stands for; forms with step 0 stay as they are."""
    gridded = step[forms.row] > 0
    whole = np.round(forms.coefficient / np.where(gridded, step[forms.row], 1))
    coefficient = np.where(gridded, whole, forms.coefficient)
    return Forms(forms.row, forms.column, coefficient, np.where(step > 0, 0.0, forms.offset))
