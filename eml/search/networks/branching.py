"""Where to split a node: on the input or the neuron that removes most of the bound's error.

A neuron's error is the gap between its lines, and costs the bound in two ways: directly, by its
pull, and by widening the bounds of later neurons, which then err more. An input costs only in the
second way. One backward pass carries that blame to every unit.
"""

import numpy as np

from eml.predictors.compiled import apply_curve
from eml.search.lanes import Record, clear, dot, kernel
from eml.search.networks.envelopes import line_gap
from eml.search.networks.nodes import LINEAR, NO_CONE, RELU, NetNode, Work, is_decided
from eml.search.networks.points import Domains, neighbours

NARROWEST = 1e-13  # of an input's range
BLAMED, RELAYED = 0.8, 0.35  # weights of the second way, in an input's score and in a neuron's
SMOOTH_GAIN = 0.75  # halving a smooth neuron's interval removes this share of its error
DISCRETE_BIAS = 1.5  # on the space between two values, which a split takes from both parts
FRACTIONS_FIRST = 0.25  # a fractional input is split once curves explain less of the gap than this
INPUT_BIAS = 0.5  # on an input's score, when inputs are the ones to split
FEW_INPUTS = 2.0  # neurons over free inputs squared
TRACE = 1e-30  # keeps a unit that seems harmless from never being split


@kernel
def _off_curve(node: NetNode, j: int) -> float:
    """How far the apex lies above neuron j's curve."""
    y = node.apex[node.count.units + j - node.count.inputs]
    return y - apply_curve(node.curve[j], node.apex[j])


@kernel
def _neuron_score(node: NetNode, work: Work, j: int, passed_on: float) -> tuple[float, float]:
    """What splitting neuron j may gain, and what its error costs the bound in all."""
    error, pull = line_gap(node, work, j), work.pull[j]
    if node.count.edges == NO_CONE:
        return 0.0, (max(pull, -pull / 2) + BLAMED * passed_on) * error
    relu = node.curve[j] == RELU  # the simplex is exact below a ReLU
    direct = max(pull, 0.0) if relu else abs(pull)
    off = max(_off_curve(node, j), 0.0) if relu else abs(_off_curve(node, j))
    gain = (direct + RELAYED * passed_on + TRACE) * error * (off / error + 0.01) ** 0.25
    share = SMOOTH_GAIN if not relu else 0.0 if is_decided(node, j) else 1.0
    return share * gain, (direct + BLAMED * passed_on) * error


@kernel
def _input_bias(node: NetNode, shared: Record) -> float:
    """The style's own, unless so few inputs are still free that splitting them is sure to win."""
    count, free = node.count, 0
    for i in range(count.inputs):
        free += int(node.upper[i] > node.lower[i])
    return INPUT_BIAS if count.rows - count.inputs > FEW_INPUTS * free**2 else shared.input_bias


@kernel
def _most_to_gain(node: NetNode, domains: Domains, work: Work, input_bias: float) -> int:
    """The unit to split; -1 if none is to blame."""
    count, chosen, best = node.count, -1, 0.0
    blame = work.values  # how fast the bound falls as a neuron's interval narrows
    clear(blame, count.units)
    for j in range(count.rows - 1, -1, -1):
        width = node.upper[j] - node.lower[j]
        if not width > NARROWEST or (j >= count.inputs and node.curve[j] <= LINEAR):
            continue
        passed_on = dot(work.influence[j], blame, node.feeds[j], count.rows) / 2
        if j < count.inputs:
            below, above = neighbours(domains, j, node.lower[j] + 0.499 * width)
            gain = passed_on * (input_bias * width + DISCRETE_BIAS * (above - below))
        else:
            gain, cost = _neuron_score(node, work, j, passed_on)
            blame[j] = cost / width
        if gain > best:
            chosen, best = j, gain
    return chosen


@kernel
def _fractional_input(node: NetNode, domains: Domains, work: Work) -> int:
    """The discrete input furthest from its values at the apex; -1 if curves matter more."""
    count, chosen, furthest = node.count, -1, 0.0
    for i in range(count.inputs):
        x = min(node.upper[i], max(node.lower[i], node.apex[i]))
        below, above = neighbours(domains, i, x)
        distance = min(x - below, above - x)
        if distance > max(furthest, 1e-9 * (above - below)):
            chosen, furthest = i, distance
    if chosen < 0:
        return chosen
    error = 0.0
    for j in range(count.inputs, count.rows):
        error += abs(work.pull[j] * _off_curve(node, j))
    gap = node.upper[count.units - 1] - node.lower[count.units - 1]
    return chosen if error < FRACTIONS_FIRST * gap else -1


@kernel
def _widest_input(node: NetNode) -> int:
    chosen, widest = -1, NARROWEST
    for i in range(node.count.inputs):
        if node.upper[i] - node.lower[i] > widest:
            chosen, widest = i, node.upper[i] - node.lower[i]
    return chosen


@kernel
def choose_split(
    node: NetNode, domains: Domains, work: Work, shared: Record, insist: bool
) -> tuple[int, float, float]:
    """A unit (-1 if none), the upper bound of its lower part and the lower bound of the other.

    With `insist`, the widest input is split where nothing else is to blame.
    """
    j = -1 if node.count.edges == NO_CONE else _fractional_input(node, domains, work)
    if j >= 0:
        below, above = neighbours(domains, j, node.apex[j])
        return j, below, above
    j = _most_to_gain(node, domains, work, _input_bias(node, shared))
    if j < 0 and insist:
        j = _widest_input(node)
    if j < 0 or node.curve[j] == RELU:
        return j, 0.0, 0.0
    if j >= node.count.inputs:  # smooth curves bend near zero, so long intervals split there
        middle = np.sinh((np.arcsinh(node.lower[j]) + np.arcsinh(node.upper[j])) / 2)
        return j, middle, middle
    middle = (node.lower[j] + node.upper[j]) / 2
    if not (domains.step[j] or domains.start[j] < domains.start[j + 1]):
        return j, middle, middle
    below = neighbours(domains, j, middle)[0]
    return j, below, neighbours(domains, j, below + 2.0**-52)[1]
