"""Solve with the host's own MILP solver, and take neither its point nor its proof on trust."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from eml.bounds.interval import Interval
from eml.embedding.refute import FragmentPass, counterexample
from eml.embedding.solution import Solution, adopted, checked
from eml.hosts.host import Limits, MilpHost, Outcome, Placement
from eml.hosts.model import HostModel
from eml.predictors.arrays import Floats


def solve_milp(host: MilpHost, model: HostModel, limits: Limits) -> Solution:
    """Solve with the host's solver, mend a point that fails its check, and test any proof."""
    began = limits.budget.elapsed
    outcome = host.solve(limits)
    seconds = limits.budget.elapsed - began
    solution = checked(host, model, outcome)
    if outcome.found and not solution.found:
        solution = _mended(host, model, outcome, limits)
    if solution.status not in ("optimal", "infeasible"):
        return solution
    claim = Outcome(solution.status, solution.value, solution.bound)
    better = counterexample(host, model, claim, limits, seconds)
    return solution if better is None else _solved_again(host, model, better, limits)


def _mended(host: MilpHost, model: HostModel, outcome: Outcome, limits: Limits) -> Solution:
    """A binary within tolerance of 0 or 1 can carry an input across a split or a kink."""
    point = host.values(model.handles, None)
    if limits.budget.left and (start := _solved_with_rounded_binaries(host, limits)):
        value, handles, values = start
        close = math.isclose(value, outcome.value, rel_tol=1e-7, abs_tol=1e-12)
        if close and host.adopt(handles, values):
            solution = checked(host, model, outcome._replace(value=value))
            if solution.found:
                return solution
        host.start(handles, values)
    if limits.budget.left:
        solution = checked(host, model, host.solve(replace(limits, strict=True)))
        if solution.found:  # at such tolerances, "infeasible" is no proof
            return solution
    # The last resort is the true outputs at the solver's inputs.
    placements = [embedding.placement for embedding in host.active()]
    true = None if model.unread else FragmentPass(host, model, placements).feasible_point(point)
    if true is not None:
        return adopted(host, model, true, outcome.bound, limits.gap)
    held = host.adopt(model.handles, point)
    return checked(host, model, outcome if held else Outcome("unknown", bound=outcome.bound))


def _solved_with_rounded_binaries(
    host: MilpHost, limits: Limits
) -> tuple[float, list[Any], Floats] | None:
    """The value, variables and their values, with the embeddings' binaries rounded and fixed."""
    binaries = [x for embedding in host.active() for x in binaries_of(embedding.placement)]
    setting = np.round(host.values(binaries, None))
    try:
        host.redefine(binaries, Interval(setting, setting), integer=True)
        if not (outcome := host.solve(limits)).found:
            return None
        variables = list(host.all_variables())
        return outcome.value, variables, host.values(variables, None)
    finally:
        host.redefine(binaries, Interval.up_to(np.ones(len(binaries))), integer=True)


def _solved_again(host: MilpHost, model: HostModel, better: Floats, limits: Limits) -> Solution:
    """The solver's proof was wrong. It gets one more try, from the point that shows it."""
    sign, limits = 1 if model.maximising else -1, replace(limits, strict=True, presolve=False)
    host.start(*host.completed(model.handles, better))
    solution, value = checked(host, model, host.solve(limits)), model.objective(better)
    if solution.found and sign * (value - solution.value) <= 1e-7 * abs(value):
        return solution
    return adopted(host, model, better, sign * np.inf, limits.gap)


def binaries_of(placement: Placement) -> list[Any]:
    fragment = placement.fragment
    free = (fragment.binary & (fragment.lower < fragment.upper))[fragment.n_ports :]
    return [placement.columns[j] for j in (fragment.n_ports + np.flatnonzero(free)).tolist()]
