"""Lay an ensemble out as the root node of the search."""

from typing import NamedTuple

import numpy as np

from eml.predictors import LEAF, Affine, Box, Trees
from eml.predictors.arrays import Bools, Floats, Ints, spans
from eml.search.ensembles.node import CellNode, Index
from eml.search.ensembles.splits import Flag, Splits
from eml.search.query import Query

MOST_ENTRIES = 50_000_000  # about 1 GB while the root is being bounded
CLEARANCE = 1e-11
MOST_PIECES = np.iinfo(np.uint16).max


class TooLarge(Exception):
    """The root would not fit in memory."""


class _Edges(NamedTuple):
    """Conditions `variable <= boundary`, or `>` if `above`, each under a parent edge or -1.

    The first three fields are by test, which the two edges of a split share.
    """

    tree: Ints
    variable: Ints
    boundary: Floats
    test: Ints
    above: Bools
    parent: Ints


class _Leaves(NamedTuple):
    tree: Ints
    value: Floats
    edge: Ints  # the last condition on the way to it, or -1


class _Cells(NamedTuple):
    variable: Ints
    low: Floats
    high: Floats


def build_root(trees: Trees, head: Affine, splits: Splits, query: Query) -> tuple[CellNode, Bools]:
    """The node for `head` of the trees' outputs, and its allowed cells."""
    value, offset = trees.value @ head.weights[0], float(head(trees.base[None])[0, 0])
    flags = np.ones(len(splits.flags))
    box = Box(
        np.append(query.box.lower, 0 * flags),
        np.append(query.box.upper, flags),
        np.append(query.box.integer, flags),
    )
    edges, leaves = _reachable(trees, value, splits, box)
    if splits.flags:
        edges, leaves = _with_links(edges, leaves, splits.flags, query.box, len(trees.roots))
    cells, cut = _cut_into_cells(edges, box, query.allowed)
    if len(query.rows):
        _open_faces(cells, splits.boundary[trees.tie_left == splits.low_goes_left], box)
    node = _lay_out(edges, leaves, cells, cut, offset)
    keep = np.ones(len(cells.low), bool)
    for j, values in query.allowed.items():
        own = cells.variable == j
        keep[own] = np.isin(cells.high[own], values)
    return node, keep


def _reachable(trees: Trees, value: Floats, splits: Splits, box: Box) -> tuple[_Edges, _Leaves]:
    """Walk all trees a level at a time, passing over the splits that the box decides."""
    variable = splits.variable
    boundary = np.where(box.integer[variable], np.floor(splits.boundary), splits.boundary)
    has_low, has_high = box.lower[variable] <= boundary, boundary < box.upper[variable]
    low = np.where(splits.low_goes_left, trees.left, trees.right)
    high = trees.left + trees.right - low
    is_leaf = trees.feature == LEAF
    tree, parent = np.full(len(value), -1), np.full(len(value), -1)  # the parent is a node, here
    is_edge, above = np.zeros(len(value), bool), np.zeros(len(value), bool)
    split_of = np.zeros(len(value), np.int64)
    last_edge = np.full(len(value), -1)
    tree[trees.roots] = np.arange(len(trees.roots))
    nodes = trees.roots
    while (nodes := nodes[~is_leaf[nodes]]).size:
        owners = np.concatenate([lows := nodes[has_low[nodes]], highs := nodes[has_high[nodes]]])
        nodes = np.concatenate([low[lows], high[highs]])
        above[nodes[len(lows) :]] = True
        tree[nodes], split_of[nodes], parent[nodes] = tree[owners], owners, last_edge[owners]
        is_edge[nodes] = undecided = has_low[owners] & has_high[owners]
        last_edge[nodes] = np.where(undecided, nodes, parent[nodes])
    kept, number = np.flatnonzero(is_edge), np.append(np.cumsum(is_edge) - 1, -1)
    is_test = has_low & has_high & ~is_leaf & (tree >= 0)
    tests = np.flatnonzero(is_test)
    edges = _Edges(
        tree=tree[tests],
        variable=variable[tests],
        boundary=boundary[tests],
        test=(np.cumsum(is_test) - 1)[split_of[kept]],
        above=above[kept],
        parent=number[parent[kept]],
    )
    ends = np.flatnonzero(is_leaf & (tree >= 0))
    ends = ends[np.argsort(tree[ends], kind="stable")]
    return edges, _Leaves(tree[ends], value[ends], number[last_edge[ends]])


def _with_links(
    edges: _Edges, leaves: _Leaves, flags: list[Flag], box: Box, trees: int
) -> tuple[_Edges, _Leaves]:
    """Tie each flag to its input by a tree of value 0, with leaves only where the two agree."""
    added: list[tuple[int, int, float, int, bool, int]] = []
    ends = []
    for number, flag in enumerate(flags):
        for run, inside in enumerate(flag.inside):
            conditions = [(len(box.lower) + number, 0.0, inside)]
            if run > 0:
                conditions.append((flag.source, flag.run_high[run - 1], True))
            if run < len(flag.inside) - 1:
                conditions.append((flag.source, flag.run_high[run], False))
            parent = -1
            for variable, boundary, above in conditions:
                test = len(edges.tree) + len(added)
                added.append((trees + number, variable, boundary, test, above, parent))
                parent = len(edges.test) + len(added) - 1
            ends.append((trees + number, 0.0, parent))
    return (
        _Edges._make(map(np.append, edges, zip(*added, strict=True))),
        _Leaves._make(map(np.append, leaves, zip(*ends, strict=True))),
    )


def _cut_into_cells(edges: _Edges, box: Box, allowed: dict[int, Floats]) -> tuple[_Cells, Ints]:
    """The cells, and for each test the first cell above its boundary."""
    variables, highs = [edges.variable, np.arange(len(box.upper))], [edges.boundary, box.upper]
    for j, values in allowed.items():  # each allowed value is a cell of its own
        below = values[1:] - 1 if box.integer[j] else np.nextafter(values[1:], -np.inf)
        highs += [values, below]
        variables.append(np.full(2 * len(values) - 1, j))
    distinct, rank = np.unique(np.concatenate(highs), return_inverse=True)
    keys, cell = np.unique(np.concatenate(variables) * len(distinct) + rank, return_inverse=True)
    variable, high = keys // len(distinct), distinct[keys % len(distinct)]
    previous = np.roll(high, 1)
    low = np.where(box.integer[variable], previous + 1, np.nextafter(previous, np.inf))
    low[np.searchsorted(variable, np.arange(len(box.lower)))] = box.lower
    return _Cells(variable, low, high), cell[: len(edges.tree)] + 1


def _open_faces(cells: _Cells, boundaries: Floats, box: Box) -> None:
    """Start cells clear of these boundaries, or `x + y <= 1` would admit x, y > 0.5 by rounding."""
    is_open = np.isin(np.nextafter(cells.low, -np.inf), boundaries) & ~box.integer[cells.variable]
    is_open &= cells.low > box.lower[cells.variable]
    np.minimum(cells.low + is_open * CLEARANCE * np.abs(cells.low), cells.high, out=cells.low)


def _lay_out(edges: _Edges, leaves: _Leaves, cells: _Cells, cut: Ints, offset: float) -> CellNode:
    count = len(cells.low)
    cell_start = _starts(np.bincount(cells.variable))
    # A tree's pieces begin at its cuts, and at the first cell of each variable that it cuts.
    cuts, test_cut = np.unique(edges.tree * count + cut, return_inverse=True)
    cut_tree, cut_cell = np.divmod(cuts, count)
    opens_slot = np.diff(cut_tree * count + cells.variable[cut_cell], prepend=-1) != 0
    cut_slot = np.cumsum(opens_slot) - 1
    slot_tree, variable = cut_tree[opens_slot], cells.variable[cut_cell[opens_slot]]
    pieces = np.bincount(cut_slot) + 1
    piece_start, cut_piece = _starts(pieces), np.arange(len(cuts)) + cut_slot + 1
    begin = np.repeat(cell_start[variable], pieces)
    end = np.repeat(cell_start[variable + 1], pieces)
    begin[cut_piece] = end[cut_piece - 1] = cut_cell

    leaf_start = _starts(np.bincount(leaves.tree))
    entries = np.diff(leaf_start)[slot_tree]
    if entries.sum() > MOST_ENTRIES or pieces.max(initial=0) > MOST_PIECES:
        raise TooLarge
    entry_start, slot = _starts(entries), cut_slot[test_cut]
    first = np.zeros(entry_start[-1], np.uint16)
    last = np.repeat((pieces - 1).astype(np.uint16), entries)
    piece = (cut_piece[test_cut] - piece_start[slot]).astype(np.uint16)
    entry_of_leaf_0 = entry_start[slot].astype(np.int64) - leaf_start[edges.tree]
    _narrow(first, last, edges, leaves, piece[edges.test], entry_of_leaf_0[edges.test])
    node = CellNode(
        offset=offset,
        cell_start=cell_start,
        low=cells.low,
        high=cells.high,
        touches=np.diff(cells.variable, prepend=-1) == 0,
        leaf_start=leaf_start,
        slot_start=_starts(np.bincount(slot_tree, minlength=len(leaf_start) - 1)),
        value=leaves.value,
        variable=variable.astype(np.uint32),
        piece_start=piece_start,
        entry_start=entry_start,
        begin=begin,
        end=end,
        shift=np.zeros(len(begin)),
        first=first,
        last=last,
        forest=np.zeros(len(leaf_start) - 1, np.uint32),
        settled=np.array([offset]),
    )
    return _without_empty_leaves(node) if (first > last).any() else node


def _narrow(
    first: np.ndarray,
    last: np.ndarray,
    edges: _Edges,
    leaves: _Leaves,
    piece: np.ndarray,
    base: Ints,
) -> None:
    """Apply every condition to the entries of the leaves under it, climbing from all at once."""
    least = np.where(edges.above, piece, 0)
    most = np.where(edges.above, MOST_PIECES, piece - 1)
    leaf, edge = np.arange(len(leaves.edge)), leaves.edge
    while (climbing := np.flatnonzero(edge >= 0)).size:
        if len(climbing) < len(edge):
            leaf, edge = leaf[climbing], edge[climbing]
        entry = base[edge] + leaf
        first[entry] = np.maximum(first[entry], least[edge])
        last[entry] = np.minimum(last[entry], most[edge])
        edge = edges.parent[edge]


def _without_empty_leaves(node: CellNode) -> CellNode:
    """Drop the leaves whose conditions contradict each other."""
    entries = np.diff(node.entry_start).astype(np.int64)
    slot_leaves = np.repeat(node.leaf_start[:-1], np.diff(node.slot_start))
    leaf = spans(slot_leaves.astype(np.int64), entries)
    alive = np.ones(len(node.value), bool)
    alive[leaf[node.first > node.last]] = False
    kept = alive[leaf]
    return node._replace(
        leaf_start=_starts(alive)[node.leaf_start],
        value=node.value[alive],
        entry_start=_starts(kept)[node.entry_start],
        first=node.first[kept],
        last=node.last[kept],
    )


def _starts(counts: np.ndarray) -> Index:
    return np.append(0, np.cumsum(counts)).astype(np.uint32)
