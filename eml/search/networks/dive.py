"""Depth-first branch and bound below one node. This is the only entry from Python."""

import math
from typing import Any

from eml.predictors.arrays import Floats
from eml.search.networks.branching import choose_split
from eml.search.networks.lagrangian import filter_by_terms, lagrangian_bound, price_lines
from eml.search.networks.lanes import kernel, record_type, view
from eml.search.networks.nodes import (
    LINEAR,
    NO_CONE,
    REDUNDANT,
    Node,
    Work,
    compact,
    copy_node,
    fold,
    is_decided,
)
from eml.search.networks.points import Domains, snap, try_point
from eml.search.networks.propagate import propagate
from eml.search.networks.simplex import SOLVED, solve, start_cone

SHARED = record_type(
    "stop hungry lagrangian simplex_below",
    "value target floor relative_gap absolute_gap input_bias",
)


@kernel
def _looseness(node: Node) -> float:
    area = 0.0
    for j in range(node.count.inputs, node.count.rows):
        low, high = node.lower[j], node.upper[j]
        if low < 0 < high:
            area += -low * high / (high - low)
    return area


@kernel
def _tidy(node: Node, work: Work) -> None:
    count = node.count
    idle = 0
    for j in range(count.units - 2, count.inputs - 1, -1):
        if count.edges == NO_CONE and is_decided(node, j):
            fold(node, work.noise, j)
        idle += node.curve[j] == REDUNDANT or (node.curve[j] == LINEAR and j < count.rows)
    if idle > (0 if count.edges == NO_CONE else 0.08 * count.units):
        compact(node, work)


@kernel
def _bound_node(node: Node, whole: Node, domains: Domains, work: Work, shared: Any) -> bool:
    """Tighten a node as far as pays. False if it holds no better point."""
    count = node.count
    for round in range(3):
        _tidy(node, work)
        objective = count.units - 1
        value = shared.value
        cutoff = shared.floor
        if value > -math.inf and shared.target == math.inf:
            cutoff = value + max(shared.relative_gap * abs(value), shared.absolute_gap)
        node.lower[objective] = max(node.lower[objective], cutoff)
        if not (snap(node, domains) and propagate(node, work, shared) and snap(node, domains)):
            return False
        if shared.stop:
            return True
        if count.edges == NO_CONE:
            live = 0
            for j in range(count.inputs, count.rows):
                live += not is_decided(node, j)
            if live > shared.simplex_below:
                price_lines(node, work)
                lagrangian_bound(node, work)
                for i in range(count.inputs):
                    work.point[i] = node.upper[i] if work.pull[i] > 0 else node.lower[i]
                try_point(node, whole, domains, work, shared)
                return True
            _tidy(node, work)
            objective = count.units - 1
            if not propagate(node, work, shared):
                return False
            price_lines(node, work)
            lagrangian_bound(node, work)
            start_cone(node, work, shared)
            if shared.stop:
                return True
        status = solve(node, work, shared)
        bound, rounding = lagrangian_bound(node, work)
        if bound < node.upper[objective]:
            node.upper[objective] = bound
        if bound < node.lower[objective]:
            return False
        if bound - 8 * rounding <= shared.value:
            work.tally.ceiling = max(work.tally.ceiling, bound)
            return False
        if status != SOLVED:
            count.edges = NO_CONE
            continue
        if round == 0:
            for i in range(count.inputs):
                work.point[i] = node.apex[i]
            try_point(node, whole, domains, work, shared)
        before = _looseness(node)
        filter_by_terms(node, work, bound - node.lower[objective])
        if _looseness(node) >= 0.8 * before:
            break
    return snap(node, domains)


@kernel
def _spill(node: Node, work: Work, outbox: Floats) -> None:
    """Write a node's bounds out, for any thread to take up later."""
    slot = work.tally.spilled
    for j in range(node.count.units):
        node.known_lower[node.origin[j]] = node.lower[j]
        node.known_upper[node.origin[j]] = node.upper[j]
    for j in range(node.count.whole):
        outbox[slot, 0, j], outbox[slot, 1, j] = node.known_lower[j], node.known_upper[j]
    work.tally.spilled = slot + 1


def dive(
    network: Node,
    all_domains: Domains,
    stack: Node,
    scratch: Work,
    signals: Any,
    bounds: Floats,
    outbox: Floats,
    limit: int,
) -> None:
    if not limit:
        return
    whole, domains, work = view(network, 0), view(all_domains, 0), view(scratch, 0)
    shared, depth = signals[0], len(stack.count)
    node = view(stack, 0)
    copy_node(node, whole)
    for j in range(whole.count.units):
        node.lower[j], node.upper[j] = bounds[0, j], bounds[1, j]
    work.tally.spilled = 0
    if not propagate(node, work, shared):
        return
    bottom = top = visited = 0
    while (
        top >= bottom
        and visited < limit
        and not shared.stop
        and work.tally.spilled + depth + 2 < len(outbox)
    ):
        node = view(stack, top % depth)
        if shared.hungry and visited >= 64:
            break
        visited += 1
        if not _bound_node(node, whole, domains, work, shared):
            top -= 1
            continue
        if shared.stop:
            break
        unit, below, above = choose_split(node, domains, work, shared, visited == 1)
        if unit < 0:
            if visited > 1:
                _spill(node, work, outbox)
            else:
                work.tally.stuck += 1
                work.tally.ceiling = max(work.tally.ceiling, node.upper[node.count.units - 1])
            top -= 1
            continue
        child = view(stack, (top + 1) % depth)
        copy_node(child, node)
        hint = node.apex[unit] if node.count.edges != NO_CONE else work.point[unit]
        if hint > below:
            child.lower[unit], node.upper[unit] = above, below
        else:
            child.upper[unit], node.lower[unit] = below, above
        top += 1
        if top - bottom + 1 == depth:
            _spill(view(stack, bottom % depth), work, outbox)
            bottom += 1
    for level in range(bottom, top + 1):
        _spill(view(stack, level % depth), work, outbox)
    work.tally.nodes += visited
