"""The part of an ensemble that a batch of boxes can reach.

A split that the box decides is skipped, so constants vanish together with the leaves behind them.
"""

from typing import NamedTuple

import numpy as np

from eml.predictors import LEAF, Trees
from eml.predictors.arrays import Bools, Floats, Ints

ROOT = -1


class Forest(NamedTuple):
    """Open splits and reachable leaves. Box i has trees i * T to (i + 1) * T - 1.

    A parent is 2 * split for a left child, 2 * split + 1 for a right child, or ROOT.
    """

    split_node: Ints
    split_tree: Ints
    split_parent: Ints
    leaf_node: Ints
    leaf_tree: Ints  # ascending
    leaf_parent: Ints

    @property
    def first_leaves(self) -> Ints:
        return np.flatnonzero(np.diff(self.leaf_tree, prepend=-1))

    def paths(self) -> tuple[Ints, Ints]:
        """Every (leaf, parent) pair on the way from a leaf up to its root."""
        leaves, parents = [np.arange(len(self.leaf_parent))], [self.leaf_parent]
        while (climbing := parents[-1] != ROOT).any():
            leaves.append(leaves[-1][climbing])
            parents.append(self.split_parent[parents[-1][climbing] >> 1])
        leaf, parent = np.concatenate(leaves), np.concatenate(parents)
        return leaf[parent != ROOT], parent[parent != ROOT]

    def without(self, decided: Bools, goes_right: Bools) -> tuple["Forest", Ints]:
        """The forest once more splits are decided, and the splits that remain."""
        parent = np.append(self.split_parent, self.leaf_parent)
        alive, moved = np.ones(len(parent), bool), parent.copy()
        climbing = np.flatnonzero(parent != ROOT)
        above = parent[climbing]
        while len(climbing):
            gone = decided[above >> 1]
            alive[climbing[gone & (goes_right[above >> 1] != (above & 1))]] = False
            skipped = gone & (moved[climbing] == above)
            above = self.split_parent[above >> 1]
            moved[climbing[skipped]] = above[skipped]
            climbing, above = climbing[above != ROOT], above[above != ROOT]
        kept, leaves = alive[: len(decided)] & ~decided, alive[len(decided) :]
        number = np.append(np.cumsum(kept) - 1, 0)
        moved = np.where(moved == ROOT, ROOT, 2 * number[moved >> 1] + (moved & 1))
        remaining = Forest(
            split_node=self.split_node[kept],
            split_tree=self.split_tree[kept],
            split_parent=moved[: len(decided)][kept],
            leaf_node=self.leaf_node[leaves],
            leaf_tree=self.leaf_tree[leaves],
            leaf_parent=moved[len(decided) :][leaves],
        )
        return remaining, np.flatnonzero(kept)


def reachable(trees: Trees, lower: Floats, upper: Floats) -> Forest:
    """Walk all trees for all boxes together, a level at a time."""
    node = np.tile(trees.roots, len(lower))
    walking = np.stack([node, np.arange(len(node)), np.full(len(node), ROOT)])
    splits, leaves, n_splits = [walking[:, :0]], [walking[:, :0]], 0
    while walking.size:
        arrived = trees.feature[walking[0]] == LEAF
        leaves.append(walking[:, arrived])
        walking = walking[:, ~arrived]
        node, tree, parent = walking
        tested = tree // len(trees.roots), trees.feature[node]
        missing, by_default = np.isnan(lower[tested]), trees.missing_left[node]
        left = (lower[tested] <= trees.threshold[node]) | (missing & by_default)
        right = (upper[tested] > trees.threshold[node]) | (missing & ~by_default)
        both = left & right
        splits.append(walking[:, both])
        split = n_splits + np.cumsum(both) - 1
        n_splits += both.sum()
        to_left = np.stack([trees.left[node], tree, np.where(both, 2 * split, parent)])
        to_right = np.stack([trees.right[node], tree, np.where(both, 2 * split + 1, parent)])
        walking = np.hstack([to_left[:, left], to_right[:, right]])
    reached = np.hstack(leaves)
    return Forest(*np.hstack(splits), *reached[:, np.argsort(reached[1], kind="stable")])


def leaf_ranges(
    trees: Trees, forest: Forest, lower: Floats, upper: Floats
) -> tuple[Floats, Floats]:
    """The least and the greatest outputs of each reachable leaf: (leaves, n_outputs)."""
    value = trees.value[forest.leaf_node]
    if trees.slopes is None:
        return value, value
    slopes, box = trees.slopes[forest.leaf_node], forest.leaf_tree // len(trees.roots)
    ends = [slopes * np.where(slopes == 0, 0.0, end[box, None]) for end in (lower, upper)]
    return value + np.minimum(*ends).sum(axis=2), value + np.maximum(*ends).sum(axis=2)
