"""Splits at every scale: free optima, and inputs held exactly on a threshold."""

from functools import cache

import lightgbm
import numpy as np
import pytest
import xgboost
from sklearn.ensemble import GradientBoostingRegressor

import eml
from eml.predictors import Predictor
from eml.testing.models import trees
from tests.embedding.solvers import SOLVERS

REAL = ["highs", "pyomo", "z3", "scip", "gurobi"]
OPTIONS = {"n_estimators": 4, "max_depth": 3, "learning_rate": 0.5}


@cache
def trained(framework, scale):
    """A model, its data, and its thresholds on the first input as the framework prints them."""
    rng = np.random.default_rng(0)
    shares = rng.random((300, 2))
    # scikit-learn does not split between values closer than 1e-7.
    X, y = (
        scale * (1 + shares * (200 if framework == "scikit" and scale < 1 else 1)),
        np.sin(6 * shares[:, 0]) + shares[:, 1],
    )
    if framework == "scikit":
        model = GradientBoostingRegressor(**OPTIONS, random_state=0).fit(X, y)
        nodes = model.estimators_[0, 0].tree_
        return model, X, nodes.threshold[nodes.feature == 0]
    if framework == "xgboost":
        model = xgboost.XGBRegressor(**OPTIONS, n_jobs=1).fit(X, y)
        nodes = model.get_booster().trees_to_dataframe().query("Feature == 'f0'")
        return model, X, nodes["Split"].to_numpy(np.float32).astype(float)
    model = lightgbm.LGBMRegressor(**OPTIONS, n_jobs=1, verbose=-1).fit(X, y)
    nodes = model.booster_.trees_to_dataframe().query("split_feature == 'Column_0'")
    return model, X, nodes["threshold"].to_numpy()


@pytest.mark.parametrize("scale", [1e-6, 1, 1e9])
@pytest.mark.parametrize("framework", ["scikit", "xgboost", "lightgbm"])
@pytest.mark.parametrize("host", REAL)
def test_free_and_fixed_inputs_at_every_scale(host, framework, scale):
    model, X, thresholds = trained(framework, scale)
    lower, upper, t = X.min(axis=0), X.max(axis=0), thresholds[0]
    ranges = [(lower[0], upper[0]), (t, upper[0]), (lower[0], t)]
    ranges += [(x, x) for x in (t, np.nextafter(t, np.inf))]
    for low, high in ranges:
        solver = SOLVERS[host]()
        x = solver.variables([low, lower[1]], [high, upper[1]])
        embedding = eml.embed(solver.model, model, x)
        seen = model.predict(np.clip(X, [low, lower[1]], [high, upper[1]]))
        for sense, sign in (("min", -1), ("max", 1)):
            claim = solver.optimise(embedding.outputs[0], sense)
            assert claim == pytest.approx(model.predict(solver.read(x)[None])[0], abs=1e-5)
            assert sign * claim >= (sign * seen).max() - 1e-5


@pytest.mark.parametrize("encoding", ["auto", "thresholds"])
@pytest.mark.parametrize("framework", ["scikit", "xgboost", "lightgbm"])
@pytest.mark.parametrize("host", REAL)
def test_a_constraint_can_hold_an_input_on_a_threshold(host, framework, encoding):
    model, X, thresholds = trained(framework, 1)
    for threshold in thresholds[:3]:
        solver = SOLVERS[host]()
        x = solver.variables(X.min(axis=0), X.max(axis=0))
        embedding = eml.embed(solver.model, model, x, encoding=encoding)
        solver.pin(x[0], threshold)
        solver.pin(x[1], 1.4321)
        truth = model.predict([[threshold, 1.4321]])[0]
        for sense in ("min", "max"):
            assert solver.optimise(embedding.outputs[0], sense) == pytest.approx(truth, abs=1e-5)


def test_presolve_keeps_each_threshold_of_rounded_data_feasible():
    X = (np.random.default_rng(1).uniform(0, 10, (300, 2)) * [1, 37]).round(1)
    model = lightgbm.LGBMRegressor(n_estimators=5, num_leaves=6, n_jobs=1, verbose=-1)
    model.fit(X, np.sin(X[:, 0]) + np.cos(X[:, 1] / 30))
    splits = model.booster_.trees_to_dataframe().dropna(subset="threshold")
    for column, threshold in set(zip(splits["split_feature"], splits["threshold"], strict=True)):
        solver = SOLVERS["highs"]()
        x = solver.variables(X.min(axis=0), X.max(axis=0))
        output = eml.embed(solver.model, model, x).outputs[0]
        solver.add(x[int(column[-1])] == threshold)
        claim = solver.optimise(output, "max")
        assert claim == pytest.approx(model.predict(solver.read(x)[None])[0], abs=1e-5)


@pytest.mark.parametrize("host", ["highs", "pyomo", "scip", "gurobi"])
def test_an_objective_that_pushes_on_the_inputs_cannot_cross_a_split(host):
    for framework in ("scikit", "xgboost", "lightgbm"):
        model, X, _ = trained(framework, 1)
        solver = SOLVERS[host]()
        x = solver.variables(X.min(axis=0), X.max(axis=0))
        embedding = eml.embed(solver.model, model, x)
        for push in (-2, -0.3, 0.3, 2):
            solver.optimise(embedding.outputs[0] + push * (x[0] - x[1]), "max")
            assert embedding.check().ok


@pytest.mark.parametrize("host", REAL)
def test_the_cell_between_two_thresholds_around_zero_is_reachable(host):
    stump = trees(np.random.default_rng(0), 1, count=2, depth=1)
    only_zero = {"threshold": [-1e-35, 0, 0, 1e-35, 0, 0], "value": [[0], [0], [1], [0], [1], [0]]}
    predictor = Predictor.of(type(stump)(**{**vars(stump), **only_zero, "base": [0]}))
    solver = SOLVERS[host]()
    x = solver.variables([-1], [3])
    embedding = eml.embed(solver.model, predictor, x)
    assert solver.optimise(embedding.outputs[0], "max") == pytest.approx(2)
    assert predictor.predict(solver.read(x)[None]) == 2


@pytest.mark.parametrize("encoding", ["auto", "boxes"])
def test_prices_on_two_inputs_do_not_push_highs_across_a_split(encoding):
    for rng in map(np.random.default_rng, (6, 78, 132, 258, 261)):
        shares, widths = rng.random((300, 2)), rng.choice([1, 4, 20, 100, 3000], 2)
        X = (shares + rng.choice([0, 0.25], 2)) * widths
        y = (np.sin(shares @ rng.normal(0, 5, 2)) - 2 * shares[:, 0]) * rng.choice([1, 100])
        model = GradientBoostingRegressor(**OPTIONS, random_state=0).fit(X, y)
        solver, prices = SOLVERS["highs"](gap=1e-4), y.std() / widths * rng.choice([-2, 1, 3], 2)
        x = solver.variables(X.min(axis=0), X.max(axis=0))
        output = eml.embed(solver.model, model, x, encoding=encoding).outputs[0]
        solver.optimise(output + prices[0] * x[0] + prices[1] * x[1], "max")
        assert solver.value(output) == pytest.approx(model.predict([solver.read(x)])[0], abs=1e-4)


@pytest.mark.parametrize("threshold", [0.0, np.nextafter(0, -1)])
def test_z3_gives_zero_to_one_side_of_a_split_at_zero(threshold):
    stump = trees(np.random.default_rng(0), 1, count=1, depth=1)
    split = {"threshold": [threshold, 0, 0], "value": [[0], [1], [2]], "base": [0]}
    predictor, solver = Predictor.of(type(stump)(**{**vars(stump), **split})), SOLVERS["z3"]()
    x = solver.variables([-1], [1])
    output = eml.embed(solver.model, predictor, x).outputs[0]
    solver.pin(x[0], 0)
    truth = predictor.predict([[0.0]])[0]
    assert solver.optimise(output, "min") == solver.optimise(output, "max") == truth
