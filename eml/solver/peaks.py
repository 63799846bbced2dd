"""Bound the networks in an objective row by row, with a search that needs no compiled code."""

import numpy as np

from eml.anytime import Budget
from eml.bounds.interval import Interval
from eml.predictors import Affine, Box
from eml.predictors.arrays import Ints
from eml.search.query import Query, Question
from eml.search.wide import search_wide
from eml.solver.program import ModelProgram, ModelRows

GAP = 1e-2  # the rows' shared limits are left out, which loses more than this
MOST_BOXES = 10  # for one output; more rows share one box around them all


def within_peaks(program: ModelProgram, bounds: Interval, budget: Budget) -> Interval:
    """`bounds`, with each output's better end no further out than its row's box lets it be."""
    ends = {1.0: bounds.upper.copy(), -1.0: -bounds.lower}
    aims = [
        (rows, output, sign, rows.outputs[chosen, output], box)
        for rows in program.models
        for output, gains in enumerate(program.gains[rows.outputs].T)
        for sign in ends
        for chosen, box in _boxes(rows, np.flatnonzero(sign * gains > 0), bounds)
    ]
    for done, (rows, output, sign, variables, box) in enumerate(aims):
        if budget.left:
            peak = _peak(rows, output, sign, box, budget.share(1 / (len(aims) - done)))
            ends[sign][variables] = np.fmin(ends[sign][variables], peak)
    return Interval(-ends[-1.0], ends[1.0])


def _boxes(rows: ModelRows, chosen: Ints, bounds: Interval) -> list[tuple[Ints, Box]]:
    """The chosen rows in groups, each with a box that holds its inputs."""
    if not len(chosen):
        return []
    lower, upper = rows.at(chosen).input_box(bounds)
    group = np.unique(np.hstack([lower, upper]), axis=0, return_inverse=True)[1].ravel()
    group = group * (group.max() < MOST_BOXES)
    return [
        (chosen[own], Box(lower[own].min(0), upper[own].max(0), np.zeros(lower.shape[1], bool)))
        for own in group == np.arange(group.max() + 1)[:, None]
    ]


def _peak(rows: ModelRows, output: int, sign: float, box: Box, budget: Budget) -> float:
    """No less than the largest `sign` times the output; infinite if the search does not take it."""
    aim = Affine(sign * np.eye(1, rows.outputs.shape[1], output), np.zeros(1))
    query = Query(
        box=box,
        rows=np.zeros((0, len(box.lower))),
        row_lower=np.zeros(0),
        row_upper=np.zeros(0),
        allowed={},
        relative_gap=GAP,
        within=budget,
    )
    found = search_wide(Question.plain((*rows.stages, aim), query), may_be_smooth=True)
    return np.inf if found is None else found.bound
