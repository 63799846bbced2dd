"""A node of the search: what is left of the network on one region, and the memory for it.

A node numbers its units [inputs | neurons | rows | objective]. Unit j has a value z[j], affine in
the outputs y of the units before it. A ReLU whose sign is known is folded into the weights. It then
stays as a row, which only constrains, until its sign follows from the rest. So the work at a node
shrinks with the square or the cube of the neurons that are still undecided.
"""

import math
import mmap
from typing import Any, NamedTuple

import numpy as np

from eml.predictors import Curve
from eml.search.lanes import (
    WIDTH,
    Matrix,
    Record,
    Vector,
    add_scaled,
    clear,
    copy,
    kernel,
    load,
    record_type,
    store,
)

LINEAR, RELU = int(Curve.IDENTITY), int(Curve.RELU)
REDUNDANT = -1  # in place of a curve: a row that the node's other constraints imply
NO_CONE = -1  # in place of a count of edges

COUNTS = record_type("inputs rows units edges sides whole")
# `effort` is in rough processor cycles. `width` is the objective's range by the backward pass.
# `ceiling` is the highest bound of a node that was closed for being as exact as floats allow,
# or because it could not be split; those are counted in `stuck`.
TALLY = record_type("nodes effort spilled stuck", "value width ceiling")


class NetNode(NamedTuple):
    """In Python each field has one more axis in front, for the depth in a stack of nodes."""

    count: Record  # `rows` is the first row; `sides` and `whole` are the root's rows and units
    origin: Vector  # each unit's number in the whole network
    curve: Vector
    feeds: Vector  # the first unit of the next layer
    lower: Vector
    upper: Vector
    bias: Vector
    drift: Vector  # bounds the rounding error that folding has left in a unit's weights
    weights: Matrix  # [from, to]
    known_lower: Vector  # by origin: the last bounds of the units that are gone
    known_upper: Vector
    apex: Vector  # the simplex vertex: z of every unit, then y of every neuron
    edges: Matrix  # how the vertex moves with the slack of each constraint that is tight there
    edge_unit: Vector  # that slack is edge_z * z + edge_y * y + a constant, for this unit
    edge_z: Vector
    edge_y: Vector


class Work(NamedTuple):
    """One thread's scratch space. In Python each field has an axis of length one in front."""

    tally: Record
    best: Vector  # the point whose value is in the tally
    point: Vector  # a candidate for it
    noise: Vector  # bounds the rounding error of one pass through a unit
    implied: Vector  # whether the units before it imply a row, or a ReLU's sign
    slope: Matrix  # [line, neuron]: two lines above each curve and two below
    offset: Matrix
    rising: Matrix  # [unit, lane]: multipliers of the pass that bounds eight units from above
    falling: Matrix  # and from below
    influence: Matrix  # [from, to]: how far one unit moves the bounds of another
    multiplier: Vector  # of the equation for each z
    pull: Vector  # its coefficient of each y
    term: Vector  # and each unit's share of the bound
    live: Vector  # for the simplex: 1 where a unit's lines are constraints
    leeway: Vector  # the violation that it lets pass
    urgency: Vector  # the weight of any more
    rise: Vector  # by edge: how fast the violated constraint recovers
    cost: Vector  # and how fast the objective falls
    values: Vector  # these three keep nothing from one step to the next
    order: Vector
    place: Vector


WHOLE = {"origin", "curve", "feeds", "edge_unit", "order", "place"}  # the integer fields


def padded(count: int) -> int:
    """Room for a vector past the end, in an odd number of cache lines so that rows spread out."""
    return (count // WIDTH + 2 | 1) * WIDTH


def _zeros(shapes: list[tuple[int, ...]], names: tuple[str, ...]) -> list[Any]:
    """Arrays on cache lines, in memory that the system backs only where the search touches it.

    NumPy would ask for huge pages, and clearing those takes longer than a small search.
    """
    ends = np.cumsum([math.prod(shape) for shape in shapes])
    memory = np.frombuffer(mmap.mmap(-1, 8 * int(ends[-1]), access=mmap.ACCESS_COPY))
    return [
        memory[end - math.prod(shape) : end].view("i8" if name in WHOLE else "f8").reshape(shape)
        for name, shape, end in zip(names, shapes, ends.tolist(), strict=True)
    ]


def records(count: int, kind: np.dtype) -> Any:
    """Zeroed records that share no cache line with what another thread writes."""
    return np.zeros(count + 8, kind)[4:-4]


def node_bytes(units: int) -> int:
    return 8 * (units + 16) * (padded(units) + padded(2 * units))


def new_nodes(depth: int, units: int) -> NetNode:
    short, long, names = padded(units), padded(2 * units), NetNode._fields[1:]
    special = {"weights": (units, short), "apex": (long,), "edges": (units, long)}
    shapes = [(depth, *special.get(name, (short,))) for name in names]
    return NetNode(records(depth, COUNTS), *_zeros(shapes, names))


def new_work(units: int) -> Work:
    short, long, names = padded(units), padded(2 * units), Work._fields[1:]
    special = {"slope": (4, short), "offset": (4, short), "influence": (units, short)}
    special |= {"rising": (units, WIDTH), "falling": (units, WIDTH)}
    shapes = [(1, *special.get(name, (long,))) for name in names]
    return Work(records(1, TALLY), *_zeros(shapes, names))


@kernel
def cone_length(node: NetNode) -> int:
    """How many numbers the apex and each edge have."""
    return node.count.units + node.count.rows - node.count.inputs


@kernel
def copy_node(target: NetNode, source: NetNode) -> None:
    count, new = source.count, target.count
    units, length = count.units, cone_length(source)
    new.inputs, new.rows, new.units = count.inputs, count.rows, units
    new.edges, new.sides, new.whole = count.edges, count.sides, count.whole
    copy(target.origin, source.origin, units)
    copy(target.curve, source.curve, units)
    copy(target.feeds, source.feeds, units)
    copy(target.lower, source.lower, units)
    copy(target.upper, source.upper, units)
    copy(target.bias, source.bias, units)
    copy(target.drift, source.drift, units)
    copy(target.known_lower, source.known_lower, count.whole)
    copy(target.known_upper, source.known_upper, count.whole)
    for i in range(count.rows):
        copy(target.weights[i], source.weights[i], units)
    copy(target.apex, source.apex, length)
    copy(target.edge_unit, source.edge_unit, count.edges)
    copy(target.edge_z, source.edge_z, count.edges)
    copy(target.edge_y, source.edge_y, count.edges)
    for e in range(count.edges):
        copy(target.edges[e], source.edges[e], length)


@kernel
def is_decided(node: NetNode, j: int) -> bool:
    """Whether unit j is a ReLU that can be folded."""
    return node.curve[j] == RELU and (node.lower[j] >= 0 or node.upper[j] <= 0)


@kernel
def fold(node: NetNode, work: Work, j: int) -> None:
    """Substitute y = z or y = 0 for a decided ReLU, which becomes a row."""
    start, units, outgoing = node.feeds[j], node.count.units, node.weights[j]
    if node.upper[j] > 0:
        for i in range(j):
            if node.weights[i][j] != 0:
                add_scaled(node.weights[i], node.weights[i][j], outgoing, start, units)
        add_scaled(node.bias, node.bias[j], outgoing, start, units)
        for k in range(start & -WIDTH, units, WIDTH):
            store(node.drift, k, load(node.drift, k) + abs(load(outgoing, k)) * work.noise[j])
    for e in range(node.count.edges):
        if node.edge_unit[e] == j:
            node.edge_z[e] += node.edge_y[e] * (node.upper[j] > 0)
            node.edge_y[e] = 0.0
    clear(outgoing, units)
    node.curve[j] = REDUNDANT if work.implied[j] else LINEAR


@kernel
def _gather(target: Vector, source: Vector, order: Vector, count: int, spare: Vector) -> None:
    """target[:count] = source[order[:count]], then zeros to the end of the vector."""
    for k in range(count):
        spare[k] = source[order[k]]
    for k in range(count, (count + WIDTH - 1) & -WIDTH):
        spare[k] = 0
    copy(target, spare, count)


@kernel
def _renumber(node: NetNode, work: Work) -> tuple[int, int]:
    """List in `work.order` the units to keep, and in `work.place` where each goes."""
    count, order, place = node.count, work.order, work.place
    rows = 0
    for j in range(count.units):
        place[j] = rows
        if j < count.inputs or node.curve[j] > LINEAR:
            order[rows] = j
            rows += 1
    for k in range(rows):
        node.feeds[k] = place[node.feeds[order[k]]]
    for e in range(count.edges):
        node.curve[node.edge_unit[e]] = max(node.curve[node.edge_unit[e]], LINEAR)
    units = rows
    for j in range(count.inputs, count.units):
        if node.curve[j] == LINEAR:
            order[units], place[j] = j, units
            units += 1
        elif node.curve[j] == REDUNDANT:
            node.known_lower[node.origin[j]] = node.lower[j]
            node.known_upper[node.origin[j]] = node.upper[j]
    return rows, units


@kernel
def compact(node: NetNode, work: Work) -> None:
    """Move folded neurons among the rows, and drop the redundant rows."""
    count, order, spare = node.count, work.order, work.values
    rows, units = _renumber(node, work)
    for e in range(count.edges):
        node.edge_unit[e] = work.place[node.edge_unit[e]]
    for numbers in (node.origin, node.curve):
        _gather(numbers, numbers, order, units, work.place)
    for vector in (node.lower, node.upper, node.bias, node.drift):
        _gather(vector, vector, order, units, spare)
    for i in range(rows):
        _gather(node.weights[i], node.weights[order[i]], order, units, spare)
    length = units + rows - count.inputs
    for j in range(count.inputs, rows):
        order[units + j - count.inputs] = count.units + order[j] - count.inputs
    _gather(node.apex, node.apex, order, length, spare)
    for e in range(count.edges):
        _gather(node.edges[e], node.edges[e], order, length, spare)
    count.rows, count.units = rows, units
