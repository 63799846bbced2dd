"""The point nearest to a ball's centre at which a clause holds, by a search over the radius.

A ball gives far tighter bounds than a distance in the objective would.
"""

from dataclasses import replace

import numpy as np

from eml.search.query import Question, Result
from eml.search.wide.search import search_wide

PROBE_SHARE = 0.25  # of the time left
HIGH = 0.75  # of the way between the known radii, since a point is quicker to find than a proof
FINEST = 1e-7  # relative gap


def search_nearest(question: Question) -> Result | None:
    """The value is minus the distance. The ball's own radius is not used."""
    assert question.ball is not None
    ball, query, box = question.ball, question.query, question.query.box
    query, budget = replace(query, relative_gap=max(query.relative_gap, FINEST)), query.budget
    radius = float(ball.rates @ np.maximum(ball.centre - box.lower, box.upper - ball.centre))
    best, undecided = Result(None, -np.inf, 0.0, "unknown"), list[float]()
    while budget.left and not query.is_settled_by(best):
        part = budget if best.x is None else budget.share(PROBE_SHARE)
        probe = replace(query, within=part, target=None)
        found = search_wide(replace(question, query=probe, ball=ball._replace(radius=radius)))
        if found is None or (best.x is None and found.x is None):
            return found
        distance = np.inf if found.x is None else float(ball.rates @ np.abs(found.x - ball.centre))
        if found.status == "infeasible":
            best = replace(best, bound=-radius)
        elif distance < -best.value:
            best = replace(best, x=found.x, value=-distance)
        elif part.left:
            break  # rounding keeps this radius undecided
        else:
            undecided.append(radius)
        best = replace(best, nodes=best.nodes + found.nodes)
        radius = _next_radius(-best.bound, -best.value, undecided)
    return query.judged(best)


def _next_radius(empty: float, reached: float, undecided: list[float]) -> float:
    """Past a radius that ran out of time, work on the wider of the gaps on its two sides."""
    if not (between := [radius for radius in undecided if empty < radius < reached]):
        return empty + HIGH * (reached - empty) if empty else reached / 2
    low, high = min(between), max(between)
    return (empty + low) / 2 if low - empty > 4 * (reached - high) else (high + reached) / 2
