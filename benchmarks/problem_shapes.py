"""Problems as papers state them, as plain data that any modelling layer can copy."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from benchmarks.datasets import cached, synthetic, table
from benchmarks.harness import Instance

COMFORT = 21.0  # degrees, in the control problem


class Use(NamedTuple):
    """A model on some rows. An input is the variable of that number, or at -1 the constant."""

    model: Any
    variables: np.ndarray  # (rows, inputs)
    constants: np.ndarray
    outputs: np.ndarray  # (rows, outputs): the variables that stand for the predictions
    output: str = "value"
    trust: np.ndarray | None = None  # data whose convex hull holds the inputs


class Constraint(NamedTuple):
    variables: np.ndarray
    coefficients: np.ndarray
    lower: float
    upper: float


@dataclass
class Statement:
    """Optimise a linear objective over variables, of which some are a model's outputs."""

    maximise: bool
    gap: float = 1e-4  # at which the problem counts as solved
    lower: list[float] = field(default_factory=list)
    upper: list[float] = field(default_factory=list)
    integer: list[bool] = field(default_factory=list)
    cost: list[float] = field(default_factory=list)
    uses: list[Use] = field(default_factory=list)
    constraints: list[Constraint] = field(default_factory=list)

    def variables(self, shape, lower, upper, cost=0.0, integer=False) -> np.ndarray:
        numbers = len(self.lower) + np.arange(np.prod(shape)).reshape(shape)
        columns = (self.lower, lower), (self.upper, upper), (self.cost, cost)
        for column, given in (*columns, (self.integer, integer)):
            column += np.broadcast_to(given, shape).ravel().tolist()
        return numbers

    def predict(self, model, variables, constants=0.0, cost=0.0, width=1, **options) -> np.ndarray:
        variables = np.atleast_2d(variables)
        outputs = self.variables((len(variables), width), -np.inf, np.inf, cost)
        constants = np.broadcast_to(constants, variables.shape)
        self.uses.append(Use(model, variables, constants, outputs, **options))
        return outputs

    def require(self, variables, coefficients=1.0, lower=-np.inf, upper=np.inf) -> None:
        variables = np.ravel(variables)
        coefficients = np.broadcast_to(coefficients, variables.shape).astype(float)
        self.constraints.append(Constraint(variables, coefficients, float(lower), float(upper)))


def fit(learner: str, X: np.ndarray, y: np.ndarray, seed: int) -> Any:
    """A library's default ensemble, or a network named like "2x32"."""
    if learner == "xgboost":
        from xgboost import XGBRegressor

        return XGBRegressor(random_state=seed, n_jobs=1).fit(X, y)
    if learner == "lightgbm":
        from lightgbm import LGBMRegressor

        return LGBMRegressor(random_state=seed, n_jobs=1, verbose=-1).fit(X, y)
    if learner in ("forest", "boosting"):
        from sklearn.ensemble import GradientBoostingRegressor, RandomForestRegressor

        kind = RandomForestRegressor if learner == "forest" else GradientBoostingRegressor
        return kind(random_state=seed).fit(X, y)
    from sklearn.neural_network import MLPRegressor

    layers, width = map(int, learner.split("x"))
    network = MLPRegressor(
        hidden_layer_sizes=(width,) * layers,
        learning_rate_init=0.01,
        max_iter=60,
        random_state=seed,
    )
    # The scaling goes into the weights, since not every peer reads a pipeline.
    centre, spread = X.mean(axis=0), np.where(np.ptp(X, axis=0) > 0, X.std(axis=0), 1.0)
    network.fit((X - centre) / spread, (y - y.mean(axis=0)) / y.std(axis=0))
    network.coefs_[0] = network.coefs_[0] / spread[:, None]
    network.intercepts_[0] = network.intercepts_[0] - centre @ network.coefs_[0]
    network.coefs_[-1] = network.coefs_[-1] * y.std(axis=0)
    network.intercepts_[-1] = network.intercepts_[-1] * y.std(axis=0) + y.mean(axis=0)
    return network


@cached
def least_cost(source: str, learner: str, variant: str, seed: int, data: Path) -> Statement:
    """The cheapest inputs whose prediction is in the data's top tenth. Prices are generated."""
    X, y = table(source, data)
    rng = np.random.default_rng(seed)
    chosen = rng.permutation(len(X))[: len(X) * 9 // 10]
    X, y, low, high = X[chosen], y[chosen], X.min(axis=0), X.max(axis=0)
    prices = rng.uniform(0.2, 2, X.shape[1]) / (high - low)
    least = 55.0 if source == "concrete" else 6.5
    if source == "concrete":  # strength is asked for at 28 days
        low[-1] = high[-1] = 28.0
        prices[-1] = 0.0
    problem = Statement(maximise=False, gap=1e-4 if variant == "limit" else 1e-2)
    x = problem.variables(len(low), low, high, cost=0.0 if variant == "two" else prices)
    trust = X if variant == "hull" else None
    problem.require(problem.predict(fit(learner, X, y, seed), x, trust=trust), lower=least)
    if variant == "two":
        shares = (X - X.min(axis=0)) / np.ptp(X, axis=0)
        cost = 1 + X @ prices + 0.5 * np.sin(3 * shares[:, 0]) * shares[:, 1]
        problem.predict(fit(learner, X, cost, seed + 1), x, cost=1.0)
    return problem


@cached
def food_basket(learner: str, seed: int, data: Path) -> Statement:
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
def _member(source: str, inputs: int, learner: str, seed: int) -> Any:
    return fit(learner, *synthetic(source, inputs, seed, 1500), seed)


def shared_budgets(count: int, inputs: int, learner: str, seed: int) -> Statement:
    """Maximise the sum of several models, with a budget on the total of each input."""
    problem = Statement(maximise=True, gap=1e-4 if count < 10 else 5e-4)
    x = problem.variables((count, inputs), -1.0, 1.0)
    for k in range(count):
        model = _member(("waves", "ridges")[k % 2], inputs, learner, 1000 * seed + k)
        problem.predict(model, x[k], cost=1.0)
    for j, budget in enumerate(count * np.random.default_rng(seed).uniform(-0.5, 0, inputs)):
        problem.require(x[:, j], upper=budget)
    return problem


@cached
def many_rows(learner: str, decisions: int, count: int, seed: int) -> Statement:
    """Share budgets among customers, each with four known features, for the most response."""
    rng = np.random.default_rng([seed, decisions])
    known, given = rng.normal(size=(6000, 4)), rng.random((6000, decisions))
    keenness = 1.5 + np.tanh(known @ rng.normal(0, 0.7, (4, decisions)))
    score = known @ rng.normal(0, 0.5, 4) - 1.5 + (keenness * np.sqrt(given)).sum(axis=1)
    X, chance = np.hstack([known, given]), 1 / (1 + np.exp(-score))
    problem = Statement(maximise=True, gap=1e-3)
    x = problem.variables((count, decisions), 0.0, 1.0)
    variables = np.hstack([np.full((count, 4), -1), x])
    constants = np.hstack([rng.normal(size=(count, 4)), np.zeros((count, decisions))])
    if learner == "logistic":
        from sklearn.linear_model import LogisticRegression

        model = LogisticRegression().fit(X, rng.random(len(X)) < chance)
        problem.predict(model, variables, constants, cost=[0, 1], width=2, output="probability")
    else:
        model = fit(learner, X, chance + rng.normal(0, 0.03, len(X)), seed)
        problem.predict(model, variables, constants, cost=1.0)
    for j, share in enumerate(rng.uniform(0.15, 0.3, decisions)):
        problem.require(x[:, j], upper=share * count)
    return problem


def two_stage(name: str, count: int, seed: int, data: Path) -> Statement:
    """Neur2SP: first-stage cost, plus the mean of a network over scenarios."""
    from sklearn.neural_network import MLPRegressor

    stored = np.load(data / f"two_stage/{name}.npz")
    network = MLPRegressor(hidden_layer_sizes=[len(stored["b1"])], max_iter=1)
    network.partial_fit(np.zeros((1, stored["W1"].shape[1])), [0.0])
    network.coefs_ = [stored[key].T.astype(float) for key in ("W1", "W2")]
    network.intercepts_ = [stored[key].astype(float) for key in ("b1", "b2")]
    problem = Statement(maximise=False)
    if name.startswith("ip"):
        grid = np.linspace(5, 15, round(count**0.5))
        scenarios = np.stack(np.meshgrid(grid, grid), axis=-1).reshape(-1, 2)
        x = problem.variables(2, 0.0, 5.0, cost=[-1.5, -4])
    else:
        costs, draws = stored["fixed_costs"], np.random.RandomState(count + seed % 10)
        scenarios = np.array([draws.randint(5, 36, len(costs)) for _ in range(count)])
        x = problem.variables(len(costs), 0.0, 1.0, cost=costs, integer=True)
    variables = np.hstack([np.tile(x, (count, 1)), np.full(scenarios.shape, -1)])
    constants = np.hstack([np.zeros((count, len(x))), scenarios])
    problem.predict(network, variables, constants, cost=1 / count)
    return problem


@cached
def control(steps: int, seed: int) -> Statement:
    """Heat a generated room and its wall at the least cost of energy and of discomfort."""
    rng = np.random.default_rng(seed)
    X = rng.uniform([5, 5, 0, -5], [35, 35, 1, 15], (5000, 4))
    room, wall, heat, outside = X.T
    gain = 4 * np.sin(heat * np.pi / 2) ** 2 * (1 - 0.015 * (room - outside))
    after = np.column_stack(
        [
            room + gain + 0.2 * (wall - room) + 0.06 * (outside - room),
            wall + 0.1 * (room - wall) + 0.03 * (outside - wall),
        ]
    )
    model, hours = fit("2x20", X, after, seed), np.arange(steps) * np.pi / 12
    weather, prices = (
        5 + 5 * np.sin(hours + rng.uniform(0, 6)),
        2 + np.cos(hours) + rng.random(steps),
    )
    problem = Statement(maximise=False)
    heating = problem.variables(steps, 0.0, 1.0, cost=prices)
    discomfort = problem.variables(steps, 0.0, np.inf, cost=0.5)
    state = np.array([-1, -1])
    for t in range(steps):
        constants = [16.0, 15.0, 0.0, weather[t]]
        (state,) = problem.predict(model, [*state, heating[t], -1], constants, width=2)
        problem.require([discomfort[t], state[0]], [1, 1], lower=COMFORT)
        problem.require([discomfort[t], state[0]], [1, -1], lower=-COMFORT)
    return problem


def instances(seeds: Sequence[int], data: Path | None) -> list[Instance]:
    found = []
    for seed in seeds:
        shapes: dict[str, Any] = {}
        for count, inputs, learner in (5, 4, "2x32"), (4, 3, "lightgbm"):
            for size in count, 30:
                name = f"budgets{size}-{learner}"
                shapes[name] = partial(shared_budgets, size, inputs, learner, seed)
        shapes["wide4-2x16"] = partial(shared_budgets, 4, 8, "2x16", seed)
        shapes["wide8-lightgbm"] = partial(shared_budgets, 8, 5, "lightgbm", seed)
        for learner in "2x16", "logistic", "boosting", "lightgbm":
            for decisions in 1, 3:
                name = f"rows-{learner}-{decisions}"
                shapes[name] = partial(many_rows, learner, decisions, 5000, seed)
        shapes["control-48"] = partial(control, 48, seed)
        if data:
            for learner in "xgboost", "lightgbm", "forest", "3x64":
                for variant in "limit", "hull", "two":
                    name = f"{variant}-concrete-{learner}"
                    shapes[name] = partial(least_cost, "concrete", learner, variant, seed, data)
            for learner in "lightgbm", "2x32":
                name = f"limit-wine-{learner}"
                shapes[name] = partial(least_cost, "wine", learner, "limit", seed, data)
            for learner in "boosting", "2x32":
                shapes[f"basket-{learner}"] = partial(food_basket, learner, seed, data)
            sizes = ("ip_B_E", 441), ("ip_I_E", 10_000), ("CFLP_10_10", 500), ("CFLP_50_50", 500)
            for name, count in sizes:
                shapes[f"scenarios-{name}-{count}"] = partial(two_stage, name, count, seed, data)
        found += [Instance(f"{k}-s{seed}", k.split("-")[0], build) for k, build in shapes.items()]
    return found
