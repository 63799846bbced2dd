"""One class's probability, where a softmax turns an ensemble's scores s into several.

Both directions rest on searches over mixes of the scores, which are plain ensembles.

*Most.* For any distribution q over the classes, log p_k ≤ s_k − q·s + q·log q, with equality at
q = softmax(s). A few searches tune q, and a last one visits every cell where the right side still
promises more than the best probability so far.

*Least.* −log p_k is convex in the rivals' leads s_j − s_k, so over a polytope that holds every
possible set of leads it peaks at a corner. A search along the gradient there either cuts the
corner off, or finds a point that is as good.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from eml.predictors import Activation, Affine, Curve, Softmax, Stage, evaluate
from eml.predictors.arrays import Floats
from eml.search.links import OutputLink, scaling, search_score
from eml.search.points import interval_bound
from eml.search.query import Query, Result

TUNING_ROUNDS = 4
MOST_RIVALS = 10  # the polytope starts as a box, with 2^rivals corners
# Maximises some stages, given a mix of the scores that is never below them, and perhaps a start.
SearchMix = Callable[[Sequence[Stage], Affine, Query, Floats | None], Result]


def search_probability(
    scores: Sequence[Stage], head: Affine, query: Query, search_mix: SearchMix
) -> Result | None:
    """None unless `head` weighs all classes alike but one."""
    weights = head.weights[0]
    common = float(np.median(weights))
    if np.count_nonzero(weights != common) != 1:
        return None
    chosen = 1.0 * (weights != common)
    gain = float(chosen @ weights - common)
    if gain < 0 and len(weights) - 1 > MOST_RIVALS:
        return None
    sign, problem = scaling(np.sign(gain)), _Problem(scores, chosen, search_mix)
    logarithm = Affine(chosen[None], np.zeros(1)), Activation.of(Curve.LOG, 1)
    return search_score(
        (*scores, Softmax(len(weights)), *logarithm, sign),
        OutputLink((sign, Activation.of(Curve.EXP, 1), scaling(gain, head.bias[0] + common))),
        query,
        problem.most if gain > 0 else problem.least,
    )


@dataclass(frozen=True)
class _Problem:
    scores: Sequence[Stage]
    chosen: Floats  # 1 at class k
    search_mix: SearchMix

    def most(self, stages: Sequence[Stage], query: Query) -> Result:
        best = Result(None, -np.inf, 0.0, "unknown")
        seen: list[Floats] = []
        for _ in range(TUNING_ROUNDS):
            found = self._along(self._above(seen or [query.box.lower]), stages, query, 1 / 4)
            best = best.combined(found)
            if found.status == "infeasible" or query.is_settled_by(best):
                return query.judged(best)
            seen += [] if found.x is None else [found.x]
        above = self._above(seen or [query.box.lower])
        return best.combined(self.search_mix(stages, above, query, best.x))

    def least(self, stages: Sequence[Stage], query: Query) -> Result:
        from scipy.spatial import HalfspaceIntersection

        axes = np.eye(len(self.chosen) - 1)
        leads = np.eye(len(self.chosen))[self.chosen == 0] - self.chosen
        lowest = np.array([-interval_bound((*self.scores, _mix(-row)), query) for row in leads])
        highest = [interval_bound((*self.scores, _mix(row)), query) for row in leads]
        faces = [
            *np.column_stack([-axes, lowest - 2]),
            *np.column_stack([axes, np.negative(highest)]),
        ]
        best = Result(None, -np.inf, np.inf, "unknown")
        exact = replace(query, absolute_gap=query.absolute_gap / 4)
        while True:
            corners = HalfspaceIntersection(np.array(faces), lowest - 1).intersections
            heights = np.logaddexp(0, np.logaddexp.reduce(corners, axis=1))
            best = replace(best, bound=float(heights.max()) * (1 + 1e-12))
            if query.is_settled_by(best) or not query.budget.left:
                return query.judged(best)
            corner = corners[heights.argmax()]
            slope = Softmax(len(axes))(corner[None])[0]
            found = self._along(_mix(slope @ leads), stages, exact, 1 / 2)
            if found.status == "infeasible":
                return found
            best = best.combined(replace(found, bound=np.inf))
            if found.bound >= slope @ corner - 1e-11:  # nothing more can be cut off
                return query.judged(best)
            faces.append(np.append(slope, -found.bound))

    def _along(self, mix: Affine, stages: Sequence[Stage], query: Query, share: float) -> Result:
        """Maximise a mix in a share of the time left. The value is the stages' at that point."""
        brief = replace(query, target=None, deadline=query.budget.share(share).deadline)
        found = self.search_mix((*self.scores, mix), mix, brief, None)
        if found.x is None:
            return found
        return replace(found, value=float(evaluate(stages, found.x[None])[0, 0]))

    def _above(self, points: list[Floats]) -> Affine:
        """The bound on log p_k that is lowest at these points: q from their best blend."""
        seen = evaluate(self.scores, np.array(points))
        blend, steps = seen[-1], np.linspace(0, 1, 65)[:, None, None] ** 2
        for _ in range(len(seen) ** 2):
            blends = (blend + steps * (seen - blend)).reshape(-1, len(blend))
            blend = blends[(blends @ self.chosen - np.logaddexp.reduce(blends, axis=1)).argmax()]
        q = Softmax(len(blend))(blend[None])[0]
        return _mix(self.chosen - q, q @ np.log(np.maximum(q, 1e-300)) + 1e-14)


def _mix(weights: Floats, bias: float = 0.0) -> Affine:
    return Affine(weights[None], np.array([bias]))
