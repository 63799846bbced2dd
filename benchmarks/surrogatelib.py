"""Four problem shapes of SurrogateLIB, with models trained on our tables.

These are not the library's own MPS files, which hold one fixed formulation and no model. Prices,
supplies and budgets are generated.
"""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.datasets import TABLES_DOWNLOAD, cached, fit, table
from benchmarks.harness import Family, Instance
from benchmarks.statement import Statement
from benchmarks.statement_solvers import SOLVERS, load_kernels


@cached
def blending(learner: str, seed: int, data: Path, wines: int = 5, vineyards: int = 35) -> Statement:
    """Blend wines of the best mean quality from poor vineyards, within supplies and a budget."""
    X, quality = table("wine", data)
    rng = np.random.default_rng(seed)
    grapes = X[rng.choice(np.flatnonzero(quality <= 5), vineyards, replace=False)]
    supplies, prices = rng.uniform(0.25, 0.35, vineyards), rng.uniform(1, 2, vineyards)
    problem = Statement(maximise=True, gap=1e-2)
    shares = problem.variables((wines, vineyards), 0.0, supplies)
    x = problem.variables((wines, X.shape[1]), grapes.min(axis=0), grapes.max(axis=0))
    for blend, features in zip(shares, x, strict=True):
        problem.require(blend, lower=1, upper=1)
        for feature, amounts in zip(features, grapes.T, strict=True):
            problem.require([*blend, feature], [*amounts, -1], 0, 0)
    for bought, supply in zip(shares.T, supplies, strict=True):
        problem.require(bought, upper=supply)
    problem.require(shares, np.tile(prices, wines), upper=1.7 * wines)
    for predicted in problem.predict(fit(learner, X, quality, seed), x, cost=1 / wines):
        problem.require(predicted, lower=4.25)
    return problem


@cached
def treatment(learner: str, seed: int, data: Path, count: int = 20) -> Statement:
    """Lift the most weak concretes to a strength of 40, with budgets on what is added and removed.

    It is the shape of the library's water treatment.
    """
    X, strength = table("concrete", data)
    least, floor = 40.0, -100.0  # no prediction is below the floor
    samples = X[np.random.default_rng(seed).choice(np.flatnonzero(strength < 30), count, False)]
    budgets = X.std(axis=0)
    budgets[-1] = 0.0  # the age stays
    problem = Statement(maximise=True)
    x = problem.variables(samples.shape, np.maximum(samples - budgets, 0), samples + budgets)
    for sign in 1.0, -1.0:
        changes = problem.variables(samples.shape, 0.0, budgets)
        for at in np.ndindex(samples.shape):
            problem.require([x[at], changes[at]], [sign, -1], upper=sign * samples[at])
        for column, budget in zip(changes.T, budgets, strict=True):
            problem.require(column, upper=budget)
    is_strong = problem.variables(count, 0.0, 1.0, cost=1.0, integer=True)
    predicted = problem.predict(fit(learner, X, strength, seed), x)[:, 0]
    for pair in zip(predicted, is_strong, strict=True):
        problem.require(pair, [1, floor - least], lower=floor)
    return problem


@cached
def diet(learner: str, seed: int, data: Path) -> Statement:
    """The cheapest nourishing basket of 25 foods that is predicted to be palatable."""
    import pandas as pd

    read = partial(pd.read_csv, index_col=0)
    baskets = pd.read_csv(data / "tables/WFP_dataset.csv").sample(frac=0.9, random_state=seed)
    palatability, foods = baskets.pop("label").to_numpy(), baskets.columns
    nutrients = read(data / "tables/WFP_Syria_nutr_val.csv").loc[foods]
    prices = read(data / "tables/WFP_Syria_FoodCost.csv")[foods].min().to_numpy()
    problem = Statement(maximise=False, gap=1e-2)
    x = problem.variables(len(foods), baskets.min(), baskets.max(), cost=prices)
    for nutrient, need in read(data / "tables/WFP_Syria_nutr_req.csv").iloc[0].items():
        problem.require(x, nutrients[nutrient].to_numpy(), lower=need)
    X = baskets.to_numpy()
    problem.require(problem.predict(fit(learner, X, palatability, seed), x), lower=0.5)
    return problem


@cached
def approximation(learner: str, seed: int, inputs: int = 5) -> Statement:
    """Minimise a network of one generated quadratic, while that of another equals its median."""
    rng = np.random.default_rng(seed)
    X = rng.uniform(-10, 10, (1000, inputs))
    first, second = (
        ((X @ rng.uniform(0, 5, (inputs, inputs)) + rng.random(inputs)) * X).sum(axis=1)
        for _ in range(2)
    )
    problem = Statement(maximise=False)
    x, level = problem.variables(inputs, -10.0, 10.0), np.median(second)
    problem.predict(fit(learner, X, first, seed), x, cost=1.0)
    problem.require(problem.predict(fit(learner, X, second, seed), x), lower=level, upper=level)
    return problem


def instances(seeds: Sequence[int], data: Path | None) -> list[Instance]:
    shapes = {approximation: ("2x16", "3x16")}
    if data:
        shapes |= dict.fromkeys((blending, treatment), ("boosting", "2x16"))
        shapes[diet] = "boosting", "2x32"
    return [
        Instance(
            f"{shape.__name__}-{learner}-s{seed}",
            shape.__name__,
            partial(shape, learner, seed, *(() if shape is approximation else (data,))),
        )
        for seed in seeds
        for shape, learners in shapes.items()
        for learner in learners
    ]


FAMILY = Family(
    instances,
    SOLVERS,
    seeds=(101,),
    warm_up=load_kernels,
    source=(
        "Shapes by Turner, Chmiela, Koch and Winkler 2023 (github.com/Opt-Mucca/PySCIPOpt-ML). "
        "Concrete by Yeh 1998, wine by Cortez et al. 2009, generated food baskets by OptiCL."
    ),
    download=f"{TABLES_DOWNLOAD}; github.com/hwiberg/OptiCL, as tables/WFP_*.csv",
)
