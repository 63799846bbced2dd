"""A short local climb that needs only predictions, to improve a point or to refute a bound."""

from collections.abc import Sequence

import numpy as np

from eml.predictors import Stage, evaluate
from eml.predictors.arrays import Floats
from eml.search.linear import into_box
from eml.search.query import Query

_ROUNDS, _MOVES = 8, 128
_SHORTEST_STEP = 1e-9  # of an input's range; enough to cross a split that a point lies on


def climb(stages: Sequence[Stage], query: Query, x: Floats | None) -> tuple[Floats | None, float]:
    """Move a few inputs at a time, by steps of all lengths, and keep the best feasible move."""
    if x is None:
        return None, -np.inf
    box, rng = query.box, np.random.default_rng(0)
    value, shape = float(evaluate(stages, x[None])[0, 0]), (_MOVES, len(x))
    # A move may miss the rows by no more than the point itself does.
    sums = query.rows @ x
    least, most = np.minimum(query.row_lower, sums), np.maximum(query.row_upper, sums)
    for _ in range(_ROUNDS):
        if not query.budget.left:
            break
        lengths = 2 * _SHORTEST_STEP ** (rng.random((_MOVES, 1)) ** 3)
        moved = rng.random(shape) < 1.5 / len(x)
        steps = (
            moved
            * lengths
            * rng.uniform(-1, 1, shape)
            * np.nan_to_num(box.upper - box.lower, posinf=1.0)
        )
        points = into_box(x + steps, box)
        for j, allowed in query.allowed.items():
            points[:, j] = np.where(moved[:, j], rng.choice(allowed, _MOVES), x[j])
        sums = points @ query.rows.T
        points = points[((sums >= least) & (sums <= most)).all(axis=1)]
        values = evaluate(stages, points)[:, 0] if len(points) else np.zeros(0)
        if (values > value).any():
            x, value = points[np.nanargmax(values)], float(np.nanmax(values))
    return x, value
