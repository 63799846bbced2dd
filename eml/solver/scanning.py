"""Kernel: price a row of a tree ensemble with up to three free inputs by scanning all its cells.

Where a price matches the ensemble's slope over a wide range, boxes must be split almost down to
cells. A scan is then far quicker. Each reachable leaf is a box of cells, and adds its value at its
corners. Running sums along the three inputs turn those into the value of every cell.
"""

from typing import NamedTuple

import numpy as np

from eml.predictors.arrays import Bools, Floats, Ints
from eml.predictors.trees import LEAF
from eml.solver.enclosure.forms import HAIR
from eml.solver.pricing import BlockLayout, Prices

AXES = 3


class RankedTrees(NamedTuple):
    """An ensemble with each threshold's rank among those of its input."""

    roots: Ints
    links: Ints  # (nodes, 5): input, rank, and the child for a low, a high and a missing value
    numbers: Floats  # of each node: its threshold, or a leaf's value
    first_cut: Ints  # of each input
    cuts: Floats  # (cuts, 3): the threshold, the last value on its left, the first on its right


class TreeRows(NamedTuple):
    """A block's variable j gives the trees `tested + slope * variable` as one of their inputs."""

    tested: Floats  # (blocks, inputs)
    inputs: Ints  # (blocks, AXES)
    slope: Floats
    gain: Floats  # of each block: its feature is `gain * sum of leaves + offset`
    offset: Floats


class ScanSpace(NamedTuple):
    axis_of: Ints  # of each input; -1 where it is constant
    stack: Ints  # a node, then the first and the last cell on each axis
    leaves: Ints
    is_used: Bools  # (AXES, cells): whether a leaf begins there
    place: Ints  # (AXES, cells + 1): how many scanned cells come before
    at: Floats  # (AXES, cells): the best value of the variable in each scanned cell,
    worth: Floats  # and what that gains
    latest: Ints  # for each line of cells, the last corner on it
    corners: Ints  # (corners, 4): the one before it on its line, its leaf, its first and end cell
    plane: Floats
    line: Floats  # by how much the present line's values rise from the last slab's
    cell: Ints


def scan(
    trees: RankedTrees,
    rows: TreeRows,
    layout: BlockLayout,
    prices: Prices,
    space: ScanSpace,
    most: int,
    first: int,
    end: int,
) -> None:
    """With more than `most` cells on an axis, some are passed over, and there is no bound."""
    for block in range(first, end):
        start, width = layout.start[block], layout.width[block]
        prices.bound[block], prices.value[block] = np.inf, -np.inf
        if prices.stop[0]:
            continue
        count = _gather_leaves(trees, rows, prices, space, block, start, width)
        is_exact = True
        for axis in range(AXES):
            is_exact &= _lay_axis(trees, rows, layout, prices, space, block, axis, most)
        weight = prices.weights[start + width]
        best = _best_cell(trees, space, count, weight * rows.gain[block])
        if best > -1e299:
            for j in range(width):
                own = j + AXES - width
                prices.point[start + j] = space.at[own, space.cell[own]]
            total = _sum_at(trees, space, count)
            prices.point[start + width] = rows.gain[block] * total + rows.offset[block]
            prices.value[block] = best + weight * rows.offset[block]
        if is_exact:
            prices.bound[block] = prices.value[block]


def _gather_leaves(
    trees: RankedTrees,
    rows: TreeRows,
    prices: Prices,
    space: ScanSpace,
    block: int,
    start: int,
    width: int,
) -> int:
    """List the reachable leaves as on the stack, after the whole box. Returns the list's end."""
    stack, leaves, tested, count = space.stack, space.leaves, rows.tested[block], 1
    for feature in range(len(tested)):
        space.axis_of[feature] = -1
    for column in range(1 + 2 * AXES):
        leaves[0, column] = 0
    for axis in range(AXES - width, AXES):
        j = axis - AXES + width
        feature, slope = rows.inputs[block, j], rows.slope[block, j]
        space.axis_of[feature] = axis
        for cut in range(trees.first_cut[feature], trees.first_cut[feature + 1]):
            threshold = trees.cuts[cut, 0]
            leaves[0, 1 + 2 * axis] += tested[feature] + slope * prices.lower[start + j] > threshold
            leaves[0, 2 + 2 * axis] += tested[feature] + slope * prices.upper[start + j] > threshold
    for axis in range(AXES):
        for cell in range(leaves[0, 2 + 2 * axis] + 1):
            space.is_used[axis, cell] = False
    for tree in range(len(trees.roots)):
        for column in range(1 + 2 * AXES):
            stack[0, column] = leaves[0, column]
        top, node = 0, trees.roots[tree]
        while top >= 0:
            feature, rank = trees.links[node, 0], trees.links[node, 1]
            axis = space.axis_of[max(feature, 0)]
            if feature == LEAF:
                for column in range(1, 1 + 2 * AXES):
                    leaves[count, column] = stack[top, column]
                leaves[count, 0] = node
                count, top = count + 1, top - 1
                node = stack[max(top, 0), 0]
            elif axis < 0:
                value = tested[feature]
                node = trees.links[
                    node, 4 if np.isnan(value) else 2 + int(value > trees.numbers[node])
                ]
            elif not stack[top, 1 + 2 * axis] <= rank < stack[top, 2 + 2 * axis]:
                node = trees.links[node, 3 if stack[top, 1 + 2 * axis] > rank else 2]
            else:
                for column in range(1, 1 + 2 * AXES):
                    stack[top + 1, column] = stack[top, column]
                stack[top, 0], stack[top, 1 + 2 * axis] = trees.links[node, 3], rank + 1
                stack[top + 1, 2 + 2 * axis], space.is_used[axis, rank + 1] = rank, True
                top, node = top + 1, trees.links[node, 2]
    return count


def _lay_axis(
    trees: RankedTrees,
    rows: TreeRows,
    layout: BlockLayout,
    prices: Prices,
    space: ScanSpace,
    block: int,
    axis: int,
    most: int,
) -> bool:
    """Join the cells that no leaf tells apart, and say whether all that remain are scanned."""
    first, last = space.leaves[0, 1 + 2 * axis], space.leaves[0, 2 + 2 * axis]
    j, place = axis - AXES + layout.width[block], space.place[axis]
    place[first], place[last + 1], space.worth[axis, 0] = 0, 1, 0.0
    if j < 0:
        return True
    feature, column, cells = rows.inputs[block, j], layout.start[block] + j, 1
    cuts, constant = trees.cuts[trees.first_cut[feature] :], rows.tested[block, feature]
    for cell in range(first + 1, last + 1):
        cells += space.is_used[axis, cell]
    stride, seen, count = (cells + most - 1) // most, 0, 0
    low, weight = prices.lower[column], prices.weights[column]
    for cell in range(first + 1, last + 2):
        if cell <= last and not space.is_used[axis, cell]:
            continue
        high = following = prices.upper[column]
        if cell <= last:
            hair = HAIR * (abs(constant) + abs(cuts[cell - 1, 0]))
            high = (cuts[cell - 1, 1] - hair - constant) / rows.slope[block, j]
            following = (cuts[cell - 1, 2] + hair - constant) / rows.slope[block, j]
            high, following = max(high, low), min(following, prices.upper[column])
        if layout.integer[column] and cell <= last:
            high = np.floor((cuts[cell - 1, 0] - constant) / rows.slope[block, j])
            following = high + 1
        if seen % stride == 0:
            space.at[axis, count] = high if weight > 0 else low
            space.worth[axis, count] = weight * space.at[axis, count] if low <= high else -1e300
            count += 1
        place[cell], low, seen = count, following, seen + 1
    return stride == 1


def _list_corners(space: ScanSpace, count: int, slabs: int, lines: int) -> None:
    """Link the leaves' corners to the lines on which they lie. A negated node takes away."""
    place, leaves, corners, latest, used = space.place, space.leaves, space.corners, space.latest, 0
    for line in range(slabs * lines):
        latest[line] = -1
    for leaf in range(1, count):
        for corner in range(4):
            i = place[0, leaves[leaf, 1 + (corner & 1)] + (corner & 1)]
            j = place[1, leaves[leaf, 3 + (corner >> 1)] + (corner >> 1)]
            if i < slabs and j < lines:
                corners[used, 0], latest[i * lines + j] = latest[i * lines + j], used
                corners[used, 1] = leaves[leaf, 0] if corner % 3 == 0 else -1 - leaves[leaf, 0]
                corners[used, 2] = place[2, leaves[leaf, 5]]
                corners[used, 3] = place[2, leaves[leaf, 6] + 1]
                used += 1


def _add_corners(trees: RankedTrees, space: ScanSpace, corner: int, weight: float) -> None:
    corners = space.corners
    while corner >= 0:
        node = corners[corner, 1]
        value = weight * (trees.numbers[node] if node >= 0 else -trees.numbers[-1 - node])
        part = space.line[corners[corner, 2] : corners[corner, 3]]
        for k in range(len(part)):
            part[k] += value
        corner = corners[corner, 0]


def _raise_line(values: Floats, rise: Floats, needed: float) -> int:
    """Add the rise, and return the best cell if it is above what is needed, or else -1."""
    above, best = 0, -1
    for k in range(len(values)):
        values[k] += rise[k]
        above += int(values[k] > needed)
    for cell in range(len(values) if above else 0):
        if best < 0 or values[cell] > values[best]:
            best = cell
    return best


def _best_cell(trees: RankedTrees, space: ScanSpace, count: int, weight: float) -> float:
    """Slab by slab, a plane holds the cells' values. Leaves the best cell in `space.cell`."""
    place, box, worth, best = space.place, space.leaves[0], space.worth, -1e299
    slabs, lines, length = place[0, box[2] + 1], place[1, box[4] + 1], place[2, box[6] + 1]
    _list_corners(space, count, slabs, lines)
    for line in range(lines):
        for cell in range(length):
            space.plane[line * length + cell] = worth[2, cell]
    for i in range(slabs):
        for cell in range(length):
            space.line[cell] = 0.0
        for j in range(lines):
            _add_corners(trees, space, space.latest[i * lines + j], weight)
            values, rest = space.plane[j * length : (j + 1) * length], worth[0, i] + worth[1, j]
            k = _raise_line(values, space.line, best - rest)
            if k >= 0:
                best = values[k] + rest
                space.cell[0], space.cell[1], space.cell[2] = i, j, k
    return best


def _sum_at(trees: RankedTrees, space: ScanSpace, count: int) -> float:
    i, j, k = space.cell[0], space.cell[1], space.cell[2]
    total, place, leaves = 0.0, space.place, space.leaves
    for leaf in range(1, count):
        holds = place[0, leaves[leaf, 1]] <= i < place[0, leaves[leaf, 2] + 1]
        holds &= place[1, leaves[leaf, 3]] <= j < place[1, leaves[leaf, 4] + 1]
        holds &= place[2, leaves[leaf, 5]] <= k < place[2, leaves[leaf, 6] + 1]
        total += holds * trees.numbers[leaves[leaf, 0]]
    return total


HELPERS = _gather_leaves, _lay_axis, _list_corners, _add_corners, _raise_line, _best_cell, _sum_at
