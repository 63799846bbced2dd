"""Search one model under "and" and "or" over linear conditions on its outputs."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from eml.predictors import Activation, Affine, Curve, Stage
from eml.search.dispatch import search
from eml.search.links import Method
from eml.search.query import Clause, Question, Result
from eml.search.wide import is_wide, search_wide
from eml.search.wide.nearest import search_nearest


def search_conditions(question: Question, fallback: Method) -> Result | None:
    """None if the question is better put to `eml.solve`."""
    if any(map(_has_equation, question.clauses)):
        return None
    if question.ball is not None and question.ball.radius == np.inf:
        return search_nearest(question) if is_wide(question) else None
    if is_wide(question) and (result := search_wide(question)):
        return result
    if question.weights is not None or question.ball is not None:
        return None
    counts = {len(clause.least) for clause in question.clauses}
    is_network = all(isinstance(stage, Affine | Activation) for stage in question.stages)
    if 0 in counts or not (is_network or counts == {1}):
        return None
    return _clause_by_clause(question, fallback)


def _has_equation(clause: Clause) -> bool:
    """No point meets one exactly, so it needs a solver's tolerance."""
    known = {(*row, least) for row, least in zip(clause.rows.tolist(), clause.least, strict=True)}
    return any(tuple(-number for number in condition) in known for condition in known)


def _clause_by_clause(question: Question, fallback: Method) -> Result | None:
    """Each has its share of the time, and those still open have the rest."""
    budget, still_open, nodes = question.query.budget, list(question.clauses), 0
    for _ in range(min(len(still_open), 2)):
        turn, still_open = still_open, []
        for done, clause in enumerate(turn):
            query = replace(
                question.query,
                within=budget.share(1 / (len(turn) - done)),
                target=float(clause.least[0]),
                relative_gap=0.0,
                absolute_gap=0.0,
            )
            found = search([*question.stages, *_worst_condition(clause)], query, fallback)
            assert found is not None  # the fallback answers or raises
            nodes += found.nodes
            if found.value >= clause.least[0]:
                return Result(found.x, 0.0, 0.0, "optimal", nodes)
            if found.bound >= clause.least[0]:
                still_open.append(clause)
            if not budget.left and (still_open or done + 1 < len(turn)):
                return Result(None, -np.inf, 0.0, "unknown", nodes)
    return None if still_open else Result(None, -np.inf, -np.inf, "infeasible", nodes)


def _worst_condition(clause: Clause) -> Sequence[Stage]:
    """Stages that reach the first condition's limit where all hold: min(a, b) = a - relu(a - b)."""
    stages: list[Stage] = [Affine(clause.rows, clause.least[0] - clause.least)]
    count = len(clause.least)
    while count > 1:
        pairs, unit = count // 2, np.eye(count)
        kept = count - pairs
        stages += [
            Affine(np.vstack([unit[:kept], unit[:pairs] - unit[kept:]]), np.zeros(count)),
            Activation(np.array([Curve.IDENTITY] * kept + [Curve.RELU] * pairs)),
            Affine(np.hstack([np.eye(kept), -np.eye(kept, pairs)]), np.zeros(kept)),
        ]
        count = kept
    return stages
