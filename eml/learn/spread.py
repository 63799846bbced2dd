"""A quantile forest as plain arrays: the distribution of a job's ratio to its anchor."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from eml.learn.sums import trees_of
from eml.predictors import LEAF, Trees
from eml.predictors.arrays import Floats

_KEPT = 12  # ratios kept in a leaf
_GRID = 4096  # ratios are rounded to this many of their own quantiles
_ROWS_AT_ONCE = 2048
_KNOTS = (0, 0.05, 0.25, 0.75, 0.95, 1)


@dataclass(frozen=True, eq=False)
class Spread:
    """Each leaf keeps evenly spaced order statistics of the ratios that reached it.

    A job's distribution pools those of its leaves. Its quantiles are read from one sorted list,
    so they cannot cross. Each tree starts from another offset, which keeps the tails.
    """

    trees: Trees
    kept: NDArray[np.uint16]  # (leaves, _KEPT), places in `grid`
    grid: Floats
    reach: float = 0.25  # how far from the median the quartiles are read, in probability

    def __post_init__(self) -> None:
        leaves = int((self.trees.feature == LEAF).sum())
        if self.kept.ndim != 2 or len(self.kept) != leaves or self.kept.max() >= len(self.grid):
            raise ValueError("the leaves do not match their ratios")

    @classmethod
    def of(cls, forest: Any, x: Floats, ratios: Floats) -> Self:
        """From a trained scikit-learn forest and the rows that it was trained on."""
        trees, order = trees_of(forest), np.argsort(ratios)
        size = min(len(ratios), _GRID)
        grid = ratios[order][np.linspace(0, len(ratios) - 1, size).round().astype(int)]
        places = np.linspace(0, size - 1, len(ratios)).round().astype(np.uint16)
        ranked, kept = x[order].astype(np.float32), []
        for number, tree in enumerate(forest.estimators_):
            leaves = tree.apply(ranked, check_input=False)
            counts = np.bincount(leaves, minlength=tree.tree_.node_count)[tree.tree_.feature < 0]
            levels = (np.arange(_KEPT) + (number + 0.5) / len(trees.roots)) / _KEPT
            picks = (np.cumsum(counts) - counts)[:, None] + (counts[:, None] * levels).astype(int)
            kept.append(places[np.argsort(leaves, kind="stable")][picks])
        return cls(trees, np.concatenate(kept), grid)

    def calibrated(self, coverage: float, runs: int) -> Self:
        """Correct quartiles that held `coverage` of some later runs, rather than half.

        One stretch of a log is no sure guide to the next, so the correction is partial.
        """
        trust = 0.7 * runs / (runs + 200)
        return replace(self, reach=0.25 * float(0.5 / np.clip(coverage, 0.25, 0.9)) ** trust)

    def quantiles(self, x: Floats, levels: Floats) -> Floats:
        """Ratios at levels given for all rows, (k,), or for each, (n, k)."""
        levels = np.interp(levels, _KNOTS, [0, 0.05, 0.5 - self.reach, 0.5 + self.reach, 0.95, 1])
        levels = np.broadcast_to(levels, (len(x), levels.shape[-1]))
        ratios = np.empty(levels.shape)
        for rows, pooled in self._pooled(x):
            ranks = (levels[rows] * pooled.shape[1]).astype(int).clip(0, pooled.shape[1] - 1)
            ratios[rows] = self.grid[np.take_along_axis(np.sort(pooled, axis=1), ranks, axis=1)]
        return ratios

    def _pooled(self, x: Floats) -> Iterator[tuple[slice, NDArray[np.uint16]]]:
        leaf_number = np.cumsum(self.trees.feature == LEAF) - 1
        for first in range(0, len(x), _ROWS_AT_ONCE):
            rows = slice(first, first + _ROWS_AT_ONCE)
            leaves = leaf_number[self.trees.leaves_of(x[rows])]
            yield rows, self.kept[leaves].reshape(len(leaves), -1)
