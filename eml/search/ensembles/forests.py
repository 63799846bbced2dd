"""Kernels for a node whose trees make several scores, which a linear program ties to the inputs."""

import math

import numpy as np

from eml.predictors.arrays import Bools, Floats
from eml.search.ensembles.node import CellNode


def weighted(
    node: CellNode, weights: Floats, slopes: Floats, rescale: float
) -> tuple[Floats, Floats]:
    """The leaves' values in a mix of the scores, and each cell's bonus from a linear term.

    The node's shifts are rescaled in place.
    """
    value, bonus = np.empty(len(node.value)), np.zeros(len(node.low))
    for tree in range(len(node.forest)):
        for leaf in range(node.leaf_start[tree], node.leaf_start[tree + 1]):
            value[leaf] = weights[node.forest[tree]] * node.value[leaf]
    for j in range(len(slopes)):
        for cell in range(node.cell_start[j], node.cell_start[j + 1]):
            bonus[cell] = max(slopes[j] * node.low[cell], slopes[j] * node.high[cell])
    for piece in range(len(node.shift)):
        node.shift[piece] *= rescale
    return value, bonus


def soft_scores(node: CellNode, regret: Floats, temperature: float) -> Floats:
    """The scores when each tree prefers its leaves of small regret."""
    scores = node.settled.copy()
    for tree in range(len(node.forest)):
        total = mean = 0.0
        for leaf in range(node.leaf_start[tree], node.leaf_start[tree + 1]):
            if regret[leaf] < 10 * temperature:
                chance = math.exp(-regret[leaf] / temperature)
                total, mean = total + chance, mean + chance * node.value[leaf]
        scores[node.forest[tree]] += mean / total
    return scores


def scores_at(node: CellNode, x: Floats) -> tuple[Floats, Floats, Floats, bool]:
    """The scores in the cells at or above x, the cells' ends, and whether each tree has a leaf."""
    cells, low, high = np.empty(len(x), np.int64), np.empty(len(x)), np.empty(len(x))
    for j in range(len(x)):
        cell = int(node.cell_start[j])
        while cell + 1 < node.cell_start[j + 1] and node.high[cell] < x[j] - 1e-12:
            cell += 1
        cells[j], low[j], high[j] = cell, node.low[cell], node.high[cell]
    scores, missed, reached = node.settled.copy(), np.zeros(len(node.value), np.bool_), 0
    for tree in range(len(node.forest)):
        leaves = node.leaf_start[tree]
        for slot in range(node.slot_start[tree], node.slot_start[tree + 1]):
            start, entries, piece = node.piece_start[slot], node.entry_start[slot], 0
            while node.end[start + piece] <= cells[node.variable[slot]]:
                piece += 1
            for i in range(node.entry_start[slot + 1] - entries):
                outside = (node.first[entries + i] > piece) | (node.last[entries + i] < piece)
                missed[leaves + i] |= outside
        for leaf in range(leaves, node.leaf_start[tree + 1]):
            if not missed[leaf]:
                scores[node.forest[tree]] += node.value[leaf]
                reached += 1
    return scores, low, high, reached == len(node.forest)


def envelopes(
    node: CellNode, heights: Floats, keep: Bools, inputs: int, segments: int
) -> tuple[Floats, Floats]:
    """For each input, the corners of a concave curve over its kept cells' heights: x and y.

    A curve with fewer segments repeats its last corner.
    """
    corner_x, corner_y = np.zeros((inputs, segments + 1)), np.zeros((inputs, segments + 1))
    x, y = np.empty(2 * len(heights)), np.empty(2 * len(heights))
    for j in range(inputs):
        count = 0
        for end in range(2 * int(node.cell_start[j]), 2 * int(node.cell_start[j + 1])):
            cell = end // 2
            if keep[cell]:
                x[count], y[count] = node.high[cell] if end & 1 else node.low[cell], heights[cell]
                while count > 1 and _bulge(x, y, count - 1) <= 1e-13:
                    x[count - 1], y[count - 1] = x[count], y[count]
                    count -= 1
                count += 1
        while count > segments + 1:
            flattest = 1
            for k in range(2, count - 1):
                if _bulge(x, y, k) < _bulge(x, y, flattest):
                    flattest = k
            count -= 1
            for k in range(flattest, count):
                x[k], y[k] = x[k + 1], y[k + 1]
        for k in range(segments + 1):
            corner_x[j, k], corner_y[j, k] = x[min(k, count - 1)], y[min(k, count - 1)]
    return corner_x, corner_y


def _bulge(x: Floats, y: Floats, k: int) -> float:
    """Twice the area by which point k rises above the chord between its neighbours."""
    return (y[k] - y[k - 1]) * (x[k + 1] - x[k - 1]) - (y[k + 1] - y[k - 1]) * (x[k] - x[k - 1])


ENTRIES = weighted, soft_scores, scores_at, envelopes
HELPERS = (_bulge,)
