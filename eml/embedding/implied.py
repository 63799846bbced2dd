"""Bounds that the user's own linear rows put on variables whose declared bounds say little."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import sparse

from eml.bounds.interval import Interval
from eml.hosts.host import Handle, MilpHost
from eml.predictors.arrays import Bools

_WIDE = 2.0**17  # the encoders cope with a narrower range, and the rows are not read for it
_ROOM = 7  # implied ranges to spare, so that the user can still relax the row a good deal
_PASSES = 8


def within_rows(host: MilpHost, ports: Sequence[Handle], declared: Interval) -> Interval:
    """The declared bounds, but for those that are infinite or far looser than the rows allow."""
    if not (declared.width > _WIDE).any():
        return declared
    model = host.read()
    position = {host.key(handle): j for j, handle in enumerate(model.handles)}
    columns = np.array([position.get(host.key(port), -1) for port in ports])
    sides, bounds = Interval(model.row_lower, model.row_upper), Interval(model.lower, model.upper)
    found = implied_bounds(model.matrix, sides, bounds, model.integer)
    known = Interval(*np.append(found, [[-np.inf], [np.inf]], axis=1))  # for a port in no row
    implied = declared.within(known.at(columns))
    size = np.maximum(implied.width, implied.magnitude)
    spare = declared.within(implied.widened(np.ceil(_ROOM * np.maximum(size, 1))))
    # Rows that contradict each other are the solver's to report.
    loose = (declared.width > _WIDE) & (implied.width >= 0)
    narrowed = np.where(np.isinf(declared), implied, spare)
    return Interval(*np.where(loose, narrowed, declared))


def implied_bounds(matrix: Any, sides: Interval, bounds: Interval, integer: Bools) -> Interval:
    """Propagate: each term of a row can take only what the other terms leave for it."""
    terms = sparse.coo_array(matrix)
    used = terms.data != 0
    # Each side of a row is one inequality, a @ z <= limit.
    row = np.append(terms.row[used], terms.row[used] + len(sides.upper))
    column, a = np.tile(terms.col[used], 2), np.append(terms.data[used], -terms.data[used])
    limit = np.append(sides.upper, -sides.lower)
    lower, upper = bounds.lower.copy(), bounds.upper.copy()
    for _ in range(_PASSES):
        least = a * np.where(a > 0, lower[column], upper[column])
        endless = np.isinf(least)
        least[endless] = 0
        others = np.bincount(row, least, len(limit))[row] - least
        rounding = 1e-15 * np.bincount(row, np.abs(least), len(limit))[row]
        bounding = np.bincount(row, endless, len(limit))[row] == endless
        end = (limit[row] - others + rounding * (others != 0)) / a
        before = np.array([lower, upper])
        np.minimum.at(upper, column[bounding & (a > 0)], end[bounding & (a > 0)])
        np.maximum.at(lower, column[bounding & (a < 0)], end[bounding & (a < 0)])
        lower[integer] = np.ceil(lower[integer] - 1e-6)
        upper[integer] = np.floor(upper[integer] + 1e-6)
        if (lower > upper).any() or np.array_equal(before, [lower, upper]):
            break
    return Interval(lower, upper)
