"""Blame each error on the variables behind it, and choose where to split."""

import numpy as np

from eml.predictors.arrays import Bools, Floats
from eml.solver.enclosure.forms import (
    ABOVE,
    BELOW,
    ERROR,
    HAIR,
    SLOPES,
    SPLIT,
    UNSPLIT,
    VALUE,
    EnclosureSpace,
)

_EVEN_SHARE = 0.02  # of an error


def blame_input(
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


def blame_jumps(
    scratch: EnclosureSpace,
    stage: int,
    has_thresholds: bool,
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
        j = blame_input(scratch, stage, k, share, lower, upper)
        if has_thresholds and j >= 0 and share > blame[1, j]:
            node, slope, constant = scratch.node[stage, k], x[SLOPES + j, k], x[VALUE, k]
            hair = HAIR * (abs(constant) + abs(edges[node, 0]))
            left = (edges[node, 0] - hair - constant) / slope
            right = (edges[node, 1] + hair - constant) / slope
            blame[1, j], blame[2, j], blame[3, j] = share, min(left, right), max(left, right)


def choose_split(blame: Floats, lower: Floats, upper: Floats, integer: Bools, out: Floats) -> None:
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


def blame_widths(blame: Floats, error: float, lower: Floats, upper: Floats) -> None:
    """An interval that has replaced a form hides its causes, so every variable takes a little."""
    total = 1e-300
    for j in range(len(lower)):
        total += upper[j] - lower[j]
    for j in range(len(lower)):
        blame[0, j] += _EVEN_SHARE * error * (upper[j] - lower[j]) / total


HELPERS = blame_input, blame_jumps, blame_widths, choose_split
