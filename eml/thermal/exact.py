"""Exact models of dispatch: the assignment, with each core's model put in by `eml.embed`."""

import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np

from eml.embedding.embed import embed
from eml.embedding.embedding import Embedding
from eml.errors import EmlError, import_extra
from eml.predictors import Box
from eml.predictors.arrays import Ints
from eml.search.linear import run
from eml.search.query import Query
from eml.thermal.assignment import Assignment, add_assignment
from eml.thermal.platform import Platform
from eml.thermal.problem import GAP, Best, Problem

MAX_PAIRS = 50_000  # jobs × cores
_OVERRUN_SECONDS = 10.0
_SMALL_PAIRS = 200  # up to here a proof is in reach, so curves are followed closely
_TOLERANCES = {True: 2e-5, False: 2e-3}  # by whether the problem is small


class _OutOfTime(Exception):
    pass


class _Core(NamedTuple):
    """A core's output is at least `bar` where it counts. `slack` is how far below it can be."""

    embedding: Embedding
    bar: float
    slack: float
    idle: Any  # 1 if the core has a placeholder

    @property
    def output(self) -> Any:
        return self.embedding.outputs[0]


def solve_exactly(best: Best, method: str, deadline: float, threads: int) -> None:
    """Improve the mapping and the bound with "milp" (HiGHS), "cpsat" or "smt" (z3)."""
    check_size(best.problem)
    solve = _solve if is_small(best.problem) else _solve_in_child
    mapping, bound = solve(best, method, deadline, threads)
    best.offer(mapping)
    best.limit(bound)


def _solve(best: Best, method: str, deadline: float, threads: int) -> tuple[Ints, float]:
    with suppress(_OutOfTime):
        {"milp": _milp, "cpsat": _cpsat, "smt": _smt}[method](best, deadline, threads)
    return best.mapping, best.bound


def _solve_in_child(best: Best, method: str, deadline: float, threads: int) -> tuple[Ints, float]:
    """On large models the solvers overrun their time limits by seconds. A process can be ended."""
    from joblib.externals.loky import ProcessPoolExecutor

    platform = best.problem.platform
    plain = [replace(model.predictor, original=None) for model in platform.models]
    copy = Best(replace(best.problem, platform=Platform(platform.layout, plain)), best.mapping)
    copy.limit(best.bound)
    left, child = max(deadline - time.monotonic(), 0), ProcessPoolExecutor(1)
    try:
        early = deadline - min(0.15 * left, _OVERRUN_SECONDS)
        return child.submit(_solve, copy, method, early, threads).result(left)
    except TimeoutError:
        return best.mapping, best.bound
    finally:
        child.shutdown(kill_workers=True)


def is_small(problem: Problem) -> bool:
    return len(problem.cpi) * problem.n_cores <= _SMALL_PAIRS


def check_size(problem: Problem) -> None:
    if (pairs := len(problem.cpi) * problem.n_cores) > MAX_PAIRS:
        raise EmlError(
            f"An exact model takes up to {MAX_PAIRS:,} jobs × cores, and this has {pairs:,}. "
            "Use the method `auto`."
        )


def _cores(host: Any, assignment: Assignment, best: Best, deadline: float) -> Iterator[_Core]:
    problem, m = best.problem, best.problem.n_cores
    tolerance = _TOLERANCES[is_small(problem)]
    for c, model in enumerate(problem.platform.models):
        _seconds_to(deadline)
        inputs = assignment.inputs(c)
        row = [inputs[j] for j in model.order]
        idle = sum(assignment.on[problem.n_real * m + c :: m])
        if model.classifies:
            yield _Core(embed(host, model.predictor, row, "label"), 1.0, 2.0, idle)
            continue
        embedding = embed(host, model.predictor, row, tolerance=tolerance)
        error, lowest = embedding.error_bound, float(embedding.output_bounds.lower[0])
        bar = problem.threshold - error if problem.objective == "count" else _ceiling(best)
        yield _Core(embedding, bar, max(bar - lowest + error, 1e-3), idle)


def _ceiling(best: Best) -> float:
    """A finite limit for the worst core's efficiency."""
    return best.bound if np.isfinite(best.bound) else best.value + 1e3 * (1 + abs(best.value))


def _seconds_to(deadline: float) -> float:
    if (left := deadline - time.monotonic()) <= 0:
        raise _OutOfTime
    return left


def _offer(best: Best, on: Any) -> None:
    best.offer(np.reshape(on, (-1, best.problem.n_cores)).argmax(axis=1))


def _error(cores: list[_Core]) -> float:
    return max(core.embedding.error_bound for core in cores)


def _limit(best: Best, bound: float, cores: list[_Core]) -> None:
    """A solver's bound, allowing for the error of the encodings."""
    bound += _error(cores) if best.problem.objective == "worst" else 0.0
    best.limit(max(bound, best.value))


def _milp(best: Best, deadline: float, threads: int) -> None:
    import highspy

    host = highspy.Highs()
    host.silent()
    assignment = add_assignment(host, best.problem)
    cores = list(_cores(host, assignment, best, deadline))
    if best.problem.objective == "worst":
        objective = host.addVariable(-np.inf, _ceiling(best))
        for core in cores:
            host.addConstr(objective <= core.output + core.slack * core.idle)
    else:
        counts = [host.addBinary() for _ in cores]
        for core, counted in zip(cores, counts, strict=True):
            host.addConstr(core.output >= core.bar - core.slack * (1 - counted))
            host.addConstr(counted + core.idle <= 1)
        objective = host.qsum(counts)
    host.setObjective(objective, highspy.ObjSense.kMaximize)
    # No start is given: HiGHS would complete it in a solve that takes the time limit once more.
    # The floor admits the best mapping so far, so "infeasible" can only be a numerical failure.
    host.addConstr(objective >= best.value - _error(cores) - GAP * abs(best.value))
    _seconds_to(deadline)
    found = run(host, _limits(deadline, threads))
    if found.x is not None:
        _offer(best, found.x[[variable.index for variable in assignment.on]])
    if found.status != "infeasible":
        _limit(best, found.bound, cores)


def _limits(deadline: float, threads: int) -> Query:
    """A query with no inputs, which only tells HiGHS when to stop."""
    none = np.zeros(0)
    box = Box(none, none, none > 0)
    return Query(box, none, none, none, {}, GAP / 5, 1e-9, deadline, threads)


def _cpsat(best: Best, deadline: float, threads: int) -> None:
    from ortools.sat.python import cp_model

    host, scale = cp_model.CpModel(), 1.0
    assignment = add_assignment(host, best.problem)
    cores = list(_cores(host, assignment, best, deadline))
    counts = [host.new_bool_var("counted") for _ in cores]
    if counting := best.problem.objective == "count":
        objective = sum(counts)
    else:  # in the finest unit of any core
        scale = max(core.embedding.scale for core in cores)
        lowest = min(core.bar - core.slack for core in cores)
        objective = host.new_int_var(
            int(lowest * scale) - 1, int(_ceiling(best) * scale) + 1, "worst"
        )
    for core, counted in zip(cores, counts, strict=True):
        assert core.embedding.integer_outputs is not None
        output, own = core.embedding.integer_outputs[0], core.embedding.scale
        if counting:
            host.add(output >= int(np.ceil(core.bar * own))).only_enforce_if(counted)
            host.add(counted + core.idle <= 1)
        else:
            above, below = Fraction(scale / own).limit_denominator(10**6).as_integer_ratio()
            host.add(below * objective <= above * output).only_enforce_if(counted)
            host.add(counted + core.idle == 1)
    host.maximize(objective)
    chosen = best.mapping[:, None] == np.arange(best.problem.n_cores)
    for variable, value in zip(assignment.on, chosen.ravel().tolist(), strict=True):
        host.add_hint(variable, value)
    solver = cp_model.CpSolver()
    solver.parameters.num_workers = threads
    solver.parameters.relative_gap_limit = GAP / 10
    solver.parameters.max_time_in_seconds = _seconds_to(deadline)
    if solver.solve(host) in (cp_model.OPTIMAL, cp_model.FEASIBLE):
        _offer(best, [solver.value(variable) for variable in assignment.on])
        _limit(best, (solver.best_objective_bound + (not counting)) / scale, cores)


def _smt(best: Best, deadline: float, threads: int) -> None:
    """Ask for a better mapping than the last, until there is none. z3 runs on one thread."""
    z3 = import_extra("z3", "z3")
    host = z3.Solver()
    assignment = add_assignment(host, best.problem)
    sums = (variable for row in assignment.sums for variable in row)
    for variable, low, high in zip(sums, *assignment.span.flat(), strict=True):
        host.add(variable >= z3.RealVal(Fraction(low)), variable <= z3.RealVal(Fraction(high)))
    cores, goal = list(_cores(host, assignment, best, deadline)), -np.inf
    counting = best.problem.objective == "count"
    while not best.proven:
        goal = max(goal, best.value) + (1 if counting else GAP / 4 * abs(best.value) + 1e-9)
        if counting:
            counted = (z3.And(core.output >= core.bar, core.idle == 0) for core in cores)
            host.add(z3.AtLeast(*counted, int(goal)))
        else:
            host.add(*(z3.Or(core.output >= goal, core.idle == 1) for core in cores))
        host.set("timeout", int(min(1000 * _seconds_to(deadline), 2**31)) + 1)
        if (answer := host.check()) != z3.sat:
            if answer == z3.unsat:
                _limit(best, goal - 1 if counting else goal, cores)
            return
        found = host.model()
        _offer(best, [found.eval(variable, True).as_long() for variable in assignment.on])
