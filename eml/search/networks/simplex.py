"""The best multipliers for a node, by a dual simplex that stores no constraints.

The node keeps a cone that contains its region: an apex, and one edge for each constraint that is
tight there. The objective falls along every edge, so the apex bounds it. A step finds a bound or a
line that the apex violates and swaps it for an edge. Constraints are read off the units' present
bounds, so a child goes on from its parent's cone, and each folded neuron takes an edge with it.
"""

import math
from typing import Any

from eml.search.networks.envelopes import ABOVE, BELOW
from eml.search.networks.lanes import (
    WIDTH,
    Vector,
    add_scaled,
    clear,
    copy,
    counting,
    if_above,
    kernel,
    largest,
    load,
    maximum,
    minimum,
    spread,
    store,
)
from eml.search.networks.nodes import LINEAR, Node, Work, fold, is_decided

SOLVED, CUT_OFF, STALLED = range(3)
PIVOT_TOLERANCE = 1e-7  # relative to the largest entry of the row
PAST_BOUND, PAST_LOWER = 4, 5  # constraints 0 to 3 of a unit are its lines


@kernel
def _follow(node: Node, work: Work, vector: Vector, start: int, offsets: float) -> None:
    """Push a vector through the neurons from `start` on, along the lines that their pulls pick."""
    count = node.count
    for j in range(start, count.rows):
        line = ABOVE if work.pull[j] > 0 else BELOW
        y = work.slope[line][j] * vector[j] + offsets * work.offset[line][j]
        work.values[j] = y
        if y != 0:
            add_scaled(vector, y, node.weights[j], node.feeds[j], count.units)
    for j in range(start, count.rows):
        vector[count.units + j - count.inputs] = work.values[j]


@kernel
def start_cone(node: Node, work: Work, shared: Any) -> None:
    """The cone at the corner and the lines that the backward pass chose."""
    count = node.count
    length = count.units + count.rows - count.inputs
    clear(node.apex, length)
    add_scaled(node.apex, 1.0, node.bias, 0, count.units)
    for j in range(count.rows):
        if shared.stop:
            return
        edge, sign = node.edges[j], -1.0 if work.pull[j] > 0 else 1.0
        clear(edge, length)
        add_scaled(edge, sign, node.weights[j], node.feeds[j], count.units)
        _follow(node, work, edge, node.feeds[j], 0.0)
        node.edge_unit[j] = j
        if j < count.inputs:
            corner = node.upper[j] if sign < 0 else node.lower[j]
            add_scaled(node.apex, corner, node.weights[j], count.inputs, count.units)
            node.apex[j], edge[j] = corner, sign
            node.edge_z[j], node.edge_y[j] = sign, 0.0
            node.edge_room[j] = node.upper[j] - node.lower[j]
        else:
            line = ABOVE if sign < 0 else BELOW
            edge[count.units + j - count.inputs] = sign
            node.edge_z[j], node.edge_y[j] = -sign * work.slope[line][j], sign
            node.edge_room[j] = _room(node, work, j, line)
    _follow(node, work, node.apex, count.inputs, 1.0)
    count.edges = count.rows


@kernel
def _room(node: Node, work: Work, j: int, constraint: int) -> float:
    """The most slack that a constraint of unit j can have."""
    low, high = node.lower[j], node.upper[j]
    if constraint >= PAST_BOUND:
        return high - low
    if node.curve[j] == 1 and constraint == ABOVE:
        return work.offset[ABOVE][j]
    opposite = (constraint & 1) ^ 1
    tilt = work.slope[constraint][j] - work.slope[opposite][j]
    shift = work.offset[constraint][j] - work.offset[opposite][j]
    return max(abs(shift + tilt * low), abs(shift + tilt * high))


@kernel
def _constraint(node: Node, work: Work, j: int, constraint: int) -> tuple[float, float, float]:
    """A constraint of unit j as (a, b, slack at the apex), where slack = a z + b y + constant."""
    z = node.apex[j]
    if constraint == PAST_BOUND:
        return -1.0, 0.0, node.upper[j] - z
    if constraint == PAST_LOWER:
        return 1.0, 0.0, z - node.lower[j]
    side, slope = 1.0 - 2 * (constraint & 1), work.slope[constraint][j]
    y = node.apex[node.count.units + j - node.count.inputs]
    return side * slope, -side, side * (slope * z + work.offset[constraint][j] - y)


@kernel
def _most_violated(node: Node, work: Work) -> tuple[int, int]:
    """The unit and constraint that the apex violates most; unit -1 if none."""
    count = node.count
    worst, where = spread(0.0), spread(-1.0)
    for j in range(0, count.units - 1, WIDTH):
        z, low, high = load(node.apex, j), load(node.lower, j), load(node.upper, j)
        excess = maximum(z - high, low - z)
        code = if_above(z, high, float(PAST_BOUND), float(PAST_LOWER))
        if j < count.rows and j + WIDTH > count.inputs:
            y, live = load(node.apex, count.units + j - count.inputs), load(work.score, j)
            for line in range(4):
                past = (y - load(work.slope[line], j) * z - load(work.offset[line], j)) * live
                past = -past if line & 1 else past
                code = if_above(past, excess, float(line), code)
                excess = maximum(excess, past)
        excess = (excess - load(work.norm[1], j)) * load(work.norm[0], j)
        where = if_above(excess, worst, counting(j) * 8.0 + code, where)
        worst = maximum(worst, excess)
    found = int(largest(if_above(largest(worst), worst, -1.0, where)))
    return found >> 3, found & 7


@kernel
def _ratio_test(node: Node, work: Work, j: int, a: float, b: float) -> tuple[int, float]:
    """The edge that raises a z + b y at the least cost, and that cost; edge -1 if none does.

    Among near ties the steepest wins, which keeps the cone well conditioned.
    """
    count = node.count
    y = count.units + j - count.inputs if b != 0 else j
    for e in range(count.edges):
        edge = node.edges[e]
        work.row[e], work.cost[e] = a * edge[j] + b * edge[y], -edge[count.units - 1]
    store(work.row, count.edges, spread(0.0))
    steepest = spread(0.0)
    for e in range(0, count.edges, WIDTH):
        steepest = maximum(steepest, abs(load(work.row, e)))
    tiny, least = PIVOT_TOLERANCE * largest(steepest) + 1e-13, spread(math.inf)
    for e in range(0, count.edges, WIDTH):
        rise, cost = load(work.row, e), maximum(load(work.cost, e), 0.0)
        least = minimum(least, if_above(rise, tiny, (cost + 1e-14) / rise, math.inf))
    limit, steepest, where = -largest(-least) * (1 + 1e-12), spread(tiny), spread(-1.0)
    for e in range(0, count.edges, WIDTH):
        rise = load(work.row, e)
        rise = if_above(load(work.cost, e), limit * rise, 0.0, rise)
        where = if_above(rise, steepest, counting(e), where)
        steepest = maximum(steepest, rise)
    leaving = int(largest(if_above(largest(steepest), steepest, -1.0, where)))
    if leaving < 0:
        return -1, math.inf
    return leaving, max(work.cost[leaving], 0.0) / work.row[leaving]


@kernel
def _pivot(node: Node, work: Work, leaving: int, slack: float) -> None:
    """Move along an edge until the slack is zero, and keep the other edges from changing it."""
    count, edge = node.count, node.edges[leaving]
    length, scale = count.units + count.rows - count.inputs, 1 / work.row[leaving]
    work.row[leaving] = 0.0
    moved = 0
    for e in range(count.edges):
        work.order[moved] = e
        moved += abs(work.row[e] * scale) > 1e-14
    for j in range(0, length, WIDTH):
        store(edge, j, load(edge, j) * scale)
    add_scaled(node.apex, -slack, edge, 0, length)
    j = 0
    while j + 3 * WIDTH < length:  # four vectors of the edge stay in registers
        p, q = load(edge, j), load(edge, j + WIDTH)
        r, s = load(edge, j + 2 * WIDTH), load(edge, j + 3 * WIDTH)
        for k in range(moved):
            other, factor = node.edges[work.order[k]], work.row[work.order[k]]
            store(other, j, load(other, j) - factor * p)
            store(other, j + WIDTH, load(other, j + WIDTH) - factor * q)
            store(other, j + 2 * WIDTH, load(other, j + 2 * WIDTH) - factor * r)
            store(other, j + 3 * WIDTH, load(other, j + 3 * WIDTH) - factor * s)
        j += 4 * WIDTH
    while j < length:
        p = load(edge, j)
        for k in range(moved):
            other = node.edges[work.order[k]]
            store(other, j, load(other, j) - work.row[work.order[k]] * p)
        j += WIDTH
    work.tally.pivots += 1


@kernel
def _drop_edge(node: Node, e: int) -> None:
    count = node.count
    last = count.edges = count.edges - 1
    copy(node.edges[e], node.edges[last], count.units + count.rows - count.inputs)
    node.edge_unit[e], node.edge_room[e] = node.edge_unit[last], node.edge_room[last]
    node.edge_z[e], node.edge_y[e] = node.edge_z[last], node.edge_y[last]


@kernel
def _read_prices(node: Node, work: Work, step: float, j: int, a: float) -> None:
    """The cone's multipliers as prices, after a step towards the constraint last tested."""
    count = node.count
    clear(work.price, count.units)
    work.price[j] = step * a
    for e in range(count.edges):
        multiplier = -node.edges[e][count.units - 1] - (step * work.row[e] if step else 0.0)
        work.price[node.edge_unit[e]] += multiplier * node.edge_z[e]
    for i in range(count.inputs):
        work.price[i] = 0.0
    work.price[count.units - 1] = 1.0


@kernel
def _prepare_pricing(node: Node, work: Work) -> None:
    count = node.count
    for j in range(count.units - 1):
        live = node.curve[j] > LINEAR
        width = node.upper[j] - node.lower[j]
        work.score[j] = live
        work.norm[0][j] = 1 / (width + 1e-9) if 1 == 0 else 1.0
        work.norm[1][j] = work.noise[j] + 1e-13 + live * 0.01 * width
    store(work.norm[0], count.units - 1, spread(0.0))
    store(work.score, count.units - 1, spread(0.0))


@kernel
def solve(node: Node, work: Work, shared: Any) -> int:
    """Pivot until the apex is feasible or too low to matter. Leaves prices in `work.price`."""
    count = node.count
    objective, decided = count.units - 1, count.rows - 1
    _prepare_pricing(node, work)
    for _ in range(20 * count.units):
        while decided >= count.inputs and not is_decided(node, decided):
            decided -= 1
        folding = decided >= count.inputs
        j, constraint = (decided, ABOVE) if folding else _most_violated(node, work)
        if j < 0 or shared.stop:
            _read_prices(node, work, 0.0, objective, 0.0)
            return SOLVED
        a, b, slack = _constraint(node, work, j, constraint)
        if slack > 0:  # an equation may be approached from either side
            a, b, slack = -a, -b, -slack
        leaving, cost = _ratio_test(node, work, j, a, b)
        if leaving < 0 and folding and -slack <= work.norm[1][j]:
            a, b, slack = -a, -b, 0.0
            leaving, cost = _ratio_test(node, work, j, a, b)
        gap = node.apex[objective] - node.lower[objective]
        if -slack * cost > gap + 16 * work.noise[objective]:
            enough = 2 * (abs(gap) + 1e-3 * (node.upper[objective] - node.lower[objective])) + 1e-6
            _read_prices(node, work, min(cost, enough / -slack), j, a)
            return CUT_OFF
        if leaving < 0:
            break
        _pivot(node, work, leaving, slack)
        if folding:
            _drop_edge(node, leaving)
            fold(node, work.noise, j)
            work.score[j] = 0.0
        else:
            node.edge_unit[leaving], node.edge_z[leaving], node.edge_y[leaving] = j, a, b
            node.edge_room[leaving] = _room(node, work, j, constraint)
    _read_prices(node, work, 0.0, objective, 0.0)
    return STALLED
