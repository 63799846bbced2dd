"""Where to split a node: on the input or the neuron that removes most of the bound's error."""

from eml.search.networks.envelopes import ABOVE, BELOW, activate
from eml.search.networks.lanes import Record, clear, dot, kernel
from eml.search.networks.nodes import LINEAR, NO_CONE, RELU, Node, Work
from eml.search.networks.points import Domains, neighbours


@kernel
def _score_units(node: Node, work: Work, shared: Record) -> None:
    count = node.count
    blame = work.values  # how much the bound falls when a neuron's interval narrows
    clear(blame, count.units)
    for j in range(count.rows - 1, -1, -1):
        width = node.upper[j] - node.lower[j]
        passed_on = dot(work.influence[j], blame, node.feeds[j], count.rows) / 2
        if j < count.inputs:
            work.score[j] = shared.input_bias * (passed_on + 0 * abs(work.pull[j])) * width
            continue
        work.score[j] = 0.0
        if node.curve[j] > LINEAR and width > 0:
            error = work.offset[ABOVE][j] - work.offset[BELOW][j]
            pull = work.pull[j]
            direct = (
                (max(pull, 0.0) + 0.1 * max(-pull, 0.0)) * error
                if node.curve[j] == RELU
                else abs(pull) * error
            )
            seen = direct
            if count.edges != NO_CONE:
                y = node.apex[count.units + j - count.inputs]
                seen = abs(pull * (y - activate(node.curve[j], node.apex[j])))
            blame[j] = (direct * (1 - 0) + 0 * seen + 0.5 * passed_on * error) / width
            work.score[j] = direct * (1 - 0.2) + 0.2 * seen + (0.5 * passed_on + 1e-30) * error
            if count.edges == NO_CONE or (
                node.curve[j] == RELU and (node.lower[j] >= 0 or node.upper[j] <= 0)
            ):
                work.score[j] = 0.0


@kernel
def _most_fractional(node: Node, domains: Domains) -> int:
    """The discrete input furthest from its values at the apex; -1 if all are on one."""
    chosen, furthest = -1, 0.0
    for i in range(node.count.inputs):
        x = min(node.upper[i], max(node.lower[i], node.apex[i]))
        below, above = neighbours(domains, i, x)
        distance = min(x - below, above - x)
        if distance > max(furthest, 1e-9 * (above - below)):
            chosen, furthest = i, distance
    return chosen


@kernel
def _curve_error(node: Node, work: Work) -> float:
    """How much of the bound comes from the apex lying off the neurons' curves."""
    count, error = node.count, 0.0
    for j in range(count.inputs, count.rows):
        y = node.apex[count.units + j - count.inputs]
        error += abs(work.pull[j] * (y - activate(node.curve[j], node.apex[j])))
    return error


@kernel
def choose_split(
    node: Node, domains: Domains, work: Work, shared: Record, insist: bool
) -> tuple[int, float, float]:
    """A unit, the upper bound of its lower part and the lower bound of its upper part."""
    count = node.count
    objective = count.units - 1
    if count.edges != NO_CONE:
        i = _most_fractional(node, domains)
        if i >= 0 and 4 * _curve_error(node, work) < node.upper[objective] - node.lower[objective]:
            below, above = neighbours(domains, i, node.apex[i])
            return i, below, above
    _score_units(node, work, shared)
    chosen, best = -1, 0.0
    for j in range(count.rows):
        if work.score[j] > best and node.upper[j] - node.lower[j] > 1e-13:
            chosen, best = j, work.score[j]
    if chosen < 0 and insist:
        best = 1e-13
        for i in range(count.inputs):
            if node.upper[i] - node.lower[i] > best:
                chosen, best = i, node.upper[i] - node.lower[i]
    if chosen < 0:
        return -1, 0.0, 0.0
    middle = 0.0 if node.curve[chosen] == RELU else (node.lower[chosen] + node.upper[chosen]) / 2
    if chosen >= count.inputs:
        return chosen, middle, middle
    if domains.step[chosen] == 0 and domains.start[chosen] == domains.start[chosen + 1]:
        return chosen, middle, middle
    below = neighbours(domains, chosen, middle)[0]
    return chosen, below, neighbours(domains, chosen, below + 2.0**-52)[1]
