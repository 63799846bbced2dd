"""Ranges, offsets and outputs at which a solver's tolerances are no longer small."""

import numpy as np
import pytest
from scipy.optimize import LinearConstraint
from sklearn.decomposition import PCA
from sklearn.ensemble import GradientBoostingRegressor
from sklearn.linear_model import LinearRegression
from sklearn.neural_network import MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import eml
from tests.embedding.solvers import SOLVERS
from tests.embedding.test_solve import MILP, coupled, set_objective

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

SHARES = np.random.default_rng(1).random((300, 3))
Y = np.sin(6 * SHARES[:, 0]) + SHARES[:, 1] * np.cos(5 * SHARES[:, 2])


def boosted(X, y=Y):
    return GradientBoostingRegressor(n_estimators=6, learning_rate=0.5, random_state=0).fit(X, y)


def network(X):
    layers = MLPRegressor(hidden_layer_sizes=(8, 6), solver="lbfgs", max_iter=40, random_state=0)
    return make_pipeline(StandardScaler(), layers).fit(X, Y)


def assert_both_optima(host, model, X, box, integer=(), encoding="auto"):
    solver = SOLVERS[host]()
    x = solver.variables(*box, integer)
    embedding = eml.embed(solver.model, model, x, encoding=encoding)
    for sense, sign in (("min", -1), ("max", 1)):
        claim = solver.optimise(embedding.outputs[0], sense)
        assert claim == pytest.approx(model.predict(solver.read(x)[None])[0], abs=2e-5)
        assert sign * claim >= (sign * model.predict(X)).max() - 2e-5


@pytest.mark.parametrize("reach", [1e4, 1e6])
@pytest.mark.parametrize("host", MILP)
def test_bounds_far_wider_than_the_splits(host, reach):
    assert_both_optima(host, boosted(SHARES), SHARES, ([-reach] * 3, [reach] * 3))


def test_bounds_too_wide_for_any_tolerance_are_refused():
    solver = SOLVERS["highs"]()
    with pytest.raises(eml.EmlError, match="Narrow the variable's bounds"):
        eml.embed(solver.model, boosted(SHARES), solver.variables([-1e9] * 3, [1e9] * 3))


@pytest.mark.parametrize("host", MILP)
def test_splits_on_heavy_tailed_integers(host):
    X = np.round(10 ** (9 * SHARES**2))
    assert_both_optima(host, boosted(X), X, (X.min(axis=0), X.max(axis=0)), range(3))


@pytest.mark.parametrize(
    ("width", "offset", "encoding"),
    [
        ([1e9, 1e6, 1e4], 0, "auto"),
        ([3e8, 3e7, 1e5], 0, "bigm"),
        ([1e3, 100, 50], [1.7e9, 1e6, 0], "auto"),
    ],
)
@pytest.mark.parametrize("host", MILP)
def test_a_network_on_huge_integers(host, width, offset, encoding):
    X = np.round(SHARES * width + offset)
    assert_both_optima(host, network(X), X, (X.min(axis=0), X.max(axis=0)), range(3), encoding)


@pytest.mark.parametrize("width", [[1e-2, 1e8, 1e5], [1e9, 1, 1]])
@pytest.mark.parametrize("host", MILP)
def test_continuous_inputs_as_wide_as_a_billion(host, width):
    idle = np.random.default_rng(0).random((len(SHARES), 2)) * [1e9, 1e8]
    X = np.hstack([SHARES * width, idle])
    layers = MLPRegressor(
        hidden_layer_sizes=(12, 12), max_iter=20, learning_rate_init=0.02, random_state=0
    )
    for steps in ([layers], [PCA(2), boosted(X)]):
        model = make_pipeline(StandardScaler(), *steps).fit(X, Y)
        assert_both_optima(host, model, X, (X.min(axis=0), X.max(axis=0)))


@pytest.mark.parametrize("host", MILP)
def test_solve_finds_the_optimum_of_a_tiny_output(host):
    model, solver = boosted(SHARES, Y * 1e-6), SOLVERS[host]()
    embedding = eml.embed(solver.model, model, solver.variables([0] * 3, [1] * 3))
    set_objective(host, solver.model, embedding.outputs[0], "max")
    found = eml.solve(solver.model, time_limit=60)
    assert found.ok
    assert found.value >= model.predict(SHARES).max() - 1e-10


@pytest.mark.parametrize("host", SOLVERS)
def test_solve_needs_no_objective(host):
    found = eml.solve(coupled(host, 2, "trees")[0].model, time_limit=60)
    assert (found.status, found.ok) == ("optimal", True)


@pytest.mark.parametrize("host", MILP)
def test_a_time_limit_of_zero_is_a_valid_limit(host):
    solver, objective = coupled(host)
    set_objective(host, solver.model, objective, "max")
    found = eml.solve(solver.model, time_limit=0)
    assert found.ok or found.status == "unknown"


@pytest.mark.parametrize("host", [*MILP, "z3"])
def test_an_unbounded_input_that_a_linear_model_ignores(host):
    model, solver = LinearRegression().fit(SHARES * [1, 1, 0], Y), SOLVERS[host]()
    x = solver.variables([0, 0, -np.inf], [1, 1, np.inf])
    set_objective(host, solver.model, eml.embed(solver.model, model, x).outputs[0], "max")
    found = eml.solve(solver.model, time_limit=60)
    assert found.ok
    assert found.value == pytest.approx(model.intercept_ + model.coef_.clip(0).sum())


def test_optimize_keeps_a_constraint_over_inputs_of_very_unlike_sizes():
    width = np.array([1e6, 1e-6, 1e7])
    X, shares = SHARES * width, LinearConstraint(1 / width, ub=0.5)
    model = make_pipeline(StandardScaler(), PCA(2), boosted(X)).fit(X, Y)  # no search takes it
    allowed = X[SHARES.sum(axis=1) <= 0.5]
    for sense, sign in (("min", -1), ("max", 1)):
        found = eml.optimize(model, 0 * width, width, sense=sense, constraints=[shares])
        assert found.status == "optimal"
        assert found.x @ (1 / width) <= 0.5 + 1e-6
        assert sign * found.value >= (sign * model.predict(allowed)).max()
