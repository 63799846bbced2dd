"""Trees that take a number, usually zero, for a missing value."""

import numpy as np

from eml.errors import UnsupportedError
from eml.predictors import LEAF
from eml.predictors.arrays import Bools
from eml.readers.forests import SourceForest

MOST_NODES = 2_000_000
Range = tuple[float, float]  # low < x <= high
_Task = tuple[int, dict[int, Range], int, list[int]]  # node, ranges, and the link to fill in


def with_missing_between(
    forest: SourceForest, low: float, high: float, among: Bools
) -> SourceForest:
    """The same trees in plain splits, where some nodes take low < x <= high for missing.

    If that band lies on the wrong side of a threshold, the node becomes a test for the band, and
    its subtrees are repeated on either side. Ranges known on the way down prune the copies.
    """
    band_left = high <= forest.threshold
    straddled = (low < forest.threshold) & ~band_left
    odd = among & (forest.feature != LEAF) & ((band_left != forest.missing_left) | straddled)
    if not odd.any():
        return forest
    growth = _Growth(forest, (low, high), among, odd)
    roots = [growth.copy_tree(root) for root in forest.roots.tolist()]
    return forest.take(
        growth.origin,
        part_of=np.array(growth.origin),
        roots=np.array(roots),
        left=np.array(growth.left),
        right=np.array(growth.right),
        threshold=np.array(growth.threshold),
        missing_left=np.array(growth.missing_left),
        tie_left=np.array(growth.tie_left),
    )


class _Growth:
    """The nodes of the new trees, each with the old node that it copies."""

    def __init__(self, forest: SourceForest, band: Range, among: Bools, odd: Bools) -> None:
        self.old, self.band, self.among, self.odd = forest, band, among, odd
        self.origin: list[int] = []
        self.left: list[int] = []
        self.right: list[int] = []
        self.threshold: list[float] = []
        self.missing_left: list[bool] = []
        self.tie_left: list[bool] = []

    def copy_tree(self, root: int) -> int:
        top = [LEAF]
        tasks: list[_Task] = [(root, {}, 0, top)]
        while tasks:
            node, ranges, parent, links = tasks.pop()
            links[parent] = self._copy(node, ranges, tasks)
        return top[0]

    def _copy(self, node: int, ranges: dict[int, Range], tasks: list[_Task]) -> int:
        """Add the first test that is still open from a node down, and queue both its sides.

        A missing value travels with the band, so it is possible wherever the band is.
        """
        old = self.old
        while (feature := int(old.feature[node])) != LEAF:
            low, high = ranges.get(feature, (-np.inf, np.inf))
            cut, children = float(old.threshold[node]), (old.left[node], old.right[node])
            has_band = low < self.band[1] and self.band[0] < high
            if not self.among[node]:
                new = self._add(node, cut, old.missing_left[node], old.tie_left[node])
                tasks += [
                    (children[0], ranges, new, self.left),
                    (children[1], ranges, new, self.right),
                ]
                return new
            tie_left = old.tie_left[node]
            if has_band and self.odd[node]:
                if (low, high) == self.band:
                    node = children[not old.missing_left[node]]
                    continue
                near_first = (cut >= self.band[1] or low >= self.band[0]) and high > self.band[1]
                cut, children, tie_left = self.band[int(near_first)], (node, node), near_first
            elif not low < cut < high:
                node = children[int(cut <= low)]
                continue
            new = self._add(node, cut, self.band[1] <= cut, tie_left)
            tasks.append((children[0], ranges | {feature: (low, cut)}, new, self.left))
            tasks.append((children[1], ranges | {feature: (cut, high)}, new, self.right))
            return new
        return self._add(node, 0.0, False, False)

    def _add(self, node: int, threshold: float, missing_left: bool, tie_left: bool) -> int:
        if len(self.origin) >= MOST_NODES:
            raise UnsupportedError(
                f"Treating a number as missing makes these trees larger than {MOST_NODES:,} nodes. "
                "Train the model with NaN for missing values."
            )
        self.origin.append(node)
        self.left.append(LEAF)
        self.right.append(LEAF)
        self.threshold.append(threshold)
        self.missing_left.append(missing_left)
        self.tie_left.append(tie_left)
        return len(self.origin) - 1
