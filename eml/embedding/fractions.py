"""Outputs that are whole numbers over a count of trees, for solvers that compare exactly.

Eight leaves of 0.1 do not add up to 0.8 in binary. So such an output is rounded to its numerator,
and then divided exactly: in z3 as a fraction, and in CP-SAT by a scale that the count divides.
"""

from collections.abc import Sequence
from fractions import Fraction
from math import frexp, lcm

import numpy as np

from eml.bounds.interval import Interval
from eml.encoders.forms import Forms
from eml.encoders.fragment import Builder
from eml.encoders.outputs import OutputColumns
from eml.encoders.rescaling import in_unit
from eml.encoders.signal import power_below
from eml.errors import EmlError
from eml.predictors import LEAF, Activation, Affine, Stage, Trees
from eml.predictors.arrays import Ints
from eml.readers.layering import copied_inputs

_LARGEST = 2**20  # of a count, and of a leaf times it
_REACH = 0.375  # of a numerator's rounding


def denominators(stages: Sequence[Stage], width: int) -> Ints:
    """For each output, the count over which it is a whole number; 0 if there is none."""
    source = np.arange(width)
    for stage in reversed(stages):
        if isinstance(stage, Trees):
            return np.array([_denominator(stage, j) if j >= 0 else 0 for j in source.tolist()])
        if isinstance(stage, Affine):
            source = np.append(copied_inputs(stage), -1)[source]
        elif isinstance(stage, Activation):
            source = np.where(stage.curves[source] == 0, source, -1)
        else:
            break
    return np.zeros(width, np.int64)


def _denominator(trees: Trees, output: int) -> int:
    values = np.append(trees.value[trees.feature == LEAF, output], trees.base[output])
    if trees.slopes is not None and trees.slopes[:, output].any():
        return 0
    smallest = max(np.abs(values[values != 0]).min(initial=1), 1 / _LARGEST)
    for count in 1, round(1 / smallest), len(trees.roots):
        whole = np.round(count * values)
        if np.abs(whole).max() <= _LARGEST and np.allclose(count * values, whole, 1e-14, 0):
            return count if count > 1 else 0
    return 0


def allowed_error(counts: Ints) -> float:
    """The most with which each numerator can still be told."""
    return 0.25 / counts.max() if counts.any() else np.inf


def divided_exactly(
    builder: Builder, outputs: OutputColumns, counts: Ints, unit: float | None, allowed: float
) -> OutputColumns:
    """The outputs, with those that have a count made exact. `unit` is one that must be kept."""
    factor = lcm(*counts[counts > 0].tolist()) if builder.abilities.integer_only else 1
    if unit:
        factor = Fraction(frexp(1 / unit)[0]).limit_denominator(16 * _LARGEST).numerator
        if (binary := float(power_below(1.5 * unit * factor))) != outputs.unit:
            outputs = in_unit(builder, outputs, binary, allowed)
    if factor == 1 and not counts.any():
        return outputs
    (columns, step, error), own = outputs, np.flatnonzero(counts)
    scale, count = factor / step, counts[own]
    if builder.abilities.integer_only and (scale % count).any():
        raise EmlError(
            f"The outputs count in steps of 1/{scale:g}, which cannot hold the new model's shares "
            f"of {count.max()} exactly. Call remove(), and embed again."
        )
    total = Forms.of(columns[own]) * (count * step)
    whole = Forms.of(builder.columns("numerator", builder.range_of(total), total.at, integer=True))
    builder.rows("numerator", (total - whole) * (1 / step), -_REACH / step, _REACH / step)
    divisor = np.ones(len(columns))
    if builder.abilities.integer_only:
        whole = whole * (scale / count)
    else:
        divisor[own] = count
    value = (Forms.of(columns) * factor).replaced(own, whole)
    span = builder.range_of(value)
    if not builder.abilities.integer_only:
        span = Interval(span.lower / divisor, span.upper / divisor).rounded_outward(span.magnitude)
    exact = builder.columns("exact_output", span, lambda at: value.at(at) / divisor)
    builder.rows("exact_output", Forms.of(exact) * divisor - value, 0, 0)
    return OutputColumns(exact, step / factor, np.where(counts > 0, 0.0, error))
