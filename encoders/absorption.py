"""Round a solver's noise away from the user's variables, where a model tells it apart.

HiGHS can return 2.9999999999999996 for a category, or 1e-16 for the zero that LightGBM splits off.
Its presolve removes a variable that an equation ties to a copy, and computes it last. If the copy
is offset by a large constant, the result is (value + noise + large) - large, and float64 has no
digits left for the noise. Presolve keeps the column with the smaller coefficient, or else the one
in more rows, so the user's variable goes first.
"""

import numpy as np

from eml.bounds.interval import Interval
from eml.encoders.forms import Forms
from eml.encoders.fragment import Builder
from eml.encoders.signal import ColumnSignal, power_below, row_scale
from eml.predictors.arrays import Ints

_WHOLE_OFFSET = 2.0**14
_OFFSET, _LEAST_OFFSET = 2.0**7, 2.0**3  # times a continuous value's size
WIDEST_AT_ZERO = 2.0**26  # past this range, the copies need more than a solver's defaults
_STRETCH = 4.0  # of each copy of a continuous value, against the one before
_LARGEST_SIDE = 2.0**20  # of a row, so that its own rounding stays within the tolerance


def exact_integers(builder: Builder, signal: ColumnSignal, wanted: Ints) -> ColumnSignal:
    """The same values. The integer columns in those wanted come back as whole numbers."""
    forms = signal.forms[wanted]
    moved = np.unique(forms.column[builder.integer[forms.column]])
    # SCIP does the same once its probing is off, as it is for an ensemble with categories.
    if not ((builder.abilities.raw_integers or builder.abilities.keeps_copies) and len(moved)):
        return signal
    offset = Forms.of(moved) + _WHOLE_OFFSET
    column, origin = np.arange(builder.n_columns), np.zeros(builder.n_columns)
    column[moved] = builder.columns("offset_input", builder.range_of(offset), offset.at, True)
    builder.keep(column[moved])
    builder.rows("offset_input", offset - Forms.of(column[moved]), 0, 0)
    origin[moved] = -_WHOLE_OFFSET
    copied = Forms(forms.row, column[forms.column], forms.coefficient, forms.at(origin))
    return signal.replaced(wanted, ColumnSignal(copied, signal.error[wanted]))


def exact_zeros(
    builder: Builder, signal: ColumnSignal, span: Interval, wanted: Ints
) -> ColumnSignal:
    """The same values. Those wanted, which must be continuous, come back as exact zeros."""
    wanted = wanted[np.isfinite(span.width[wanted])]
    multiples = signal.forms[wanted[signal.forms.offset[wanted] == 0]].column
    builder.split_at_zero.update(multiples[multiples < builder.n_ports].tolist())
    if not (builder.abilities.raw_integers and len(wanted)):
        return signal
    value = signal.forms[wanted] * _STRETCH
    reach = Interval(*np.multiply(span.at(wanted), _STRETCH))
    size = power_below(reach.magnitude)
    # SCIP, which may follow Pyomo, has a relative tolerance, which a huge offset would widen.
    large = size * np.where(
        (size > _LARGEST_SIDE) & bool(builder.abilities.bound_tolerance), _LEAST_OFFSET, _OFFSET
    )
    builder.need(bears_defaults=bool(span.width[wanted].max() <= WIDEST_AT_ZERO))
    scale = row_scale(np.maximum(large / _STRETCH / _LARGEST_SIDE, 1))
    # As fixed columns, the constants hold these rows back for one pass of presolve. A variable
    # that the user's own equation fixes is gone by then, with all its digits.
    # Each value has its own, or fixing one variable would release the rows of the others early.
    ones = Interval(*np.ones((2, len(wanted))))
    added, taken = (Forms.of(builder.columns("one", ones, lambda _: 1.0)) * large for _ in "+-")
    offset = Forms.of(builder.columns("offset_input", reach.shifted(large), (value + large).at))
    builder.rows("offset_input", (value + added - offset) * scale, 0, 0)
    reach = Interval(*np.multiply(reach, _STRETCH))
    copy = Forms.of(builder.columns("copied_input", reach, (value * _STRETCH).at)) * (1 / _STRETCH)
    builder.rows("copied_input", (offset - taken - copy) * scale, 0, 0)
    return signal.replaced(wanted, ColumnSignal(copy * (1 / _STRETCH), signal.error[wanted]))
