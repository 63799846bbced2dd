"""A sum of decision trees, as flat arrays over all their nodes."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from eml.errors import EmlError
from eml.predictors.arrays import Bools, Floats, Ints, freeze

LEAF = -1
_PAIRS_AT_ONCE = 1 << 17  # (row, tree) pairs whose leaves are held at once
_PAIRS_WALKED = 15_000  # so few that each array is reused by the allocator, not mapped anew


def with_gaps_left(x: Floats) -> Floats:
    """x, in which NaN goes right, beside a copy in which it goes left."""
    return np.hstack([x, np.where(np.isnan(x), -np.inf, x)])


@dataclass(frozen=True, eq=False)
class Trees:
    """y = base + the sum, over trees, of the value of the leaf that x reaches.

    A node sends x left when `x[feature] <= threshold`, compared in float64. `threshold` is thus
    the largest float64 that the source model sends left, whatever its own comparison and casts.
    `tie_left` tells where the source sends the threshold as it prints it: that side of the split
    stays closed when a continuous input needs a margin. Children come after their parent.
    """

    n_inputs: int
    roots: Ints  # (trees,)
    feature: Ints  # (nodes,), LEAF at a leaf
    threshold: Floats
    left: Ints
    right: Ints
    missing_left: Bools
    tie_left: Bools
    value: Floats  # (nodes, n_outputs), read at leaves
    base: Floats  # (n_outputs,)
    slopes: Floats | None = None  # (nodes, n_outputs, n_inputs): a leaf adds slopes @ x
    part_of: Ints | None = None  # in a tree, the parts of a leaf that was cut share a number

    def __post_init__(self) -> None:
        freeze(self, roots=np.int64, feature=np.int64, left=np.int64, right=np.int64)
        freeze(self, threshold=float, value=float, base=float, slopes=float)
        freeze(self, missing_left=bool, tie_left=bool, part_of=np.int64)
        if not self._is_forest():
            raise EmlError("The model's nodes do not form trees. Save or train it again.")
        numbers = self.value, self.base, 0.0 if self.slopes is None else self.slopes
        undefined = np.isnan(self.threshold[self.feature != LEAF]).any()
        if undefined or not all(np.isfinite(part).all() for part in numbers):
            raise EmlError("The model has NaN or infinite values in its trees. Train it again.")

    def _is_forest(self) -> bool:
        nodes = self.feature.size
        columns = self.threshold, self.left, self.right, self.missing_left, self.tie_left
        parts = () if self.part_of is None else (self.part_of,)
        if any(column.shape != (nodes,) for column in (self.feature, *columns, *parts)):
            return False
        if self.value.shape != (nodes, *self.base.shape) or self.base.ndim * self.roots.ndim != 1:
            return False
        if self.slopes is not None and self.slopes.shape != (*self.value.shape, self.n_inputs):
            return False
        splits = np.flatnonzero(self.feature != LEAF)
        left, right = self.left[splits], self.right[splits]
        reached = np.concatenate([self.roots, left, right])
        return bool(
            ((self.feature >= LEAF) & (self.feature < self.n_inputs)).all()
            and (np.minimum(left, right) > splits).all()
            and ((reached >= 0) & (reached < nodes)).all()
            and (np.bincount(reached) <= 1).all()
        )

    @property
    def n_outputs(self) -> int:
        return len(self.base)

    @cached_property
    def children(self) -> Ints:
        """Each node's right and left child in turn. A leaf leads to itself."""
        children, itself = np.column_stack([self.right, self.left]), np.arange(len(self.left))
        return np.where((self.feature == LEAF)[:, None], itself[:, None], children).ravel()

    def leaves_of(self, x: Floats) -> Ints:
        """The node that each row reaches in each tree: (n, trees)."""
        columns = self.feature
        if np.isnan(x).any():
            x, columns = with_gaps_left(x), self.columns_with_gaps
        x, reached = np.ascontiguousarray(x), np.empty((len(self.roots), len(x)), np.int64)
        step = max(1, _PAIRS_WALKED // max(1, len(x)))
        for first in range(0, len(self.roots), step):  # a few trees at a time stay in cache
            trees = slice(first, first + step)
            self._walk(self.roots[trees, None], x, columns, reached[trees].reshape(-1))
        return reached.T

    @cached_property
    def columns_with_gaps(self) -> Ints:
        """The column of `with_gaps_left` that each node tests."""
        return self.feature + self.n_inputs * (self.missing_left & (self.feature != LEAF))

    def _walk(self, roots: Ints, x: Floats, columns: Ints, reached: Ints) -> None:
        goes_left = x.T[columns[roots[:, 0]]] <= self.threshold[roots]
        nodes, flat = self.children.take(2 * roots + goes_left).ravel(), x.ravel()
        walking: Ints | slice = slice(None)
        offsets = np.tile(np.arange(len(x)) * x.shape[1], len(roots))
        while True:
            tested = columns.take(nodes)
            still = np.count_nonzero(on_the_way := tested != LEAF)
            if 2 * still <= len(nodes):  # else dropping those that have arrived costs more
                reached[walking] = nodes
                if not still:
                    return
                on = np.flatnonzero(on_the_way)
                walking = on if isinstance(walking, slice) else walking.take(on)
                nodes, offsets, tested = nodes.take(on), offsets.take(on), tested.take(on)
            tested += offsets
            goes_left = flat.take(tested) <= self.threshold.take(nodes)
            nodes += nodes
            nodes += goes_left
            nodes = self.children.take(nodes)

    def __call__(self, x: Floats) -> Floats:
        y = np.tile(self.base, (len(x), 1))
        step = max(1, _PAIRS_AT_ONCE // max(1, len(self.roots)))
        for first in range(0, len(x), step):
            rows = slice(first, first + step)
            leaves = self.leaves_of(x[rows])
            y[rows] += self.value.take(leaves, axis=0).sum(axis=1)
            if self.slopes is not None:
                slopes = self.slopes[leaves].sum(axis=1)
                y[rows] += np.where(slopes == 0, 0.0, slopes * x[rows, None]).sum(axis=2)
        return y
