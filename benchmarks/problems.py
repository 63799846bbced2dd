"""Problems as papers state them: eml.solve beside the peers, building included."""

from functools import partial
from typing import Any

import highspy
import numpy as np

import eml
from benchmarks.harness import Family, Limits, Outcome
from benchmarks.peers import highs, statements
from benchmarks.problem_shapes import COMFORT, Statement, Use, instances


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


def with_plain_call(problem: Statement, limits: Limits) -> Outcome:
    return highs.run(build(problem, add_with_eml), limits, problem.gap)


def cross_entropy(problem: Statement, limits: Limits) -> Outcome:
    """The usual rival for control: 400 plans a round, of which the best tenth shape the next."""
    steps, rng = len(problem.uses), np.random.default_rng(0)
    if steps < 2 or problem.uses[0].outputs.size != 2:
        return Outcome(False, note="only for the control problem", refused=True)
    model, prices = eml.read(problem.uses[0].model), np.array(problem.cost[:steps])
    mean, spread, best = np.full(steps, 0.5), np.full(steps, 0.35), np.inf
    while limits.seconds > 0.01:
        plans = np.clip(rng.normal(mean, spread, (400, steps)), 0, 1)
        state, costs = np.tile(problem.uses[0].constants[0, :2], (len(plans), 1)), plans @ prices
        for use, heat in zip(problem.uses, plans.T, strict=True):
            state = model.predict(np.column_stack([state, heat, 0 * heat + use.constants[0, 3]]))
            costs += problem.cost[steps] * np.abs(state[:, 0] - COMFORT)
        elite, best = plans[np.argsort(costs)[:40]], min(best, costs.min())
        mean, spread = 0.3 * mean + 0.7 * elite.mean(axis=0), 0.3 * spread + 0.7 * elite.std(axis=0)
    return Outcome(False, best)


def load_kernels() -> None:
    from eml.solver.engine import ALL_KERNELS

    for kernels in ALL_KERNELS:
        kernels.wait()


SOLVERS = {
    "eml": partial(with_solve, encoding="auto"),
    "eml_whole": partial(with_solve, encoding="whole"),
    "eml_plain_call": with_plain_call,
    **{name: getattr(statements, name) for name in ("highs_ml", "omlt", "scip_ml", "gurobi_ml")},
    "cross_entropy": cross_entropy,
}
FAMILY = Family(instances, SOLVERS, seeds=(101,), warm_up=load_kernels)
