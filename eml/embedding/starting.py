"""A good first point for a global nonlinear solver, whose own heuristics can take minutes."""

from collections.abc import Iterator

import numpy as np

from eml.anytime import Budget
from eml.embedding.whole import model_program
from eml.errors import EmlError
from eml.hosts.host import Handle, MilpHost
from eml.predictors.arrays import Floats

_SHARE, _MOST_SECONDS = 0.2, 1.0  # of the solver's time limit
_GAP = 1e-4
_FINE_RADIUS = 1e-3
_REACHED = 5e-7  # within a solver's feasibility tolerance


def first_points(host: MilpHost, seconds: float) -> Iterator[tuple[list[Handle], Floats]]:
    """Variables and their values, from one round of the local search of `eml.solve`.

    First comes the point with its outputs rounded to their bounds, and then the point itself.
    """
    from eml.solver.engine import Engine
    from eml.solver.presolve import InfeasibleBounds, presolve

    budget, embeddings = Budget.of(min(_SHARE * seconds, _MOST_SECONDS), 1), host.active()
    try:
        model = host.read()
        program = model_program(host, model, [(e._request, e.placement) for e in embeddings])
        scaled = presolve(program, budget) if program else None
    except (EmlError, InfeasibleBounds):
        return
    if not scaled:
        return
    engine = Engine(scaled, budget, _GAP)
    engine.improve(budget, rounds=1)
    if engine.best.point is None:
        return
    with np.errstate(all="ignore"):
        engine.climb.from_point(engine.best.point, budget, radius=_FINE_RADIUS, patience=1e-5)
    point = scaled.original(engine.best.point)[: len(model.handles)]
    point = np.where(model.integer, np.round(point), point)
    position = {host.key(handle): j for j, handle in enumerate(model.handles)}
    handles, values = host.completed(model.handles, point)
    rounded = values.copy()
    for embedding in embeddings:
        # At an output's proven bound there is no gap left, and the solver can stop at once.
        outputs = [position[host.key(handle)] for handle in embedding._outputs]
        for end in embedding._formulation.output_bounds:
            is_at_end = np.isclose(values[outputs], end, rtol=0, atol=_REACHED)
            rounded[outputs] = np.where(is_at_end, end, rounded[outputs])
    yield handles, rounded
    yield handles, values
