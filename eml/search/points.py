"""Answers from evaluating points: all of a small discrete domain, or a sample of any."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from eml.anytime import Budget
from eml.bounds.interval import Interval, image
from eml.predictors import Affine, Stage, Trees, evaluate, unfolded
from eml.predictors.arrays import Bools, Floats
from eml.search.linear import maximise_linear
from eml.search.query import Query, Result

WORK_AT_ONCE = 3e6  # multiplications between looks at the clock
SAMPLES = 256
LAST_TRY = 0.02  # seconds for any feasible point, even past the deadline


def enumerate_points(stages: Sequence[Stage], query: Query, most_work: float) -> Result | None:
    """Try every point, if there are so few that this takes at most that many multiplications."""
    box, allowed = query.box, query.allowed
    sizes = np.where(box.integer, box.upper - box.lower + 1, np.inf)
    sizes[box.lower == box.upper] = 1
    sizes[list(allowed)] = [len(values) for values in allowed.values()]
    work = _work_a_point(stages)
    if not (count := math.prod(sizes.tolist())) * work <= max(most_work, work):
        return None
    best = Result(None, -np.inf, -np.inf, "infeasible")
    step = int(WORK_AT_ONCE // work) + 1
    for first in range(0, int(count), step):
        if first and (not query.budget.left or query.is_reached_by(best.value)):
            return query.judged(replace(best, bound=interval_bound(stages, query)))
        numbers = np.arange(first, min(first + step, int(count)))
        points = np.tile(box.lower, (len(numbers), 1))
        for j in {*np.flatnonzero(sizes > 1).tolist(), *allowed}:
            numbers, digit = np.divmod(numbers, int(sizes[j]))
            points[:, j] = allowed[j][digit] if j in allowed else box.lower[j] + digit
        x, value = _best_of(stages, points[_are_feasible(points, query)])
        if x is not None and (best.x is None or value > best.value):
            best = Result(x, value, value, "optimal")
    return best


def with_a_point(result: Result, stages: Sequence[Stage], query: Query) -> Result:
    """The result, with the best of a quick sample if it stopped before it had any point."""
    if result.status != "unknown" or result.x is not None:
        return result
    x, value = sample_best(stages, query)
    return query.judged(replace(result, x=x, value=value))


def sample_best(stages: Sequence[Stage], query: Query) -> tuple[Floats | None, float]:
    """The best feasible point of a seeded sample, or else any feasible point."""
    rng = np.random.default_rng(0)
    count = int(np.clip(WORK_AT_ONCE // _work_a_point(stages), 1, SAMPLES))
    points = query.box.sample(count, rng)
    for j, values in query.allowed.items():
        points[:, j] = rng.choice(values, count)
    points = points[_are_feasible(points, query)]
    if not len(points):
        brief = replace(query, deadline=np.inf, within=Budget.of(max(query.budget.left, LAST_TRY)))
        x = maximise_linear(np.zeros(points.shape[1]), brief).x
        points = points if x is None else x[None]
    return _best_of(stages, points)


def interval_bound(stages: Sequence[Stage], query: Query) -> float:
    bounds = Interval(query.box.lower[None], query.box.upper[None])
    for stage in unfolded(stages):
        bounds = image(stage, bounds)
    return float(np.nan_to_num(bounds.upper[0, 0], nan=np.inf, posinf=np.inf))


def _best_of(stages: Sequence[Stage], points: Floats) -> tuple[Floats | None, float]:
    if not len(points):
        return None, -np.inf
    values = evaluate(stages, points)[:, 0]
    values = np.where(np.isnan(values), -np.inf, values)
    return points[values.argmax()], float(values.max())


def _are_feasible(points: Floats, query: Query) -> Bools:
    sums, rounding = points @ query.rows.T, 1e-12 * np.abs(points) @ np.abs(query.rows.T)
    meets_rows = (sums >= query.row_lower - rounding) & (sums <= query.row_upper + rounding)
    inside = (points >= query.box.lower) & (points <= query.box.upper)
    return np.logical_and.reduce(np.hstack([meets_rows, inside]), axis=1)


def _work_a_point(stages: Sequence[Stage]) -> float:
    """Roughly, in multiplications. A step down a tree costs NumPy as much as a hundred."""
    work = 100.0
    for stage in unfolded(stages):
        work += 10 * stage.n_inputs
        if isinstance(stage, Affine):
            work += stage.n_weights
        elif isinstance(stage, Trees) and len(stage.roots):
            work += 100 * len(stage.roots) * math.log2(1 + len(stage.feature) / len(stage.roots))
    return work
