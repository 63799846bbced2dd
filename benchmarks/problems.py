"""Problems as papers state them: eml.solve beside the peers, building included."""

from functools import partial
from typing import Any

import highspy
import numpy as np

import eml
from benchmarks.harness import Family, Limits, Outcome
from benchmarks.peers import highs
from benchmarks.problem_shapes import Statement, Use, instances


def build(problem: Statement, add: Any) -> highspy.Highs:
    """`add(host, use, inputs)` embeds a model on rows of inputs, and returns its outputs."""
    host, is_output = highs.new_host(), np.zeros(len(problem.lower), bool)
    for use in problem.uses:
        is_output[use.outputs] = True
    own = np.flatnonzero(~is_output)
    host.addVars(len(own), np.array(problem.lower)[own], np.array(problem.upper)[own])
    whole = np.flatnonzero(np.array(problem.integer)[own]).astype(np.int32)
    host.changeColsIntegrality(len(whole), whole, np.ones(len(whole), np.uint8))
    variables = np.empty(len(is_output), object)
    variables[own] = host.getVariables()
    for use in problem.uses:
        inputs = np.where(use.variables < 0, use.constants, variables[use.variables])
        variables[use.outputs] = add(host, use, inputs)
    column = np.array([variable.index for variable in variables], np.int32)
    for row in problem.constraints:
        host.addRow(
            row.lower, row.upper, len(row.variables), column[row.variables], row.coefficients
        )
    host.changeColsCost(len(column), column, np.array(problem.cost))
    if problem.maximise:
        host.setMaximize()
    return host


def add_with_eml(host: highspy.Highs, use: Use, inputs: Any, encoding: str = "auto") -> Any:
    return eml.embed(host, use.model, inputs, use.output, encoding, trust=use.trust).outputs


def with_solve(problem: Statement, limits: Limits, encoding: str) -> Outcome:
    host = build(problem, partial(add_with_eml, encoding=encoding))
    found = eml.solve(host, limits.seconds, problem.gap, limits.threads, progress=False)
    return Outcome(found.status == "optimal" and found.ok, found.value, found.bound)


def load_kernels() -> None:
    from eml.solver.engine import ALL_KERNELS

    for kernels in ALL_KERNELS:
        kernels.wait()


SOLVERS = {
    "eml": partial(with_solve, encoding="auto"),
    "eml_whole": partial(with_solve, encoding="whole"),
}
FAMILY = Family(instances, SOLVERS, seeds=(101,), warm_up=load_kernels)
