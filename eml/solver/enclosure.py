"""Kernel: a block's features on a box, each as a linear form plus or minus an error.

A forward pass carries every value as such a form. A stage that is not linear on the box gives way
to a line and adds an error of its own. A backward pass then weighs those errors by their effect on
a feature, which lets them cancel between layers, and blames each on the variables behind it. The
variable with the most blame is the one to split: at a threshold, if trees are to blame.
"""

from typing import NamedTuple

import numpy as np

from eml.predictors import compiled
from eml.predictors.arrays import Bools, Floats, Ints
from eml.predictors.compiled import (
    ACTIVATION,
    AFFINE,
    ARGMAX,
    EXP,
    IDENTITY,
    IMPUTE,
    LOG,
    ONE_HOT,
    RELU,
    TREES,
    Program,
    apply_curve,
)
from eml.predictors.trees import LEAF
from eml.search.networks import envelopes

VALUE, ERROR, SLOPES = range(3)  # a form is a constant, an error, then a slope for each variable
SPLIT, BELOW, ABOVE, FORMS = range(4)  # an enclosure: how to split its box, then the forms
UNSPLIT, EMPTY = -1, -2  # in place of the variable to split
HAIR = 2e-15  # of a tested value's size: a few rounding steps


class Members(NamedTuple):
    """The embedded rows of all blocks. In a `*_start` array, item i owns start[i:i + 2]."""

    member_start: Ints  # of each block
    model: Ints  # of each member
    input_start: Ints  # of each member
    variable: Ints  # of each input, counted within the block; negative for a constant
    coefficient: Floats
    constant: Floats
    term_start: Ints  # of each member; a term adds a mix of its outputs to a feature
    feature: Ints  # of each term, counted within the block
    mix_start: Ints  # of each term
    mix: Floats
    leads: Floats  # (models, 2): by how much an earlier and a later class must lead, relatively
    edge_start: Ints  # of each step of the program
    edges: Floats  # (tree nodes, 2): the last value on the left of a split, the first on its right


class EnclosureSpace(NamedTuple):
    """One thread's space. The first axis of the larger arrays is a model's stage."""

    forms: Floats  # (stages + 1, lanes, values)
    lower: Floats  # (stages, values): of each stage's inputs
    upper: Floats
    slope: Floats  # of the line that stands for each output of a stage,
    error: Floats  # and its error
    urge: Floats  # how much of a stage's error is due to each input
    node: Ints  # the tree node at which to split that input
    pull: Floats  # (2, values): a feature's rate in each value
    reach: Floats  # (3, values)
    tops: Ints  # each tree's first undecided node
    walk: Ints
    blame: Floats  # (4, variables): in all, then the largest share of a threshold, and its edges


def enclose(
    program: Program,
    members: Members,
    scratch: EnclosureSpace,
    block: int,
    lower: Floats,
    upper: Floats,
    integer: Bools,
    out: Floats,
) -> None:
    """Write the enclosure of a box. For a single point, the forms are the features' values."""
    width, lanes = len(lower), SLOPES
    for j in range(width):
        scratch.blame[0, j] = scratch.blame[1, j] = 0.0
        if lower[j] < upper[j]:
            lanes = SLOPES + width
    for i in range(len(out)):
        out[i] = 0.0
    for member in range(members.member_start[block], members.member_start[block + 1]):
        model = members.model[member]
        first, stages = program.span[model, 0], program.span[model, 1] - program.span[model, 0]
        _load_inputs(members, member, lower, upper, scratch.forms[0], lanes)
        for stage in range(stages):
            if not _forward(program, members, scratch, model, stage, lower, upper, lanes):
                out[SPLIT] = EMPTY
                return
        for term in range(members.term_start[member], members.term_start[member + 1]):
            mix = members.mix[members.mix_start[term] : members.mix_start[term + 1]]
            form = out[FORMS + members.feature[term] * (SLOPES + width) :]
            for lane in range(lanes):
                if lane != ERROR:
                    form[lane] += dot(mix, scratch.forms[stages, lane], len(mix))
            if lanes > SLOPES:
                form[ERROR] += _backward(
                    program, members, scratch, first, stages, mix, lower, upper
                )
    _choose_split(scratch.blame, lower, upper, integer, out)


def dot(left: Floats, right: Floats, count: int) -> float:
    total = 0.0
    for i in range(count):
        total += left[i] * right[i]
    return total


def _load_inputs(
    members: Members, member: int, lower: Floats, upper: Floats, forms: Floats, lanes: int
) -> None:
    first = members.input_start[member]
    count = members.input_start[member + 1] - first
    for lane in range(lanes):
        for i in range(count):
            forms[lane, i] = 0.0
    for i in range(count):
        j, coefficient = members.variable[first + i], members.coefficient[first + i]
        forms[VALUE, i] = members.constant[first + i]
        if j >= 0 and lower[j] == upper[j]:
            forms[VALUE, i] += coefficient * lower[j]
        elif j >= 0:
            forms[SLOPES + j, i] = coefficient


def _forward(
    program: Program,
    members: Members,
    scratch: EnclosureSpace,
    model: int,
    stage: int,
    lower: Floats,
    upper: Floats,
    lanes: int,
) -> bool:
    """Carry the forms through one stage. False if no point of the box has a clear label."""
    step = program.span[model, 0] + stage
    kind, inputs, outputs = program.steps[step, 0], program.steps[step, 1], program.steps[step, 2]
    reals, wholes = (
        program.reals[program.steps[step, 3] :],
        program.wholes[program.steps[step, 4] :],
    )
    x, y = scratch.forms[stage], scratch.forms[stage + 1]
    for lane in range(lanes):
        for i in range(outputs):
            y[lane, i] = 0.0
    if kind == AFFINE:
        _affine(reals, x, inputs, y, outputs, lanes)
        return True
    low, high = scratch.lower[stage], scratch.upper[stage]
    _ranges(x, inputs, lower, upper, lanes, low, high)
    if kind == TREES:
        _trees(reals, wholes, scratch, stage, inputs, outputs)
    elif kind == ARGMAX:
        return _argmax(reals, members.leads[model], scratch, stage, inputs, lower, upper, lanes)
    else:
        slope, error = scratch.slope[stage], scratch.error[stage]
        for i in range(outputs):
            k = wholes[i] if kind == ONE_HOT else i
            given = float(wholes[i]) if kind == ACTIVATION else reals[i]
            slope[i], y[VALUE, i], error[i] = _line(kind, given, low[k], high[k])
            y[ERROR, i] = error[i]
            if slope[i] != 0:  # slopes are never negative, so errors pass through like the rest
                for lane in range(lanes):
                    y[lane, i] += slope[i] * x[lane, k]
    return True


def _affine(reals: Floats, x: Floats, inputs: int, y: Floats, outputs: int, lanes: int) -> None:
    bias = reals[inputs * outputs :]
    for lane in range(lanes):
        total = y[lane]
        for j in range(inputs):
            value = x[lane, j]
            if value == 0:
                continue
            weights = reals[j * outputs :]
            if lane == ERROR:
                for i in range(outputs):
                    total[i] += abs(weights[i]) * value
            elif np.isnan(value):  # a zero weight ignores a missing value
                for i in range(outputs):
                    total[i] = total[i] if weights[i] == 0 else value
            else:
                for i in range(outputs):
                    total[i] += weights[i] * value
    for i in range(outputs):
        y[VALUE, i] += bias[i]


def _ranges(
    x: Floats, count: int, lower: Floats, upper: Floats, lanes: int, low: Floats, high: Floats
) -> None:
    for i in range(count):
        low[i], high[i] = x[VALUE, i] - x[ERROR, i], x[VALUE, i] + x[ERROR, i]
    for j in range(lanes - SLOPES):
        slopes, least, most = x[SLOPES + j], lower[j], upper[j]
        for i in range(count):
            rises = slopes[i] > 0
            low[i] += slopes[i] * (least if rises else most)
            high[i] += slopes[i] * (most if rises else least)


def _line(kind: int, given: float, low: float, high: float) -> tuple[float, float, float]:
    """The slope, offset and error of a line. `given` is the curve, the match or the fill."""
    if kind == IMPUTE:
        return (0.0, given, 0.0) if np.isnan(low) else (1.0, 0.0, 0.0)
    if kind == ONE_HOT:
        if np.isnan(given):
            return 1.0, 0.0, 0.0
        if not low <= given <= high:
            return 0.0, 0.0, 0.0
        return (0.0, 1.0, 0.0) if low == high else (0.0, 0.5, 0.5)
    curve = int(given)
    if curve == IDENTITY or (curve == RELU and low >= 0):
        return 1.0, 0.0, 0.0
    if curve == RELU:
        slope = high / (high - low) if high > 0 else 0.0
        return slope, -slope * low / 2, -slope * low / 2
    if low == high:
        return 0.0, apply_curve(curve, low), 0.0
    if curve == LOG:  # where a model is undefined or overflows, it has no solutions to bound
        low, high = max(low, 1e-300), max(high, 1e-300)
    elif curve == EXP:
        low, high = min(low, 300.0), min(high, 300.0)
    least, most, slope = apply_curve(curve, low), apply_curve(curve, high), 0.0
    if most > least:
        slope = (most - least) / (high - low)
        least = envelopes.offset_for(curve, low, high, slope, -1.0)
        most = envelopes.offset_for(curve, low, high, slope, 1.0)
    return slope, (least + most) / 2, (most - least) / 2


def _trees(
    reals: Floats, wholes: Ints, scratch: EnclosureSpace, stage: int, inputs: int, outputs: int
) -> None:
    """Sum the range of each tree's reachable leaves, and pick a threshold for each input."""
    links, nodes, stride = wholes[1 + wholes[0] :], reals[outputs:], 1 + outputs
    y, urge, chosen = scratch.forms[stage + 1], scratch.urge[stage], scratch.node[stage]
    least, most, centre, tops = scratch.reach[0], scratch.reach[1], scratch.reach[2], 0
    for j in range(inputs):
        urge[j], centre[j], chosen[j] = 0.0, 0.0, -1
    for i in range(outputs):
        y[VALUE, i] = reals[i]
    for tree in range(wholes[0]):
        top = _descend(links, nodes, stride, scratch, stage, wholes[1 + tree])
        j = links[np.uint64(4 * top)]
        if j == LEAF:
            for i in range(outputs):
                y[VALUE, i] += nodes[np.uint64(stride * top + 1 + i)]
            continue
        _leaf_ranges(links, nodes, stride, scratch, stage, top)
        spread = 0.0
        for i in range(outputs):
            y[VALUE, i] += (most[i] + least[i]) / 2
            y[ERROR, i] += (most[i] - least[i]) / 2
            spread += most[i] - least[i]
        urge[j] += spread
        centre[j] += spread * nodes[stride * top]
        scratch.tops[tops] = top
        tops += 1
    for i in range(outputs):
        scratch.error[stage, i] = y[ERROR, i]
    for k in range(tops):
        top = scratch.tops[k]
        j = links[4 * top]
        middle = centre[j] / urge[j] if urge[j] > 0 else 0.0
        if chosen[j] < 0 or abs(nodes[stride * top] - middle) < abs(
            nodes[stride * chosen[j]] - middle
        ):
            chosen[j] = top


def _descend(
    links: Ints, nodes: Floats, stride: int, scratch: EnclosureSpace, stage: int, node: int
) -> int:
    """Follow the splits that the box decides, to a leaf or to one that it does not."""
    low, high = scratch.lower[stage], scratch.upper[stage]
    while links[np.uint64(4 * node)] != LEAF:
        j, threshold = np.uint64(links[np.uint64(4 * node)]), nodes[np.uint64(stride * node)]
        right = low[j] > threshold
        if right != (high[j] > threshold):
            break
        node = links[np.uint64(4 * node + 1 + right + 2 * np.isnan(low[j]))]
    return node


def _leaf_ranges(
    links: Ints, nodes: Floats, stride: int, scratch: EnclosureSpace, stage: int, top: int
) -> None:
    least, most, walk = scratch.reach[0], scratch.reach[1], scratch.walk
    for i in range(stride - 1):
        least[i], most[i] = np.inf, -np.inf
    walk[0], walk[1], waiting = links[4 * top + 1], links[4 * top + 2], 2
    while waiting:
        node = _descend(links, nodes, stride, scratch, stage, walk[np.uint64(waiting - 1)])
        if links[np.uint64(4 * node)] == LEAF:
            waiting -= 1
            for i in range(stride - 1):
                value = nodes[np.uint64(stride * node + 1 + i)]
                least[i], most[i] = min(least[i], value), max(most[i], value)
        else:
            walk[np.uint64(waiting - 1)] = links[np.uint64(4 * node + 1)]
            walk[np.uint64(waiting)] = links[np.uint64(4 * node + 2)]
            waiting += 1


def _argmax(
    labels: Floats,
    leads: Floats,
    scratch: EnclosureSpace,
    stage: int,
    count: int,
    lower: Floats,
    upper: Floats,
    lanes: int,
) -> bool:
    """The range of the labels that can win clearly. A box that holds a near tie stays to blame."""
    x, y, urge = scratch.forms[stage], scratch.forms[stage + 1], scratch.urge[stage]
    least, most = np.inf, -np.inf
    for k in range(count):
        urge[k] = 0.0
    for k in range(count):
        wins = True
        for rival in range(count):
            lead, doubt = x[VALUE, k] - x[VALUE, rival], x[ERROR, k] + x[ERROR, rival]
            size = abs(x[VALUE, k]) + abs(x[VALUE, rival])
            for j in range(lanes - SLOPES):
                slope = x[SLOPES + j, k] - x[SLOPES + j, rival]
                lead += slope * (lower[j] + upper[j]) / 2
                doubt += abs(slope) * (upper[j] - lower[j]) / 2
            if rival != k:
                needed = leads[int(rival < k)] * (size + 1e-3)
                wins = wins and lead + doubt >= needed
                urge[k] += 1.0 * (abs(lead - needed) < doubt)
        if wins:
            least, most = min(least, labels[k]), max(most, labels[k])
    y[VALUE, 0], y[ERROR, 0] = (least + most) / 2, (most - least) / 2
    scratch.error[stage, 0] = y[ERROR, 0]
    return least <= most


def _backward(
    program: Program,
    members: Members,
    scratch: EnclosureSpace,
    first: int,
    stages: int,
    mix: Floats,
    lower: Floats,
    upper: Floats,
) -> float:
    """The error of a mix of the outputs. Behind trees or a label, pulls carry only blame."""
    now, total, counts, bottom = 0, 0.0, True, 0
    while bottom < stages and program.steps[first + bottom, 0] == AFFINE:
        bottom += 1
    for i in range(len(mix)):
        scratch.pull[0, i] = mix[i]
    for stage in range(stages - 1, bottom - 1, -1):
        step = first + stage
        kind, inputs, outputs = (
            program.steps[step, 0],
            program.steps[step, 1],
            program.steps[step, 2],
        )
        pull, before, error = scratch.pull[now], scratch.pull[1 - now], scratch.error[stage]
        now = 1 - now
        if kind == AFFINE:
            for j in range(inputs):
                before[j] = dot(
                    program.reals[program.steps[step, 3] + j * outputs :], pull, outputs
                )
            continue
        for j in range(inputs):
            before[j] = 0.0
        cost = 0.0
        for i in range(outputs):
            cost += abs(pull[i]) * error[i]
        total += cost * counts
        if kind in (TREES, ARGMAX):
            edges = members.edges[members.edge_start[step] :]
            _blame_inputs(scratch, stage, kind, inputs, cost, edges, before, lower, upper)
            counts = False
            continue
        for i in range(outputs):
            k = program.wholes[program.steps[step, 4] + i] if kind == ONE_HOT else i
            before[k] += scratch.slope[stage, i] * pull[i]
            if error[i] > 0:
                _blame(scratch, stage, k, abs(pull[i]) * error[i], lower, upper)
    return total


def _blame(
    scratch: EnclosureSpace, stage: int, k: int, cost: float, lower: Floats, upper: Floats
) -> int:
    """Share a cost among the variables that move a stage's input k. The only one, or else -1."""
    x, only, count = scratch.forms[stage], -1, 0
    share = cost / (scratch.upper[stage, k] - scratch.lower[stage, k] + 1e-300)
    for j in range(len(lower)):
        if x[SLOPES + j, k] != 0:
            scratch.blame[0, j] += share * abs(x[SLOPES + j, k]) * (upper[j] - lower[j])
            only, count = j, count + 1
    return only if count == 1 and x[ERROR, k] == 0 else -1


def _blame_inputs(
    scratch: EnclosureSpace,
    stage: int,
    kind: int,
    inputs: int,
    cost: float,
    edges: Floats,
    pull: Floats,
    lower: Floats,
    upper: Floats,
) -> None:
    x, urge, blame, total = scratch.forms[stage], scratch.urge[stage], scratch.blame, 1e-300
    for k in range(inputs):
        total += urge[k]
    for k in range(inputs):
        share = (cost + 1e-200) * urge[k] / total
        if share == 0:
            continue
        pull[k] = 2 * share / (scratch.upper[stage, k] - scratch.lower[stage, k] + 1e-300)
        j = _blame(scratch, stage, k, share, lower, upper)
        if kind == TREES and j >= 0 and share > blame[1, j]:
            node, slope, constant = scratch.node[stage, k], x[SLOPES + j, k], x[VALUE, k]
            hair = HAIR * (abs(constant) + abs(edges[node, 0]))
            left = (edges[node, 0] - hair - constant) / slope
            right = (edges[node, 1] + hair - constant) / slope
            blame[1, j], blame[2, j], blame[3, j] = share, min(left, right), max(left, right)


def _choose_split(blame: Floats, lower: Floats, upper: Floats, integer: Bools, out: Floats) -> None:
    """The variable with the most blame, or else the widest."""
    chosen, most = UNSPLIT, 0.0
    for j in range(len(lower)):
        width = upper[j] - lower[j]
        splittable = blame[1, j] > 0 or width > 1e-12 * max(abs(lower[j]), abs(upper[j]), 1e-3)
        if splittable and blame[0, j] + 1e-280 * width > most:
            chosen, most = j, blame[0, j] + 1e-280 * width
    out[SPLIT] = chosen
    if chosen == UNSPLIT:
        return
    below = above = (lower[chosen] + upper[chosen]) / 2
    if blame[1, chosen] > blame[0, chosen] / 100:
        below, above = blame[2, chosen], blame[3, chosen]
    if integer[chosen]:
        below = min(max(np.floor((below + above) / 2), lower[chosen]), upper[chosen] - 1)
        above = below + 1
    out[BELOW], out[ABOVE] = max(below, lower[chosen]), min(above, upper[chosen])


HELPERS = (
    enclose,
    dot,
    _load_inputs,
    _forward,
    _affine,
    _ranges,
    _line,
    _trees,
    _descend,
    _leaf_ranges,
    _argmax,
    _backward,
    _blame,
    _blame_inputs,
    _choose_split,
    compiled.apply_curve,
    *envelopes.LINE_HELPERS,
)
OPTIONS = {"error_model": "numpy", "_nrt": False, "fastmath": {"reassoc", "contract", "nsz"}}
vars(enclose)["numba_options"] = OPTIONS | {"no_cpython_wrapper": True}  # too large to inline
