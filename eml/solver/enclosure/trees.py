"""The rules for what jumps: trees, by the leaves that a box can reach, and labels."""

import numpy as np

from eml.predictors.arrays import Floats, Ints
from eml.predictors.trees import LEAF
from eml.solver.enclosure.forms import ERROR, SLOPES, VALUE, EnclosureSpace, add_input


def trees(
    reals: Floats,
    wholes: Ints,
    scratch: EnclosureSpace,
    stage: int,
    inputs: int,
    outputs: int,
    slopes: int,
    lanes: int,
) -> None:
    """Sum the range of each tree's reachable leaves, and pick a threshold for each input.

    A leaf has that many slopes for each output. Those of a tree that the box decides are kept.
    """
    links, nodes, stride = wholes[1 + wholes[0] :], reals[outputs:], 1 + outputs * (1 + slopes)
    y, urge, chosen = scratch.forms[stage + 1], scratch.urge[stage], scratch.node[stage]
    least, most, centre, tops = scratch.reach[0], scratch.reach[1], scratch.reach[2], 0
    jacobian = scratch.jacobian[stage]
    for j in range(inputs):
        urge[j], centre[j], chosen[j] = 0.0, 0.0, -1
    for i in range(outputs):
        y[VALUE, i] = reals[i]
    for at in range(outputs * slopes):
        jacobian[at] = 0.0
    for tree in range(wholes[0]):
        top = _descend(links, nodes, stride, scratch, stage, wholes[1 + tree])
        j = links[np.uint64(4 * top)]
        if j == LEAF:
            for i in range(outputs):
                y[VALUE, i] += nodes[np.uint64(stride * top + 1 + i)]
            for at in range(outputs * slopes):
                jacobian[at] += nodes[np.uint64(stride * top + 1 + outputs + at)]
            continue
        _leaf_ranges(links, nodes, outputs, slopes, scratch, stage, top)
        spread = 0.0
        for i in range(outputs):
            y[VALUE, i] += (most[i] + least[i]) / 2
            y[ERROR, i] += (most[i] - least[i]) / 2
            spread += most[i] - least[i]
        urge[j] += spread
        centre[j] += spread * nodes[stride * top]
        scratch.tops[tops] = top
        tops += 1
    for i in range(outputs):
        for j in range(slopes):
            add_input(y, i, scratch.forms[stage], j, jacobian[i * slopes + j], lanes)
        scratch.error[stage, i] = y[ERROR, i]
    for k in range(tops):
        top = scratch.tops[k]
        j = links[4 * top]
        middle = centre[j] / urge[j] if urge[j] > 0 else 0.0
        if chosen[j] < 0 or abs(nodes[stride * top] - middle) < abs(
            nodes[stride * chosen[j]] - middle
        ):
            chosen[j] = top


def _descend(
    links: Ints, nodes: Floats, stride: int, scratch: EnclosureSpace, stage: int, node: int
) -> int:
    """Follow the splits that the box decides, to a leaf or to one that it does not."""
    low, high = scratch.lower[stage], scratch.upper[stage]
    while links[np.uint64(4 * node)] != LEAF:
        j, threshold = np.uint64(links[np.uint64(4 * node)]), nodes[np.uint64(stride * node)]
        right = low[j] > threshold
        if right != (high[j] > threshold):
            break
        node = links[np.uint64(4 * node + 1 + right + 2 * np.isnan(low[j]))]
    return node


def _leaf_ranges(
    links: Ints,
    nodes: Floats,
    outputs: int,
    slopes: int,
    scratch: EnclosureSpace,
    stage: int,
    top: int,
) -> None:
    least, most, walk = scratch.reach[0], scratch.reach[1], scratch.walk
    low, high, stride = scratch.lower[stage], scratch.upper[stage], 1 + outputs * (1 + slopes)
    for i in range(outputs):
        least[i], most[i] = np.inf, -np.inf
    walk[0], walk[1], waiting = links[4 * top + 1], links[4 * top + 2], 2
    while waiting:
        node = _descend(links, nodes, stride, scratch, stage, walk[np.uint64(waiting - 1)])
        if links[np.uint64(4 * node)] == LEAF:
            waiting -= 1
            for i in range(outputs):
                small = large = nodes[np.uint64(stride * node + 1 + i)]
                for j in range(slopes):
                    slope = nodes[np.uint64(stride * node + 1 + outputs + i * slopes + j)]
                    if slope != 0:
                        small += min(slope * low[j], slope * high[j])
                        large += max(slope * low[j], slope * high[j])
                least[i], most[i] = min(least[i], small), max(most[i], large)
        else:
            walk[np.uint64(waiting - 1)] = links[np.uint64(4 * node + 1)]
            walk[np.uint64(waiting)] = links[np.uint64(4 * node + 2)]
            waiting += 1


def argmax(
    labels: Floats,
    leads: Floats,
    scratch: EnclosureSpace,
    stage: int,
    count: int,
    lower: Floats,
    upper: Floats,
    lanes: int,
) -> bool:
    """The range of the labels that can win clearly. A box that holds a near tie stays to blame."""
    x, y, urge = scratch.forms[stage], scratch.forms[stage + 1], scratch.urge[stage]
    least, most = np.inf, -np.inf
    for k in range(count):
        urge[k] = 0.0
    for k in range(count):
        wins = True
        for rival in range(count):
            lead, doubt = x[VALUE, k] - x[VALUE, rival], x[ERROR, k] + x[ERROR, rival]
            size = abs(x[VALUE, k]) + abs(x[VALUE, rival])
            for j in range(lanes - SLOPES):
                slope = x[SLOPES + j, k] - x[SLOPES + j, rival]
                lead += slope * (lower[j] + upper[j]) / 2
                doubt += abs(slope) * (upper[j] - lower[j]) / 2
            if rival != k:
                needed = leads[int(rival < k)] * (size + 1e-3)
                wins = wins and lead + doubt >= needed
                urge[k] += 1.0 * (abs(lead - needed) < doubt)
        if wins:
            least, most = min(least, labels[k]), max(most, labels[k])
    y[VALUE, 0], y[ERROR, 0] = (least + most) / 2, (most - least) / 2
    scratch.error[stage, 0] = y[ERROR, 0]
    return least <= most


HELPERS = trees, _descend, _leaf_ranges, argmax
