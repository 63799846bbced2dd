"""Kernel: where to cut a node in two.

A good cut removes, on each side, many leaves that the relaxation still favours, from trees whose
choice of leaf matters. The score of a cut is the product of what its two sides remove.
"""

import math

import numpy as np

from eml.predictors.arrays import Floats
from eml.search.ensembles.node import NOTHING, CellNode

FAVOURED = 0.05  # a leaf's weight falls by e for each such share of the gap in its regret


def choose_cut(
    node: CellNode, cell_bound: Floats, regret: Floats, cutoff: float
) -> tuple[int, int]:
    """A variable and the first cell of its upper side, or (-1, -1) if each has one open cell."""
    gap = NOTHING
    for bound in cell_bound:
        gap = max(gap, bound - cutoff)
    beginning, ending = _leaves_at_cuts(node, _leaf_weights(node, regret, FAVOURED * gap))
    promise_above, removed_above = np.empty(len(cell_bound)), np.empty(len(cell_bound))
    best, choice = -1.0, (-1, -1)
    for variable in range(len(node.cell_start) - 1):
        start, stop = int(node.cell_start[variable]), int(node.cell_start[variable + 1])
        promise = removed = 0.0  # a leaf counts for less if it lies beyond the promising cells
        for cell in range(stop - 1, start, -1):
            promise = max(promise, (cell_bound[cell] - cutoff) / gap)
            removed += beginning[cell] * promise
            promise_above[cell], removed_above[cell] = promise, removed
        promise = removed = 0.0
        for cell in range(start + 1, stop):
            promise = max(promise, (cell_bound[cell - 1] - cutoff) / gap)
            removed += ending[cell] * promise
            if promise > 0 and promise_above[cell] > 0 and removed * removed_above[cell] > best:
                best, choice = removed * removed_above[cell], (variable, cell)
    return choice


def _leaf_weights(node: CellNode, regret: Floats, temperature: float) -> Floats:
    """A soft choice of leaf in each tree, scaled by how far that choice moves the tree's value."""
    weights = np.empty(len(regret))
    for tree in range(len(node.leaf_start) - 1):
        leaves = range(node.leaf_start[tree], node.leaf_start[tree + 1])
        total = mean = spread = 0.0
        for leaf in leaves:
            weights[leaf] = math.exp(-min(regret[leaf] / temperature, 30.0))
            total += weights[leaf]
            mean += weights[leaf] * node.value[leaf]
        for leaf in leaves:
            spread += weights[leaf] * abs(node.value[leaf] - mean / total)
        for leaf in leaves:
            weights[leaf] *= spread / total**2
    return weights


def _leaves_at_cuts(node: CellNode, weights: Floats) -> tuple[Floats, Floats]:
    """The weight of the leaves that begin at each cell, and of those that end just before it."""
    beginning, ending = np.zeros(len(node.low) + 1), np.zeros(len(node.low) + 1)
    for tree in range(len(node.leaf_start) - 1):
        leaves = node.leaf_start[tree]
        for slot in range(node.slot_start[tree], node.slot_start[tree + 1]):
            start, entries = node.piece_start[slot], node.entry_start[slot]
            for i in range(node.entry_start[slot + 1] - entries):
                beginning[node.begin[start + node.first[entries + i]]] += weights[leaves + i]
                ending[node.end[start + node.last[entries + i]]] += weights[leaves + i]
    return beginning, ending


HELPERS = _leaf_weights, _leaves_at_cuts
