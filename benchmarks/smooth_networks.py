"""Smooth networks as they are, in 1 and in 50 copies, on Ipopt and on SCIP. Building is timed.

    python -m benchmarks smooth_networks --solvers eml_ipopt omlt_full omlt_reduced
    python -m benchmarks smooth_networks --solvers eml_scip scip_ml eml_solve --time-limit 3

Ipopt proves only a local optimum, so compare its values too. Where SCIP proves none in time, the
note tells when it had its best point. The data is generated.
"""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyomo.environ as pyo

import eml
from benchmarks import statement_solvers
from benchmarks.datasets import cached, synthetic
from benchmarks.harness import GAP, Family, Instance, Limits, Outcome
from benchmarks.statement import Statement

SHAPES = [  # data, free inputs, constant inputs, activation, hidden layers
    ("waves", 2, 0, "tanh", (30, 30)),
    ("ridges", 4, 0, "tanh", (30, 30)),
    ("waves", 3, 2, "logistic", (30, 30)),
    ("ridges", 5, 1, "tanh", (50,)),
]
COPIES = 1, 50


@dataclass(frozen=True)
class Copies:
    """Maximise the weighted sum of a network over rows, with a budget on each input's total.

    A row has free inputs in [-1, 1], and then its constants.
    """

    model: Any
    constants: np.ndarray
    weights: np.ndarray
    budgets: np.ndarray

    def statement(self) -> Statement:
        stated = Statement(maximise=True)
        x = stated.variables((len(self.weights), len(self.budgets)), -1.0, 1.0)
        inputs = np.hstack([x, np.full(self.constants.shape, -1)])
        constants = np.hstack([np.zeros(x.shape), self.constants])
        stated.predict(self.model, inputs, constants, cost=self.weights[:, None])
        for column, budget in zip(x.T, self.budgets, strict=True):
            stated.require(column, upper=budget)
        return stated


@cached
def train(source: str, inputs: int, activation: str, layers: tuple, seed: int) -> Any:
    from sklearn.neural_network import MLPRegressor

    model = MLPRegressor(hidden_layer_sizes=layers, activation=activation, random_state=seed)
    model.set_params(learning_rate_init=0.01, max_iter=150)
    return model.fit(*synthetic(source, inputs, seed, 1500))


def copies(shape: tuple, count: int, seed: int) -> Copies:
    source, free, fixed, activation, layers = shape
    rng = np.random.default_rng(seed)
    return Copies(
        model=train(source, free + fixed, activation, layers, seed),
        constants=rng.uniform(-1, 1, (count, fixed)),
        weights=rng.uniform(0.5, 1.5, count),
        budgets=count * rng.uniform(-0.5, 0, free) if count > 1 else np.ones(free),
    )


def instances(seeds: Sequence[int], data: Path | None) -> list[Instance]:
    return [
        Instance(
            f"{count}x{shape[0]}{shape[1]}-{shape[3]}-{'x'.join(map(str, shape[4]))}-s{seed}",
            f"{count} of a network",
            partial(copies, shape, count, seed),
        )
        for seed in seeds
        for count in COPIES
        for shape in SHAPES
    ]


def rows_of(problem: Copies, variable: Callable[[], Any]) -> list[list[Any]]:
    return [[variable() for _ in problem.budgets] + own for own in problem.constants.tolist()]


def on_ipopt(add: Callable[..., Any], problem: Copies, limits: Limits) -> Outcome:
    host = pyo.ConcreteModel()
    host.x, host.budgets = pyo.VarList(bounds=(-1, 1)), pyo.ConstraintList()
    rows = rows_of(problem, host.x.add)
    terms = zip(problem.weights.tolist(), add(host, problem.model, rows), strict=True)
    host.total = pyo.Objective(expr=sum(weight * y for weight, y in terms), sense=pyo.maximize)
    for j, budget in enumerate(problem.budgets.tolist()):
        host.budgets.add(sum(row[j] for row in rows) <= budget)
    result = pyo.SolverFactory("ipopt").solve(host, options={"max_wall_time": limits.seconds})
    converged = pyo.check_optimal_termination(result)
    return Outcome(converged, pyo.value(host.total) if converged else np.nan)


def add_with_eml(host: Any, model: Any, rows: list[list[Any]], **options: Any) -> Any:
    return eml.embed(host, model, rows, **options).outputs[:, 0]


def add_with_omlt(formulation: str, host: Any, model: Any, rows: list[list[Any]]) -> list[Any]:
    from omlt import OmltBlock, neuralnet

    from benchmarks.peers.omlt import network_of

    host.omlt, host.links = OmltBlock(range(len(rows))), pyo.ConstraintList()
    network = network_of(model, dict.fromkeys(range(len(rows[0])), (-1, 1)))
    for block, row in zip(host.omlt.values(), rows, strict=True):
        block.build_formulation(getattr(neuralnet, formulation)(network))
        for own, entry in zip(block.inputs.values(), row, strict=True):
            own.fix(entry) if isinstance(entry, float) else host.links.add(own == entry)
    return [block.outputs[0] for block in host.omlt.values()]


def scip_model(add: Callable[..., Any], problem: Copies) -> Any:
    import pyscipopt

    host = pyscipopt.Model()
    host.hideOutput()
    rows = rows_of(problem, partial(host.addVar, lb=-1, ub=1))
    terms = zip(problem.weights.tolist(), add(host, problem.model, rows), strict=True)
    host.setObjective(pyscipopt.quicksum(weight * y for weight, y in terms), "maximize")
    for j, budget in enumerate(problem.budgets.tolist()):
        host.addCons(pyscipopt.quicksum(row[j] for row in rows) <= budget)
    return host


def on_scip(add: Callable[..., Any], problem: Copies, limits: Limits) -> Outcome:
    began = time.monotonic()
    host = scip_model(add, problem)
    building = time.monotonic() - began
    host.setParams({"limits/gap": GAP, "limits/time": limits.seconds})
    host.optimize()
    if not host.getNSols():
        return Outcome(False, bound=host.getDualbound(), note="no point")
    note = f"best point at {building + host.getSolTime(host.getBestSol()):.2f} s"
    proven = host.getStatus() in ("optimal", "gaplimit")
    return Outcome(proven, host.getObjVal(), host.getDualbound(), host.getNNodes(), note)


def add_with_scip_ml(host: Any, model: Any, rows: list[list[Any]]) -> Any:
    from pyscipopt_ml import add_predictor_constr

    inputs = [[host.addVar(lb=x, ub=x) if isinstance(x, float) else x for x in row] for row in rows]
    return add_predictor_constr(host, model, np.array(inputs)).output[:, 0]


def load_kernels() -> None:
    from eml.solver.partition import KERNELS

    KERNELS.wait()


def with_solve(problem: Copies, limits: Limits) -> Outcome:
    host = scip_model(add_with_eml, problem)
    found = eml.solve(host, time_limit=limits.seconds, gap=GAP, threads=limits.threads)
    return Outcome(found.status == "optimal", found.value, found.bound)


SOLVERS = {
    "eml_ipopt": partial(on_ipopt, partial(add_with_eml, encoding="full-space")),
    "eml_reduced": partial(on_ipopt, partial(add_with_eml, encoding="reduced-space")),
    "omlt_full": partial(on_ipopt, partial(add_with_omlt, "FullSpaceSmoothNNFormulation")),
    "omlt_reduced": partial(on_ipopt, partial(add_with_omlt, "ReducedSpaceSmoothNNFormulation")),
    "eml_scip": partial(on_scip, add_with_eml),
    "scip_ml": partial(on_scip, add_with_scip_ml),
    "eml_solve": with_solve,
}
FAMILY = Family(
    instances,
    SOLVERS,
    warm_up=load_kernels,
    optimiser=statement_solvers.SOLVERS["eml_whole"],
    success="solved (by Ipopt, only locally)",
)
