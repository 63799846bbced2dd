"""A query's inputs as the search sees them: columns in [0, 1], with categories as binaries."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from eml.predictors import Affine, OneHot
from eml.predictors.arrays import Bools, Floats
from eml.search.query import Query


@dataclass(frozen=True)
class InputColumns:
    """The search's own inputs: the query's, then one binary for each piece of a category's range.

    A column's value is lower + scale * u. Scales are powers of two, so whole numbers stay exact.
    """

    lower: Floats
    upper: Floats
    integer: Bools
    allowed: dict[int, Floats]
    rows: Floats
    row_lower: Floats
    row_upper: Floats
    encoding: Affine | None = None  # from the columns to the one-hot stage's outputs
    categories: tuple[slice, ...] = ()  # each one's binaries

    @cached_property
    def scale(self) -> Floats:
        return np.ldexp(1.0, np.frexp(self.upper - self.lower)[1])

    @cached_property
    def discrete(self) -> Bools:
        return self.integer | np.isin(np.arange(len(self.lower)), list(self.allowed))

    def satisfied(self, x: Floats) -> Bools:
        """Which points meet the side constraints, but for rounding."""
        sums, rounding = x @ self.rows.T, 1e-14 * np.abs(x) @ np.abs(self.rows.T)
        met = (self.row_lower - rounding <= sums) & (sums <= self.row_upper + rounding)
        return np.asarray(met.all(axis=1))

    def to_unit(self, x: Floats) -> Floats:
        return (x - self.lower) / self.scale

    def from_unit(self, u: Floats) -> Floats:
        x = np.clip(self.lower + self.scale * u, self.lower, self.upper)
        x = np.where(u >= self.to_unit(self.upper), self.upper, x)
        return self.rounded(x)

    def rounded(self, x: Floats) -> Floats:
        """The nearest points whose discrete columns hold values that they may take."""
        x = np.where(self.integer, np.round(x), x)
        for j, values in self.allowed.items():
            x[..., j] = values[np.searchsorted((values[1:] + values[:-1]) / 2, x[..., j])]
        return x


def allowed_values(query: Query) -> dict[int, Floats]:
    """The query's lists of values, sorted and cut to its box."""
    box, kept = query.box, {}
    for j, listed in query.allowed.items():
        values = np.unique(listed)
        inside = (box.lower[j] <= values) & (values <= box.upper[j])
        kept[j] = values[inside & ((values % 1 == 0) | ~box.integer[j])]
    return kept


def _pieces(low: float, high: float, values: Floats | None, matches: Floats) -> Floats:
    """Split a discrete range into its matched values and the runs between them: (pieces, 2)."""
    if values is None:
        hits = matches[(matches >= low) & (matches <= high) & (matches % 1 == 0)]
        starts = np.unique(np.r_[low, hits, hits[hits < high] + 1])
        return np.column_stack([starts, np.r_[starts[1:] - 1, high]])
    matched = np.isin(values, matches)
    first = np.flatnonzero(np.r_[True, matched[1:] | matched[:-1]])
    return np.column_stack([values[first], values[np.r_[first[1:], len(values)] - 1]])


def columns_of(query: Query, allowed: dict[int, Floats]) -> InputColumns | None:
    """The query's own inputs. None if one is unbounded."""
    lower, upper, integer = query.box.lower.copy(), query.box.upper.copy(), query.box.integer
    for j, values in allowed.items():
        lower[j], upper[j] = values[0], values[-1]
    if not np.isfinite(upper - lower).all():
        return None
    sides = query.rows.reshape(-1, len(lower)), query.row_lower, query.row_upper
    return InputColumns(lower, upper, integer, allowed, *sides)


def with_binaries(plain: InputColumns, one_hot: OneHot) -> InputColumns | None:
    """Columns on which a one-hot stage is affine. None if it tests a continuous input."""
    copied, pieces = np.isnan(one_hot.match), {}
    for j in np.unique(one_hot.source[~copied]).tolist():
        low, high = plain.lower[j], plain.upper[j]
        values = np.array([low]) if low == high else plain.allowed.get(j)
        if values is None and not plain.integer[j]:
            return None
        pieces[j] = _pieces(low, high, values, one_hot.match[~copied & (one_hot.source == j)])
    count, added = len(plain.lower), sum(map(len, pieces.values()))
    encoding = np.zeros((one_hot.n_outputs, count + added))
    encoding[copied, one_hot.source[copied]] = 1
    links, start = np.zeros((len(pieces), 3, count + added)), count
    categories = []
    for link, (j, ends) in zip(links, pieces.items(), strict=True):
        binaries, outputs = slice(start, start + len(ends)), one_hot.source == j
        encoding[outputs, binaries] = one_hot.match[outputs, None] == ends[:, 0]
        # One piece is chosen, and the input lies between its ends.
        link[0, binaries], link[1:, binaries], link[1:, j] = 1, -ends.T, 1
        categories.append(binaries)
        start += len(ends)
    return InputColumns(
        np.r_[plain.lower, np.zeros(added)],
        np.r_[plain.upper, np.ones(added)],
        np.r_[plain.integer, np.ones(added, bool)],
        plain.allowed,
        np.vstack([np.pad(plain.rows, ((0, 0), (0, added))), *links]),
        np.r_[plain.row_lower, np.tile([1, 0, -np.inf], len(pieces))],
        np.r_[plain.row_upper, np.tile([1, np.inf, 0], len(pieces))],
        Affine(encoding, np.zeros(one_hot.n_outputs)),
        tuple(categories),
    )
