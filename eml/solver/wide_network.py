"""One wide network as the whole objective, with rows on its inputs and perhaps an L1 ball.

A MILP states a ball with a variable for each change: d >= x - c, d >= c - x, and a limit on a sum
of the d. Read back as a ball, it gets bounds that are far tighter than those of the rows.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import sparse

from eml.anytime import Budget
from eml.predictors import Box
from eml.predictors.arrays import Floats, Ints
from eml.search.query import Ball, Query, Question
from eml.search.wide import is_wide, search_wide
from eml.search.wide.problem import chain_of
from eml.solver.joint import JointProgram, plain_query

ALIKE = 1e-12  # numbers that differ by no more were the same before scaling


class Changes(NamedTuple):
    """The least values of the other variables: least + slope * |x[source] - centre|."""

    source: Ints
    centre: Floats
    slope: Floats
    least: Floats

    def at(self, x: Floats) -> Floats:
        return self.least + self.slope * np.abs(x[self.source] - self.centre)


def wide_search(joint: JointProgram) -> Callable[[Budget], None] | None:
    """None for a program of another shape, or a network that suits another search."""
    part, n = joint.part, joint.n_inputs
    if len(joint.scores) != 1 or joint.link.stages or part.integer[n:].any():
        return None
    is_objective = np.array_equal(part.gains, np.arange(part.n_variables) == n) and not part.offset
    if not is_objective or np.isfinite(part.bounds.at(n)).any() or part.matrix[:, [n]].nnz:
        return None
    has_others = part.magnitudes[:, n + 1 :].sum(axis=1) > 0
    (score,), query = joint.scores, plain_query(joint, Budget(), np.flatnonzero(~has_others))
    question, changes = Question.plain((score.front, *score.core, score.head), query), None
    if len(joint.others):
        if (found := _as_ball(joint, np.flatnonzero(has_others), query)) is None:
            return None
        changes, ball, query = found
        question = replace(question, query=query, ball=ball)
    if not is_wide(question) or chain_of(question.stages, query) is None:
        return None

    def run(budget: Budget) -> None:
        timed = replace(query, deadline=budget.deadline, threads=budget.threads, within=budget)
        if (result := search_wide(replace(question, query=timed))) is None:
            return
        if (x := result.x) is not None:
            z = x if changes is None else np.r_[x, 0.0, changes.at(x)]
            joint.best.attempt(joint.point(z), Budget())
        joint.tighten(result.bound)

    return run


def _as_ball(joint: JointProgram, rows: Ints, query: Query) -> tuple[Changes, Ball, Query] | None:
    """What those rows say, and the query in the box that the other variables' bounds leave."""
    part, n, box = joint.part, joint.n_inputs, query.box
    limits = np.r_[part.row_upper[rows], -part.row_lower[rows]]
    matrix = sparse.vstack([part.matrix[rows], -part.matrix[rows]], "csr")[limits < np.inf]
    inputs, others, limits = matrix[:, :n], matrix[:, n + 1 :], limits[limits < np.inf]
    is_line = (np.diff(inputs.indptr) == 1) & (np.diff(others.indptr) == 1)
    lines, total = others[is_line], others[~is_line].toarray() if (~is_line).sum() == 1 else None
    if total is None or inputs[~is_line].nnz or (total < 0).any() or (lines.data >= 0).any():
        return None
    # A line is d >= slope * x + height. Each d has at most one that rises and one that falls.
    read, slope = inputs[is_line].indices, inputs[is_line].data / -lines.data
    place, count = ((slope < 0).astype(int), lines.indices), others.shape[1]
    slopes, heights, source = np.zeros((2, count)), np.zeros((2, count)), np.zeros(count, np.int64)
    slopes[place], heights[place], source[lines.indices] = slope, limits[is_line] / lines.data, read
    (rises, falls), steepest = slopes != 0, np.abs(slopes).max(axis=0)
    if (
        np.count_nonzero(slopes) != len(slope)
        or (source[lines.indices] != read).any()
        or len(np.unique(read)) != np.count_nonzero(steepest)
        or (np.abs(slopes.sum(axis=0)) > ALIKE * steepest)[rises & falls].any()
    ):
        return None
    low, high, floor, cap = box.lower[source], box.upper[source], *np.array(part.bounds)[:, n + 1 :]
    unit = np.where(steepest > 0, steepest, 1.0)
    centre = np.select([rises & falls, rises], [(heights[1] - heights[0]) / (2 * unit), low], high)
    least = np.where(slopes != 0, slopes * centre + heights, -np.inf).max(axis=0)
    least = np.where(steepest > 0, least, floor)
    changes, rounding = Changes(source, centre, steepest, least), ALIKE * (unit + np.abs(least))
    nearest = least + steepest * np.abs(np.clip(centre, low, high) - centre)
    if not (np.isfinite(least) & (floor <= nearest + rounding) & (cap > nearest)).all():
        return None
    lower, upper, centres, rates = box.lower.copy(), box.upper.copy(), np.zeros(n), np.zeros(n)
    used, reach = steepest > 0, (cap - least) / unit
    lower[source[used]] = np.maximum(low, centre - reach)[used]
    upper[source[used]] = np.minimum(high, centre + reach)[used]
    centres[source[used]], rates[source[used]] = centre[used], (total[0] * steepest)[used]
    ball = Ball(centres, rates, float(limits[~is_line][0] - total[0] @ least))
    return changes, ball, replace(query, box=Box(lower, upper, box.integer))
