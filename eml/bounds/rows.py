"""The bounds that linear rows imply for their variables."""

from typing import Any

import numpy as np
from scipy import sparse

from eml.bounds.interval import Interval
from eml.predictors.arrays import Bools


def implied_bounds(
    matrix: Any, sides: Interval, bounds: Interval, integer: Bools, passes: int = 8
) -> Interval:
    """Propagate: each term of a row can take only what the other terms leave for it."""
    terms = sparse.coo_array(matrix)
    used = terms.data != 0
    # Each side of a row is one inequality, a @ z <= limit.
    row = np.append(terms.row[used], terms.row[used] + len(sides.upper))
    column, a = np.tile(terms.col[used], 2), np.append(terms.data[used], -terms.data[used])
    limit = np.append(sides.upper, -sides.lower)[row]
    row, column, a, limit = (array[np.isfinite(limit)] for array in (row, column, a, limit))
    lower, upper = bounds.lower.copy(), bounds.upper.copy()
    for _ in range(passes):
        least = a * np.where(a > 0, lower[column], upper[column])
        endless = np.isinf(least)
        least[endless] = 0
        total, size, n_endless, n_nonzero = (
            np.bincount(row, part)[row] for part in (least, np.abs(least), endless, least != 0)
        )
        rounding = 1e-14 * (size + np.abs(limit))
        others = np.where(n_nonzero > (least != 0), total - least - rounding, 0.0)
        end, bounding = (limit - others) / a, n_endless == endless
        before = np.array([lower, upper])
        np.minimum.at(upper, column[bounding & (a > 0)], end[bounding & (a > 0)])
        np.maximum.at(lower, column[bounding & (a < 0)], end[bounding & (a < 0)])
        lower[integer] = np.ceil(lower[integer] - 1e-6)
        upper[integer] = np.floor(upper[integer] + 1e-6)
        if (lower > upper).any() or np.array_equal(before, [lower, upper]):
            break
    return Interval(lower, upper)
