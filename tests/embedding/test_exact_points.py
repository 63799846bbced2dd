"""Solutions with no room for rounding: zeros, categories and thresholds, at the raw values."""

import operator

import lightgbm
import numpy as np
import pytest
from sklearn.compose import TransformedTargetRegressor
from sklearn.ensemble import RandomForestRegressor
from sklearn.preprocessing import PowerTransformer

import eml
from tests.embedding.solvers import SOLVERS
from tests.embedding.test_solve import MILP

SEEDS = range(8)


def generated(rng, signed=True, smallest=-6):
    """Four inputs whose sizes lie between 10**smallest and 1e7."""
    shares = rng.random((400, 4))
    X = (shares - signed * rng.uniform(0.2, 0.8, 4)) * 10.0 ** rng.integers(smallest, 8, 4)
    return X, np.sin(shares @ rng.normal(0, 3, 4)) + shares[:, 0] * shares[:, 1]


def boosted(X, y, **options):
    model = lightgbm.LGBMRegressor(n_estimators=8, max_depth=3, learning_rate=0.4, cat_smooth=1)
    return model.set_params(n_jobs=1, verbose=-1, min_data_per_group=5).fit(X, y, **options)


def zero_heavy(rng, signed):
    X, y = generated(rng, signed)
    zeros = rng.random(X.shape) < 0.3
    X[zeros] = 0
    return boosted(X, y + zeros @ rng.normal(size=4)), X


def categorical(rng):
    X, y = generated(rng)
    X[:, 0] = category = rng.integers(0, 8, len(X))
    return boosted(X, y + rng.normal(size=8)[category], categorical_feature=[0]), X


def on_thresholds(model, X, rng):
    """A row of the data, with each input that the model splits moved onto one of its thresholds."""
    point = X[0].copy()
    for name, nodes in model.booster_.trees_to_dataframe().groupby("split_feature"):
        point[model.feature_name_.index(name)] = rng.choice(nodes["threshold"])
    return point


def assert_raw_optima(host, model, X, integer=()):
    solver = SOLVERS[host]()
    x = solver.variables(X.min(axis=0), X.max(axis=0), integer)
    embedding = eml.embed(solver.model, model, x)
    for sense, sign in (("min", -1), ("max", 1)):
        claim = solver.optimise(embedding.outputs[0], sense)
        slack = 1e-5 + embedding.error_bound
        assert claim == pytest.approx(model.predict(solver.read(x)[None])[0], abs=slack)
        assert sign * claim >= (sign * model.predict(X)).max() - slack


@pytest.mark.parametrize("signed", [True, False])
@pytest.mark.parametrize("host", MILP)
def test_an_optimum_at_zero_comes_back_as_exactly_zero(host, signed):
    for rng in map(np.random.default_rng, SEEDS):
        assert_raw_optima(host, *zero_heavy(rng, signed))


@pytest.mark.parametrize("host", MILP)
def test_a_category_comes_back_as_a_whole_number(host):
    for rng in map(np.random.default_rng, SEEDS):
        assert_raw_optima(host, *categorical(rng), integer=[0])


def test_highs_returns_exact_zeros_and_categories_under_a_budget():
    for rng in map(np.random.default_rng, range(25)):
        X = rng.random((400, 3)) * 1e7 * (rng.random((400, 3)) > 0.3)
        X[:, 2] = category = rng.integers(0, 6, len(X))
        y = np.sin(X[:, :2] @ rng.normal(0, 3e-7, 2)) + (X == 0) @ rng.normal(size=3)
        model = boosted(X, y + rng.normal(size=6)[category], categorical_feature=[2])
        solver = SOLVERS["highs"]()
        x = solver.variables(X.min(axis=0), X.max(axis=0), [2])
        output = eml.embed(solver.model, model, x).outputs[0]
        solver.add(x[0] + x[1] <= np.median(X[:, 0] + X[:, 1]))
        for sense in ("min", "max"):
            claim, point = solver.optimise(output, sense), solver.read(x)
            assert point[2] % 1 == 0
            assert claim == pytest.approx(model.predict([point])[0], abs=1e-6)


def test_pyomo_refuses_the_users_own_call_where_zero_is_split_off_a_huge_range():
    rng, solver = np.random.default_rng(0), SOLVERS["pyomo"]()
    X = rng.random((400, 2)) * 1e9 * (rng.random((400, 2)) > 0.3)
    model = boosted(X, (X == 0) @ [1.0, -2.0] + X[:, 0] / 1e9)
    embedding = eml.embed(solver.model, model, solver.variables([0, 0], [1e9, 1e9]))
    with pytest.raises(eml.EmlError, match="splits zero off"):
        solver.optimise(embedding.outputs[0], "max")
    assert eml.solve(solver.model).value >= model.predict(X).max() - 1e-6
    embedding.remove()
    assert solver.optimise(solver.model.x[1], "max") == 1e9


@pytest.mark.parametrize("host", MILP)
def test_constraints_can_hold_every_input_on_a_threshold(host):
    for rng in map(np.random.default_rng, SEEDS):
        X, y = generated(rng, smallest=-2)  # a constraint holds a smaller one only loosely
        model, solver = boosted(X, y), SOLVERS[host]()
        x = solver.variables(X.min(axis=0), X.max(axis=0))
        output, point = eml.embed(solver.model, model, x).outputs[0], on_thresholds(model, X, rng)
        for variable, value in zip(x, point, strict=True):
            solver.pin(variable, value)
        for sense in ("min", "max"):
            assert solver.optimise(output, sense) == pytest.approx(model.predict([point])[0])


@pytest.mark.parametrize("host", MILP)
def test_a_zero_stays_exact_when_a_constraint_fixes_another_input(host):
    for rng in map(np.random.default_rng, SEEDS):
        (model, X), solver = zero_heavy(rng, signed=True), SOLVERS[host]()
        x = solver.variables(X.min(axis=0), X.max(axis=0))
        solver.pin(x[1], X[:, 1].max() / 3)
        output = eml.embed(solver.model, model, x).outputs[0]
        for sense in ("min", "max"):
            claim = solver.optimise(output, sense)
            assert claim == pytest.approx(model.predict(solver.read(x)[None])[0], abs=1e-5)


@pytest.mark.parametrize("host", MILP)
@pytest.mark.parametrize("relation", [operator.le, operator.eq, operator.ge])
def test_a_constraint_that_ends_on_a_threshold_gives_the_right_value_or_an_error(host, relation):
    for rng in map(np.random.default_rng, SEEDS):
        X, y = generated(rng, smallest=-2)
        model, solver = boosted(X, y), SOLVERS[host]()
        x = solver.variables(X.min(axis=0), X.max(axis=0))
        output, point = eml.embed(solver.model, model, x).outputs[0], on_thresholds(model, X, rng)
        for variable, value in zip(x, point, strict=True):
            solver.add(relation(variable, float(value)))
        push = sum(v / float(w) for v, w in zip(x, np.ptp(X, axis=0), strict=True))
        try:
            solver.optimise(output + push, "min" if relation is operator.ge else "max")
        except eml.EmlError as refusal:
            if host == "scip" or "differs from an embedded model's prediction" not in str(refusal):
                raise
            assert eml.solve(solver.model).ok
        assert solver.value(output) == pytest.approx(model.predict([solver.read(x)])[0], abs=1e-5)


@pytest.mark.parametrize("host", ["highs", "pyomo"])
def test_an_output_passes_its_true_range_to_the_next_model(host):
    X, y = generated(np.random.default_rng(0))
    solver = SOLVERS[host]()
    first = eml.embed(solver.model, boosted(X, y), solver.variables(X.min(axis=0), X.max(axis=0)))
    wide = np.linspace(-50, 50, 1000)[:, None]
    copy = RandomForestRegressor(1, bootstrap=False).fit(wide, wide[:, 0])
    second = eml.embed(solver.model, copy, first.outputs)
    np.testing.assert_allclose(second.output_bounds, first.output_bounds, atol=0.1)
    solver.optimise(second.outputs[0], "max")
    assert first.check().ok
    assert second.check().ok


def test_a_curve_that_the_bounds_make_constant_does_not_cut_off_the_optimum():
    for rng in map(np.random.default_rng, range(3)):
        X, y = generated(rng)
        forest = RandomForestRegressor(3, max_depth=4, random_state=0)
        # For a positive target, the negative branch of Yeo-Johnson never moves.
        model = TransformedTargetRegressor(forest, transformer=PowerTransformer()).fit(X, y + 5)
        assert_raw_optima("highs", model, X)
