"""Where a log's runs lie, and so how sure a forecast is: surer on them, less sure far from them."""

from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from eml.predictors.arrays import Bools, Floats, Ints

SHAPE_LEVELS = (np.arange(200) + 0.5) / 200
_MOST_DOUBT = 2.0
_BETWEEN = 4.0  # how many times less a distance counts between two values than beyond them
_DISTANCES = 500  # configurations from which the usual distance is taken
_APART = 1e4  # between labels, on a line along which values are sought


class _Values(NamedTuple):
    """The values of one number that a log has, for each label of one category or for all runs."""

    number: int
    label: int | None
    keys: Floats  # ascending
    usual_gap: float  # from one configuration to the nearest other


@dataclass(frozen=True, eq=False)
class Support:
    """All figures are of the logarithm of the duration."""

    configurations: Floats  # the log's distinct inputs
    scatter: Floats  # of each one's next run, as a standard deviation; NaN without repeats
    shape: Floats  # of held-out repeats' errors over their scatter, at SHAPE_LEVELS
    is_label: Bools
    # For each input, the doubt of a new label, or of each factor e from the log's values.
    doubts: Floats

    def __post_init__(self) -> None:
        sizes = len(self.scatter), len(self.is_label), len(self.doubts), len(self.shape)
        if sizes != (*self.configurations.shape, self.configurations.shape[1], len(SHAPE_LEVELS)):
            raise ValueError("the log's configurations do not match their figures")

    def scatter_at(self, x: Floats) -> Floats:
        """NaN for a row that is no recurring configuration."""
        return np.array([self._scatter.get(row, np.nan) for row in _as_bytes(x)], float)

    def doubt_at(self, x: Floats) -> Floats:
        """A standard deviation beyond that of held-out errors, for new labels and distant values.

        A value is distant if no run with the same label comes near it. A gap between two such
        runs counts for less, and a step beyond them for more if they span little.
        """
        distance = np.zeros(len(x))
        for values in self._values:
            asked, keys = self._keys(x, values.number, values.label), values.keys
            after = np.searchsorted(keys, asked).clip(1, len(keys) - 1)
            near, far = np.sort(np.abs(keys[[after - 1, after]] - asked), axis=0)
            first, stop = np.searchsorted(keys, asked + _APART * np.array([[-0.5], [0.5]]))
            span = keys.take(stop - 1, mode="clip") - keys.take(first, mode="clip").clip(
                -1e300, 1e300
            )
            scale = np.where(far < _APART / 2, _BETWEEN, np.where(span > 0, span.clip(0.1, 1), 1))
            gap = np.where(near < _APART / 2, (near - values.usual_gap) / scale, 0).clip(0)
            # Nearby a curve wanders like a random walk, and far away its slope is what is in doubt.
            distance = np.maximum(distance, self.doubts[values.number] * np.sqrt(gap + gap**2))
        new = (x[:, self.is_label] < 0) @ self.doubts[self.is_label] ** 2
        return np.sqrt(distance.clip(max=_MOST_DOUBT) ** 2 + new)

    def novelty_at(self, x: Floats, decided: Bools) -> Floats:
        """From 0 to 1: how new it is to put the `decided` inputs together with the others.

        Either part may be well known, as are large inputs and few nodes in a log that ran its
        large inputs on many nodes. So this is the distance to the nearest configuration, less what
        each part has by itself. A label that has been tried on many jobs is less in doubt on one
        more.
        """
        if decided.all() or not decided.any():
            return np.zeros(len(x))
        points, parts = self._placed(x), (decided, ~decided, np.ones_like(decided))
        decision, job, whole = (self._tree(part).query(points[:, part])[0] for part in parts)
        added = np.sqrt((whole**2 - decision**2 - job**2).clip(0)) - self._usual_distance
        tried_on = []
        for column in np.flatnonzero(decided & self.is_label):
            jobs = self._tree(~decided | (np.arange(len(decided)) == column)).data
            labels, asked = np.sort(jobs[:, (~decided[:column]).sum()]), points[:, column]
            tried_on.append(labels.searchsorted(asked, "right") - labels.searchsorted(asked))
        most = np.min(tried_on, axis=0).clip(1) ** -0.5 if tried_on else 1.0
        return np.where(job < _APART / 2, added.clip(0, most), 0.0)

    def _placed(self, x: Floats) -> Floats:
        """Points at which the log spans 1 in each number, and labels lie far apart."""
        columns = []
        for column, is_label in enumerate(self.is_label):
            if is_label:
                columns.append(_APART * np.nan_to_num(x[:, column], nan=-2))
                continue
            known = np.nan_to_num(self._keys(self.configurations, column, None))
            columns.append(np.nan_to_num(self._keys(x, column, None)) / (np.ptp(known) or 1))
        return np.column_stack(columns)

    def _tree(self, part: Bools) -> Any:
        from scipy.spatial import KDTree

        if (key := part.tobytes()) not in self._trees:
            self._trees[key] = KDTree(np.unique(self._placed(self.configurations)[:, part], axis=0))
        return self._trees[key]

    @cached_property
    def _trees(self) -> dict[bytes, Any]:
        return {}

    @cached_property
    def _usual_distance(self) -> float:
        """From a configuration to the nearest other with its labels. Held-out errors cover it."""
        tree = self._tree(np.ones_like(self.is_label))
        apart = tree.query(tree.data[:: 1 + tree.n // _DISTANCES], [2])[0]
        return float(np.median(near)) if len(near := apart[apart < _APART / 2]) else 0.0

    @cached_property
    def _scatter(self) -> dict[bytes, float]:
        known = ~np.isnan(self.scatter)
        return dict(zip(_as_bytes(self.configurations[known]), self.scatter[known], strict=True))

    @cached_property
    def _values(self) -> list[_Values]:
        labels, numbers = (np.flatnonzero(m).tolist() for m in (self.is_label, ~self.is_label))
        found = []
        for number, label in product(numbers, [None, *labels]):
            keys = np.sort(self._keys(self.configurations, number, label))
            keys = np.concatenate([[-np.inf], keys[~np.isnan(keys)], [np.inf]])
            gaps = np.minimum(np.diff(keys)[:-1], np.diff(keys)[1:])
            usual = np.median(gaps[gaps < _APART / 2]) if (gaps < _APART / 2).any() else 0.0
            found.append(_Values(number, label, keys, float(usual)))
        return found

    def _keys(self, x: Floats, number: int, label: int | None) -> Floats:
        """A positive number counts by its logarithm, and another by the log's range."""
        low, high = (bound.reduce(self.configurations[:, number]) for bound in (np.fmin, np.fmax))
        if low > 0:
            keys = np.log(x[:, number].clip(low / 1000))
        else:
            keys = np.arcsinh(2 * x[:, number] / (high - low or 1))
        return keys.clip(-1e3, 1e3) + (0 if label is None else _APART * x[:, label])


def _as_bytes(x: Floats) -> list[bytes]:
    return [row.tobytes() for row in np.nan_to_num(x, nan=-np.inf) + 0.0]


def distinct_rows(x: Floats) -> Ints:
    """One number for all equal rows."""
    return np.unique(np.nan_to_num(x, nan=-1e308), axis=0, return_inverse=True)[1].ravel()
