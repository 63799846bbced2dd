"""Problems as papers state them: eml.solve beside the peers, building included."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import eml
from benchmarks.datasets import TABLES_DOWNLOAD, TABLES_SOURCE, cached, fit, synthetic, table
from benchmarks.harness import Family, Instance, Limits, Outcome
from benchmarks.statement import Statement
from benchmarks.statement_solvers import SOLVERS, load_kernels

COMFORT = 21.0  # degrees, in the control problem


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
        found += [Instance(f"{k}-s{seed}", k.split("-")[0], build) for k, build in shapes.items()]
    return found


FAMILY = Family(
    instances,
    SOLVERS | {"cross_entropy": cross_entropy},
    seeds=(101,),
    warm_up=load_kernels,
    source=TABLES_SOURCE,
    download=TABLES_DOWNLOAD,
)
