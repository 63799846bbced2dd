"""Dispatch with the cores' networks put in by a peer.

Each gets the assignment of eml's own exact models, its input bounds, and a start: the model is
solved once with the start fixed. Building counts against the time limit.
"""

import logging
import time

import numpy as np
from sklearn.neural_network import MLPRegressor

from eml.predictors import Affine
from eml.thermal.assignment import add_assignment
from eml.thermal.models import CoreModel
from eml.thermal.problem import MappingProblem


def scip(problem: MappingProblem, curve: str, start: np.ndarray, seconds: float) -> tuple:
    import pyscipopt

    from benchmarks.peers import scip_ml

    deadline, host = time.monotonic() + seconds, pyscipopt.Model()
    host.hideOutput()
    assignment, worst = add_assignment(host, problem), host.addVar(lb=None)
    for c, model in enumerate(problem.platform.models):
        ends = zip(*(end[c] * assignment.units[c] for end in assignment.span), strict=True)
        inputs = [host.addVar(lb=low, ub=high) for low, high in ends]
        for variable, value in zip(inputs, assignment.inputs(c), strict=True):
            host.addCons(variable == value)
        options = {"formulation": "bigm"} if curve == "relu" else {}
        host.addCons(worst <= scip_ml.add(host, _mlp(model, curve), inputs, **options))
    host.setObjective(worst, "maximize")
    for least in 1, 0:
        host.freeTransform()
        for variable in _chosen(assignment.on, start):
            host.chgVarLb(variable, least)
        host.setParam("limits/time", max(deadline - time.monotonic(), 0.1))
        host.optimize()
    values = [host.getVal(variable) for variable in assignment.on] if host.getNSols() else None
    return _mapping(values, start), host.getDualbound()


def omlt(problem: MappingProblem, curve: str, start: np.ndarray, seconds: float) -> tuple:
    import pyomo.environ as pyo
    from pyomo.contrib.appsi.solvers import Highs

    from benchmarks.peers.omlt import add

    logging.getLogger("pyomo").setLevel(logging.ERROR)  # OMLT starts its inputs out of bounds
    deadline, host = time.monotonic() + seconds, pyo.ConcreteModel()
    assignment = add_assignment(host, problem)
    host.worst, host.links = pyo.Var(), pyo.ConstraintList()
    for c, model in enumerate(problem.platform.models):
        block = add(
            host, _mlp(model, curve), *(end[c] * assignment.units[c] for end in assignment.span)
        )
        for j, value in enumerate(assignment.inputs(c)):
            host.links.add(block.inputs[j] == value)
        host.links.add(host.worst <= block.outputs[0])
    host.objective = pyo.Objective(expr=host.worst, sense=pyo.maximize)
    solver = Highs()
    solver.highs_options = {"threads": 1}
    for least in 1, 0:
        for variable in _chosen(assignment.on, start):
            variable.setlb(least)
        solver.config.warmstart = not least
        solver.config.time_limit = max(deadline - time.monotonic(), 0.1)
        result = solver.solve(host)
    values = [variable.value for variable in assignment.on]
    return _mapping(values, start), result.best_objective_bound


def _chosen(on: list, mapping: np.ndarray) -> list:
    cores = len(on) // len(mapping)
    return [on[job * cores + core] for job, core in enumerate(mapping)]


def _mapping(values: list | None, start: np.ndarray) -> np.ndarray | None:
    return None if values is None else np.reshape(values, (len(start), -1)).argmax(axis=1)


def _mlp(model: CoreModel, curve: str) -> MLPRegressor:
    """The same network, in the form that both peers take."""
    layers = [stage for stage in model.stages if isinstance(stage, Affine)]
    mlp = MLPRegressor(
        hidden_layer_sizes=[layer.n_outputs for layer in layers[:-1]], activation=curve
    )
    mlp.coefs_ = [layer.weights.T.copy() for layer in layers]
    mlp.intercepts_ = [layer.bias.copy() for layer in layers]
    mlp.n_layers_, mlp.n_outputs_, mlp.n_features_in_ = len(layers) + 1, 1, 4
    mlp.out_activation_ = "identity"
    return mlp
