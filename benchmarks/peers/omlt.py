"""OMLT on Pyomo, with HiGHS: big-M for ReLU networks, and its own formulation for trees."""

from typing import Any

import highspy
import numpy as np
import pyomo.environ as pyo
from omlt import OmltBlock
from omlt.gbt import GBTBigMFormulation, GradientBoostedTreeModel
from omlt.neuralnet import NetworkDefinition, ReluBigMFormulation
from omlt.neuralnet.layer import DenseLayer, InputLayer
from onnx import ModelProto, TensorProto, helper
from pyomo.contrib.appsi.base import TerminationCondition
from pyomo.contrib.appsi.solvers import Highs

import eml
from benchmarks.harness import GAP, Limits, Outcome, Problem
from eml.predictors import LEAF, Trees


def add(host: pyo.Block, model: Any, lower: np.ndarray, upper: np.ndarray) -> OmltBlock:
    """A new block, with `inputs` and `outputs`, for an MLPRegressor or an ensemble."""
    bounds = dict(enumerate(zip(lower.tolist(), upper.tolist(), strict=True)))
    if hasattr(model, "coefs_"):
        formulation = ReluBigMFormulation(network_of(model, bounds))
    else:
        (trees,) = eml.read(model).stages
        formulation = GBTBigMFormulation(GradientBoostedTreeModel(_onnx(trees), None, bounds))
    block = OmltBlock()
    host.add_component(f"omlt_{len(host.component_map())}", block)
    block.build_formulation(formulation)
    return block


def run(host: pyo.ConcreteModel, limits: Limits, gap: float = GAP) -> Outcome:
    """Solve a Pyomo model with HiGHS."""
    highspy.Highs.resetGlobalScheduler(True)
    solver = Highs()
    solver.config.load_solution = False
    solver.set_instance(host)
    solver.config.time_limit = limits.seconds
    solver.highs_options = {"threads": limits.threads, "mip_rel_gap": gap}
    result = solver.solve(host)
    value, bound = result.best_feasible_objective, result.best_objective_bound
    proven = result.termination_condition == TerminationCondition.optimal
    return Outcome(proven, *(np.nan if x is None else x for x in (value, bound)))


def solve(problem: Problem, limits: Limits) -> Outcome:
    host = pyo.ConcreteModel()
    block = add(host, problem.model, problem.lower, problem.upper)
    host.objective = pyo.Objective(expr=block.outputs[0], sense=pyo.maximize)
    return run(host, limits)


def network_of(model: Any, bounds: dict[int, tuple[float, float]]) -> NetworkDefinition:
    network = NetworkDefinition(scaled_input_bounds=bounds)
    curve = model.activation.replace("logistic", "sigmoid")
    previous = InputLayer([len(bounds)])
    network.add_layer(previous)
    for weights, bias in zip(model.coefs_, model.intercepts_, strict=True):
        activation = "linear" if weights is model.coefs_[-1] else curve
        layer = DenseLayer([len(weights)], [len(bias)], weights, bias, activation=activation)
        network.add_layer(layer)
        network.add_edge(previous, layer)
        previous = layer
    return network


def _onnx(trees: Trees) -> ModelProto:
    """The ONNX form that OMLT reads, written directly because the converters are slower."""
    nodes = np.arange(len(trees.feature))
    tree = np.searchsorted(trees.roots, nodes, side="right") - 1
    first, is_leaf = trees.roots[tree], trees.feature == LEAF
    node = helper.make_node(
        "TreeEnsembleRegressor",
        ["x"],
        ["y"],
        domain="ai.onnx.ml",
        base_values=trees.base.tolist(),
        nodes_treeids=tree.tolist(),
        nodes_nodeids=(nodes - first).tolist(),
        nodes_featureids=np.maximum(trees.feature, 0).tolist(),
        nodes_values=np.where(is_leaf, 0.0, trees.threshold).tolist(),
        nodes_modes=np.where(is_leaf, "LEAF", "BRANCH_LEQ").tolist(),
        nodes_truenodeids=np.where(is_leaf, 0, trees.left - first).tolist(),
        nodes_falsenodeids=np.where(is_leaf, 0, trees.right - first).tolist(),
        target_treeids=tree[is_leaf].tolist(),
        target_nodeids=(nodes - first)[is_leaf].tolist(),
        target_weights=trees.value[is_leaf, 0].tolist(),
    )
    x = helper.make_tensor_value_info("x", TensorProto.FLOAT, [None, trees.n_inputs])
    y = helper.make_tensor_value_info("y", TensorProto.FLOAT, [None, 1])
    return helper.make_model(helper.make_graph([node], "trees", [x], [y]))
