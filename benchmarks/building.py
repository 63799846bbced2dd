"""Seconds to read a model and build its formulation, with no solve.

An export maximises the sum of the predictions.
"""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np
import pyomo.environ as pyo

import eml
from benchmarks import statement_solvers
from benchmarks.datasets import cached, synthetic
from benchmarks.harness import Family, Instance, Limits, Outcome, Problem
from benchmarks.peers import highs

INPUTS = 8


@cached
def train(kind: str, size: int, seed: int) -> Problem:
    """A problem whose bounds have a row for each row that goes through the model."""
    from sklearn.ensemble import RandomForestRegressor
    from sklearn.neural_network import MLPRegressor

    X, y = synthetic("ridges", INPUTS, seed)
    if kind == "trees":
        forest = RandomForestRegressor(size, max_depth=8, random_state=seed, n_jobs=-1).fit(X, y)
        return Problem(forest, -np.ones((1, INPUTS)), np.ones((1, INPUTS)))
    network = MLPRegressor(hidden_layer_sizes=(10, 10), max_iter=50, random_state=seed).fit(X, y)
    centres = np.random.default_rng(seed).uniform(-0.3, 0.3, (size, INPUTS))
    return Problem(network, centres - 0.7, centres + 0.7)


def instances(seeds: Sequence[int], data: Path | None) -> list[Instance]:
    sizes = ("trees", 100), ("trees", 1000), ("rows", 1000), ("rows", 10_000)
    return [
        Instance(f"{size}-{kind}-s{seed}", kind, partial(train, kind, size, seed))
        for seed in seeds
        for kind, size in sizes
    ]


def into_highs(batch: Problem, limits: Limits) -> Outcome:
    host, shape = highs.new_host(), batch.lower.shape
    x = host.addVariables(*shape, lb=batch.lower.ravel().tolist(), ub=batch.upper.ravel().tolist())
    eml.embed(host, batch.model, x)
    return Outcome(True)


def into_pyomo(batch: Problem, limits: Limits) -> Outcome:
    host = pyo.ConcreteModel()
    bounds = {at: (batch.lower[at], batch.upper[at]) for at in np.ndindex(batch.lower.shape)}
    host.x = pyo.Var(*map(range, batch.lower.shape), bounds=bounds)
    eml.embed(host, batch.model, host.x)
    return Outcome(True)


def with_omlt(batch: Problem, limits: Limits) -> Outcome:
    from benchmarks.peers import omlt

    host = pyo.ConcreteModel()
    for lower, upper in zip(batch.lower, batch.upper, strict=True):
        omlt.add(host, batch.model, lower, upper)
    return Outcome(True)


FAMILY = Family(
    instances,
    {"eml": into_highs, "eml_pyomo": into_pyomo, "omlt": with_omlt},
    optimiser=statement_solvers.SOLVERS["eml_whole"],
    success="built",
)
