"""The distinct thresholds on some values, and the cells that they cut each value's range into.

On a grid of whole numbers the cells are exact. Where the cuts crowd into a sliver of the range
(loose bounds, a heavy tail), rows and margins are sized to the cells instead of the range.
"""

from dataclasses import dataclass

import numpy as np

from eml.bounds.interval import Interval
from eml.encoders.absorption import exact_zeros
from eml.encoders.edges import Edges, Thresholds, edges_of
from eml.encoders.forms import Forms
from eml.encoders.fragment import Builder
from eml.encoders.inputs import PLAY, rescaled
from eml.encoders.signal import ColumnSignal, grid_steps, held, in_steps
from eml.errors import EmlError
from eml.predictors.arrays import Bools, Floats, Ints

RESOLUTION = 1e-6  # of its range: the error allowed in a computed value that is then compared
_CLEAR = 1.5e-6  # of a value's range
_NEGLIGIBLE = 1e-30  # LightGBM puts thresholds of ±1e-35 around zero
_CROWDED = 1e-5  # of a value's range: a quarter of its cells are narrower than this
_LOOSE = 32  # times the reach of its thresholds from zero: a range past this is mostly empty
_WIDE = 2.0**10  # a range below this is not taken to be loose
CROWDED_ZOOM = 256 * _CROWDED
_LEAST_ZOOM = 2.0**-22
_ROUND_DIGITS = 2  # after the first digit of a range: the last that a round number has
_SLIVER = 2e-9  # of a value's range: no MILP solver tells cuts apart that all lie within this


@dataclass(frozen=True, eq=False)
class Cuts:
    """Cuts in order of value, then threshold. A value on a grid is counted in steps.

    Question i is answered by cut asked[i]; where that is -1, the bounds answer it: settled[i].
    """

    forms: Forms
    span: Interval
    gridded: Bools
    zoom: Floats  # the share of each value's range that tolerances are held against
    thresholds: Thresholds
    edges: Edges
    asked: Ints
    settled: Bools

    @property
    def entry(self) -> Ints:
        """The value that each cut tests."""
        return self.thresholds.entry

    def passed(self, values: Floats) -> Bools:
        """Whether each value is right of its cut, at these values of the columns."""
        return self.forms.at(values)[self.entry] > self.thresholds.below


def cut(
    builder: Builder,
    signal: ColumnSignal,
    span: Interval,
    entry: Ints,
    threshold: Floats,
    tie: Bools,
    mixed_rows: bool = False,
) -> Cuts:
    """Ask whether signal[entry] > threshold; `tie` tells if the left side is the closed one.

    `mixed_rows` tells that further rows will tie the values to binaries.
    """
    entries, entry = np.unique(entry, return_inverse=True)
    zoom = _zoom(span.at(entries), entry, threshold)
    if builder.abilities.is_milp:
        refuse_slivers(span.at(entries), entry, threshold, _SLIVER)
        builder.resolve(1 / zoom)
    at_zero = _splits_zero_off(span.at(entries), entry, threshold)
    # Such rows, or a copy with play, let a solver leave binaries 1e-8 off, which outgrows the hair
    # on a cut's closed side. The cut then keeps clear on both, unless a user may well aim at it.
    cleared = ~_is_round_or_bound(threshold, span.at(entries[entry]))
    cleared &= mixed_rows or builder.has_play
    exactly = np.bincount(entry, ~cleared, len(entries)) > 0
    given_unit = _largest_coefficients(signal.forms[entries])
    signal, span, step = _comparable(
        builder, signal[entries], span.at(entries), zoom, at_zero, exactly
    )
    offset, blur = signal.forms.offset, signal.error[entry]
    clearance = _clearance(builder, span, zoom)
    blur = np.maximum(blur, cleared * np.where(clearance < step, 0.0, clearance)[entry])
    first_step = _last_up_to(np.nextafter(span.lower, -np.inf), offset, step) + 1
    span = Interval(
        np.where(step > 0, first_step, span.lower), _last_up_to(span.upper, offset, step)
    )
    below = _last_up_to(threshold - blur, offset[entry], step[entry])
    above = _last_up_to(threshold + blur, offset[entry], step[entry])

    settled = below < span.lower[entry]
    open_ = np.flatnonzero(~settled & (above < span.upper[entry]))
    order = open_[np.lexsort((below[open_], entry[open_]))]
    is_new = np.diff(entry[order], prepend=-1) > 0
    is_new[1:] |= below[order][1:] > below[order][:-1]
    asked, first = np.full(len(entry), -1), order[is_new]
    asked[order] = np.cumsum(is_new) - 1
    closed_left = tie & ~((threshold < 0) & (threshold > -_NEGLIGIBLE))
    used, owner = np.unique(entry[first], return_inverse=True)
    forms = in_steps(signal.forms, step)[used]
    span, gridded, zoom = span.at(used), step[used] > 0, zoom[used]
    thresholds = Thresholds(owner, below[first], above[first], closed_left[first])
    units = _largest_coefficients(forms), given_unit[used]
    edges = edges_of(thresholds, span, gridded, zoom, units, builder.abilities)
    if builder.abilities.is_milp:
        # Presolve works a variable's bounds into its rows, so they must be as round as the edges.
        exact = np.flatnonzero(edges.has_point)
        builder.keep(forms[np.flatnonzero(~gridded)].column)  # worked out afterwards, they round
        builder.rows("round_bounds", forms[exact], *edges.ends.at(exact))
    return Cuts(
        forms=forms,
        span=span,
        gridded=gridded,
        zoom=zoom,
        thresholds=thresholds,
        edges=edges,
        asked=asked,
        settled=settled,
    )


def _largest_coefficients(forms: Forms) -> Floats:
    largest = np.full(len(forms), 1e-300)
    np.maximum.at(largest, forms.row, np.abs(forms.coefficient))
    return largest


def _zoom(span: Interval, entry: Ints, threshold: Floats) -> Floats:
    """The share of each value's range that its margins are sized to."""
    zoom = np.minimum(_where_crowded(span, entry, threshold), _where_loose(span, entry, threshold))
    return np.maximum(zoom, _LEAST_ZOOM)


def _where_loose(span: Interval, entry: Ints, threshold: Floats) -> Floats:
    """1, or if all thresholds lie in one corner of a wide range, a few times that corner."""
    reach = _reach(span, entry, threshold)
    reach = np.where(reach > 0, np.maximum(reach, 1), _WIDE)
    loose = np.isfinite(span.width) & (span.width > np.maximum(_LOOSE * reach, _WIDE))
    return np.where(loose, _LOOSE / 4 * reach / np.maximum(span.width, 1), 1.0)


def _where_crowded(span: Interval, entry: Ints, threshold: Floats) -> Floats:
    """1, or if a value's cuts are crowded, the share of its range that 256 cells take."""
    order = np.lexsort((threshold, entry))
    owner, ordered = entry[order][1:], threshold[order]
    with np.errstate(all="ignore"):
        gap = np.diff(ordered)
        share = gap / span.width[owner]
    # Thresholds that differ by rounding alone bound no cell that data could have come from.
    apart = gap > 2.0**-22 * np.abs(ordered[1:]) + _NEGLIGIBLE
    real = (np.diff(entry[order]) == 0) & (share > 0) & apart
    owner, share = owner[real], share[real]
    values, first, counts = np.unique(owner, return_index=True, return_counts=True)
    quartile = np.ones(len(span.lower))
    quartile[values] = share[np.lexsort((share, owner))][first + counts // 4]
    return np.where(quartile < _CROWDED, 256 * quartile, 1.0)


def refuse_slivers(span: Interval, entry: Ints, threshold: Floats, least: float) -> None:
    """Refuse a wide value whose thresholds all lie within that share of its range."""
    reach = _reach(span, entry, threshold)
    # Thresholds that merely touch a bound, or zero, say nothing of the value's scale.
    narrow = (reach > 1e-4) & (np.maximum(reach, 1) < least * span.width)
    if len(slivers := np.flatnonzero(narrow & np.isfinite(span.width))):
        own, (lower, upper) = threshold[entry == slivers[0]], span.at(slivers[0])
        raise EmlError(
            f"An input ranges over [{lower:g}, {upper:g}], but the model splits it only within "
            f"[{own.min():g}, {own.max():g}], too fine for the solver's tolerances at that range. "
            "Narrow the variable's bounds, or add the constraints that limit it before you embed."
        )


def _reach(span: Interval, entry: Ints, threshold: Floats) -> Floats:
    """How far each value's thresholds lie from the point of its range that is nearest to zero."""
    reach = np.zeros(len(span.lower))
    np.maximum.at(reach, entry, np.abs(threshold - np.clip(0.0, *span)[entry]))
    return np.where(reach < _NEGLIGIBLE, 0.0, reach)


def _splits_zero_off(span: Interval, entry: Ints, threshold: Floats) -> Bools:
    """Which values have a cut at zero, and no cut on a bound, which would need all their digits."""
    own, zero = span.at(entry), np.abs(threshold) < _NEGLIGIBLE
    on_bound = ~zero & (np.abs(np.subtract(own, threshold)).min(axis=0) < 1e-11 * own.magnitude)
    size = len(span.lower)
    return (np.bincount(entry, zero, size) > 0) & (np.bincount(entry, on_bound, size) == 0)


def _is_round_or_bound(threshold: Floats, span: Interval) -> Bools:
    with np.errstate(all="ignore"):
        digit = 10.0 ** (np.floor(np.log10(span.width)) - _ROUND_DIGITS)
        nearest = np.abs(np.subtract([*span, np.round(threshold / digit) * digit], threshold))
        return ~(nearest.min(axis=0) > 2 * _CLEAR * span.width)


def _clearance(builder: Builder, span: Interval, zoom: Floats) -> Floats:
    """What a MILP keeps on both sides of a cut that no user holds a value on."""
    slack = _CLEAR if builder.abilities.margin else 2 * PLAY
    return builder.abilities.is_milp * slack * np.nan_to_num(span.width * zoom, posinf=0.0)


def _comparable(
    builder: Builder,
    signal: ColumnSignal,
    span: Interval,
    zoom: Floats,
    at_zero: Bools,
    exactly: Bools,
) -> tuple[ColumnSignal, Interval, Floats]:
    """The signal as the solver can compare it, the range of its forms, and their grid steps."""
    step = np.where(signal.error > 0, 0.0, grid_steps(builder, signal.forms))
    copied = signal.forms.totals(np.isin(signal.forms.column, builder.named("scaled_input"))) > 0
    computed = (step == 0) & ((signal.forms.term_counts() > 1) | copied)
    # The source model rounds a computed value in its own way, and its inputs may have some play.
    noise = 16 * builder.precision * np.nan_to_num(span.magnitude, posinf=1.0)
    noise += _clearance(builder, span, zoom)
    signal = ColumnSignal(signal.forms, signal.error + np.where(computed, noise, 0.0))
    signal = exact_zeros(builder, signal, span, np.flatnonzero(at_zero & (step == 0) & ~computed))
    with np.errstate(divide="ignore"):
        weight = 1 / (zoom * span.width)
    wanted = (step == 0) & (zoom > CROWDED_ZOOM)
    signal = rescaled(builder, signal, span, wanted, weight, exactly)
    if builder.abilities.integer_only and len(off_grid := np.flatnonzero(step == 0)):
        part = span.at(off_grid)
        allowed = np.maximum(RESOLUTION * part.width * zoom[off_grid], signal.error[off_grid] / 4)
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
