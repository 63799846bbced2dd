"""Depth-first branch and bound within one region. This is the only kernel that Python calls."""

from typing import Any

from eml.predictors.arrays import Floats
from eml.search.lanes import Record, kernel, record_type, view
from eml.search.networks.bounding import bound_node, tidy
from eml.search.networks.branching import choose_split
from eml.search.networks.nodes import NO_CONE, NetNode, Work, copy_node
from eml.search.networks.points import Domains

# What the threads of a search share. `idle` is set while one of them waits for a region.
# A gap below `resolution` is accepted where rounding explains it.
SHARED = record_type(
    "stop idle simplex_up_to",
    "value target floor relative_gap absolute_gap resolution input_bias",
)
FEWEST_NODES = 32  # before a dive makes way for an idle thread
CLOSED, SPLIT, HAND_BACK = range(3)


@kernel
def _hand_back(node: NetNode, work: Work, outbox: Floats) -> None:
    """Write a node out as a region, for any thread to take up later."""
    slot = work.tally.spilled
    for j in range(node.count.units):
        node.known_lower[node.origin[j]] = node.lower[j]
        node.known_upper[node.origin[j]] = node.upper[j]
    for j in range(node.count.whole):
        outbox[slot, 0, j], outbox[slot, 1, j] = node.known_lower[j], node.known_upper[j]
    work.tally.spilled = slot + 1


@kernel
def _split(
    node: NetNode, child: NetNode, work: Work, shared: Record, choice: tuple[int, float, float]
) -> None:
    """Give the child the part that holds the relaxation's maximiser, and the node the other."""
    j, below, above = choice
    upward = (work.point[j] if j < node.count.inputs else node.apex[j]) > below
    origin = node.origin[j]
    tidy(node, work, shared)
    while node.origin[j] != origin:
        j -= 1
    copy_node(child, node)
    (child if upward else node).lower[j] = above
    (node if upward else child).upper[j] = below
    work.tally.effort += node.count.units * (node.count.units + 40)


@kernel
def _visit(
    node: NetNode,
    child: NetNode,
    root: NetNode,
    domains: Domains,
    work: Work,
    shared: Record,
    fresh: bool,
) -> int:
    """Close or split a node.

    If nothing is to blame for its gap, the simplex has another go. After that only a cone or a
    folded network gone inexact can be the cause, so the node is handed back to be built afresh.
    """
    for attempt in range(2):
        if not bound_node(node, root, domains, work, shared, attempt > 0):
            return CLOSED
        if shared.stop:
            return HAND_BACK
        insist = attempt > 0 and (fresh or node.count.edges == NO_CONE)
        choice = choose_split(node, domains, work, shared, insist)
        if choice[0] >= 0:
            _split(node, child, work, shared, choice)
            return SPLIT
    if not fresh:
        return HAND_BACK
    work.tally.stuck += 1
    work.tally.ceiling = max(work.tally.ceiling, node.upper[node.count.units - 1])
    return CLOSED


def dive(
    roots: NetNode,
    all_domains: Domains,
    stack: NetNode,
    scratch: Work,
    signals: Any,
    region: Floats,
    outbox: Floats,
    effort: int,
) -> None:
    """Search a region until the effort is spent, and put what is left of it in the outbox.

    The stack is a ring: when it is full, the node nearest the root is handed back.
    """
    root, domains, work = view(roots, 0), view(all_domains, 0), view(scratch, 0)
    shared, tally, depth = signals[0], work.tally, len(stack.count)
    tally.spilled, began, last_effort = 0, tally.nodes, tally.effort + effort
    if effort <= 0:
        return
    node = view(stack, 0)
    copy_node(node, root)
    for j in range(root.count.units):
        node.lower[j], node.upper[j] = region[0, j], region[1, j]
    bottom = top = 0
    while top >= bottom and tally.effort < last_effort and tally.spilled + depth < len(outbox):
        if shared.stop or (shared.idle and tally.nodes - began >= FEWEST_NODES):
            break
        node, child = view(stack, top % depth), view(stack, (top + 1) % depth)
        outcome = _visit(node, child, root, domains, work, shared, tally.nodes == began)
        tally.nodes += 1
        if outcome == HAND_BACK:
            _hand_back(node, work, outbox)
        top += 1 if outcome == SPLIT else -1
        if top - bottom + 1 == depth:
            _hand_back(view(stack, bottom % depth), work, outbox)
            bottom += 1
    for level in range(bottom, top + 1):
        _hand_back(view(stack, level % depth), work, outbox)
