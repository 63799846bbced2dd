"""The cone that a node's simplex keeps around its region, and the steps that change it.

A cone is an apex, and one edge for each constraint that is tight there. Along an edge that
constraint gains slack, the others stay tight, and the objective falls. So the apex bounds it.
"""

import math

from eml.search.lanes import (
    WIDTH,
    Record,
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
from eml.search.networks.envelopes import ABOVE, BELOW
from eml.search.networks.nodes import LINEAR, NetNode, Work, cone_length

PIVOT_TOLERANCE = 1e-7  # relative to the steepest edge


@kernel
def _follow(node: NetNode, work: Work, vector: Vector, start: int, offsets: float) -> None:
    """Push a vector through the neurons from `start` on, along the lines that their pulls pick."""
    count = node.count
    for j in range(start, count.rows):
        line = ABOVE if work.pull[j] > 0 else BELOW
        y = work.values[j] = work.slope[line][j] * vector[j] + offsets * work.offset[line][j]
        if y != 0:
            add_scaled(vector, y, node.weights[j], node.feeds[j], count.units)
    for j in range(start, count.rows):
        vector[count.units + j - count.inputs] = work.values[j]


@kernel
def start_cone(node: NetNode, work: Work, shared: Record) -> None:
    """The cone at the corner and the lines that the signs of `work.pull` pick."""
    count, e = node.count, 0
    clear(node.apex, cone_length(node))
    copy(node.apex, node.bias, count.units)
    for j in range(count.rows):
        if shared.stop or (j >= count.inputs and node.curve[j] <= LINEAR):
            continue
        edge, sign = node.edges[e], -1.0 if work.pull[j] > 0 else 1.0
        clear(edge, cone_length(node))
        add_scaled(edge, sign, node.weights[j], node.feeds[j], count.units)
        _follow(node, work, edge, node.feeds[j], 0.0)
        if j < count.inputs:
            corner = node.upper[j] if sign < 0 else node.lower[j]
            add_scaled(node.apex, corner, node.weights[j], count.inputs, count.units)
            node.apex[j], edge[j] = corner, sign
            node.edge_z[e], node.edge_y[e] = sign, 0.0
        else:
            edge[count.units + j - count.inputs] = sign
            node.edge_z[e] = -sign * work.slope[ABOVE if sign < 0 else BELOW][j]
            node.edge_y[e] = sign
        node.edge_unit[e] = j
        e += 1
    _follow(node, work, node.apex, count.inputs, 1.0)
    count.edges = e
    work.tally.effort += e * count.rows * (count.units + 200) // 32


@kernel
def read_rises(node: NetNode, work: Work, j: int, a: float, b: float) -> None:
    """How fast a z[j] + b y[j] rises along each edge, and how fast the objective falls."""
    count = node.count
    y, objective = count.units + j - count.inputs if b != 0 else j, count.units - 1
    for e in range(count.edges):
        edge = node.edges[e]
        work.rise[e], work.cost[e] = a * edge[j] + b * edge[y], -edge[objective]
    store(work.rise, count.edges, spread(0.0))


@kernel
def cheapest_edge(node: NetNode, work: Work) -> tuple[int, float]:
    """The rising edge with the least cost for its rise, and that ratio; edge -1 if none rises.

    Among near ties the steepest wins, which keeps the cone well conditioned.
    """
    edges, steepest, least = node.count.edges, spread(0.0), spread(math.inf)
    for e in range(0, edges, WIDTH):
        steepest = maximum(steepest, abs(load(work.rise, e)))
    tiny = PIVOT_TOLERANCE * largest(steepest) + 1e-14
    for e in range(0, edges, WIDTH):
        rise, cost = load(work.rise, e), maximum(load(work.cost, e), 0.0)
        least = minimum(least, if_above(rise, tiny, (cost + 1e-14) / rise, math.inf))
    limit, steepest, where = -largest(-least) * (1 + 1e-12), spread(tiny), spread(-1.0)
    for e in range(0, edges, WIDTH):
        rise = load(work.rise, e)
        rise = if_above(load(work.cost, e), limit * rise, 0.0, rise)
        where = if_above(rise, steepest, counting(e), where)
        steepest = maximum(steepest, rise)
    chosen = int(largest(if_above(largest(steepest), steepest, -1.0, where)))
    if chosen < 0:
        return -1, math.inf
    return chosen, max(work.cost[chosen], 0.0) / work.rise[chosen]


@kernel
def flip(node: NetNode, work: Work, e: int, distance: float) -> None:
    """Walk an edge from one bound of its unit to the other, and turn it round."""
    edge = node.edges[e]
    for k in range(0, cone_length(node), WIDTH):
        store(node.apex, k, load(node.apex, k) + distance * load(edge, k))
        store(edge, k, -load(edge, k))
    node.edge_z[e], work.rise[e], work.cost[e] = -node.edge_z[e], -work.rise[e], -work.cost[e]


@kernel
def pivot(node: NetNode, work: Work, leaving: int, slack: float) -> None:
    """Move along an edge until the slack is zero, and keep the other edges from changing it."""
    edge, length, scale = node.edges[leaving], cone_length(node), 1 / work.rise[leaving]
    work.rise[leaving], moved = 0.0, 0
    for e in range(node.count.edges):
        work.order[moved] = e
        moved += int(abs(work.rise[e] * scale) > 1e-14)
    for j in range(0, length, WIDTH):
        store(edge, j, load(edge, j) * scale)
    add_scaled(node.apex, -slack, edge, 0, length)
    j = 0
    while j + 3 * WIDTH < length:  # four vectors of the edge stay in registers
        p, q = load(edge, j), load(edge, j + WIDTH)
        r, s = load(edge, j + 2 * WIDTH), load(edge, j + 3 * WIDTH)
        for k in range(moved):
            other, factor = node.edges[work.order[k]], work.rise[work.order[k]]
            store(other, j, load(other, j) - factor * p)
            store(other, j + WIDTH, load(other, j + WIDTH) - factor * q)
            store(other, j + 2 * WIDTH, load(other, j + 2 * WIDTH) - factor * r)
            store(other, j + 3 * WIDTH, load(other, j + 3 * WIDTH) - factor * s)
        j += 4 * WIDTH
    for k in range(moved if j < length else 0):
        add_scaled(node.edges[work.order[k]], -work.rise[work.order[k]], edge, j, length)
    work.tally.effort += (moved + 12) * (length + 30) // 3


@kernel
def drop_edge(node: NetNode, e: int) -> None:
    """Hold an edge's constraint tight for good."""
    last = node.count.edges = node.count.edges - 1
    copy(node.edges[e], node.edges[last], cone_length(node))
    node.edge_unit[e] = node.edge_unit[last]
    node.edge_z[e], node.edge_y[e] = node.edge_z[last], node.edge_y[last]
