"""The work at one node: propagate, find multipliers, filter, try a point, and perhaps repeat."""

import math

from eml.search.lanes import Record, copy, kernel
from eml.search.networks.cone import start_cone
from eml.search.networks.lagrangian import descend, filter_by_terms, lagrangian_bound
from eml.search.networks.nodes import (
    LINEAR,
    NO_CONE,
    REDUNDANT,
    RELU,
    NetNode,
    Work,
    compact,
    fold,
    is_decided,
)
from eml.search.networks.points import Domains, snap, try_point
from eml.search.networks.propagate import propagate
from eml.search.networks.simplex import solve

MOST_IDLE = 0.1  # the share of units that may be idle before a node is compacted
ROUNDS = 3
REPEAT_BELOW = 0.85  # filtering must cut the ReLUs' error to this share to earn another round
SMOOTH_COUNTS = (
    0.2  # of a ReLU, in the limit on the simplex: a smooth neuron is slow without it too
)


@kernel
def cutoff(shared: Record) -> float:
    """Points up to this value are of no interest."""
    if shared.target < math.inf or shared.value == -math.inf:
        return shared.floor
    return shared.value + max(shared.relative_gap * abs(shared.value), shared.absolute_gap)


@kernel
def _fold_decided(node: NetNode, work: Work, shared: Record) -> None:
    """Fold the stable ReLUs into the weights. A node with a cone needs a pivot for each instead."""
    for j in range(node.count.rows - 1, node.count.inputs - 1, -1):
        if is_decided(node, j) and not shared.stop:
            fold(node, work, j)


@kernel
def tidy(node: NetNode, work: Work, shared: Record) -> None:
    """Shrink a node that has just been propagated, if enough of it has fallen idle."""
    count, idle = node.count, 0
    if count.edges == NO_CONE:
        _fold_decided(node, work, shared)
    for j in range(count.inputs, count.units):
        idle += int(node.curve[j] == REDUNDANT or (node.curve[j] == LINEAR and j < count.rows))
    if idle > MOST_IDLE * count.units and not shared.stop:
        compact(node, work)


@kernel
def _wants_cone(node: NetNode, shared: Record) -> bool:
    """Whether the simplex is worth its cost. It always is for a first point within side rows."""
    count, undecided = node.count, 0.0
    for j in range(count.inputs, count.rows):
        if node.curve[j] > LINEAR and not is_decided(node, j):
            undecided += 1.0 if node.curve[j] == RELU else SMOOTH_COUNTS
    needs_point = shared.value == -math.inf and count.whole > count.sides + 1
    return undecided <= shared.simplex_up_to or needs_point


@kernel
def _relu_error(node: NetNode) -> float:
    error = 0.0
    for j in range(node.count.inputs, node.count.rows):
        low, high = node.lower[j], node.upper[j]
        if low < 0 < high:
            error -= low * high / (high - low)
    return error


@kernel
def _bound_by_simplex(node: NetNode, work: Work, shared: Record) -> float:
    """Leaves the maximiser in `work.point`, or drops the cone if it has lost its accuracy."""
    count, objective = node.count, node.count.units - 1
    if count.edges == NO_CONE:
        _fold_decided(node, work, shared)
        lagrangian_bound(node, work, True)
        start_cone(node, work, shared)
    if shared.stop:
        return math.inf
    solved = solve(node, work, shared)
    bound = lagrangian_bound(node, work, False)
    gap = bound - node.lower[objective]
    if not solved or not bound - node.apex[objective] <= gap / 2 + 8 * _rounding(node, work):
        count.edges = NO_CONE
    elif gap >= 0:
        filter_by_terms(node, work, gap)
        copy(work.point, node.apex, count.inputs)
    return bound


@kernel
def _relax(node: NetNode, work: Work, shared: Record, insist: bool) -> bool:
    """Lower the objective's bound to a Lagrangian one. False if that closes the node."""
    count, objective = node.count, node.count.units - 1
    wanted = work.tally.width < math.inf and (insist or _wants_cone(node, shared))
    if wanted or count.edges != NO_CONE:
        node.upper[objective] = min(node.upper[objective], _bound_by_simplex(node, work, shared))
    if count.edges == NO_CONE and node.upper[objective] >= node.lower[objective]:
        node.upper[objective] = min(node.upper[objective], descend(node, work))
        for i in range(count.inputs):
            work.point[i] = node.upper[i] if work.pull[i] > 0 else node.lower[i]
    return node.upper[objective] >= node.lower[objective]


@kernel
def bound_node(
    node: NetNode, root: NetNode, domains: Domains, work: Work, shared: Record, insist: bool
) -> bool:
    """Tighten a node. False if it holds no better point. `insist` calls for the simplex."""
    objective = node.count.units - 1
    for _ in range(ROUNDS):
        node.lower[objective] = max(node.lower[objective], cutoff(shared))
        if not (snap(node, domains) and propagate(node, domains, work, shared)):
            return False
        if not snap(node, domains):
            return False
        if shared.stop:
            return True
        error = _relu_error(node)
        if not (_relax(node, work, shared, insist) and snap(node, domains)):
            return False
        try_point(node, root, domains, work, shared)
        bound = node.upper[objective]
        if bound < cutoff(shared):
            return False
        gap = bound - shared.value
        if (insist or gap <= shared.resolution) and gap <= 8 * _rounding(node, work) < math.inf:
            work.tally.ceiling = max(work.tally.ceiling, bound)
            return False
        if not _relu_error(node) < REPEAT_BELOW * error:
            break
    return True


@kernel
def _rounding(node: NetNode, work: Work) -> float:
    """How far rounding alone can keep the node's bound from its maximum."""
    count = node.count
    rounding = work.noise[count.units - 1]
    for j in range(count.inputs, count.rows):
        rounding += work.influence[j][count.units - 1] * work.noise[j]
    return rounding
