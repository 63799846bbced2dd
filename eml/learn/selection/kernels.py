"""Least-squares gradient boosting on binned features, with nothing kept but the residuals.

A search fits thousands of small models and wants one number from each, so a library's cost of
setting up and storing a model would dominate. Here held-out rows follow the training rows down
each tree as it grows, and the tree is then forgotten.

A tally packs a count of rows (low bits) and the sum of their residuals in fixed point (high bits)
into one integer. One addition thus updates a bin, a sibling's histogram is an exact difference,
and every machine gets the same result. Nodes form a heap: the root is 1, and k has 2k and 2k + 1.
"""

from types import SimpleNamespace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from eml.anytime import Kernels
from eml.predictors.arrays import Floats, Ints

_COUNT_BITS = 22
_COUNT = (1 << _COUNT_BITS) - 1
_UNIT = float(1 << 16)  # the fixed-point value of a residual of 1
_NO_SPLIT = 255  # no bin lies above it, so all rows go left


class BoostedRows(NamedTuple):
    """The training rows, and after them the held-out rows."""

    bins: NDArray[np.uint8]  # (rows, features)
    residual: Floats
    node: NDArray[np.uint32]
    queue: NDArray[np.uint32]  # the training rows that the next histograms are counted from
    training: int

    @classmethod
    def of(cls, bins: NDArray[np.uint8], target: Floats, training: int) -> "BoostedRows":
        node, queue = np.empty((2, len(target)), np.uint32)
        return cls(bins, np.array(target), node, queue, training)


class GrowingTree(NamedTuple):
    histogram: Ints  # (inner nodes, features, bins) of tallies
    tally: Ints  # (nodes,)
    feature: NDArray[np.uint32]
    last_left: NDArray[np.uint8]  # the highest bin that goes left
    step: Floats
    gain: Floats  # (features,): the squared error that splits on each have removed, in all trees

    @classmethod
    def empty(cls, leaves: int, features: int, bins: int) -> "GrowingTree":
        return cls(
            histogram=np.empty((leaves, features, bins), np.int64),
            tally=np.zeros(2 * leaves, np.int64),
            feature=np.empty(leaves, np.uint32),
            last_left=np.empty(leaves, np.uint8),
            step=np.empty(2 * leaves),
            gain=np.zeros(features),
        )


def boost(rows: BoostedRows, tree: GrowingTree, rounds: int, rate: float, least_leaf: int) -> None:
    """Take each of `rounds` trees off the residuals."""
    leaves = len(tree.histogram)
    for _ in range(rounds):
        for row in range(len(rows.node)):
            rows.node[row] = 1
        level = 1
        while level < leaves:
            _count_level(rows, tree, level)
            for node in range(level, 2 * level):
                _split(tree, node, least_leaf)
            for row in range(len(rows.node)):
                at = rows.node[row]
                rows.node[row] = 2 * at + (rows.bins[row, tree.feature[at]] > tree.last_left[at])
            level *= 2
        for leaf in range(leaves, 2 * leaves):
            tally = tree.tally[leaf]
            tree.step[leaf] = rate * (tally >> _COUNT_BITS) / _UNIT / ((tally & _COUNT) + 1)
        for row in range(len(rows.node)):
            rows.residual[row] -= tree.step[rows.node[row]]


def _is_counted(tally: Ints, node: int) -> bool:
    """The root and the smaller of two siblings are counted; the larger is the difference."""
    return node == 1 or 2 * (tally[node] & _COUNT) + node % 2 <= 2 * (tally[node ^ 1] & _COUNT)


def _count_level(rows: BoostedRows, tree: GrowingTree, level: int) -> None:
    """Fill the histograms of the nodes from `level` up to twice that."""
    histogram, bins = tree.histogram, rows.bins
    counted = 0  # a bit for each node
    for node in range(level, 2 * level):
        counted |= _is_counted(tree.tally, node) << node
        for feature in range(histogram.shape[1]):
            for place in range(histogram.shape[2]):
                histogram[node, feature, place] = 0
    queued = 0
    for row in range(rows.training):
        rows.queue[queued] = row
        queued += (counted >> rows.node[row]) & 1
    for position in range(queued):
        row = rows.queue[position]
        at, tally = rows.node[row], (int(rows.residual[row] * _UNIT) << _COUNT_BITS) + 1
        for feature in range(bins.shape[1]):
            histogram[at, feature, bins[row, feature]] += tally
    for node in range(level, 2 * level):
        if not (counted >> node) & 1:
            for feature in range(histogram.shape[1]):
                for place in range(histogram.shape[2]):
                    histogram[node, feature, place] = (
                        histogram[node >> 1, feature, place] - histogram[node ^ 1, feature, place]
                    )


def _split(tree: GrowingTree, node: int, least_leaf: int) -> None:
    """Choose the split that lowers the squared error most. The first feature wins a tie."""
    histogram, whole = tree.histogram, 0
    for place in range(histogram.shape[2]):
        whole += histogram[node, 0, place]
    count, total = whole & _COUNT, whole >> _COUNT_BITS
    best, best_left = 0.0, whole
    tree.feature[node], tree.last_left[node] = 0, _NO_SPLIT
    for feature in range(histogram.shape[1]):
        left = 0
        for place in range(histogram.shape[2] - 1):
            left += histogram[node, feature, place]
            size = left & _COUNT
            contrast = float((left >> _COUNT_BITS) * count - total * size)
            balance = float(size * (count - size))
            if contrast * contrast > best * balance and least_leaf <= size <= count - least_leaf:
                best, best_left = contrast * contrast / balance, left
                tree.feature[node], tree.last_left[node] = feature, place
    tree.tally[2 * node], tree.tally[2 * node + 1] = best_left, whole - best_left
    tree.gain[tree.feature[node]] += best / max(count, 1)


def _rehearse(kernels: SimpleNamespace) -> None:
    rows = BoostedRows.of(np.zeros((2, 2), np.uint8), np.zeros(2), 1)
    kernels.boost(rows, GrowingTree.empty(2, 2, 2), 1, 0.1, 1)


KERNELS = Kernels(
    f"{__name__}:KERNELS",
    entries=[boost],
    helpers=[_is_counted, _count_level, _split],
    rehearse=_rehearse,
    options={"error_model": "numpy"},
)
