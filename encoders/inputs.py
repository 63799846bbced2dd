"""Bring the user's expressions into the shape that formulations work best with."""

from collections.abc import Hashable, Iterator

import numpy as np

from eml.bounds.interval import Interval
from eml.encoders.forms import Forms
from eml.encoders.fragment import Builder, Table
from eml.encoders.signal import (
    ColumnSignal,
    equation_scale,
    grid_steps,
    in_steps,
    origin_of,
    power_below,
)
from eml.predictors.arrays import Bools, Floats, Ints

_MOST_STEPS = 10_000  # past this, a MILP gains nothing from knowing that a sum is whole
PLAY = 2e-9  # of the unit of an input's scaled copy
_USUAL_WIDTHS = 2.0**-6, 2.0**14
_USUAL_OFFSET = 2.0**4  # widths from zero
_WIDEST_COPY = 2.0**14
_MOST_DIGIT = 2.0**20
_COARSER_COPY = 2.0**6  # times the unit wanted: a copy that is there already will still do


def single_columns(builder: Builder, forms: Forms) -> Forms:
    """Fixed variables become constants, and a sum of variables gets a column of its own."""
    fixed = (builder.lower == builder.upper)[forms.column]
    offset = forms.offset + forms.totals(
        forms.coefficient * np.where(fixed, builder.lower[forms.column], 0)
    )
    free = Forms(forms.row, forms.column, np.where(fixed, 0, forms.coefficient), offset)
    forms = Forms.from_matrix(free.matrix(builder.n_columns), offset)
    if builder.abilities.bound_tolerance:
        forms = _near_zero(builder, forms)
    sums = np.flatnonzero(forms.term_counts() > 1)
    step = grid_steps(builder, forms[sums])
    if builder.abilities.integer_only:
        sums, step = sums[step > 0], step[step > 0]
    elif builder.abilities.is_milp:
        step[builder.range_of(forms[sums]).width > _MOST_STEPS * step] = 0
    for whole in (True, False):
        index, steps = sums[(step > 0) == whole], step[(step > 0) == whole]
        if len(index):
            total = in_steps(forms[index], steps)
            span = builder.range_of(total)
            reach = span if whole else span.rounded_outward(span.magnitude)
            own = Forms.of(builder.columns("input", reach, total.at, whole))
            builder.rows(
                "input", (own - total) * (1 if whole else equation_scale(span.width)), 0, 0
            )
            forms = forms.replaced(index, own * steps + forms.offset[index] if whole else own)
    return forms


def _near_zero(builder: Builder, forms: Forms) -> Forms:
    """Count far-off integers from their lower bound, or a relative tolerance spans whole steps."""
    bounds = Interval(builder.lower, builder.upper)
    far = builder.integer & (bounds.magnitude > 2**6 * np.maximum(bounds.width, 2**6))
    if not len(moved := np.intersect1d(forms.column, np.flatnonzero(far))):
        return forms
    column, origin = np.arange(builder.n_columns), np.where(far, bounds.lower, 0)
    steps = Forms.of(moved) - origin[moved]
    column[moved] = builder.columns(
        "shifted_input", Interval.up_to(bounds.width[moved]), steps.at, integer=True
    )
    builder.keep(column[moved])
    builder.rows("shifted_input", steps - Forms.of(column[moved]), 0, 0)
    return Forms(forms.row, column[forms.column], forms.coefficient, forms.at(origin))


def narrow(builder: Builder, forms: Forms, box: Interval) -> None:
    """Keep inputs that are multiples of one column within a box, where they can be."""
    terms = np.flatnonzero(forms.term_counts()[forms.row] == 1)
    row, column = forms.row[terms], forms.column[terms]
    ends = np.sort(
        [(end[row] - forms.offset[row]) / forms.coefficient[terms] for end in box], axis=0
    )
    whole = np.ceil(ends[0] - 1e-9), np.floor(ends[1] + 1e-9)
    lower, upper = builder.lower.copy(), builder.upper.copy()
    np.maximum.at(lower, column, np.where(builder.integer[column], whole[0], ends[0]))
    np.minimum.at(upper, column, np.where(builder.integer[column], whole[1], ends[1]))
    moved = np.flatnonzero(((lower > builder.lower) | (upper < builder.upper)) & (lower <= upper))
    builder.lower, builder.upper = builder.lower.copy(), builder.upper.copy()
    builder.lower[moved], builder.upper[moved] = lower[moved], upper[moved]
    builder.rows("trusted_box", Forms.of(moved), lower[moved], upper[moved])


def restrict(builder: Builder, form: Forms, allowed: Floats) -> None:
    """Let a multiple of one whole-numbered column take only the allowed values."""
    steps = (allowed - form.offset) / form.coefficient
    steps = np.unique(np.round(steps[np.abs(steps - np.round(steps)) < 1e-9]))
    if len(steps) == steps[-1] - steps[0] + 1:
        builder.rows("known_category", Forms.of(form.column), steps[0], steps[-1])
    else:
        builder.structured.append(Table(form.column, steps[:, None]))


def rescaled(
    builder: Builder,
    signal: ColumnSignal,
    span: Interval,
    wanted: Bools,
    weight: Floats | float = 0.0,
    exactly: Bools | bool = False,
) -> ColumnSignal:
    """Give very wide, narrow or far-off inputs a column that starts near 0, with a range near 1.

    Their weights are correspondingly tiny or huge, and solvers take tiny numbers for zero. Where an
    input's largest `weight` is not tiny, its bounds may only be loose, and it is scaled down less.
    A value that will be compared with thresholds must be copied `exactly`.
    """
    width = span.width
    with np.errstate(divide="ignore"):
        reach = np.clip(np.divide(1.0, weight), width / _WIDEST_COPY, width)
    usual = (width >= _USUAL_WIDTHS[0]) & (reach <= _USUAL_WIDTHS[1]) & (width <= _MOST_DIGIT)
    usual &= origin_of(span) == 0
    extreme = np.flatnonzero(wanted & np.isfinite(width) & (width > 0) & ~usual)
    if not (builder.abilities.is_milp and len(extreme)):
        return signal
    # Only a range far from zero is shifted. There the subtraction is exact, like the scaling.
    nearest = np.clip(0.0, *span.at(extreme))
    origin = np.where(np.abs(nearest) >= width[extreme], nearest, 0.0)
    goal = power_below(np.where(width > 1, reach, width)[extreme])
    builder.need(well_scaled=False)
    builder.resolve(np.abs(origin) / width[extreme] / _USUAL_OFFSET)  # rows then hold huge sides
    forms = signal.forms[extreme]
    # Presolve may keep an integer or a wide input, and substitute its copy away. It cannot where
    # the row between them has some play.
    whole = forms.totals(builder.integer[forms.column]) > 0
    wide = (width > _USUAL_WIDTHS[1]) & ~np.logical_or(exactly, builder.abilities.keeps_copies)
    loose = whole | wide[extreme]
    builder.has_play |= bool(loose.any())
    # Two copies of one input would be tied only through it, and so through tiny reduced costs.
    keys = [(*terms, own) for terms, own in zip(_terms(forms), loose.tolist(), strict=True)]
    made = np.array([builder.copies.get(key, (-1, np.inf, 0)) for key in keys])
    if len(new := np.flatnonzero(made[:, 1] > _COARSER_COPY * goal)):
        ends, play = span.at(extreme[new]), PLAY * goal[new] * loose[new]
        columns = _copied(builder, forms[new], ends, goal[new], origin[new], play)
        made[new] = np.column_stack([columns, goal[new], origin[new]])
        builder.copies.update((keys[i], tuple(made[i])) for i in new.tolist())
    copies = Forms.of(made[:, 0].astype(np.int64)) * made[:, 1] + made[:, 2]
    return signal.replaced(extreme, ColumnSignal(copies, signal.error[extreme]))


def _terms(forms: Forms) -> Iterator[tuple[Hashable, ...]]:
    return ((*columns, *factors, offset) for columns, factors, offset in forms.listed())


def _copied(
    builder: Builder, forms: Forms, span: Interval, goal: Floats, origin: Floats, play: Floats
) -> Ints:
    """Columns that equal (forms - origin) / goal, give or take the play."""
    scaled = _in_two_digits(builder, forms)
    # Presolve declines to substitute across a very large ratio, so the way is taken in two steps.
    for name, unit in (("half_scaled_input", power_below(np.sqrt(goal))), ("scaled_input", goal)):
        share = Interval(*((end - origin) / unit for end in span))
        given = (scaled - origin) * (1 / unit)
        columns = builder.keep(builder.columns(name, share, given.at))
        builder.rows(name, given - Forms.of(columns), -play / unit, play / unit)
        for copy, (own, factors, offset), loose in zip(columns, given.listed(), play, strict=True):
            if len(own) == 1 and not loose:
                builder.exact_copies[own[0]].append((int(copy), factors[0], offset))
        _in_pairs(builder, given - Forms.of(columns), play / unit)
        scaled, play = Forms.of(columns) * unit + origin, 0 * play
    return columns


def _in_pairs(builder: Builder, misses: Forms, play: Floats) -> None:
    """Repeat the rows that have play, added up in pairs, for a host that takes no options.

    A wide input in one such row only has a tiny reduced cost. Presolve takes that for none, and
    fixes the input at a bound.
    """
    loose, abilities = np.flatnonzero(play), builder.abilities
    if not (len(loose) and abilities.bound_tolerance) or abilities.keeps_copies:
        return
    pairs = max(len(loose) // 2, 1)
    pair = np.minimum(np.arange(len(loose)) // 2, pairs - 1)
    sums, room, extra = misses[loose].summed(pair, pairs), 2 * np.bincount(pair, play[loose]), 0.0
    if len(loose) == 1:  # an idle column stands in for the partner
        sums += Forms.of(builder.shares("idle", 1, lambda _: 0.0, binary=False))
        extra = 0.5
    builder.rows("paired_inputs", sums, -room, room + extra)


def relative_weights(weights: Floats, constants: Floats) -> Floats:
    """Weights against the constants added to them, where small constants show a tiny output."""
    return weights / (min(np.abs(constants).max(initial=0), 1) or 1)


def _in_two_digits(builder: Builder, forms: Forms) -> Forms:
    """Write a huge integer as base * high + low. Cuts that lose a tiny multiple of it are wrong."""
    width = (builder.upper - builder.lower)[forms.column]
    huge = builder.integer[forms.column] & (width > _MOST_DIGIT)
    row, column, factor = forms.row[huge], forms.column[huge], forms.coefficient[huge]
    base, origin = power_below(np.sqrt(width[huge])), builder.lower[column]
    steps = Forms.of(column) - origin
    high = builder.columns(
        "high_digit", Interval.up_to(width[huge] // base), lambda at: steps.at(at) // base, True
    )
    low = builder.columns(
        "low_digit", Interval.up_to(base - 1), lambda at: steps.at(at) % base, True
    )
    change = Forms.of(builder.keep(high)) * base + Forms.of(builder.keep(low)) - steps
    builder.rows("digits", change, 0, 0)
    total = forms + (change * factor).summed(row, len(forms))
    return Forms.from_matrix(total.matrix(builder.n_columns), total.offset)
