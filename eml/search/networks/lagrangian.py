"""The Lagrangian bound of a node for given multipliers, and filtering by its reduced costs.

Relaxing each unit's equation z = weights · y + bias at a price leaves one term an input, and one
term `pull * curve(z) - price * z` a neuron, each maximised on its own interval. The sum bounds the
objective whatever the prices are, so rounding inside the simplex cannot make it wrong.
"""

import math

from eml.search.networks.envelopes import ABOVE, BELOW, EPSILON, offset_for
from eml.search.networks.lanes import clear, dot, kernel
from eml.search.networks.nodes import RELU, Node, Work


@kernel
def price_lines(node: Node, work: Work) -> None:
    """The prices at which every neuron gives way to its line above or below."""
    count = node.count
    clear(work.price, count.units)
    work.price[count.units - 1] = 1.0
    for j in range(count.rows - 1, count.inputs - 1, -1):
        pull = dot(node.weights[j], work.price, node.feeds[j], count.units)
        work.price[j] = pull * work.slope[ABOVE if pull > 0 else BELOW][j]


@kernel
def _term(curve: int, low: float, high: float, pull: float, price: float) -> float:
    """The most that pull * curve(z) - price * z reaches on [low, high]."""
    if curve > RELU and pull != 0:
        return pull * offset_for(curve, low, high, price / pull, math.copysign(1.0, pull))
    ends = max(pull * max(low, 0.0) - price * low, pull * max(high, 0.0) - price * high)
    size = (abs(pull) + abs(price)) * max(-low, high)
    return (max(ends, 0.0) if low < 0 < high else ends) + 4 * EPSILON * size


@kernel
def lagrangian_bound(node: Node, work: Work) -> tuple[float, float]:
    """The bound at `work.price`, and how much of it allows for rounding.

    Leaves each unit's pull, and its term in `work.score`."""
    count = node.count
    objective = count.units - 1
    bound, rounding = node.bias[objective], work.noise[objective]
    for j in range(objective):
        pull = (
            dot(node.weights[j], work.price, node.feeds[j], count.units) if j < count.rows else 0.0
        )
        price = work.price[j]
        work.pull[j] = pull
        if pull != 0 or price != 0:
            work.score[j] = _term(node.curve[j], node.lower[j], node.upper[j], pull, price)
            bound += work.score[j] + price * node.bias[j]
            rounding += abs(price) * work.noise[j] + EPSILON * (abs(bound) + abs(work.score[j]))
    return bound + rounding, rounding


@kernel
def filter_by_terms(node: Node, work: Work, gap: float) -> None:
    """Trim each interval to where its term is within `gap` of its best. Inputs act as ReLUs."""
    for j in range(node.count.units - 1):
        pull, price, low, high = work.pull[j], work.price[j], node.lower[j], node.upper[j]
        if node.curve[j] > RELU or (pull == 0 and price == 0):
            continue
        margin = 16 * EPSILON * (abs(pull) + abs(price)) * max(-low, high)
        need = work.score[j] - gap - margin
        left, right = -price, pull - price  # the term's slopes on either side of zero
        if low * (left if low < 0 else right) < need:
            slope = left if low < 0 and (need <= 0 or high <= 0) else right
            node.lower[j] = max(low, need / slope if slope > 0 else low)
        if high * (right if high > 0 else left) < need:
            slope = right if high > 0 and (need <= 0 or low >= 0) else left
            node.upper[j] = min(high, need / slope if slope < 0 else high)
