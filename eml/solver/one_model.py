"""One model's maximum by splitting its box, for what the searches of wide models do not take."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse

from eml.predictors import Activation, Curve, Stage, Trees, unfolded
from eml.search.linear import snap
from eml.search.query import Query, Result
from eml.solver.enclosure.layout import multiplies
from eml.solver.engine import PROVABLE, Engine
from eml.solver.presolve import InfeasibleBounds, presolve
from eml.solver.program import ModelProgram, ModelRows

MOST_NEURONS = 2000  # in a MILP; with more, a climb and a loose bound are the better answer
FEW_CURVES = 2
HEAD_START = 0.1, 1.0  # a share of the time, and the most seconds, before any local search
ROUNDS = 1  # of the local search


def search_by_boxes(stages: Sequence[Stage], query: Query) -> Result | None:
    """None where a MILP has the better chance."""
    if _suits_a_milp(stages, query):
        return None
    budget = query.budget
    try:
        scaled = presolve(_program(stages, query), budget)
    except InfeasibleBounds:
        return Result(None, -np.inf, -np.inf, "infeasible")
    if scaled is None:
        return None

    def stop_at_target() -> None:
        value, bound = scaled.worth * best.value, scaled.worth * best.bound
        if value >= query.enough or (
            query.target is not None and not value < query.target <= bound
        ):
            budget.stop()

    engine = Engine(scaled, budget, query.relative_gap, report=stop_at_target)
    best = engine.best
    best.absolute_gap = 0.99 * query.absolute_gap / scaled.worth
    engine.relax(budget)
    if engine.method and not engine.method.doubtful and engine.method.kernels.is_loaded:
        engine.search(budget.share(*HEAD_START))
    if not best.proven:
        engine.improve(budget.share(0.3), ROUNDS)
        engine.stand_in(budget)
        engine.search(budget)
    engine.polish(query.budget)
    x = None if best.point is None else scaled.original(best.point)[: len(query.box.lower)]
    if x is not None:
        x = snap(x, query)
    return query.judged(Result(x, scaled.worth * best.value, scaled.worth * best.bound, "unknown"))


def _suits_a_milp(stages: Sequence[Stage], query: Query) -> bool:
    """A MILP takes leaves and ReLUs exactly, in any number of inputs, and a few curves closely."""
    has_products, stages = multiplies(stages), unfolded(stages)
    curves = np.concatenate([[], *(s.curves for s in stages if isinstance(s, Activation))])
    if np.count_nonzero(curves) > MOST_NEURONS:
        return False
    if not has_products:
        return True
    has_pieces = Curve.RELU in curves or any(isinstance(stage, Trees) for stage in stages)
    is_wide = (query.box.lower < query.box.upper).sum() > PROVABLE
    return bool(has_pieces and is_wide and (curves > Curve.RELU).sum() <= FEW_CURVES)


def _program(stages: Sequence[Stage], query: Query) -> ModelProgram:
    """The variables are the inputs, the output, and a binary for each value of a listed input."""
    box, n = query.box, len(query.box.lower)
    lower, upper, integer = box.lower.copy(), box.upper.copy(), box.integer.copy()
    listed = {}
    for j, values in query.allowed.items():
        lower[j], upper[j], integer[j] = values.min(), values.max(), not (values % 1).any()
        if not (integer[j] and len(values) == upper[j] - lower[j] + 1):
            listed[j] = values
    count = sum(map(len, listed.values()))
    choices, first = np.zeros((len(listed), 2, n + 1 + count)), n + 1
    for (tie, one), (j, values) in zip(choices, listed.items(), strict=True):
        own = slice(first, first := first + len(values))
        tie[j], tie[own], one[own] = -1.0, values, 1.0
    sides = np.tile([0.0, 1.0], len(listed))
    matrix = np.pad(query.rows, ((0, 0), (0, 1 + count))), choices.reshape(-1, n + 1 + count)
    rows = ModelRows(
        stages=tuple(stages),
        variable=np.arange(n)[None],
        coefficient=np.ones((1, n)),
        constant=np.zeros((1, n)),
        outputs=np.array([[n]]),
        precision=0.0,
    )
    return ModelProgram(
        lower=np.concatenate([lower, [-np.inf], np.zeros(count)]),
        upper=np.concatenate([upper, [np.inf], np.ones(count)]),
        integer=np.concatenate([integer, [False], np.ones(count, bool)]),
        matrix=sparse.csr_array(np.vstack(matrix)),
        row_lower=np.append(query.row_lower, sides),
        row_upper=np.append(query.row_upper, sides),
        gains=np.eye(1, n + 1 + count, n)[0],
        models=(rows,),
    )
