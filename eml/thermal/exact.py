"""Exact models of dispatch: the assignment, each core's model by `eml.embed`, and the objective."""

from dataclasses import replace
from typing import Any

from eml.anytime import Budget, in_time
from eml.embedding.embed import embed
from eml.errors import EmlError
from eml.predictors.arrays import Ints
from eml.thermal.assignment import Assignment, add_assignment
from eml.thermal.platform import Platform
from eml.thermal.problem import BestMapping, MappingProblem
from eml.thermal.solvers import SOLVERS, EmbeddedCore, ExactSolver

MAX_PAIRS = 50_000  # jobs × cores
_SMALL_PAIRS = 200  # up to here a proof is in reach, so curves are followed closely
_TOLERANCES = {True: 2e-5, False: 2e-3}  # by whether the problem is small
_OVERRUN_SHARE, _OVERRUN_SECONDS = 0.15, 10.0  # that a solver is allowed on a large model


def solve_exactly(best: BestMapping, method: str, budget: Budget) -> None:
    """Improve the mapping and the bound with "milp" (HiGHS), "cpsat" or "smt" (z3)."""
    check_size(best.problem)
    (_solve if _is_small(best.problem) else _solve_in_child)(best, method, budget)


def check_size(problem: MappingProblem) -> None:
    if (pairs := len(problem.cpi) * problem.n_cores) > MAX_PAIRS:
        raise EmlError(
            f"An exact model takes up to {MAX_PAIRS:,} jobs × cores, and this has {pairs:,}. "
            "Use the method `auto`."
        )


def _is_small(problem: MappingProblem) -> bool:
    return len(problem.cpi) * problem.n_cores <= _SMALL_PAIRS


def _solve(best: BestMapping, method: str, budget: Budget) -> None:
    problem, solver = best.problem, SOLVERS[method]()
    assignment, cores = add_assignment(solver.model, problem), []
    solver.prepare(assignment, best.mapping)
    for core in range(problem.n_cores):
        if not budget.left:
            return
        cores.append(_embedded_core(solver.model, assignment, best, core))
    objective = _add_objective(solver, cores, best)
    counting = problem.objective == "count"
    error = 0.0 if counting else max(core.embedding.error_bound for core in cores)
    for outcome, bound in solver.maximise(objective, best, error, budget):
        if outcome.found:
            on = solver.host.values(assignment.handles, outcome.solver)
            best.consider(on.reshape(-1, problem.n_cores).argmax(axis=1))
        best.limit(bound + error)


def _embedded_core(
    model: Any, assignment: Assignment, best: BestMapping, core: int
) -> EmbeddedCore:
    problem, inputs = best.problem, assignment.inputs(core)
    own = problem.platform.models[core]
    row = [inputs[j] for j in own.order]
    idle = sum(assignment.on[problem.n_real * problem.n_cores + core :: problem.n_cores])
    if own.classifies:
        embedding = embed(model, own.predictor, row, "label")
        return EmbeddedCore(embedding=embedding, lowest=-1.0, bar=1.0, idle=idle)
    embedding = embed(model, own.predictor, row, tolerance=_TOLERANCES[_is_small(problem)])
    return EmbeddedCore(
        embedding=embedding,
        lowest=float(embedding.output_bounds.lower[0]) - embedding.error_bound,
        bar=problem.threshold - embedding.error_bound,
        idle=idle,
    )


def _add_objective(solver: ExactSolver, cores: list[EmbeddedCore], best: BestMapping) -> Any:
    """Either the busy cores that reach their bars, or the level that all busy cores reach."""
    reaches = [solver.new_flag() for _ in cores]
    if best.problem.objective == "count":
        for core, flag in zip(cores, reaches, strict=True):
            solver.require_bar(core, flag)
            solver.require(solver.count([flag]) + core.idle <= 1)
        return solver.count(reaches)
    highest = min(best.bound, best.value + 1e3 * (1 + abs(best.value)))
    level = solver.new_level(cores, min(best.value, *(core.lowest for core in cores)), highest)
    for core, flag in zip(cores, reaches, strict=True):
        solver.require_level(core, level, flag)
        solver.require(solver.count([flag]) + core.idle == 1)
    return level


def _solve_in_child(best: BestMapping, method: str, budget: Budget) -> None:
    """On large models the solvers overrun their time limits by seconds. A process can be ended."""
    from joblib.externals.loky import ProcessPoolExecutor

    platform = best.problem.platform
    plain = [replace(model.predictor, original=None) for model in platform.models]
    problem = replace(best.problem, platform=Platform(platform.layout, plain))
    deadline = budget.deadline - min(_OVERRUN_SHARE * budget.left, _OVERRUN_SECONDS)
    child = ProcessPoolExecutor(1)
    try:
        job = child.submit(
            _solve_copy, problem, best.mapping, best.bound, method, deadline, budget.threads
        )
        if found := in_time(job.result, budget):
            best.consider(found[0])
            best.limit(found[1])
    finally:
        child.shutdown(kill_workers=True)


def _solve_copy(
    problem: MappingProblem, mapping: Ints, bound: float, method: str, deadline: float, threads: int
) -> tuple[Ints, float]:
    best = BestMapping(problem, mapping)
    best.limit(bound)
    _solve(best, method, Budget(deadline=deadline, threads=threads))
    return best.mapping, best.bound
