"""`eml.solve` answers for the model itself, also where its MILP follows it only coarsely."""

import highspy
import numpy as np
import pytest
from pyomo.gdp import Disjunction
from sklearn.neural_network import MLPClassifier

import eml
from eml.embedding import formulation
from eml.embedding.portfolio import Portfolio
from eml.predictors import Curve, Predictor
from eml.testing.models import layers
from tests.embedding.solvers import DRIVERS
from tests.embedding.test_solve import set_objective

GRID = np.stack(np.meshgrid(*[np.linspace(-2, 2, 201)] * 2), -1).reshape(-1, 2)


@pytest.fixture(autouse=True)
def host_goes_first(monkeypatch):
    """As with a large model, whose default is coarse, while the searches compile."""
    monkeypatch.setattr(formulation, "affordable_share", lambda *_: 1e-2)
    monkeypatch.setattr(Portfolio, "_search", lambda *_: None)


def embedded(seed):
    model = Predictor.of(*layers(np.random.default_rng(seed), [2, 3, 1], Curve.TANH))
    host = highspy.Highs()
    host.silent()
    x = host.addVariables(2, lb=-2, ub=2)
    embedding = eml.embed(host, model, x, encoding="piecewise")
    assert embedding.error_bound > 1e-3 * np.ptp(model.predict(GRID))
    return model, host, x, embedding.outputs[0]


@pytest.mark.parametrize("seed", range(3))
def test_the_value_and_the_bound_are_the_models_own(seed):
    model, host, x, y = embedded(seed)
    host.setObjective(y - 0.1 * x[0], highspy.ObjSense.kMaximize)
    solution, at = eml.solve(host, threads=1), host.vals(x)
    assert solution.status == "optimal"
    assert solution.value == pytest.approx(model.predict([at])[0] - 0.1 * at[0], abs=1e-9)
    assert solution.bound >= (model.predict(GRID) - 0.1 * GRID[:, 0]).max() - 1e-9


@pytest.mark.parametrize("share", [0.7, 1.0])
@pytest.mark.parametrize("seed", range(3))
def test_a_limit_holds_for_the_model_itself(seed, share):
    model, host, x, y = embedded(seed)
    least = np.quantile(model.predict(GRID), share) - 1e-5
    host.addConstr(y >= least)
    host.setObjective(x[0] + x[1], highspy.ObjSense.kMinimize)
    solution = eml.solve(host, threads=1)
    assert solution.status == "optimal"
    assert model.predict([host.vals(x)])[0] >= least - 1e-7
    assert solution.bound <= GRID[model.predict(GRID) >= least].sum(axis=1).min() + 1e-9


def in_host(host, seed=1, **options):
    model = Predictor.of(*layers(np.random.default_rng(seed), [2, 3, 1], Curve.TANH))
    solver = DRIVERS[host]()
    x = solver.variables([-2, -2], [2, 2])
    return model, solver, x, eml.embed(solver.model, model, x, encoding="piecewise", **options)


def with_unread_part(host):
    """The inputs lie in a disc, or in Pyomo not both below -1. Also the grid's points there."""
    model, solver, x, embedding = in_host(host)
    if host == "pyomo":
        sides = [[each >= -1] for each in x]
        solver.model.either = Disjunction(expr=sides)
        inside = GRID.max(axis=1) >= -1
    else:
        solver.add(x[0] * x[0] + x[1] * x[1] <= 6)
        inside = (GRID**2).sum(axis=1) <= 6
    return model, solver, x, embedding.outputs[0], GRID[inside]


@pytest.mark.parametrize("host", ["scip", "gurobi", "pyomo"])
def test_the_hosts_solver_alone_gives_a_true_value_and_bound(host):
    model, solver, x, y, points = with_unread_part(host)
    set_objective(host, solver.model, y, "max")
    solution, best = eml.solve(solver.model, threads=1), model.predict(points).max()
    assert solution.ok
    assert solution.value == pytest.approx(model.predict([solver.read(x)])[0], abs=1e-5)
    assert solution.value == pytest.approx(solver.value(y))
    assert best <= solution.bound <= best + 0.05 * np.ptp(model.predict(GRID))
    assert solution.status == "feasible" or solution.value >= best - 1e-4 * abs(best)


@pytest.mark.parametrize(
    ("host", "share"), [("scip", 0.99), ("gurobi", 0.7), ("gurobi", 1.0), ("pyomo", 0.7)]
)
def test_the_hosts_solver_alone_keeps_a_limit_on_the_model_itself(host, share):
    model, solver, x, y, points = with_unread_part(host)
    least = np.quantile(model.predict(points), share) - 1e-4
    solver.add(y >= least)
    set_objective(host, solver.model, x[0] + x[1], "min")
    solution = eml.solve(solver.model, threads=1)
    if share < 1 or solution.status != "unknown":  # chords may hide the very peak
        assert solution.ok
        assert model.predict([solver.read(x)])[0] >= least - 1e-5
    assert solution.bound <= points[model.predict(points) >= least].sum(axis=1).min()


def test_a_limit_past_the_error_is_infeasible_and_the_chords_are_left_as_they_were():
    model, solver, _, y, _ = with_unread_part("scip")
    own = solver.optimise(y, "max")
    assert eml.solve(solver.model).bound > own
    assert solver.optimise(y, "max") == pytest.approx(own)
    solver.add(y >= model.predict(GRID).max() + 0.05 * np.ptp(model.predict(GRID)))
    assert eml.solve(solver.model).status == "infeasible"


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_coarse_chords_before_a_label_prove_nothing():
    network = MLPClassifier(3, "tanh", solver="lbfgs", max_iter=30, random_state=0)
    network.fit(GRID[::97], (GRID[::97] ** 2).sum(axis=1) < 2)
    solver = DRIVERS["scip"]()
    x = solver.variables([-2, -2], [2, 2])
    solver.add(eml.embed(solver.model, network, x, "label", "piecewise").outputs[0] == 1)
    solver.add(x[0] * x[0] + x[1] * x[1] <= 6)
    set_objective("scip", solver.model, x[0], "max")
    solution = eml.solve(solver.model)
    assert solution.ok
    assert solution.bound >= GRID[network.predict(GRID) & ((GRID**2).sum(axis=1) <= 6), 0].max()


@pytest.mark.parametrize("host", ["cpsat", "z3"])
@pytest.mark.parametrize(("tolerance", "status"), [(None, "feasible"), (0.1, "optimal")])
def test_where_outputs_cannot_move_only_the_users_tolerance_gives_a_proof(host, tolerance, status):
    _, solver, _, embedding = in_host(host, tolerance=tolerance)
    set_objective(host, solver.model, embedding.outputs[0], "max")
    assert eml.solve(solver.model, threads=1).status == status
