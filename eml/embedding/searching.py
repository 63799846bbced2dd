"""Hand one model to the searches as it is, and judge their point by the model's own prediction."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from eml.embedding.goals import Distance
from eml.embedding.region import InputRegion
from eml.encoders.softmax import as_layers
from eml.predictors import Affine, Output, Softmax, Stage, evaluate, fuse, unfolded
from eml.predictors.arrays import Floats
from eml.search import search
from eml.search.query import Ball, Clause, Query, Question, Result


class Predicted(NamedTuple):
    """A result whose value is from the source model, with all its outputs."""

    result: Result
    outputs: Floats


class OneModel:
    """Maximises `gains` on the outputs. With none, any point will do, or the nearest is sought."""

    def __init__(
        self, region: InputRegion, query: Query, output: Output, gains: Floats | None
    ) -> None:
        self.region, self.query, self.output, self.gains = region, query, output, gains
        self.stages = region.predictor.whole_stages_for(output)

    def best(self) -> Predicted:
        objective = as_layers(self._objective())
        query = replace(self.query, absolute_gap=_negligible(objective, self.query))
        result = search(objective, query, _fallback)
        assert result is not None  # the fallback answers or raises
        return self._predicted(result, query)

    def best_under(self, clauses: Sequence[Clause], distance: Distance | None) -> Predicted | None:
        """The same where one of the clauses holds. None if `eml.solve` must take it."""
        from eml.search.conditions import search_conditions

        if any(isinstance(stage, Softmax) for stage in self.stages):
            return None
        query, ball = self.query, None
        if distance is not None:
            extra = 0, len(query.box.lower) - len(distance.rates)
            radius = np.inf if distance.radius is None else distance.radius
            ball = Ball(np.pad(distance.origin, extra), np.pad(distance.rates, extra), radius)
        if self.gains is not None:
            query = replace(query, absolute_gap=_negligible(self._objective(), query))
        question = Question(
            stages=self.stages, query=query, weights=self.gains, clauses=clauses, ball=ball
        )
        if (result := search_conditions(question, _fallback)) is None:
            return None
        if result.status == "unknown" and query.target is None and query.budget.left:
            return None  # the conditions leave less room than the search's rounding
        found = self._predicted(result, query)
        if result.x is None or _holds(clauses, found.outputs):
            return found
        # The source rounds otherwise than eml, so look again, further inside the conditions.
        errors = np.abs(found.outputs - evaluate(self.stages, result.x[None])[0])
        errors += self.region.predictor.precision * np.abs(found.outputs)
        inside = [Clause(rows, least + 4 * np.abs(rows) @ errors) for rows, least in clauses]
        again = search_conditions(replace(question, clauses=inside), _fallback)
        if again is not None and again.x is not None:
            found = self._predicted(query.judged(replace(again, bound=result.bound)), query)
            if _holds(clauses, found.outputs):
                return found
        unknown = replace(result, x=None, value=-np.inf, status="unknown")
        return None if query.budget.left else self._predicted(unknown, query)

    def _objective(self) -> tuple[Stage, ...]:
        assert self.gains is not None
        return *self.stages, Affine(self.gains[None], np.zeros(1))

    def _predicted(self, result: Result, query: Query) -> Predicted:
        """Withdraws "optimal" if the source's arithmetic lands on a clearly worse value."""
        if result.x is None:
            return Predicted(result, np.zeros(0))
        predictor, row = self.region.predictor, self.region.point(result.x)[1]
        original, gains = predictor.original, self.gains
        own = np.ravel(
            original(row, self.output) if original else evaluate(self.stages, result.x[None])
        )
        value = result.value if gains is None else float(own[gains != 0] @ gains[gains != 0])
        rounding = 1000 * predictor.precision * max(abs(value), 1.0)
        is_close = result.value - value <= query.tolerance(value) + rounding
        result = replace(result, value=value, bound=max(result.bound, value))
        return Predicted(result if is_close else replace(result, status="feasible"), own)


def _holds(clauses: Sequence[Clause], outputs: Floats) -> bool:
    return any(clause.margin(outputs) >= 0 for clause in clauses)


def _fallback(stages: Sequence[Stage], query: Query) -> Result:
    from eml.embedding.fallback import search_milp
    from eml.solver.one_model import search_by_boxes

    return search_by_boxes(stages, query) or search_milp(fuse(unfolded(stages)), query)


def _negligible(stages: Sequence[Stage], query: Query) -> float:
    """The absolute gap that ends a search whose optimum is zero, in the model's own units."""
    points = query.box.sample(4, np.random.default_rng(0))
    with np.errstate(all="ignore"):
        size = np.abs(evaluate(stages, points))
    return 1e-9 * min(float(size.max(where=np.isfinite(size), initial=0.0)) or 1.0, 1.0)
