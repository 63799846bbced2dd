"""The Lagrangian bound of a node for given multipliers, and filtering by its reduced costs.

Relaxing each unit's equation z = weights · y + bias with a multiplier leaves one term an input, and
one term `pull * curve(z) - multiplier * z` a neuron, each maximised on its own interval. A unit's
pull is the coefficient of its output y. The sum bounds the objective whatever the multipliers are,
so rounding inside the simplex cannot make it wrong.
"""

import math

from eml.search.lanes import add_scaled, clear, copy, dot, kernel
from eml.search.networks.envelopes import ABOVE, BELOW, EPSILON, offset_for
from eml.search.networks.nodes import RELU, NetNode, Work

SLOPE_STEPS = 0.5, 0.35, 0.25, 0.0
WITHIN_REACH = 0.2  # slopes are tuned where the gap is below this share of the objective's range


@kernel
def _term(curve: int, low: float, high: float, pull: float, multiplier: float) -> float:
    """The most that pull * curve(z) - multiplier * z reaches on [low, high]."""
    if curve > RELU and pull != 0:
        return pull * offset_for(curve, low, high, multiplier / pull, math.copysign(1.0, pull))
    ends = max(pull * max(low, 0.0) - multiplier * low, pull * max(high, 0.0) - multiplier * high)
    size = (abs(pull) + abs(multiplier)) * max(-low, high)
    return (max(ends, 0.0) if low < 0 < high else ends) + 4 * EPSILON * size


@kernel
def lagrangian_bound(node: NetNode, work: Work, along_lines: bool) -> float:
    """The bound, rounded up. Leaves each unit's pull and term.

    The multipliers are those in `work`, or else those at which each neuron gives way to a line.
    """
    count, objective = node.count, node.count.units - 1
    if along_lines:
        clear(work.multiplier, count.units)
    work.multiplier[objective] = 1.0
    bound, rounding = node.bias[objective], work.noise[objective]
    for j in range(objective - 1, -1, -1):
        pull = 0.0
        if j < count.rows:
            pull = dot(node.weights[j], work.multiplier, node.feeds[j], count.units)
            if along_lines and j >= count.inputs:
                work.multiplier[j] = pull * work.slope[ABOVE if pull > 0 else BELOW][j]
        work.pull[j], multiplier = pull, work.multiplier[j]
        if pull != 0 or multiplier != 0:
            work.term[j] = _term(node.curve[j], node.lower[j], node.upper[j], pull, multiplier)
            bound += work.term[j] + multiplier * node.bias[j]
            rounding += abs(multiplier) * work.noise[j] + EPSILON * (abs(bound) + abs(work.term[j]))
    work.tally.effort += count.units * (count.units + 300) // 12
    return bound + rounding


@kernel
def filter_by_terms(node: NetNode, work: Work, gap: float) -> None:
    """Trim each interval to where its term is within `gap` of its best. Inputs act as ReLUs."""
    for j in range(node.count.units - 1):
        pull, multiplier, low, high = work.pull[j], work.multiplier[j], node.lower[j], node.upper[j]
        if node.curve[j] > RELU or (pull == 0 and multiplier == 0):
            continue
        margin = 16 * EPSILON * (abs(pull) + abs(multiplier)) * max(-low, high)
        need = work.term[j] - gap - margin
        left, right = -multiplier, pull - multiplier  # the term's slopes on either side of zero
        if low * (left if low < 0 else right) < need:
            slope = left if low < 0 and (need <= 0 or high <= 0) else right
            node.lower[j] = max(low, need / slope if slope > 0 else low)
        if high * (right if high > 0 else left) < need:
            slope = right if high > 0 and (need <= 0 or low >= 0) else left
            node.upper[j] = min(high, need / slope if slope < 0 else high)


@kernel
def _step_slopes(node: NetNode, work: Work, step: float) -> None:
    """Turn each line below a ReLU towards the side that the relaxation's maximiser is on."""
    count, z = node.count, work.values
    copy(z, node.bias, count.units)
    for j in range(count.rows):
        line = ABOVE if work.pull[j] > 0 else BELOW
        if j < count.inputs:
            y = node.upper[j] if line == ABOVE else node.lower[j]
        else:
            y = work.slope[line][j] * z[j] + work.offset[line][j]
            if line == BELOW and node.curve[j] == RELU and node.lower[j] < 0 < node.upper[j]:
                slope = work.slope[BELOW][j] + math.copysign(step, z[j])
                work.slope[BELOW][j] = min(1.0, max(0.0, slope))
        add_scaled(z, y, node.weights[j], node.feeds[j], count.units)


@kernel
def descend(node: NetNode, work: Work) -> float:
    """The best bound in a few subgradient steps, with the node filtered after each."""
    best = math.inf
    for step in SLOPE_STEPS:
        bound = lagrangian_bound(node, work, True)
        best, gap = min(best, bound), bound - node.lower[node.count.units - 1]
        if not 0 <= gap < WITHIN_REACH * work.tally.width:
            break
        filter_by_terms(node, work, gap)
        if step:
            _step_slopes(node, work, step)
    return best
