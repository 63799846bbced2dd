"""Kernel: a Lagrangian bound on a node, and on each of its cells.

Let every tree choose its own leaf, and every variable its own cell. If tree t hands the amount
shift(t, piece) over to that piece's cells, the total is the same at every real point, so

    max ≤ Σ_trees max_leaf (value + Σ_slots max_{piece in leaf} −shift) + Σ_variables max_cell pot

holds for any shifts, where a cell's pot is the sum of what it was handed. With no shifts this is
the sum of the best leaves. A sweep visits each slot and moves most of what the tree and the pots
jointly know about that variable into the pots, where the next tree sees it. This block-coordinate
descent approaches the linear relaxation's bound, and children start from their parent's shifts.
"""

from typing import NamedTuple

import numpy as np

from eml.predictors.arrays import Floats
from eml.search.ensembles.node import NOTHING, CellNode, Index
from eml.search.lanes import WIDTH, counting, if_above, largest, load, maximum, spread, store

HANDED_OVER = 0.9  # the tree keeps the rest, or it could not pass it to its other variables
STALLED = 0.1  # sweeps stop when one closes less than this share of the gap that remains
EPSILON = 2.0**-52
# Most slots have at most four pieces a, b, c, d. For them table[0, 4 i + j] stands for the pieces
# i to j, which needs no loops. As helpers, these cases would make numba count references.
FEW = 4


class Relaxation(NamedTuple):
    bound: float
    cell_bound: Floats  # the bound if the cell's variable is held to that cell
    regret: Floats  # how far each leaf is below the best of its tree, after the shifts


class SweepArrays(NamedTuple):
    pot: Floats  # of each cell, and then room for a vector
    score: Floats  # of each leaf: its value plus its lifts
    lift: Floats  # of each entry: the most that −shift reaches on its pieces
    table: Floats  # [k, i] stands for 2^k pieces from the i-th; any range is two such runs
    level: Index  # [n]: the k of the runs that cover n + 1 pieces
    best_pot: Floats  # of each piece of the current slot


def relax(node: CellNode, bonus: Floats, cutoff: float, sweeps: int) -> Relaxation:
    """Bound the ensemble plus a bonus on each cell, and improve the node's shifts in place."""
    work = _prepare(node, bonus)
    bound = _bound(node, work)
    for _ in range(sweeps):
        if bound <= cutoff:
            break
        before = bound
        _sweep(node, work, 2 * (bound - cutoff))
        bound = _bound(node, work)
        if before - bound < STALLED * (bound - cutoff):
            break
    bound += _rounding(node, bonus, sweeps)
    if bound > cutoff:
        bound = _bound_cells(node, work, bound, 2 * (bound - cutoff))
    return Relaxation(bound, work.pot[: len(bonus)], work.score)


def _prepare(node: CellNode, bonus: Floats) -> SweepArrays:
    widest = FEW * FEW
    for slot in range(len(node.variable)):
        widest = max(widest, int(np.int64(node.piece_start[slot + 1] - node.piece_start[slot])))
    level = np.zeros(widest, np.uint32)
    for n in range(1, widest):
        level[n] = level[(n - 1) // 2] + 1
    table = np.empty((int(level[-1]) + 1, widest))
    lift, pot = np.zeros(len(node.first)), np.zeros(len(bonus) + WIDTH)
    for cell in range(len(bonus)):
        pot[cell] = bonus[cell]
    work = SweepArrays(pot, node.value.copy(), lift, table, level, np.empty(widest))
    _add_to_cells(node, node.shift, work.pot)
    for tree in range(len(node.leaf_start) - 1):
        for slot in range(node.slot_start[tree], node.slot_start[tree + 1]):
            _score_leaves(node, work, slot, node.leaf_start[tree])
    return work


def _add_to_cells(node: CellNode, amounts: Floats, totals: Floats) -> None:
    steps = np.zeros(len(totals) + 1)
    for piece in range(len(amounts)):
        steps[node.begin[piece]] += amounts[piece]
        steps[node.end[piece]] -= amounts[piece]
    running = 0.0
    for cell in range(len(totals)):
        running += steps[cell]
        totals[cell] += running


def _largest(values: Floats, start: int, stop: int) -> float:
    best = NOTHING
    for i in range(start, stop):
        best = max(best, values[i])
    return best


def _bound(node: CellNode, work: SweepArrays) -> float:
    bound = node.offset
    for tree in range(len(node.leaf_start) - 1):
        bound += _largest(work.score, node.leaf_start[tree], node.leaf_start[tree + 1])
    for variable in range(len(node.cell_start) - 1):
        bound += _largest(work.pot, node.cell_start[variable], node.cell_start[variable + 1])
    return bound


def _score_leaves(node: CellNode, work: SweepArrays, slot: int, leaves: int) -> None:
    """Bring the scores of a tree's leaves up to date with the shifts of one slot."""
    table, start, entries = work.table, node.piece_start[slot], node.entry_start[slot]
    pieces, one = node.piece_start[slot + 1] - start, np.uint32(1)
    if pieces <= FEW:
        end = start + pieces - one
        table[0, 0] = a = -node.shift[start]
        table[0, 5] = b = -node.shift[min(start + one, end)]
        table[0, 10] = c = -node.shift[min(start + one + one, end)]
        table[0, 15] = d = -node.shift[end]
        table[0, 1], table[0, 6], table[0, 11] = max(a, b), max(b, c), max(c, d)
        table[0, 2], table[0, 7], table[0, 3] = max(a, b, c), max(b, c, d), max(a, b, c, d)
        for i in range(node.entry_start[slot + 1] - entries):
            lift = table[0, np.uint32(FEW) * node.first[entries + i] + node.last[entries + i]]
            work.score[leaves + i] += lift - work.lift[entries + i]
            work.lift[entries + i] = lift
        return
    for i in range(pieces):
        table[0, i] = -node.shift[start + i]
    for k in range(work.level[pieces - one]):
        for i in range(pieces + 1 - (2 << k)):
            table[k + 1, i] = max(table[k, i], table[k, i + (1 << k)])
    for i in range(node.entry_start[slot + 1] - entries):
        first, last = node.first[entries + i], node.last[entries + i]
        k = work.level[last - first]
        lift = max(table[k, first], table[k, last + one - (one << k)])
        work.score[leaves + i] += lift - work.lift[entries + i]
        work.lift[entries + i] = lift


def _score_pieces(node: CellNode, work: SweepArrays, slot: int, leaves: int) -> None:
    """Set table[0] to each piece's best leaf score, leaving out this slot's own lift."""
    table, entries, one = work.table, node.entry_start[slot], np.uint32(1)
    pieces = node.piece_start[slot + 1] - node.piece_start[slot]
    if pieces <= FEW:
        for i in range(FEW * FEW):
            table[0, i] = NOTHING
        for i in range(node.entry_start[slot + 1] - entries):
            at = np.uint32(FEW) * node.first[entries + i] + node.last[entries + i]
            table[0, at] = max(table[0, at], work.score[leaves + i] - work.lift[entries + i])
        abc, bcd = max(table[0, 3], table[0, 2]), max(table[0, 3], table[0, 7])
        ab, bc, cd = max(abc, table[0, 1]), max(abc, bcd, table[0, 6]), max(bcd, table[0, 11])
        table[0, 0], table[0, 1] = max(ab, table[0, 0]), max(ab, bc, table[0, 5])
        table[0, 2], table[0, 3] = max(bc, cd, table[0, 10]), max(cd, table[0, 15])
        return
    top = int(work.level[pieces - one])
    for k in range(top + 1):
        for i in range(pieces):
            table[k, i] = NOTHING
    for i in range(node.entry_start[slot + 1] - entries):
        first, last = node.first[entries + i], node.last[entries + i]
        level, score = work.level[last - first], work.score[leaves + i] - work.lift[entries + i]
        second = last + one - (one << level)
        table[level, first] = max(table[level, first], score)
        table[level, second] = max(table[level, second], score)
    for k in range(top - 1, -1, -1):
        for i in range(pieces + 1 - (2 << k)):
            table[k, i] = max(table[k, i], table[k + 1, i])
            table[k, i + (1 << k)] = max(table[k, i + (1 << k)], table[k + 1, i])


def _sweep(node: CellNode, work: SweepArrays, cap: float) -> None:
    for tree in range(len(node.leaf_start) - 1):
        for slot in range(node.slot_start[tree], node.slot_start[tree + 1]):
            _score_pieces(node, work, slot, node.leaf_start[tree])
            _hand_over(node, work, slot, cap)
            _score_leaves(node, work, slot, node.leaf_start[tree])


def _hand_over(node: CellNode, work: SweepArrays, slot: int, cap: float) -> None:
    """Set each piece's best pot to a share of its loss against the slot's best piece."""
    start, joint, top = node.piece_start[slot], work.table, NOTHING
    pieces = node.piece_start[slot + 1] - start
    for i in range(pieces):
        work.best_pot[i] = _best_pot(work.pot, node.begin[start + i], node.end[start + i])
        joint[0, i] += work.best_pot[i] - node.shift[start + i]
        top = max(top, joint[0, i])
    # The pieces adjoin, so each vector of cells is written once, with the changes of all within it.
    end = int(np.int64(node.begin[start]))
    cell, changes = end & -WIDTH, spread(0.0)
    for i in range(pieces):
        change = HANDED_OVER * max(joint[0, i] - top, -cap) - work.best_pot[i]
        node.shift[start + i] += change
        changes = if_above(end - cell, counting(0), changes, change)
        end = int(np.int64(node.end[start + i]))
        while cell + WIDTH <= end:
            store(work.pot, cell, load(work.pot, cell) + changes)
            cell, changes = cell + WIDTH, spread(change)
    store(work.pot, cell, load(work.pot, cell) + if_above(end - cell, counting(0), changes, 0.0))


def _best_pot(pot: Floats, begin: int, end: int) -> float:
    """As `_largest`, by vectors that may overlap."""
    first, last = int(np.int64(begin)), int(np.int64(end)) - WIDTH
    best = if_above(last + WIDTH - first, counting(0), load(pot, first), NOTHING)
    while last > first:
        first = min(first + WIDTH, last)
        best = maximum(best, load(pot, first))
    return largest(best)


def _rounding(node: CellNode, bonus: Floats, sweeps: int) -> float:
    """More than floating point can have lost: additions made, times the largest sum, times ε."""
    size = abs(node.offset)
    for amounts, start in (
        (node.value, node.leaf_start),
        (node.shift, node.piece_start),
        (bonus, node.cell_start),
    ):
        for group in range(len(start) - 1):
            largest = 0.0
            for i in range(start[group], start[group + 1]):
                largest = max(largest, abs(amounts[i]))
            size += largest
    additions = (len(node.shift) + len(bonus)) * (len(node.cell_start) + sweeps)
    return 4 * EPSILON * additions * size


def _bound_cells(node: CellNode, work: SweepArrays, bound: float, cap: float) -> float:
    """Turn pots into cell bounds and scores into regrets. Returns the bound that follows.

    Holding a variable to a cell costs its pot's loss, and a loss in every tree that tests it.
    """
    losses = np.empty(len(node.shift))
    for tree in range(len(node.leaf_start) - 1):
        leaves, stop = node.leaf_start[tree], node.leaf_start[tree + 1]
        best = _largest(work.score, leaves, stop)
        for slot in range(node.slot_start[tree], node.slot_start[tree + 1]):
            _score_pieces(node, work, slot, leaves)
            start = node.piece_start[slot]
            for i in range(node.piece_start[slot + 1] - start):
                losses[start + i] = max(work.table[0, i] - node.shift[start + i] - best, -cap)
        for leaf in range(leaves, stop):
            work.score[leaf] = best - work.score[leaf]
    # Capped losses can outweigh the shifts, so their sums get an allowance of their own.
    allowance = EPSILON * (2 * len(losses) + len(work.pot)) * len(node.leaf_start) * cap
    for variable in range(len(node.cell_start) - 1):
        start, stop = node.cell_start[variable], node.cell_start[variable + 1]
        change = bound + allowance - _largest(work.pot, start, stop)
        for cell in range(start, stop):
            work.pot[cell] += change
    _add_to_cells(node, losses, work.pot)
    for variable in range(len(node.cell_start) - 1):
        start, stop = node.cell_start[variable], node.cell_start[variable + 1]
        bound = min(bound, _largest(work.pot, start, stop))
    return bound


HELPERS = (
    _prepare,
    _add_to_cells,
    _largest,
    _bound,
    _score_leaves,
    _score_pieces,
    _sweep,
    _hand_over,
    _best_pot,
    _rounding,
    _bound_cells,
)
