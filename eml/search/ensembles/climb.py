"""Kernel: a good point of a node, by moving one variable at a time to its best cell.

Each leaf counts the variables in which it misses the point. With one variable set free, the leaves
that miss in no other give the ensemble's exact profile along it.
"""

import numpy as np

from eml.predictors.arrays import Floats, Ints
from eml.search.ensembles.node import NOTHING, CellNode, Index


def climb(node: CellNode, preference: Floats, rounds: int) -> tuple[float, Ints]:
    """Start from each variable's preferred cell. Returns the value and the cells reached.

    The value is NOTHING if some tree has no leaf there, as when a category contradicts its sets.
    """
    variables = len(node.cell_start) - 1
    cells = np.empty(variables, np.int64)
    misses = np.zeros(len(node.value), np.uint32)
    latest, earlier, leaves = _slots_by_variable(node)
    for variable in range(variables):
        cells[variable] = _best_cell(node, variable, preference, node.cell_start[variable], 0.0)
        _count_misses(node, latest[variable], earlier, leaves, cells[variable], misses, True)
    reward = 0.0  # for each tree that has a leaf: more than any difference in value
    for value in node.value:
        reward = max(reward, 2 * len(node.leaf_start) * abs(value))
    profile, settled = np.zeros(len(preference) + 1), 0
    for step in range(rounds * variables):
        variable = step % variables
        slot, cell = latest[variable], cells[variable]
        _count_misses(node, slot, earlier, leaves, cell, misses, False)
        _fill_profile(node, variable, slot, earlier, leaves, misses, reward or 1.0, profile)
        cells[variable] = _best_cell(node, variable, profile, cell, 1e-11 * reward)
        _count_misses(node, slot, earlier, leaves, cells[variable], misses, True)
        settled = settled + 1 if cells[variable] == cell else 1
        if settled == variables:
            break
    total, reached = node.offset, 0
    for leaf in range(len(misses)):
        if misses[leaf] == 0:
            total, reached = total + node.value[leaf], reached + 1
    return total if reached == len(node.leaf_start) - 1 else NOTHING, cells


def _slots_by_variable(node: CellNode) -> tuple[Ints, Ints, Index]:
    """Linked lists, ended by -1: each variable's last slot and each slot's previous one.

    Also the first leaf of each slot's tree.
    """
    latest = np.empty(len(node.cell_start) - 1, np.int64)
    latest[:] = -1
    earlier, leaves = (
        np.empty(len(node.variable), np.int64),
        np.empty(len(node.variable), np.uint32),
    )
    for tree in range(len(node.leaf_start) - 1):
        for slot in range(node.slot_start[tree], node.slot_start[tree + 1]):
            earlier[slot], leaves[slot] = latest[node.variable[slot]], node.leaf_start[tree]
            latest[node.variable[slot]] = slot
    return latest, earlier, leaves


def _best_cell(
    node: CellNode, variable: int, profile: Floats, current: int, least_gain: float
) -> int:
    best = np.int64(current)
    for cell in range(node.cell_start[variable], node.cell_start[variable + 1]):
        if profile[cell] > profile[best] + least_gain:
            best = np.int64(cell)
    return int(best)


def _count_misses(
    node: CellNode, slot: int, earlier: Ints, leaves: Index, cell: int, misses: Index, add: bool
) -> None:
    """Add or take back one miss for each leaf that does not hold this cell."""
    while slot >= 0:
        start, entries, piece = node.piece_start[slot], node.entry_start[slot], 0
        while node.end[start + piece] <= cell:
            piece += 1
        first_leaf = leaves[slot]
        for i in range(node.entry_start[slot + 1] - entries):
            missed = (node.first[entries + i] > piece) | (node.last[entries + i] < piece)
            before = misses[first_leaf + i]
            misses[first_leaf + i] = before + missed if add else before - missed
        slot = earlier[slot]


def _fill_profile(
    node: CellNode,
    variable: int,
    slot: int,
    earlier: Ints,
    leaves: Index,
    misses: Index,
    reward: float,
    profile: Floats,
) -> None:
    cells, stop = node.cell_start[variable], node.cell_start[variable + 1]
    profile[cells:stop] = 0.0
    while slot >= 0:
        start, entries, first_leaf = node.piece_start[slot], node.entry_start[slot], leaves[slot]
        for i in range(node.entry_start[slot + 1] - entries):
            if misses[first_leaf + i] == 0:
                gain = node.value[first_leaf + i] + reward
                profile[node.begin[start + node.first[entries + i]]] += gain
                profile[node.end[start + node.last[entries + i]]] -= gain
        slot = earlier[slot]
    for cell in range(cells + 1, stop):
        profile[cell] += profile[cell - 1]


HELPERS = _slots_by_variable, _best_cell, _count_misses, _fill_profile
