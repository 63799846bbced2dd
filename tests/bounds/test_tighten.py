from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import LinearConstraint
from sklearn.linear_model import LinearRegression

import eml
from eml.bounds import lagrangian
from eml.predictors import Activation, Affine, Curve, Predictor, evaluate
from eml.testing.models import ENSEMBLES, NETWORKS, OTHERS, layers, model
from tests.embedding.solvers import SOLVERS, Highs

METHODS = "interval", "linear", "lagrangian", "lp", "milp"


def deep(seed=0, widths=(4, 10, 10, 10, 1)):
    return Predictor.of(*layers(np.random.default_rng(seed), widths))


def test_the_lagrangian_bound_reaches_the_maximum_of_two_tanh_neurons():
    hidden = Affine([[1, 1], [1, -1]], [0, 0]), Activation.of(Curve.TANH, 2)
    network = Predictor.of(*hidden, Affine([[1, 1]], [0]))
    assert eml.tighten(network, -1, 1, "interval").upper[0] == pytest.approx(1.928, abs=5e-4)
    bound = eml.tighten(network, -1, 1, "lagrangian").upper[0]
    assert 2 * np.tanh(1) <= bound < 1.5235


@given(st.sampled_from(sorted(NETWORKS | ENSEMBLES | OTHERS)), st.integers(0, 10**6))
def test_every_method_encloses_every_value_inside_the_model(kind, seed):
    points = np.random.default_rng(seed).uniform(-2, 2, (2000, 3))
    points[:, 2] = np.round(points[:, 2])
    for method in METHODS[:4]:
        bounds = eml.tighten(model(kind, seed), -2, 2, method, integer=[2])
        for position, span in enumerate(bounds.spans):
            values = evaluate(bounds.stages[:position], points)
            assert ((span.lower <= values) & (values <= span.upper)).all()


def test_each_method_improves_on_the_last_and_milp_is_exact():
    network = deep()
    uppers = [eml.tighten(network, -2, 2, method).upper[0] for method in METHODS]
    assert all(looser > tighter for looser, tighter in pairwise(uppers))
    assert uppers[-1] == pytest.approx(eml.optimize(network, -2, 2).value, abs=1e-3)


def test_no_time_leaves_valid_cheap_bounds():
    hurried, cheap = (
        eml.tighten(deep(), -2, 2, "milp", time_limit=0),
        eml.tighten(deep(), -2, 2, "linear"),
    )
    assert hurried.upper == pytest.approx(cheap.upper)


@pytest.mark.parametrize("seconds", [0, 0.02])
@pytest.mark.parametrize("method", METHODS[1:])
def test_bounds_that_were_cut_short_are_valid(monkeypatch, method, seconds):
    monkeypatch.setattr(lagrangian, "_PRODUCTS_AT_ONCE", 0)
    bounds = eml.tighten(deep(0, (4, 30, 30, 30, 1)), -2, 2, method, time_limit=seconds)
    points = np.random.default_rng(0).uniform(-2, 2, (2000, 4))
    for position, span in enumerate(bounds.spans):
        values = evaluate(bounds.stages[:position], points)
        assert ((span.lower <= values) & (values <= span.upper)).all()
        assert np.isfinite(span).all()


@pytest.mark.parametrize("method", ["lagrangian", "lp"])
def test_constraints_tighten_and_are_imposed_on_reuse(method):
    network, budget = deep(), LinearConstraint(np.ones(4), ub=-6.5)
    free = eml.tighten(network, -2, 2, method)
    bounds = eml.tighten(network, -2, 2, method, constraints=budget)
    assert sum(bounds.unstable) < sum(free.unstable)
    solver = Highs()
    embedding = eml.embed(solver.model, network, solver.variables([-2] * 4, [2] * 4), bounds=bounds)
    best = eml.optimize(network, -2, 2, constraints=budget).value
    assert solver.optimise(embedding.outputs[0], "max") == pytest.approx(best, abs=1e-3)
    assert embedding.check().ok
    assert embedding.summary().binaries <= sum(bounds.unstable)


def test_a_box_is_taken_by_name_in_any_order():
    X = pd.DataFrame(np.random.default_rng(0).random((9, 2)), columns=["a", "b"])
    line = LinearRegression().fit(X, X["a"] + 10 * X["b"])
    for upper in {"b": 1, "a": 2}, pd.Series({"b": 1, "a": 2}):
        assert eml.tighten(line, 0, upper, integer=1).upper[0] == pytest.approx(12)


def test_an_infinite_time_limit_is_no_limit():
    assert eml.optimize(deep(), -2, 2, time_limit=np.inf).status == "optimal"
    assert eml.tighten(deep(), -2, 2, time_limit=np.inf).upper == eml.tighten(deep(), -2, 2).upper


def test_bounds_are_refused_where_they_do_not_hold():
    bounds, solver = eml.tighten(deep(), -1, 1), Highs()
    with pytest.raises(eml.EmlError, match="outside the box"):
        eml.embed(solver.model, deep(), solver.variables([-2] * 4, [1] * 4), bounds=bounds)
    with pytest.raises(eml.EmlError, match="another model"):
        eml.embed(solver.model, deep(1), solver.variables([-1] * 4, [1] * 4), bounds=bounds)


@pytest.mark.parametrize(("host", "seed"), [("highs", 0), ("highs", 1), ("cpsat", 2)])
def test_enclosing_planes_cut_off_no_optimum(host, seed):
    network, solver = deep(seed, (4, 14, 10, 1)), SOLVERS[host]()
    x = solver.variables([-2] * 4, [2] * 4, integer=range(4))
    embedding = eml.embed(solver.model, network, x, encoding="bigm")
    grid = np.indices([5] * 4).reshape(4, -1).T - 2.0
    tilted = network.predict(grid) + 0.05 * (grid[:, 0] - grid[:, 3])
    objective = embedding.outputs[0] + 0.05 * (x[0] - x[3])
    assert solver.optimise(objective, "max") == pytest.approx(tilted.max(), abs=1e-3)
    assert solver.optimise(objective, "min") == pytest.approx(tilted.min(), abs=1e-3)


@pytest.mark.parametrize("free", [1, 2, 3])
def test_the_vertex_relaxation_is_the_convex_hull(free):
    network, solver = deep(free, (4, 7, 6, 1)), Highs()
    upper = np.where(np.arange(4) < free, 2, -2)
    embedding = eml.embed(solver.model, network, solver.variables([-2] * 4, upper))
    assert embedding.summary().encoding == "vertices"
    solver.model.setOptionValue("solve_relaxation", True)
    best = eml.optimize(network, -2, upper, gap=1e-7).value
    assert solver.optimise(embedding.outputs[0], "max") == pytest.approx(best, abs=1e-6)


def test_neurons_that_repeat_or_meet_in_one_point_still_embed_exactly():
    walls = np.array([[1, 1], [1, 1], [-1, -1], [1, -1], [1, 0], [0, 1], [2, 1]], float)
    head = layers(np.random.default_rng(0), (7, 4, 1))
    network = Predictor.of(Affine(walls, np.zeros(7)), Activation.of(Curve.RELU, 7), *head)
    for point in np.indices((5, 5)).reshape(2, -1).T / 2 - 1:
        solver = Highs()
        x = solver.variables([-1, -1], [1, 1])
        embedding = eml.embed(solver.model, network, x)
        for variable, value in zip(x, point, strict=True):
            solver.pin(variable, value)
        for sense in ("min", "max"):
            claim = solver.optimise(embedding.outputs[0], sense)
            assert claim == pytest.approx(network.predict([point])[0], abs=1e-6)


def with_a_dead_and_a_skipping_neuron(seed, outputs):
    first, bend, *rest = layers(np.random.default_rng(seed), (5, 12, 9, outputs))
    bias = np.append(-100.0, first.bias[1:])
    curves = np.append(bend.curves[:-1], Curve.IDENTITY)
    return Predictor.of(Affine(first.weights, bias), Activation(curves), *rest)


@pytest.mark.parametrize(("seed", "outputs"), [(0, 1), (1, 1), (2, 1)])
def test_lifted_planes_admit_every_point_of_every_row(seed, outputs):
    network, solver = with_a_dead_and_a_skipping_neuron(seed, outputs), Highs()
    lower = np.array([[-2.0] * 5, [-1, -2, 0.5, -2, -1], [-2.0] * 5])
    upper = np.array([[2.0] * 5, [2, 1, 0.5, 2, 2], [2.0] * 5])
    x = [solver.variables(*ends) for ends in zip(lower, upper, strict=True)]
    embedding = eml.embed(solver.model, network, x)
    fragment = embedding._formulation.fragment
    assert dict(fragment.row_blocks)["enclosing_plane"] > 24
    shares = np.random.default_rng(seed).uniform(-0.5, 1.5, (400, *lower.shape)).clip(0, 1)
    for point in lower + shares * (upper - lower):
        values = fragment.complete(point.ravel())
        sums = fragment.matrix @ values
        assert ((sums >= fragment.row_lower - 1e-8) & (sums <= fragment.row_upper + 1e-8)).all()
        claims = values[embedding._formulation.outputs]
        assert claims == pytest.approx(np.ravel(network.predict(point)), abs=1e-8)


def test_lifted_planes_give_exact_ranges_and_keep_constrained_optima():
    network, solver = with_a_dead_and_a_skipping_neuron(3, 1), Highs()
    x = solver.variables([-2] * 5, [2] * 5)
    embedding = eml.embed(solver.model, network, x)
    assert embedding.output_bounds.upper[0] == pytest.approx(
        eml.optimize(network, -2, 2, gap=1e-7).value, abs=1e-6
    )
    solver.model.addConstr(sum(x) == 1)
    on_plane = LinearConstraint(np.ones(5), 1, 1)
    for sense in ("max", "min"):
        best = eml.optimize(network, -2, 2, sense, constraints=on_plane, gap=1e-7).value
        assert solver.optimise(embedding.outputs[0], sense) == pytest.approx(best, abs=1e-3)
