"""One binary z = [x > threshold] for each distinct threshold on a value, shared by all its users.

The thresholds cut the value's range into cells [A_c, B_c], and the binaries are ordered, so

    A_0 + Σ (A_c - A_{c-1}) z_c  <=  x  <=  B_0 + Σ (B_c - B_{c-1}) z_c.

On a grid of whole numbers the cells are exact. For a continuous value in a solver with tolerances,
the open side of a threshold keeps a margin that no tolerance can bridge. The closed side steps back
by a hair, less than the tolerance: the threshold itself stays feasible, yet a vertex that the
solver returns is clear of it. A cell too narrow for its margins shrinks to a point inside it.
"""

from typing import NamedTuple

import numpy as np

from eml.bounds.interval import Interval
from eml.encoders.forms import Forms
from eml.encoders.fragment import Builder, Implies, UnboundedError
from eml.encoders.inputs import rescaled
from eml.encoders.signal import Signal, grid_steps, held, in_steps, row_scale
from eml.predictors.arrays import Bools, Floats, Ints

MARGIN = 3  # solver tolerances, relative to the value's range
HAIR = 4e-8  # in the units of the scaled row
RESOLUTION = 1e-6  # of its range: the error allowed in a computed value that is then compared
_WIDEST_TOLERANCE = 1e-4  # of a value's range
_NEGLIGIBLE = 1e-30  # LightGBM puts thresholds of ±1e-35 around zero


class Cuts(NamedTuple):
    """Cuts in order of value, then threshold. Question i was answered by cut `asked[i]`."""

    binary: Ints
    entry: Ints
    asked: Ints


def cut(
    builder: Builder, signal: Signal, span: Interval, entry: Ints, threshold: Floats, tie: Bools
) -> Cuts:
    """Ask whether signal[entry] > threshold; `tie` tells if the left side is the closed one."""
    entries, entry = np.unique(entry, return_inverse=True)
    signal, span, step = _comparable(builder, signal[entries], span.at(entries))
    forms, offset = in_steps(signal.forms, step), signal.forms.offset
    span = Interval(
        np.where(
            step > 0, _last_up_to(np.nextafter(span.lower, -np.inf), offset, step) + 1, span.lower
        ),
        _last_up_to(span.upper, offset, step),
    )
    blur = signal.error[entry]
    below = _last_up_to(threshold - blur, offset[entry], step[entry])
    above = _last_up_to(threshold + blur, offset[entry], step[entry])

    order = np.lexsort((below, entry))
    is_new = np.diff(entry[order], prepend=-1) > 0
    is_new[1:] |= below[order][1:] > below[order][:-1]
    asked = np.empty(len(order), np.int64)
    asked[order] = np.cumsum(is_new) - 1
    first = order[is_new]
    entry, below, above = entry[first], below[first], above[first]
    closed_left = tie[first] & ~((threshold[first] < 0) & (threshold[first] > -_NEGLIGIBLE))

    may_be = Interval(1.0 * (below < span.lower[entry]), 1.0 * (above < span.upper[entry]))
    may_be = Interval(may_be.lower, np.maximum(*may_be))
    binary = builder.columns("above", may_be, lambda at: 1.0 * (forms.at(at)[entry] > below), True)
    free = np.flatnonzero(may_be.lower < may_be.upper)
    if len(free):
        linked, owner = np.unique(entry[free], return_inverse=True)
        sides = _Sides(owner, below[free], above[free], closed_left[free])
        _link(builder, forms[linked], span.at(linked), step[linked] > 0, sides, binary[free])
    return Cuts(binary, entries[entry], asked)


def _comparable(
    builder: Builder, signal: Signal, span: Interval
) -> tuple[Signal, Interval, Floats]:
    """The signal as the solver can compare it, the range of its forms, and their grid steps."""
    step = np.where(signal.error > 0, 0.0, grid_steps(builder, signal.forms))
    computed = (step == 0) & (signal.forms.term_counts() > 1)
    # The source model rounds a computed value in its own way.
    noise = 16 * builder.precision * np.nan_to_num(span.magnitude, posinf=1.0)
    signal = Signal(signal.forms, signal.error + np.where(computed, noise, 0.0))
    if builder.abilities.bound_tolerance:
        signal = rescaled(builder, signal, span, step == 0)
    if builder.abilities.integer_only and len(off_grid := np.flatnonzero(step == 0)):
        part = span.at(off_grid)
        allowed = np.maximum(RESOLUTION * part.width, signal.error[off_grid] / 4)
        stored = held(builder, "compared", signal[off_grid], part, allowed)
        signal = signal.replaced(off_grid, stored)
        step[off_grid] = stored.forms.coefficient
    return signal, span.widened(signal.error).within(builder.range_of(signal.forms)), step


def _last_up_to(limit: Floats, offset: Floats, step: Floats) -> Floats:
    """The largest k with offset + step * k <= limit in float64; the limit itself off a grid."""
    k = np.floor((limit - offset) / np.where(step > 0, step, 1))
    with np.errstate(invalid="ignore"):
        k += 1.0 * (offset + step * (k + 1) <= limit) - (offset + step * k > limit)
    return np.where(step > 0, k, limit)


class _Sides(NamedTuple):
    """A value is left of a cut up to `below`, and right of it once past `above`."""

    owner: Ints
    below: Floats
    above: Floats
    closed_left: Bools


def _link(
    builder: Builder, forms: Forms, span: Interval, gridded: Bools, sides: _Sides, binary: Ints
) -> None:
    owner, tolerance = sides.owner, builder.abilities.tolerance
    same = np.flatnonzero(owner[1:] == owner[:-1])
    builder.rows("cut_order", Forms.of(binary[same]) - Forms.of(binary[same + 1]), lower=0)
    if not tolerance:
        _link_exactly(builder, forms[owner], gridded[owner], sides, binary)
        return
    bounded = np.isfinite(span.width)
    if not bounded.all() and Implies not in builder.abilities.native:
        raise UnboundedError("split margins need finite bounds")
    extent = np.ones(len(forms))
    np.maximum.at(extent, owner, np.abs(sides.below))
    width = np.where(bounded, span.width, extent)
    scale = np.where(gridded, np.minimum(1, row_scale(width)), row_scale(width))
    as_bound = builder.abilities.bound_tolerance * np.maximum(extent, 1)
    margin = MARGIN * np.clip(as_bound, tolerance * width, _WIDEST_TOLERANCE * width)
    give = np.maximum(margin, 10 * as_bound)
    has_own_rows = ~gridded & (give <= width / 100)
    cells = _cells(span, gridded, sides, margin, np.where(has_own_rows, HAIR, HAIR / 400) / scale)
    left = np.arange(len(owner)) + owner  # the cell before each cut
    if not bounded.all():
        scaled, factor = (forms * scale)[owner], scale[owner]
        builder.rows("left_of_cut", scaled, upper=cells.upper[left] * factor, unless=binary)
        builder.rows("right_of_cut", scaled, lower=cells.lower[left + 1] * factor, only_if=binary)
        return

    # Presolve would take a hair in the chained rows for a real gap, and refuse the threshold.
    # So they give way at a closed side, and a row with one big coefficient holds it instead.
    own_row = np.flatnonzero(has_own_rows[owner])
    value, on_left = owner[own_row], sides.closed_left[own_row]
    sign, cell = np.where(on_left, 1.0, -1.0), left[own_row] + ~on_left
    edge = np.where(on_left, cells.upper[cell], cells.lower[cell])
    crossed = Forms.of(binary[own_row]) * sign + 1.0 * ~on_left
    excess = (forms[value] - edge) * sign - crossed * width[value]
    builder.rows("closed_side", excess * scale[value], upper=0)
    cells.upper[cell[on_left]] += give[value[on_left]]
    cells.lower[cell[~on_left]] -= give[value[~on_left]]

    first = left[np.diff(owner, prepend=-1) > 0]
    for name, direction, end in (("cell_start", 1, cells.lower), ("cell_end", -1, cells.upper)):
        rises = (Forms.of(binary) * (end[left + 1] - end[left])).summed(owner, len(forms))
        builder.rows(name, (forms - rises - end[first]) * (direction * scale), lower=0)


def _cells(span: Interval, gridded: Bools, sides: _Sides, margin: Floats, hair: Floats) -> Interval:
    """The part of each cell in which the solver may place the value."""
    owner = sides.owner
    starts = np.flatnonzero(np.diff(owner, prepend=-1))
    stops = np.append(starts[1:], len(owner))
    on_grid = gridded[owner]
    past = np.where(on_grid, sides.above + 1, np.nextafter(sides.above, np.inf))
    lower, upper = np.insert(past, starts, span.lower), np.insert(sides.below, stops, span.upper)

    closed = np.where(on_grid, 0, np.maximum(hair[owner], 16 * np.abs(np.spacing(sides.below))))
    opened = np.where(on_grid, np.floor(margin[owner]), np.maximum(margin[owner], closed))
    inset_lower = np.insert(np.where(sides.closed_left, opened, closed), starts, 0)
    inset_upper = np.insert(np.where(sides.closed_left, closed, opened), stops, 0)

    width, narrow = upper - lower, (upper >= lower) & (upper - lower < inset_lower + inset_upper)
    with np.errstate(invalid="ignore"):
        from_lower = lower + np.minimum(inset_lower, width / 2)
        from_upper = upper - np.minimum(inset_upper, width / 2)
    point = np.where(inset_lower < inset_upper, from_lower, from_upper)
    point = np.where(np.insert(on_grid, starts, gridded), np.floor(point), point)
    point = np.where((lower <= 0) & (upper >= 0), 0.0, point)
    return Interval(
        np.where(narrow, point, lower + inset_lower), np.where(narrow, point, upper - inset_upper)
    )


def _link_exactly(builder: Builder, x: Forms, gridded: Bools, sides: _Sides, binary: Ints) -> None:
    """With exact arithmetic, a real number goes to the side of the float64 nearest to it."""
    if gridded.all():
        builder.rows("left_of_cut", x, upper=sides.below, unless=binary)
        builder.rows("right_of_cut", x, lower=sides.above + 1, only_if=binary)
        return
    # Half a float64 step cannot be added to a threshold, so the threshold becomes a coefficient.
    one = builder.columns("one", Interval(np.ones(1), np.ones(1)), lambda _: 1.0)
    ones = Forms.of(np.repeat(one, len(binary)))
    half = (np.nextafter(sides.above, np.inf) - sides.above) / 2
    slack, gap = np.where(gridded, 0, half * (1 - 1e-9)), np.where(gridded, 1, half * (1 + 1e-9))
    builder.rows("left_of_cut", x - ones * sides.below, upper=slack, unless=binary)
    builder.rows("right_of_cut", x - ones * sides.above, lower=gap, only_if=binary)
