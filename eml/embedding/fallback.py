"""Maximise what no search takes, by embedding it in HiGHS."""

import time
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import highspy
import numpy as np

from eml.embedding.embed import embed
from eml.encoders.signal import power_below
from eml.errors import EmlError
from eml.predictors import Box, Predictor, Stage, evaluate
from eml.predictors.arrays import Floats
from eml.search.aside import in_time
from eml.search.linear import host_of, run, snap
from eml.search.points import interval_bound, sample_best
from eml.search.query import Query, Result, part_way

HURRIED_SECONDS = 60.0  # with less time than this, none goes into LPs for tighter bounds
SOLVER_SHARE = 0.95  # of the time left, since HiGHS stops a little late


def search_milp(stages: Sequence[Stage], query: Query) -> Result:
    """Solve, then again with finer approximations while their error keeps the gap open."""
    x, value = sample_best(stages, query)
    best = Result(x, value, max(interval_bound(stages, query), value), "unknown")
    tolerance = None
    while not query.is_settled_by(best) and time.monotonic() < query.deadline:
        try:
            host = _host_of(query)
            solve = partial(_solve, host, stages, query, best, tolerance)
            answer = in_time(solve, query.deadline, host.cancelSolve)
        except EmlError:
            if tolerance is None:
                raise
            break  # no approximation is that fine, so the coarser answer stands
        if answer is None:
            break
        found, error = answer
        if found.status == "infeasible" and best.x is None:
            return found
        best = best if found.status == "infeasible" else best.combined(found)
        wanted = query.tolerance(best.value) / 4
        if found.status != "optimal" or not 0 < wanted < error:
            break
        tolerance = wanted
    return query.judged(best)


def _units(box: Box) -> Floats:
    """Counted in these, no input is lost in a constraint beside a far narrower one."""
    return np.where(box.integer, 1.0, power_below(box.upper - box.lower))


def _host_of(query: Query) -> highspy.Highs:
    unit = _units(query.box)
    host = host_of(query, np.zeros(len(unit)), unit)
    host.setOptionValue("threads", query.threads)
    host.setOptionValue("mip_feasibility_tolerance", 1e-8)
    host.HandleUserInterrupt = True
    return host


def _solve(
    host: highspy.Highs,
    stages: Sequence[Stage],
    query: Query,
    start: Result,
    tolerance: float | None,
) -> tuple[Result, float]:
    """The answer of one embedding, and that embedding's proven error."""
    hurried = query.deadline - time.monotonic() < HURRIED_SECONDS
    box, unit = query.box, _units(query.box)
    inputs = [
        box.lower[j] if box.lower[j] == box.upper[j] else float(unit[j]) * variable
        for j, variable in enumerate(host.getVariables()[: len(unit)])
    ]
    embedding = embed(
        host,
        Predictor.of(*stages),
        inputs,
        tolerance=tolerance,
        bounds="linear" if hurried else "auto",
    )
    worth = float(embedding.output_bounds.magnitude[0]) or 1.0
    host.setObjective(embedding.outputs[0] * (1 / worth), highspy.ObjSense.kMaximize)
    error = embedding.error_bound
    if query.target is not None:
        host.setOptionValue("objective_target", (query.target + error) / worth)
    if start.x is not None:
        embedding.warm_start(start.x)
    if time.monotonic() >= query.deadline:
        return start, error
    gap, end = max(query.absolute_gap, error) / worth, part_way(query.deadline, SOLVER_SHARE)
    found = run(host, replace(query, absolute_gap=gap, deadline=end))
    bound = worth * found.bound + error
    if found.x is None:
        return replace(found, bound=bound), error
    x = snap(unit * found.x[: len(unit)], query)
    return replace(found, x=x, value=float(evaluate(stages, x[None])[0, 0]), bound=bound), error
