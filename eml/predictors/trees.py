"""A sum of decision trees, as flat arrays over all their nodes."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from eml.errors import EmlError
from eml.predictors.arrays import Bools, Floats, Ints, freeze

LEAF = -1
_PAIRS_AT_ONCE = 1 << 16  # (row, tree) pairs walked together; keeps the work in cache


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

    def __post_init__(self) -> None:
        freeze(self, roots=np.int64, feature=np.int64, left=np.int64, right=np.int64)
        freeze(self, threshold=float, value=float, base=float, slopes=float)
        freeze(self, missing_left=bool, tie_left=bool)
        if not self._is_forest():
            raise EmlError("The model's nodes do not form trees. Save or train it again.")
        numbers = self.value, self.base, 0.0 if self.slopes is None else self.slopes
        undefined = np.isnan(self.threshold[self.feature != LEAF]).any()
        if undefined or not all(np.isfinite(part).all() for part in numbers):
            raise EmlError("The model has NaN or infinite values in its trees. Train it again.")

    def _is_forest(self) -> bool:
        nodes = self.feature.size
        columns = self.threshold, self.left, self.right, self.missing_left, self.tie_left
        if any(column.shape != (nodes,) for column in (self.feature, *columns)):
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
    def _children(self) -> Ints:
        """Each node's right and left child in turn. A leaf leads to itself."""
        children, itself = np.column_stack([self.right, self.left]), np.arange(len(self.left))
        return np.where((self.feature == LEAF)[:, None], itself[:, None], children).ravel()

    def leaves_of(self, x: Floats) -> Ints:
        """The node that each row reaches in each tree: (n, trees)."""
        flat, has_missing, children = x.ravel(), np.isnan(x).any(), self._children
        reached = np.repeat(self.roots, len(x))  # tree by tree, which keeps its nodes in cache
        walking, nodes = np.arange(len(reached)), reached
        offsets = np.tile(np.arange(len(x)) * self.n_inputs, len(self.roots))
        while len(nodes):
            features = self.feature.take(nodes)
            on_the_way = features != LEAF
            if 2 * np.count_nonzero(on_the_way) <= len(nodes):  # else dropping the rest costs more
                reached[walking] = nodes
                on = np.flatnonzero(on_the_way)
                walking, nodes, offsets, features = (
                    part.take(on) for part in (walking, nodes, offsets, features)
                )
            tested = flat.take(offsets + features)
            goes_left = tested <= self.threshold.take(nodes)
            if has_missing:
                goes_left |= np.isnan(tested) & self.missing_left.take(nodes)
            nodes = children.take(2 * nodes + goes_left)
        return np.ascontiguousarray(reached.reshape(len(self.roots), len(x)).T)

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
