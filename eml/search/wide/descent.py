"""Bound many nodes at once, by descent on the slopes and prices of a backward pass.

A neuron has z = weights @ (the layer before) + bias, and gives h. If the objective gains `gain` for
a unit of h, then on [lower, upper], for any slope in [0, 1] and any price,

    gain * h  <=  (gain * slope + price) * z  +  gain * height  -  price * (lower or upper)

where an undecided ReLU with a positive gain takes its chord's slope and height, and all else has no
height. A backward pass applies this to each layer in turn, and ends at the inputs, in [0, 1]. A
forward pass along the same lines gives the z at which the bound is reached, and so its gradient.

Where the inputs share a knapsack, a ReLU of the first layer also lies under a plane in the inputs
(see `packing`). That plane is one more neuron, which takes the share `blend` of a positive gain.

All is in single precision. Each neuron adds ROUNDING times the size of its multipliers to the
bound, which covers every error, so any slopes, prices and blends give a true bound.
"""

from typing import Any, NamedTuple

from eml.search.wide.words import (
    Lanes,
    Table,
    add_up,
    constant,
    each,
    get,
    if_above,
    largest,
    maximum,
    minimum,
    multiply,
    put,
    root,
    spread,
    summed,
)

LOWER, UPPER, SLOPE, PRICE, BLEND = range(5)  # a node's fields, for each open neuron
GAIN, MEAN, PLANE_GAIN, PLANE_MEAN = range(4)  # what the descent finds: gains, and recent values
CHORD, HEIGHT, SLOPE_SQUARE, PRICE_SQUARE, BLEND_SQUARE = range(5)  # scratch
BIAS, ROUNDING, FLOOR = range(3)  # constants of a neuron. A floor of 1 keeps it from ever bending
COST, PER_COST = range(2)  # constants of an input, in the knapsack

# A step is its gradient over that gradient's root mean square, times these.
SHARE_STEP = 0.2  # of a slope or a blend
PRICE_STEP, PRICE_STEP_BY_SIZE = 0.2, 0.015  # of the neuron's multipliers, and of the whole bound
MEMORY, HASTE = 0.6, 0.3  # the weight of the past in a mean, and of the present in a step
QUIET = 1e-3  # a mean square that counts as none
BISECTIONS, BLUR = 10, 0.12  # inputs this near the knapsack's price count in part in a gradient
TINY = 1e-20


class Packed(NamedTuple):
    """Inputs and neurons are numbered through all layers. A layer's open neurons come first."""

    layers: Any  # rows of: the first neuron, how many, how many are open, how many open are before
    constants: Any
    products: Any  # for each layer, its matrix and then the transpose
    capacity: float  # of the knapsack; negative if there is none


class NodeBatch(NamedTuple):
    """The first four have an entry for each block of lanes."""

    gains: Any  # of the objective, on the last layer's outputs
    nodes: Any
    found: Any
    bounds: Any  # at each step
    flow: Table  # a pass's values
    scratch: Table


def descend(network: Packed, batch: NodeBatch, paces: Any) -> None:
    """One backward pass for each of the paces, and a step of that length after it."""
    last = batch.flow[network.layers[-1, 0] :]
    for block in range(len(batch.nodes) - 1, -1, -1):  # the first one's flow is kept
        gains = batch.gains[block]
        draw_chords(network, batch.nodes[block], batch.scratch)
        for step in range(len(paces)):
            for i in each(len(gains)):
                put(last, i, 0, get(gains, i, 0))
            size = backward(network, batch, block, batch.bounds[block, step])
            if paces[step]:
                forward(network, batch, block, size, paces[step], 1 / (step + 1))


def draw_chords(network: Packed, nodes: Table, scratches: Table) -> None:
    for k in range(1, len(network.layers)):
        first, _, n_open, before = network.layers[k]
        constants, node, scratch = network.constants[first:], nodes[before:], scratches[before:]
        for i in each(n_open):
            floor = constant(constants, i, FLOOR)
            below = maximum(0.0 - maximum(get(node, i, LOWER), floor), 0.0)
            above = maximum(maximum(get(node, i, UPPER), floor), 0.0)
            chord = above / maximum(above + below, TINY)
            put(scratch, i, CHORD, chord)
            put(scratch, i, HEIGHT, chord * below)


def backward(network: Packed, batch: NodeBatch, block: int, bound: Any) -> Lanes:
    """Add up the bound, and leave its maximiser in the flow. Returns the size of its terms."""
    size = spread(QUIET)
    for k in range(len(network.layers) - 1, 0, -1):
        first, count, n_open, before = network.layers[k]
        flow, constants, scratch = (
            batch.flow[first:],
            network.constants[first:],
            batch.scratch[before:],
        )
        node, found = batch.nodes[block][before:], batch.found[block][before:]
        planes = flow[count - n_open :]
        for i in each(n_open if k == 1 and network.capacity >= 0 else 0):
            gain = get(flow, i, 0)
            moved = if_above(gain * get(scratch, i, HEIGHT), 0.0, gain * get(node, i, BLEND), 0.0)
            put(found, i, PLANE_GAIN, moved)
            put(planes, i, 0, moved)
            put(flow, i, 0, gain - moved)
        for i in each(n_open):
            gain, price = get(flow, i, 0), get(node, i, PRICE)
            lift = gain * get(scratch, i, HEIGHT)
            rate = gain * if_above(0.0, lift, get(node, i, SLOPE), get(scratch, i, CHORD)) + price
            lift = maximum(lift, 0.0)
            paid = minimum(price * get(node, i, LOWER), price * get(node, i, UPPER))
            error = (abs(gain) + abs(price)) * constant(constants, i, ROUNDING)
            add_up(bound, rate * constant(constants, i, BIAS) + lift - paid + error)
            size = size + summed(lift)
            put(found, i, GAIN, gain)
            put(flow, i, 0, rate)
        straight, constants = flow[n_open:], constants[n_open:]
        for i in each(count - n_open):
            gain = get(straight, i, 0)
            error = abs(gain) * constant(constants, i, ROUNDING)
            add_up(bound, gain * constant(constants, i, BIAS) + error)
        multiply(network.products, 2 * k - 1, flow, batch.flow[network.layers[k - 1, 0] :])
    if network.capacity >= 0:
        return size + fill_knapsack(network, batch.flow, bound)
    for i in each(network.layers[0, 1]):
        gain = get(batch.flow, i, 0)
        add_up(bound, maximum(gain, 0.0))
        size = size + 0.5 * summed(abs(gain))
        put(batch.flow, i, 0, if_above(gain, 0.0, 1.0, 0.0))
    return size


def fill_knapsack(network: Packed, flow: Table, bound: Any) -> Lanes:
    """The inputs' part. Any price on the knapsack gives a bound, and bisection finds the best."""
    count, constants, capacity = network.layers[0, 1], network.constants, spread(network.capacity)
    low = high = spread(0.0)
    for i in each(count):
        high = maximum(high, largest(get(flow, i, 0) * constant(constants, i, PER_COST)))
    for _ in range(BISECTIONS):
        price, spent = 0.5 * (low + high), spread(0.0)
        for i in each(count):
            cost = constant(constants, i, COST)
            spent = spent + summed(if_above(get(flow, i, 0), price * cost, cost, 0.0))
        low, high = if_above(spent, capacity, price, low), if_above(spent, capacity, high, price)
    size, spent, sharpness = high * capacity, spread(0.0), 1.0 / (BLUR * high + 1e-10)
    add_up(bound, size)
    for i in each(count):
        cost = constant(constants, i, COST)
        surplus = get(flow, i, 0) - high * cost
        add_up(bound, maximum(surplus, 0.0))
        size = size + summed(maximum(surplus, 0.0))
        share = 0.5 + surplus * sharpness * constant(constants, i, PER_COST)
        share = minimum(maximum(share, 0.0), 1.0)
        spent = spent + summed(share * cost)
        put(flow, i, 0, share)
    fit = minimum(capacity / (spent + TINY), 2.0)
    for i in each(count):
        free = if_above(get(flow, i, 0), 0.5, 1.0, 0.0)
        put(flow, i, 0, if_above(constant(constants, i, COST), 0.0, fit * get(flow, i, 0), free))
    return size


def forward(
    network: Packed, batch: NodeBatch, block: int, size: Lanes, pace: float, part: float
) -> None:
    """`part` is this step's weight in a plain mean of all so far."""
    fresh = max(1 - MEMORY, part)
    for k in range(1, len(network.layers)):
        first, count, n_open, before = network.layers[k]
        flow, constants, scratch = (
            batch.flow[first:],
            network.constants[first:],
            batch.scratch[before:],
        )
        node, found = batch.nodes[block][before:], batch.found[block][before:]
        multiply(network.products, 2 * k - 2, batch.flow[network.layers[k - 1, 0] :], flow)
        for i in each(n_open):
            z = get(flow, i, 0) + constant(constants, i, BIAS)
            gain, slope, height = get(found, i, GAIN), get(node, i, SLOPE), get(scratch, i, HEIGHT)
            chord = get(scratch, i, CHORD) * z + height
            put(flow, i, 0, if_above(0.0, gain * height, slope * z, chord))
            toward = (1 - HASTE) * running_mean(found, i, MEAN, z, fresh) + HASTE * z
            usual = root(running_mean(scratch, i, SLOPE_SQUARE, z * z, part) + QUIET)
            put(
                node,
                i,
                SLOPE,
                minimum(maximum(slope + pace * SHARE_STEP * toward / usual, 0.0), 1.0),
            )
            price, lower, upper = get(node, i, PRICE), get(node, i, LOWER), get(node, i, UPPER)
            nearest = if_above(0.0, price, upper, minimum(maximum(z, lower), upper))
            off = z - if_above(price, 0.0, lower, nearest)
            usual = root(running_mean(scratch, i, PRICE_SQUARE, off * off, part) + QUIET)
            length = (
                pace * (PRICE_STEP * (abs(gain) + abs(price)) + PRICE_STEP_BY_SIZE * size) / usual
            )
            raised = maximum(price + length * (lower - toward), 0.0)
            put(node, i, PRICE, raised + minimum(price + length * (upper - toward), 0.0))
        straight, constants, planes = flow[n_open:], constants[n_open:], flow[count - n_open :]
        for i in each(count - n_open):
            put(straight, i, 0, get(straight, i, 0) + constant(constants, i, BIAS))
        for i in each(n_open if k == 1 and network.capacity >= 0 else 0):
            plane, blend = get(planes, i, 0), get(node, i, BLEND)
            lift = (get(found, i, GAIN) + get(found, i, PLANE_GAIN)) * get(scratch, i, HEIGHT)
            saving = if_above(lift, 0.0, get(flow, i, 0) - plane, 0.0)
            put(flow, i, 0, get(flow, i, 0) - blend * saving)
            running_mean(found, i, PLANE_MEAN, plane, fresh)
            usual = root(running_mean(scratch, i, BLEND_SQUARE, saving * saving, part) + QUIET)
            put(
                node,
                i,
                BLEND,
                minimum(maximum(blend + pace * SHARE_STEP * saving / usual, 0.0), 1.0),
            )


def running_mean(table: Table, neurons: Any, field: int, value: Lanes, weight: float) -> Lanes:
    mean = value if weight == 1 else (1 - weight) * get(table, neurons, field) + weight * value
    put(table, neurons, field, mean)
    return mean


running_mean.numba_options = {"_nrt": False, "no_cpython_wrapper": True, "forceinline": True}  # type: ignore[attr-defined]
HELPERS = draw_chords, backward, fill_knapsack, forward, running_mean
