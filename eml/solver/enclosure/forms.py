"""Linear forms with an error, and the records that every rule works on."""

from typing import NamedTuple

from eml.predictors.arrays import Bools, Floats, Ints

VALUE, ERROR, SLOPES = range(3)  # a form is a constant, an error, then a slope for each variable
SPLIT, BELOW, ABOVE, FORMS = range(4)  # an enclosure: how to split its box, then the forms
UNSPLIT, EMPTY = -1, -2  # in place of the variable to split
HAIR = 2e-15  # of a tested value's size: a few rounding steps
ROUNDING = 5e-16  # of the sizes of a sum's terms, added up
HUGE = 1e100  # a product past this counts as an overflow, where a model has no solutions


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
    has_intervals: Bools  # of each model: whether plain intervals go along with its forms
    edge_start: Ints  # of each step of the program
    edges: Floats


class EnclosureSpace(NamedTuple):
    """One thread's space. The first axis of the larger arrays is a model's stage."""

    forms: Floats  # (stages + 1, lanes, values)
    lower: Floats  # (stages, values): of each stage's inputs
    upper: Floats
    slope: Floats  # of the line that stands for each output of a stage,
    error: Floats  # and its error
    jacobian: Floats  # (stages, outputs × inputs), where an output has a slope in each input
    urge: Floats  # how much of a stage's error is due to each input; by output, for a kernel sum
    node: Ints  # the tree node at which to split that input
    pull: Floats  # (2, values): a feature's rate in each value
    reach: Floats  # (3, values): the last stage's intervals, and room for trees
    tops: Ints  # each tree's first undecided node
    walk: Ints
    blame: Floats  # (4, variables): in all, then the largest share of a threshold, and its edges
    by_point: Floats  # (rows, a kernel sum's points)
    by_input: Floats  # (rows, its inputs)
    rounding: Floats  # of each of its outputs; the last place is for its variance


def dot(left: Floats, right: Floats, count: int) -> float:
    total = 0.0
    for i in range(count):
        total += left[i] * right[i]
    return total


def find_ranges(
    scratch: EnclosureSpace, stage: int, count: int, lower: Floats, upper: Floats, lanes: int
) -> None:
    """The ranges of a stage's inputs, by their forms."""
    x, low, high = scratch.forms[stage], scratch.lower[stage], scratch.upper[stage]
    for i in range(count):
        low[i], high[i] = x[VALUE, i] - x[ERROR, i], x[VALUE, i] + x[ERROR, i]
    for j in range(lanes - SLOPES):
        slopes, least, most = x[SLOPES + j], lower[j], upper[j]
        for i in range(count):
            rises = slopes[i] > 0
            low[i] += slopes[i] * (least if rises else most)
            high[i] += slopes[i] * (most if rises else least)


def narrow_ranges(scratch: EnclosureSpace, stage: int, count: int) -> None:
    """Cut those ranges to the intervals that the stage before has left in `reach`."""
    low, high = scratch.lower[stage], scratch.upper[stage]
    least, most = scratch.reach[0], scratch.reach[1]
    for i in range(count):
        if scratch.forms[stage, ERROR, i] > 0:
            if least[i] > low[i]:
                low[i] = min(least[i], high[i])
            if most[i] < high[i]:
                high[i] = max(most[i], low[i])


def add_input(y: Floats, i: int, x: Floats, k: int, slope: float, lanes: int) -> None:
    """Add a multiple of form k of x to form i of y."""
    if slope != 0:
        y[VALUE, i] += slope * x[VALUE, k]
        y[ERROR, i] += abs(slope) * x[ERROR, k]
        for lane in range(SLOPES, lanes):
            y[lane, i] += slope * x[lane, k]


def keep_interval(
    scratch: EnclosureSpace, stage: int, i: int, least: float, most: float, lanes: int
) -> bool:
    """Note an output's interval. If that is closer than its form, it takes the form's place."""
    y, radius = scratch.forms[stage + 1], (most - least) / 2
    scratch.reach[0, i], scratch.reach[1, i] = least, most
    if not y[ERROR, i] > 1.001 * radius:
        return False
    y[VALUE, i] = (least + most) / 2
    y[ERROR, i] = scratch.error[stage, i] = radius
    scratch.slope[stage, i] = 0.0
    for lane in range(SLOPES, lanes):
        y[lane, i] = 0.0
    return True


HELPERS = dot, find_ranges, narrow_ranges, add_input, keep_interval
