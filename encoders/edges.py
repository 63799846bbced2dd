"""Where a solver with tolerances may place a value on either side of a cut.

For a continuous value, the open side keeps a margin that no tolerance can bridge. The closed side
steps back by a hair, far less than the tolerance: the threshold itself stays feasible, yet a vertex
that the solver returns is clear of it. A cell too narrow for its margins shrinks to a point.

A point has no room for rounding. So all edges are multiples of one power of two, whose sums are
exact in float64, and a solver that adds and subtracts them lands on the point itself.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from eml.bounds.interval import Interval
from eml.encoders.fragment import Abilities
from eml.encoders.signal import power_below, row_scale
from eml.predictors.arrays import Bools, Floats, Ints

HAIR = 1e-10  # of the value's range; presolve would take much more for a real gap
_WIDEST_TOLERANCE = 1e-4  # of a value's range
_ROUNDING = 1e-15  # of sums near 1, which Gurobi passes on to values of any size
_TAKEN_FOR_ZERO = 1e-9  # SCIP returns anything smaller as 0
_TICK = 2.0**-50  # of a value's size: four steps of a float64
_ABSORBED = 17  # ticks: just over the rounding of a value that passes through a large offset
_BINARY_SLIP = 5e-7
_SLIP = 1.5e-6  # of a column: a wider hair outlasts a bound that gives way by the tolerance
_FIRM = 4.0  # the least coefficient of a column at which a row feels that
_LARGEST_TERM = 2.0**20
_LEAST_STEP = 2.0**-16  # of a whole number in a row: more than a solver's tolerance
_FINEST_HAIR = 1e-14  # of the value's range, which still clears the rounding of a row's sum
_UNFELT = 1e-7  # how far a bound may move, and still hold within a solver's tolerance


class Thresholds(NamedTuple):
    """Cut c has value entry[c] on its left up to below[c], and on its right once past above[c]."""

    entry: Ints
    below: Floats
    above: Floats
    closed_left: Bools


class Edges(NamedTuple):
    # For each cut:
    left: Floats  # the greatest value on its left
    right: Floats  # the least value on its right
    # For each value:
    has_point: Bools  # whether it is continuous, and one of its cells is a single point
    ends: Interval  # of its first and last cell
    scale: Floats  # for rows on it


def edges_of(
    cuts: Thresholds,
    span: Interval,
    gridded: Bools,
    zoom: Floats,
    units: Iterable[Floats],
    abilities: Abilities,
) -> Edges:
    """`zoom` is the share of each value's range that tolerances are held against.

    `units` has the largest coefficient in each value's form, for each column that presolve may
    state it in: a scaled copy, and the user's own.
    """
    entry, values = cuts.entry, np.arange(len(gridded))
    extent = np.ones(len(values))
    np.maximum.at(extent, entry, np.abs(cuts.below))
    width = np.where(np.isfinite(span.width), span.width, extent)
    view = zoom * width
    scale = np.where(gridded, np.clip(row_scale(view), _LEAST_STEP, 1), row_scale(view))
    as_bound = abilities.bound_tolerance * extent
    margin = abilities.margin * np.clip(
        as_bound, abilities.tolerance * view, _WIDEST_TOLERANCE * view
    )

    owner = np.sort(np.append(entry, values))  # of each cell
    tick = _TICK * power_below(np.where(np.isfinite(span.width), span.magnitude, extent))
    hair = np.maximum(HAIR / scale, np.minimum(_ROUNDING, margin / 100))
    hair = np.maximum(hair, HAIR / 2 * view)  # for a range past those that rows are scaled to
    # HiGHS may replace a row by a bound 1e-6 beyond it, unless the row would feel that much.
    for unit in units if abilities.raw_integers else ():
        firm = (
            ~gridded
            & (unit < _FIRM / scale)
            & (hair < _SLIP * unit)
            & (view * _FIRM < _LARGEST_TERM * unit)
        )
        scale = np.where(firm, np.maximum(scale, _FIRM / power_below(unit)), scale)
        hair = np.where(firm, np.maximum(5 * HAIR / scale, _FINEST_HAIR * view), hair)
    if not abilities.raw_integers:  # SCIP and Gurobi round more, and their presolve bears more
        hair = np.maximum(hair, (4 if abilities.bound_tolerance else 10) * HAIR * view)
    at_zero = np.abs(cuts.below) < _TAKEN_FOR_ZERO
    if abilities.raw_integers:
        # A margin is the coefficient of the binary at zero, whose tolerance must cover the hair.
        beside_zero = np.maximum(np.minimum(hair, _BINARY_SLIP * margin), _ABSORBED * tick)
        hair = np.where(np.bincount(entry, at_zero, len(values)) > 0, beside_zero, hair)
    flushed = at_zero & bool(abilities.bound_tolerance)
    # With equal margins, a row's step from zero to the next cut would equal that cut's threshold,
    # and a heuristic that takes the step would land on it.
    margins = np.maximum(margin[entry] * (1 + at_zero / 64), 2 * _TAKEN_FOR_ZERO * flushed)
    cells = _cells(cuts, span, gridded, margins, hair[entry])
    cells = _on_ticks(cells, tick[owner], owner)
    is_point = (cells.width == 0) & ~gridded[owner]
    before = np.arange(len(entry)) + entry
    first, last = np.searchsorted(owner, values), np.searchsorted(owner, values, "right") - 1
    return Edges(
        left=cells.upper[before],
        right=cells.lower[before + 1],
        has_point=np.bincount(owner, is_point, len(values)) > 0,
        ends=Interval(cells.lower[first], cells.upper[last]),
        scale=scale,
    )


def _cells(
    cuts: Thresholds, span: Interval, gridded: Bools, margin: Floats, hair: Floats
) -> Interval:
    """All cells of all values, in order, less the margin or the hair at each cut."""
    whole, values = gridded[cuts.entry], np.arange(len(gridded))
    closed = np.where(whole, 0, np.maximum(hair, 16 * np.abs(np.spacing(cuts.below))))
    opened = np.where(whole, np.floor(margin), np.maximum(margin, closed))
    past = np.where(whole, cuts.above + 1, np.nextafter(cuts.above, np.inf))
    starts, stops = (np.searchsorted(cuts.entry, values, side) for side in ("left", "right"))
    return _inset(
        Interval(np.insert(past, starts, span.lower), np.insert(cuts.below, stops, span.upper)),
        np.insert(np.where(cuts.closed_left, opened, closed), starts, 0),
        np.insert(np.where(cuts.closed_left, closed, opened), stops, 0),
        np.insert(whole, starts, gridded),
    )


def _inset(cells: Interval, from_lower: Floats, from_upper: Floats, whole: Bools) -> Interval:
    lower, upper = cells
    narrow = (cells.width >= 0) & (cells.width < from_lower + from_upper)
    with np.errstate(invalid="ignore"):
        near_lower = lower + np.minimum(from_lower, cells.width / 2)
        near_upper = upper - np.minimum(from_upper, cells.width / 2)
    point = np.where(from_lower < from_upper, near_lower, near_upper)
    point = np.where((lower <= 0) & (upper >= 0), 0.0, np.where(whole, np.floor(point), point))
    return Interval(
        np.where(narrow, point, lower + from_lower), np.where(narrow, point, upper - from_upper)
    )


def _on_ticks(cells: Interval, tick: Floats, owner: Ints) -> Interval:
    """Round inward, unless that would empty a cell or move a bound by enough to matter."""
    inner = Interval(np.ceil(cells.lower / tick) * tick, np.floor(cells.upper / tick) * tick)
    first, last = np.diff(owner, prepend=-1) > 0, np.diff(owner, append=len(owner)) > 0
    has_room, felt = inner.lower <= inner.upper, tick > _UNFELT
    return Interval(
        np.where(has_room & ~(first & felt), inner.lower, cells.lower),
        np.where(has_room & ~(last & felt), inner.upper, cells.upper),
    )
