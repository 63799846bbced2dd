"""Several models under shared budgets, solved by the user's own call to HiGHS."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import highspy
import numpy as np

import eml
from benchmarks.datasets import cached, synthetic
from benchmarks.harness import GAP, Family, Instance, Limits, Outcome
from benchmarks.peers import highs
from benchmarks.statement import Statement

SHAPES = [  # data, models, inputs, learner, its size
    ("waves", 3, 2, "network", (16, 16)),
    ("waves", 5, 2, "network", (12, 12)),
    ("ridges", 2, 3, "network", (16, 16)),
    ("waves", 3, 3, "network", (12, 12)),
    ("ridges", 4, 3, "network", (32,)),
    ("waves", 2, 4, "network", (14, 14)),
    ("ridges", 3, 4, "network", (12, 12)),
    ("waves", 2, 4, "network", (10, 10, 10)),
    ("ridges", 2, 5, "network", (12, 12)),
    ("waves", 3, 5, "network", (12, 12)),
    ("ridges", 2, 6, "network", (12, 12)),
    ("ridges", 2, 8, "network", (10, 10)),
    ("waves", 2, 12, "network", (10, 10)),
    ("waves", 4, 2, "boosting", (50, 3)),
    ("ridges", 4, 3, "boosting", (40, 3)),
    ("waves", 4, 4, "boosting", (30, 4)),
    ("ridges", 3, 6, "boosting", (60, 3)),
    ("waves", 4, 3, "forest", (12, 5)),
    ("ridges", 3, 5, "forest", (12, 6)),
]
LARGE = [  # too hard to prove; compare the values in runs.csv
    ("waves", 12, 4, "network", (16, 16)),
    ("ridges", 20, 5, "network", (10, 10)),
    ("ridges", 12, 4, "boosting", (40, 3)),
]


@dataclass(frozen=True)
class Allocation:
    """Maximise the sum of the models over [-1, 1] inputs, with a budget on each input's total."""

    models: list[Any]
    budgets: np.ndarray

    def statement(self) -> Statement:
        stated = Statement(maximise=True)
        x = stated.variables((len(self.models), len(self.budgets)), -1.0, 1.0)
        for model, row in zip(self.models, x, strict=True):
            stated.predict(model, row, cost=1.0)
        for column, budget in zip(x.T, self.budgets, strict=True):
            stated.require(column, upper=budget)
        return stated


@cached
def train(source: str, count: int, inputs: int, learner: str, size: tuple, seed: int) -> Allocation:
    from sklearn.ensemble import GradientBoostingRegressor, RandomForestRegressor
    from sklearn.neural_network import MLPRegressor

    def fitted(own_seed: int) -> Any:
        if learner == "network":
            model = MLPRegressor(hidden_layer_sizes=size, learning_rate_init=0.01, max_iter=150)
        else:
            kind = RandomForestRegressor if learner == "forest" else GradientBoostingRegressor
            model = kind(n_estimators=size[0], max_depth=size[1])
        return model.set_params(random_state=own_seed).fit(
            *synthetic(source, inputs, own_seed, 1500)
        )

    budgets = count * np.random.default_rng(seed).uniform(-0.5, 0, inputs)
    return Allocation([fitted(1000 * seed + member) for member in range(count)], budgets)


def instances(seeds: Sequence[int], data: Path | None) -> list[Instance]:
    return [
        Instance(
            f"{prefix}-{count}x{source}{inputs}-{learner}-{'x'.join(map(str, size))}-s{seed}",
            "networks" if learner == "network" else "ensembles",
            partial(train, source, count, inputs, learner, size, seed),
        )
        for seed in seeds
        for prefix, shapes in (("small", SHAPES), ("large", LARGE))
        for source, count, inputs, learner, size in shapes
    ]


def build(problem: Allocation, add: Callable[..., Any]) -> highspy.Highs:
    host = highs.new_host()
    x = host.addVariables(len(problem.models), len(problem.budgets), lb=-1, ub=1)
    outputs = [add(host, model, row) for model, row in zip(problem.models, x, strict=True)]
    for column, budget in zip(x.T, problem.budgets, strict=True):
        host.addConstr(column.sum() <= budget)
    host.setObjective(host.qsum(outputs), highspy.ObjSense.kMaximize)
    return host


def add_with_eml(host: highspy.Highs, model: Any, row: Any, **options: Any) -> Any:
    return eml.embed(host, model, row, **options).outputs[0]


def with_embed(problem: Allocation, limits: Limits, **options: Any) -> Outcome:
    return highs.run(build(problem, partial(add_with_eml, **options)), limits)


def with_solve(problem: Allocation, limits: Limits) -> Outcome:
    host = build(problem, add_with_eml)
    found = eml.solve(host, time_limit=limits.seconds, gap=GAP, threads=limits.threads)
    return Outcome(found.status == "optimal", found.value, found.bound)


def with_highs_ml(problem: Allocation, limits: Limits) -> Outcome:
    from benchmarks.peers import highs_ml

    return highs.run(build(problem, highs_ml.add), limits)


def with_omlt(problem: Allocation, limits: Limits) -> Outcome:
    import pyomo.environ as pyo

    from benchmarks.peers import omlt

    host, ones = pyo.ConcreteModel(), np.ones(len(problem.budgets))
    blocks = [omlt.add(host, model, -ones, ones) for model in problem.models]
    host.budgets = pyo.ConstraintList()
    for j, budget in enumerate(problem.budgets):
        host.budgets.add(sum(block.inputs[j] for block in blocks) <= budget)
    host.total = pyo.Objective(expr=sum(block.outputs[0] for block in blocks), sense=pyo.maximize)
    return omlt.run(host, limits)


def load_kernels() -> None:
    from eml.search.ensembles.kernels import KERNELS as ENSEMBLES
    from eml.search.networks.diver import KERNELS as NETWORKS

    ENSEMBLES.wait()
    NETWORKS.wait()


SOLVERS = {
    "eml": with_embed,
    "omlt": with_omlt,
    "highs_ml": with_highs_ml,
    "eml_solve": with_solve,
    **{f"eml_{level}": partial(with_embed, bounds=level) for level in ("interval", "linear", "lp")},
}
FAMILY = Family(instances, SOLVERS, seeds=(101,), warm_up=load_kernels)
