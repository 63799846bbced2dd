"""Kernel: the smaller node that is left when some cells are removed.

Leaves that lose all their cells go, then the thresholds that only they used, then the trees with
one leaf. So the work at a node is in proportion to what is still undecided there.
"""

import numpy as np

from eml.predictors.arrays import Bools
from eml.search.ensembles.node import NOTHING, CellNode, Index, Pieces


def restrict(node: CellNode, keep: Bools) -> CellNode:
    """The offset of the result is NOTHING if it has no point."""
    cells_before = np.zeros(len(keep) + 1, np.uint32)  # counting kept cells only
    for cell in range(len(keep)):
        cells_before[cell + 1] = cells_before[cell] + keep[cell]
    pieces_before = np.zeros(len(node.shift) + 1, np.uint32)
    for piece in range(len(node.shift)):
        is_kept = cells_before[node.end[piece]] > cells_before[node.begin[piece]]
        pieces_before[piece + 1] = pieces_before[piece] + is_kept
    out = _blank_like(node)
    offset, trees = _copy_trees(node, out, cells_before, pieces_before)
    slots = out.slot_start[trees]
    pieces, entries = out.piece_start[slots], out.entry_start[slots]
    cells = _merge_cells(node, out, keep, cells_before, out.begin[:pieces], out.end[:pieces])
    return CellNode(
        offset if cells else NOTHING,
        out.cell_start,
        out.low[:cells],
        out.high[:cells],
        out.touches[:cells],
        out.leaf_start[: trees + 1],
        out.slot_start[: trees + 1],
        out.value[: out.leaf_start[trees]],
        out.variable[:slots],
        out.piece_start[: slots + 1],
        out.entry_start[: slots + 1],
        out.begin[:pieces],
        out.end[:pieces],
        out.shift[:pieces],
        out.first[:entries],
        out.last[:entries],
        out.forest[:trees],
        out.settled,
    )


def _blank_like(node: CellNode) -> CellNode:
    cells, trees, slots = len(node.low), len(node.leaf_start), len(node.piece_start)
    return CellNode(
        0.0,
        np.zeros(len(node.cell_start), np.uint32),
        np.empty(cells),
        np.empty(cells),
        np.zeros(cells, np.bool_),
        np.zeros(trees, np.uint32),
        np.zeros(trees, np.uint32),
        np.empty(len(node.value)),
        np.zeros(slots, np.uint32),
        np.zeros(slots, np.uint32),
        np.zeros(slots, np.uint32),
        np.empty(len(node.shift), np.uint32),
        np.empty(len(node.shift), np.uint32),
        np.empty(len(node.shift)),
        np.empty(len(node.first), np.uint16),
        np.empty(len(node.first), np.uint16),
        np.empty(trees, np.uint32),
        node.settled.copy(),
    )


def _copy_trees(
    node: CellNode, out: CellNode, cells_before: Index, pieces_before: Index
) -> tuple[float, int]:
    """Fill in the trees that still have a choice. Returns the new offset and their number."""
    leaves = np.empty(len(node.value), np.uint32)
    is_cut = np.zeros(len(pieces_before), np.bool_)
    merged = np.empty(len(pieces_before), np.uint16)
    offset, trees, slots = node.offset, 0, 0
    for tree in range(len(node.leaf_start) - 1):
        count = _find_survivors(node, tree, pieces_before, leaves)
        if count == 0:
            return NOTHING, trees
        for slot in range(node.slot_start[tree], node.slot_start[tree + 1]):
            if (
                pieces_before[node.piece_start[slot + 1]]
                > pieces_before[node.piece_start[slot]] + 1
            ):
                _mark_cuts(node, slot, leaves, count, pieces_before, is_cut)
                if _merge_pieces(
                    node, slot, out, slots, cells_before, pieces_before, is_cut, merged
                ):
                    _copy_entries(node, slot, out, slots, leaves, count, pieces_before, merged)
                    slots += 1
        if slots == out.slot_start[trees]:
            value = node.value[node.leaf_start[tree] + leaves[0]]
            offset += value
            out.settled[node.forest[tree]] += value
            continue
        for i in range(count):
            out.value[out.leaf_start[trees] + i] = node.value[node.leaf_start[tree] + leaves[i]]
        out.leaf_start[trees + 1] = out.leaf_start[trees] + count
        out.slot_start[trees + 1], out.forest[trees] = slots, node.forest[tree]
        trees += 1
    return offset, trees


def _find_survivors(node: CellNode, tree: int, pieces_before: Index, leaves: Index) -> int:
    """List the tree's leaves that keep a piece in every slot, and count them."""
    count = int(np.int64(node.leaf_start[tree + 1] - node.leaf_start[tree]))
    for i in range(count):
        leaves[i] = i
    for slot in range(node.slot_start[tree], node.slot_start[tree + 1]):
        start, stop = node.piece_start[slot], node.piece_start[slot + 1]
        if pieces_before[stop] - pieces_before[start] < stop - start:
            entries, kept = node.entry_start[slot], 0
            for i in range(count):
                leaves[kept] = leaf = leaves[i]
                first, last = start + node.first[entries + leaf], start + node.last[entries + leaf]
                kept += int(pieces_before[last + np.uint32(1)] > pieces_before[first])
            count = kept
    return count


def _mark_cuts(
    node: CellNode, slot: int, leaves: Index, count: int, pieces_before: Index, is_cut: Bools
) -> None:
    """Mark the kept pieces at which a surviving leaf begins, or after which one ends."""
    start, entries = node.piece_start[slot], node.entry_start[slot]
    is_cut[pieces_before[start]] = True
    for i in range(count):
        entry = entries + leaves[i]
        is_cut[pieces_before[start + node.first[entry]]] = True
        is_cut[pieces_before[start + node.last[entry] + np.uint32(1)]] = True


def _merge_pieces(
    node: CellNode,
    slot: int,
    out: CellNode,
    new_slot: int,
    cells_before: Index,
    pieces_before: Index,
    is_cut: Bools,
    merged: Pieces,
) -> bool:
    """Write one piece for each cut, and say whether the slot still has several."""
    start = int(out.piece_start[new_slot])
    new = start - 1
    for piece in range(node.piece_start[slot], node.piece_start[slot + 1]):
        rank = pieces_before[piece]
        if pieces_before[piece + 1] > rank:
            if is_cut[rank]:
                new += 1
                out.begin[new], out.shift[new] = cells_before[node.begin[piece]], node.shift[piece]
            # The least shift leaves every leaf's score as it was, and can only lower the bound.
            out.shift[new] = min(out.shift[new], node.shift[piece])
            out.end[new], merged[rank] = cells_before[node.end[piece]], new - start
    out.variable[new_slot], out.piece_start[new_slot + 1] = node.variable[slot], new + 1
    return new > start


def _copy_entries(
    node: CellNode,
    slot: int,
    out: CellNode,
    new_slot: int,
    leaves: Index,
    count: int,
    pieces_before: Index,
    merged: Pieces,
) -> None:
    start, one = node.piece_start[slot], np.uint32(1)
    entries, new_entries = node.entry_start[slot], out.entry_start[new_slot]
    for i in range(count):
        entry = entries + leaves[i]
        out.first[new_entries + i] = merged[pieces_before[start + node.first[entry]]]
        out.last[new_entries + i] = merged[pieces_before[start + node.last[entry] + one] - one]
    out.entry_start[new_slot + 1] = new_entries + count


def _merge_cells(
    node: CellNode, out: CellNode, keep: Bools, cells_before: Index, begin: Index, end: Index
) -> int:
    """Join the neighbours that no piece tells apart. Returns 0 if a variable has no cell."""
    is_cut = np.zeros(len(cells_before), np.bool_)
    for cell in begin:
        is_cut[cell] = True
    merged, count = np.empty(len(cells_before), np.uint32), 0
    for variable in range(len(node.cell_start) - 1):
        for cell in range(node.cell_start[variable], node.cell_start[variable + 1]):
            if keep[cell]:
                touches = node.touches[cell] and keep[cell - 1]
                if is_cut[cells_before[cell]] or not touches:
                    out.low[count], out.touches[count] = node.low[cell], touches
                    count += 1
                out.high[count - 1], merged[cells_before[cell]] = node.high[cell], count - 1
        if count == out.cell_start[variable]:
            return 0
        out.cell_start[variable + 1] = count
    merged[cells_before[-1]] = count
    for piece in range(len(begin)):
        begin[piece], end[piece] = merged[begin[piece]], merged[end[piece]]
    return count


HELPERS = (
    _blank_like,
    _copy_trees,
    _find_survivors,
    _mark_cuts,
    _merge_pieces,
    _copy_entries,
    _merge_cells,
)
