"""The solvers of any family whose problems can be given as a `Statement`."""

from collections.abc import Callable
from functools import partial
from typing import Any

import highspy
import numpy as np

import eml
from benchmarks.harness import Limits, Outcome, Solver
from benchmarks.peers import highs, statements
from benchmarks.statement import Statement, Use, add_with_eml, build, statement_of


def with_solve(problem: Statement, limits: Limits, encoding: str) -> Outcome:
    host = build(problem, partial(add_with_eml, encoding=encoding))
    found = eml.solve(host, limits.seconds, problem.gap, limits.threads, progress=False)
    return Outcome(found.status == "optimal" and found.ok, found.value, found.bound)


def with_plain_call(problem: Statement, limits: Limits) -> Outcome:
    return highs.run(build(problem, add_with_eml), limits, problem.gap)


def with_formulation(add: Callable[..., Any]) -> Solver:
    """HiGHS on a user's formulation: `add(host, model, inputs)` returns one row's outputs."""

    def add_rows(host: highspy.Highs, use: Use, inputs: np.ndarray) -> np.ndarray:
        if use.output != "value":
            raise eml.EmlError(f"A formulation gives the model's value, not its {use.output}.")
        outputs = np.empty(use.outputs.shape, object)
        for row, variables in enumerate(inputs):
            outputs[row] = add(host, use.model, list(variables))
        return outputs

    def solve(problem: Statement, limits: Limits) -> Outcome:
        return highs.run(build(statements.written_out(problem), add_rows), limits, problem.gap)

    return stated(solve)


def stated(solver: Solver) -> Solver:
    return lambda problem, limits: solver(statement_of(problem), limits)


def load_kernels() -> None:
    from eml.solver.engine import ALL_KERNELS

    for kernels in ALL_KERNELS:
        kernels.wait()


PEERS = {
    name: stated(getattr(statements, name)) for name in ("highs_ml", "omlt", "scip_ml", "gurobi_ml")
}
SOLVERS = {
    "eml": stated(partial(with_solve, encoding="auto")),
    "eml_whole": stated(partial(with_solve, encoding="whole")),
    "eml_plain_call": stated(with_plain_call),
    **PEERS,
}
