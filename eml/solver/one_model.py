"""One model's maximum by splitting its box, for what the searches of wide models do not take."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse

from eml.predictors import Activation, Stage
from eml.search.query import Query, Result
from eml.solver.engine import Engine
from eml.solver.presolve import InfeasibleBounds, presolve
from eml.solver.program import ModelProgram, ModelRows

MOST_NEURONS = 2000  # in a MILP; with more, a climb and a loose bound are the better answer
ROUNDS = 1  # of the local search


def search_by_boxes(stages: Sequence[Stage], query: Query) -> Result | None:
    """None where a MILP has the better chance."""
    neurons = sum(np.count_nonzero(s.curves) for s in stages if isinstance(s, Activation))
    if query.allowed or neurons <= MOST_NEURONS:
        return None
    budget, box, n = query.budget, query.box, len(query.box.lower)
    rows = ModelRows(
        stages=tuple(stages),
        variable=np.arange(n)[None],
        coefficient=np.ones((1, n)),
        constant=np.zeros((1, n)),
        outputs=np.array([[n]]),
        precision=0.0,
    )
    program = ModelProgram(
        lower=np.append(box.lower, -np.inf),
        upper=np.append(box.upper, np.inf),
        integer=np.append(box.integer, False),
        matrix=sparse.csr_array(np.pad(query.rows, ((0, 0), (0, 1)))),
        row_lower=query.row_lower,
        row_upper=query.row_upper,
        gains=np.eye(1, n + 1, n)[0],
        models=(rows,),
    )
    try:
        scaled = presolve(program, budget)
    except InfeasibleBounds:
        return Result(None, -np.inf, -np.inf, "infeasible")
    if scaled is None:
        return None

    def stop_at_target() -> None:
        value, bound = scaled.worth * best.value, scaled.worth * best.bound
        if query.target is not None and not value < query.target <= bound:
            budget.stop()

    engine = Engine(scaled, budget, query.relative_gap, report=stop_at_target)
    best = engine.best
    best.absolute_gap = query.absolute_gap / scaled.worth
    engine.improve(budget.share(0.3), ROUNDS)
    engine.relax(budget)
    engine.search(budget)
    x = None if best.point is None else scaled.original(best.point)[:n]
    return query.judged(Result(x, scaled.worth * best.value, scaled.worth * best.bound, "unknown"))
