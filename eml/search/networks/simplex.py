"""The best multipliers for a node, by a dual simplex that stores no constraints.

A step finds a bound or a line that the cone's apex violates, and swaps it for an edge. Constraints
are read off the units' present bounds, so a child goes on from its parent's cone, and each folded
neuron takes an edge with it. The simplex only proposes multipliers: it proves nothing by itself.
"""

import math

from eml.search.lanes import (
    WIDTH,
    Record,
    clear,
    counting,
    if_above,
    kernel,
    largest,
    load,
    maximum,
    spread,
    store,
)
from eml.search.networks.cone import cheapest_edge, drop_edge, flip, pivot, read_rises
from eml.search.networks.envelopes import ABOVE, line_gap
from eml.search.networks.nodes import LINEAR, NetNode, Work, fold, is_decided

UPPER_BOUND, LOWER_BOUND = 4, 5  # constraints 0 to 3 of a unit are its lines
INPUT_URGENCY = 3.0
MOST_LEEWAY, LEEWAY_PER_GAP = 0.2, 1.5  # as shares of the gap between a neuron's lines


@kernel
def _set_tolerances(node: NetNode, work: Work) -> None:
    """A node far from being closed needs no exact answer, so its neurons get some leeway."""
    objective = node.count.units - 1
    gap = min(node.apex[objective], node.upper[objective]) - node.lower[objective]
    share = min(MOST_LEEWAY, LEEWAY_PER_GAP * max(gap, 0.0) / (work.tally.width + 1e-300))
    for j in range(objective):
        live = node.curve[j] > LINEAR
        error = line_gap(node, work, j) if live else 0.0
        work.live[j], work.leeway[j] = live, share * error + work.noise[j] + 1e-14
        work.urgency[j] = INPUT_URGENCY if j < node.count.inputs else 1.0
    store(work.urgency, objective, spread(0.0))


@kernel
def _most_violated(node: NetNode, work: Work) -> tuple[int, int]:
    """The unit and the constraint that the apex violates most; unit -1 if it violates none."""
    count, worst, where = node.count, spread(0.0), spread(-1.0)
    for j in range(0, count.units - 1, WIDTH):
        z, low, high = load(node.apex, j), load(node.lower, j), load(node.upper, j)
        excess = maximum(z - high, low - z)
        constraint = if_above(z, high, float(UPPER_BOUND), float(LOWER_BOUND))
        if count.inputs - WIDTH < j < count.rows:
            y, live = load(node.apex, count.units + j - count.inputs), load(work.live, j)
            for line in range(4):
                past = (y - load(work.slope[line], j) * z - load(work.offset[line], j)) * live
                past = -past if line & 1 else past
                constraint = if_above(past, excess, float(line), constraint)
                excess = maximum(excess, past)
        excess = (excess - load(work.leeway, j)) * load(work.urgency, j)
        where = if_above(excess, worst, counting(j) * 8.0 + constraint, where)
        worst = maximum(worst, excess)
    found = int(largest(if_above(largest(worst), worst, -1.0, where)))
    return found >> 3, found & 7


@kernel
def _constraint(node: NetNode, work: Work, j: int, constraint: int) -> tuple[float, float, float]:
    """A constraint of unit j as (a, b, slack at the apex), where slack = a z + b y + constant."""
    z = node.apex[j]
    if constraint == UPPER_BOUND:
        return -1.0, 0.0, node.upper[j] - z
    if constraint == LOWER_BOUND:
        return 1.0, 0.0, z - node.lower[j]
    side, slope = 1.0 - 2 * (constraint & 1), work.slope[constraint][j]
    y = node.apex[node.count.units + j - node.count.inputs]
    return side * slope, -side, side * (slope * z + work.offset[constraint][j] - y)


@kernel
def _long_step(node: NetNode, work: Work, slack: float) -> tuple[int, float, float]:
    """The edge to pivot on (-1 if none), the constraint's multiplier, and the slack left.

    Cheaper edges that reach their unit's other bound first are walked there, which needs no pivot.
    """
    objective, passed = node.count.units - 1, 0.0
    while True:
        e, multiplier = cheapest_edge(node, work)
        if e < 0:  # any large multiplier shows that the constraint cannot be met
            fall = 2 * (abs(node.apex[objective] - node.lower[objective]) + work.tally.width)
            return e, max(passed, (fall + 1e-300) / -slack), slack
        unit, sign = node.edge_unit[e], node.edge_z[e]
        distance = ((node.upper[unit] if sign > 0 else node.lower[unit]) - node.apex[unit]) / sign
        ends_first = node.edge_y[e] == 0 and 0 <= distance * work.rise[e] < -slack
        if not ends_first or node.apex[objective] + slack * multiplier < node.lower[objective]:
            return e, multiplier, slack
        slack, passed = slack + distance * work.rise[e], multiplier
        flip(node, work, e, distance)


@kernel
def _read_multipliers(node: NetNode, work: Work, multiplier: float, j: int, a: float) -> None:
    """The Lagrangian's multipliers from the cone's, with one for the constraint last read."""
    count = node.count
    clear(work.multiplier, count.units)
    work.multiplier[j] = multiplier * a
    for e in range(count.edges):
        cost = -node.edges[e][count.units - 1] - (multiplier * work.rise[e] if multiplier else 0.0)
        work.multiplier[node.edge_unit[e]] += cost * node.edge_z[e]
    for i in range(count.inputs):
        work.multiplier[i] = 0.0


@kernel
def solve(node: NetNode, work: Work, shared: Record) -> bool:
    """Pivot, and leave multipliers in `work`. False if the apex fell too low or never settled."""
    count, solved = node.count, False
    objective, decided = count.units - 1, count.rows - 1
    _set_tolerances(node, work)
    for _ in range(20 * count.units):
        while decided >= count.inputs and not is_decided(node, decided):
            decided -= 1
        folding = decided >= count.inputs
        j, constraint = (decided, ABOVE) if folding else _most_violated(node, work)
        solved = j < 0
        if solved or shared.stop:
            break
        a, b, slack = _constraint(node, work, j, constraint)
        if slack > 0:  # an equation may be approached from either side
            a, b, slack = -a, -b, -slack
        read_rises(node, work, j, a, b)
        if folding and -slack <= work.noise[j] + 1e-14 and cheapest_edge(node, work)[0] < 0:
            a, b, slack = -a, -b, 0.0
            read_rises(node, work, j, a, b)
        leaving, multiplier, slack = _long_step(node, work, slack)
        reached = node.apex[objective] + slack * multiplier + 16 * work.noise[objective]
        if leaving < 0 or reached < node.lower[objective]:
            _read_multipliers(node, work, multiplier if multiplier < math.inf else 0.0, j, a)
            return False
        pivot(node, work, leaving, slack)
        node.edge_unit[leaving], node.edge_z[leaving], node.edge_y[leaving] = j, a, b
        if folding:
            drop_edge(node, leaving)
            fold(node, work, j)
            work.live[j], work.leeway[j] = 0.0, work.noise[j] + 1e-14
    _read_multipliers(node, work, 0.0, objective, 0.0)
    return solved
