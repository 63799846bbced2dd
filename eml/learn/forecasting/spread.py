"""A quantile forest as plain arrays: the distribution of a job's duration around an anchor."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from eml.learn.forecasting.tree_terms import add_trees, trees_of
from eml.predictors import LEAF, Trees
from eml.predictors.arrays import Floats

_KEPT = 12  # values kept in a leaf
_GRID = 4096  # values are rounded to this many of their own quantiles
_ROWS_AT_ONCE = 1024
_KNOTS = (0, 0.05, 0.25, 0.75, 0.95, 1)


def stratified_levels(rows: int, count: int, rng: np.random.Generator) -> Floats:
    """Uniform levels, independent between rows. Each row has one in each of `count` strata."""
    levels = (np.arange(count) + rng.random((rows, count))) / count
    return rng.permuted(levels, axis=1).clip(1e-12, 1 - 1e-12)


@dataclass(frozen=True, eq=False)
class Spread:
    """Each leaf keeps evenly spaced order statistics of the runs that reached it.

    They are ratios to the job's anchor, except in the last `absolute` trees, which keep durations.
    A job's distribution pools those of its leaves. Its quantiles are read from one sorted list,
    so they cannot cross. Each tree starts from another offset, which keeps the tails.
    """

    trees: Trees
    kept: NDArray[np.uint16]  # (leaves, _KEPT), places in `grid`
    grid: Floats
    reach: float = 0.25  # how far from the median the quartiles are read, in probability
    absolute: int = 0
    ceiling: float | None = None  # since a share of an unlimited request means nothing

    def __post_init__(self) -> None:
        leaves = int((self.trees.feature == LEAF).sum())
        if self.kept.ndim != 2 or len(self.kept) != leaves or self.kept.max() >= len(self.grid):
            raise ValueError("the leaves do not match their values")

    @classmethod
    def of(cls, forest: Any, x: Floats, values: Floats) -> Self:
        """From a trained scikit-learn forest and the rows that it was trained on."""
        trees, order = trees_of(forest), np.argsort(values)
        size = min(len(values), _GRID)
        grid = values[order][np.linspace(0, len(values) - 1, size).round().astype(int)]
        places = np.linspace(0, size - 1, len(values)).round().astype(np.uint16)
        ranked, kept = x[order].astype(np.float32), []
        for number, tree in enumerate(forest.estimators_):
            leaves = tree.apply(ranked, check_input=False)
            counts = np.bincount(leaves, minlength=tree.tree_.node_count)[tree.tree_.feature < 0]
            levels = (np.arange(_KEPT) + (number + 0.5) / len(trees.roots)) / _KEPT
            picks = (np.cumsum(counts) - counts)[:, None] + (counts[:, None] * levels).astype(int)
            kept.append(places[np.argsort(leaves, kind="stable")][picks])
        return cls(replace(trees, value=0 * trees.value), np.concatenate(kept), grid)

    def with_absolute(self, durations: "Spread") -> "Spread":
        return Spread(
            add_trees(self.trees, durations.trees),
            np.concatenate([self.kept, durations.kept + np.uint16(len(self.grid))]),
            np.concatenate([self.grid, durations.grid]),
            absolute=len(durations.trees.roots),
            ceiling=2 * float(durations.grid.max()),
        )

    def calibrated(self, coverage: float, runs: int) -> Self:
        """Correct quartiles that held `coverage` of some later runs, rather than half.

        One stretch of a log is no sure guide to the next, so the correction goes half way at most.
        """
        trust = 0.5 * runs / (runs + 50)
        return replace(self, reach=0.25 * float(0.5 / np.clip(coverage, 0.25, 0.9)) ** trust)

    def quantiles(self, x: Floats, anchor: Floats, levels: Floats) -> Floats:
        """Durations at levels given for all rows, (k,), or for each, (n, k)."""
        levels = np.interp(levels, _KNOTS, [0, 0.05, 0.5 - self.reach, 0.5 + self.reach, 0.95, 1])
        size = len(self.trees.roots) * self.kept.shape[1]
        ranks = (levels * size).astype(int).clip(0, size - 1)
        ranks = np.broadcast_to(ranks, (len(x), ranks.shape[-1]))
        leaf_number = np.cumsum(self.trees.feature == LEAF) - 1
        durations = np.empty(ranks.shape)
        for first in range(0, len(x), _ROWS_AT_ONCE):
            rows = slice(first, first + _ROWS_AT_ONCE)
            leaves = leaf_number[self.trees.leaves_of(x[rows])]
            pooled = self.grid.take(self.kept.take(leaves, axis=0))
            pooled[:, : len(self.trees.roots) - self.absolute] *= anchor[rows, None, None]
            ranked = np.sort(pooled.reshape(-1, size), axis=1)
            durations[rows] = np.take_along_axis(ranked, ranks[rows], axis=1)
        return durations if self.ceiling is None else durations.clip(max=self.ceiling)
