"""Bounds on every unit of a node, layer by layer, by backward substitution.

To bound z from above, each neuron before it gives way to its line above or below, as the sign of
its coefficient asks, until only inputs remain. That is the Lagrangian bound whose multipliers are
the lines' slopes. One pass bounds eight units from both sides. Where a unit's own limits cut into
its bound, the inputs' coefficients are reduced costs that shrink the box.
"""

from eml.predictors.compiled import apply_curve
from eml.search.lanes import (
    WIDTH,
    Lanes,
    Matrix,
    Record,
    counting,
    if_above,
    kernel,
    largest,
    load,
    maximum,
    spread,
    store,
)
from eml.search.networks.envelopes import ABOVE, BELOW, EPSILON, enclose
from eml.search.networks.nodes import LINEAR, REDUNDANT, RELU, NetNode, Work
from eml.search.networks.points import Domains


@kernel
def _coefficients(node: NetNode, work: Work, i: int, layer: int, block: int) -> tuple[Lanes, Lanes]:
    """The coefficient of y[i] in the upper bounds of z and of -z, for a block of units."""
    weights, rising, falling = node.weights[i], work.rising, work.falling
    up = load(weights, block)
    down, more_up, more_down = -up, spread(0.0), spread(0.0)
    j = node.feeds[i]
    while j + 1 < layer:  # two sums each, since one would wait for its own last addition
        up += weights[j] * load(rising[j], 0)
        down += weights[j] * load(falling[j], 0)
        more_up += weights[j + 1] * load(rising[j + 1], 0)
        more_down += weights[j + 1] * load(falling[j + 1], 0)
        j += 2
    if j < layer:
        up += weights[j] * load(rising[j], 0)
        down += weights[j] * load(falling[j], 0)
    return up + more_up, down + more_down


@kernel
def _substitute(node: NetNode, work: Work, j: int, pull: Lanes) -> tuple[Lanes, Lanes]:
    """Replace pull * y[j] by a multiple of z[j]. Returns that multiple and the constant."""
    multiplier = pull * if_above(pull, 0.0, work.slope[ABOVE][j], work.slope[BELOW][j])
    constant = pull * if_above(pull, 0.0, work.offset[ABOVE][j], work.offset[BELOW][j])
    return multiplier, constant + multiplier * node.bias[j] + abs(multiplier) * work.noise[j]


@kernel
def _level_category(node: NetNode, domains: Domains, pulls: Matrix, first: int) -> Lanes:
    """Exactly one of a category's binaries is set, so their best coefficient becomes a constant."""
    best = spread(-1e300)
    for i in range(first, domains.category_end[first]):
        if node.upper[i] > 0:
            best = maximum(best, load(pulls[i], 0))
    for i in range(first, domains.category_end[first]):
        store(pulls[i], 0, load(pulls[i], 0) - best if node.upper[i] > 0 else spread(0.0))
    return best * domains.step[first]


@kernel
def _bound_block(
    node: NetNode, domains: Domains, work: Work, layer: int, block: int
) -> tuple[Lanes, Lanes]:
    """Upper bounds on z and on -z for eight units whose layer starts at `layer`."""
    count, above = node.count, load(node.bias, block)
    below, size = -above, abs(above)
    for i in range(layer - 1, -1, -1):
        up, down = _coefficients(node, work, i, layer, block)
        size += abs(load(node.weights[i], block)) * work.values[i]
        if i >= count.inputs:
            store(work.influence[i], block, abs(up) + abs(down))
            up, constant = _substitute(node, work, i, up)
            above += constant
            down, constant = _substitute(node, work, i, down)
            below += constant
        store(work.rising[i], 0, up)
        store(work.falling[i], 0, down)
    for i in range(count.inputs):
        if domains.category_end[i]:
            above += _level_category(node, domains, work.rising, i)
            below += _level_category(node, domains, work.falling, i)
        up, down = load(work.rising[i], 0), load(work.falling[i], 0)
        store(work.influence[i], block, abs(up) + abs(down))
        above += maximum(up * node.lower[i], up * node.upper[i])
        below += maximum(down * node.lower[i], down * node.upper[i])
    noise = load(node.drift, block) + size * ((count.whole + 8) * EPSILON)
    store(work.noise, block, noise)
    work.tally.effort += layer * (layer - count.inputs + 80) // 2
    return above + noise, below + noise


@kernel
def _filter_inputs(node: NetNode, work: Work, block: int, above: Lanes, below: Lanes) -> None:
    """Drop the parts of the box where a unit of the block cannot get within its limits."""
    used = if_above(float(node.count.units), counting(block), 1.0, 0.0)
    rate_up = used / (above - load(node.lower, block))
    rate_down = used / (below + load(node.upper, block))
    for i in range(node.count.inputs):
        up, down = load(work.rising[i], 0) * rate_up, load(work.falling[i], 0) * rate_down
        zero, low, high = spread(0.0), node.lower[i], node.upper[i]
        rises, falls = (
            largest(maximum(maximum(zero, up), down)),
            largest(maximum(maximum(zero, -up), -down)),
        )
        if rises * (high - low) > 1:
            node.lower[i] = high - 1 / rises - 4 * EPSILON
        if falls * (high - low) > 1:
            node.upper[i] = low + 1 / falls + 4 * EPSILON


@kernel
def _accept(node: NetNode, work: Work, j: int, low: float, high: float) -> bool:
    """Intersect a unit's bounds with new ones. False if nothing is left."""
    count = node.count
    if node.origin[j] < count.sides:
        work.implied[j] = low > 0 or high < 0
    else:
        work.implied[j] = low >= node.lower[j] and high <= node.upper[j] and j < count.units - 1
    if work.implied[j] and node.curve[j] == LINEAR:
        node.curve[j] = REDUNDANT
    if low > node.lower[j]:
        node.lower[j] = low
    if high < node.upper[j]:
        node.upper[j] = high
    work.tally.width = high - low  # the objective comes last
    return node.lower[j] <= node.upper[j]


@kernel
def _largest_output(node: NetNode, j: int) -> float:
    if node.curve[j] <= RELU:
        return max(-node.lower[j], node.upper[j])
    return max(apply_curve(node.curve[j], node.upper[j]), 1.0)


@kernel
def propagate(node: NetNode, domains: Domains, work: Work, shared: Record) -> bool:
    """Tighten every unit and refit its lines. False if the node holds no better point."""
    count, start, layer = node.count, 0, node.count.inputs
    while layer < count.units:
        enclose(node, work, max(start, count.inputs), layer)
        for j in range(start, layer):
            work.values[j] = _largest_output(node, j)
        start, layer = layer, node.feeds[layer] if layer < count.rows else count.units
        for block in range(start, layer, WIDTH):
            if shared.stop:
                return True
            above, below = _bound_block(node, domains, work, start, block)
            store(work.rise, 0, above)
            store(work.cost, 0, below)
            for lane in range(min(WIDTH, layer - block)):
                if not _accept(node, work, block + lane, -work.cost[lane], work.rise[lane]):
                    return False
            if start == count.rows:
                _filter_inputs(node, work, block, above, below)
    return True
