"""Curves and products as the solvers' own nonlinear constraints."""

import shutil

import gurobipy as gp
import numpy as np
import pyomo.environ as pyo
import pytest
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF

import eml
from eml.bounds.extremes import output_range
from eml.bounds.interval import Interval
from eml.predictors import Activation, Affine, Curve, Predictor
from eml.testing.models import dense, layers, model
from tests.embedding.solvers import SOLVERS, Pyomo
from tests.embedding.test_solve import set_objective

needs_ipopt = pytest.mark.skipif(not shutil.which("ipopt"), reason="Ipopt is not installed")
CURVES = [curve for curve in Curve if curve > Curve.RELU]
KINDS = ["product", "squares", "softmax", "log_link", "priced_trees", "whole_factor"]
OFFSETS = {Curve.LOG: 5, Curve.RSQRT: 5, Curve.SQRT: 1, Curve.MATERN_3: 1, Curve.MATERN_5: 1}
POINT = [0.7, -1.3, 1.0]


class Ipopt(Pyomo):
    def optimise(self, objective, sense):
        self.model.del_component("objective")
        self.model.objective = pyo.Objective(expr=objective, sense=-1 if sense == "max" else 1)
        pyo.assert_optimal_termination(pyo.SolverFactory("ipopt").solve(self.model))
        return pyo.value(objective)


HOSTS = SOLVERS | {"ipopt": Ipopt}
FORMS = [
    ("scip", "nonlinear"),
    ("gurobi", "nonlinear"),
    pytest.param("ipopt", "full-space", marks=needs_ipopt),
    pytest.param("ipopt", "reduced-space", marks=needs_ipopt),
]


def network(curve, seed=0, widths=(3, 3, 2, 1)):
    rng = np.random.default_rng(seed)
    if curve not in OFFSETS:
        return Predictor.of(*layers(rng, widths, curve))
    first = Affine([[1, 0.5, -0.5], [-0.5, -1, 0.25]], [OFFSETS[curve]] * 2)
    return Predictor.of(first, Activation.of(curve, 2), dense(rng, 2, 1))


def embedded(host, encoding, predictor, reach=2):
    solver = HOSTS[host]()
    x = solver.variables([-reach] * 3, [reach] * 3)
    return solver, x, eml.embed(solver.model, predictor, x, encoding=encoding)


def assert_pinned_output_is_the_prediction(host, encoding, predictor, point=POINT, reach=2):
    solver = HOSTS[host]()
    x = solver.variables([-reach] * 3, [reach] * 3)
    embedding = eml.embed(solver.model, predictor, x, encoding=encoding, bounds="linear")
    for variable, value in zip(x, point, strict=True):
        solver.pin(variable, value)
    truth = predictor.predict([point]).ravel()[-1]
    assert embedding.error_bound < 1e-6
    for sense in ("min", "max")[host == "ipopt" :]:
        assert solver.optimise(embedding.outputs[-1], sense) == pytest.approx(truth, abs=1e-5)
        assert embedding.check().ok
    return embedding


@pytest.mark.parametrize("curve", CURVES, ids=lambda curve: curve.name)
@pytest.mark.parametrize(("host", "encoding"), FORMS)
def test_every_curve_is_written_as_it_is(host, encoding, curve):
    summary = assert_pinned_output_is_the_prediction(host, encoding, network(curve)).summary()
    assert summary.binaries == 0
    assert summary.structured >= 2


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("host", "encoding"), FORMS)
def test_products_and_links(host, encoding, kind):
    if host != "ipopt" or kind in KINDS[:3]:  # the others have binaries
        assert_pinned_output_is_the_prediction(host, encoding, model(kind, 1))


@pytest.mark.parametrize("curve", [Curve.TANH, Curve.SIGMOID, Curve.SOFTPLUS, Curve.GELU_TANH])
@pytest.mark.parametrize(("host", "encoding"), FORMS)
def test_an_argument_at_which_exp_overflows(host, encoding, curve):
    predictor = network(curve, widths=(3, 4, 1))
    assert_pinned_output_is_the_prediction(host, encoding, predictor, [2900, -2100, 50], 3000)


@needs_ipopt
@pytest.mark.parametrize("encoding", ["full-space", "reduced-space"])
def test_ipopt_needs_no_bounds(encoding):
    assert_pinned_output_is_the_prediction("ipopt", encoding, network(Curve.SILU), reach=np.inf)


def test_reduced_space_adds_only_the_outputs():
    solver, _, _ = embedded("pyomo", "reduced-space", network(Curve.TANH))
    assert len(list(solver.model.component_data_objects(pyo.Var))) == 3 + 1


@pytest.mark.parametrize("host", ["scip", "gurobi"])
@pytest.mark.parametrize("curve", [Curve.TANH, Curve.SOFTPLUS])
def test_a_global_solver_proves_the_optimum_by_default(host, curve):
    predictor = network(curve, 3, (3, 6, 4, 1))
    solver, _, embedding = embedded(host, "auto", predictor)
    assert embedding.summary().encoding == "nonlinear"
    samples = predictor.predict(np.random.default_rng(0).uniform(-2, 2, (20_000, 3)))
    assert solver.optimise(embedding.outputs[0], "max") >= samples.max()
    assert embedding.check().ok
    assert solver.optimise(embedding.outputs[0], "min") <= samples.min()
    assert embedding.check().ok


@pytest.mark.parametrize(("kind", "free"), [("log_link", 3), ("log", 3), ("tanh", 1)])
def test_a_milp_stays_one_where_chords_are_cheap(kind, free):
    solver = SOLVERS["scip"]()
    x = solver.variables([-2] * free, [2] * free) + [0.5] * (3 - free)
    assert not eml.embed(solver.model, model(kind, 0), x).summary().structured


@pytest.mark.parametrize("host", ["scip", "gurobi"])
def test_large_weights_that_cancel_do_not_magnify_the_solvers_tolerance(host):
    X = np.random.default_rng(0).uniform(-1, 1, (15, 2))
    process = GaussianProcessRegressor(RBF(), alpha=1e-3).fit(X, np.sin(3 * X[:, 0]) + X.prod(1))
    solver = SOLVERS[host]()
    x = solver.variables([-1] * 2, [1] * 2)
    embedding = eml.embed(solver.model, process, x)
    solver.add(x[0] + x[1] == 0.3)
    solver.optimise(embedding.outputs[0], "max")
    assert embedding.check().ok


def test_scip_has_a_point_before_it_presolves():
    solver = SOLVERS["scip"]()
    rows = [solver.variables([-2] * 3, [2] * 3) for _ in range(3)]
    embedding = eml.embed(solver.model, network(Curve.TANH), rows, bounds="linear")
    solver.add(sum(row[0] for row in rows) <= -1)
    solver.model.setObjective(embedding.outputs.sum(), "maximize")
    solver.model.setParam("limits/solutions", 1)
    solver.model.optimize()
    assert solver.model.getNLPIterations() == 0
    assert embedding.check().ok


@pytest.mark.parametrize(
    ("host", "encoding"),
    [("scip", "auto"), ("gurobi", "auto"), ("pyomo", "full-space"), ("pyomo", "reduced-space")],
)
def test_solve_answers(host, encoding):
    predictor = network(Curve.TANH)
    solver, x, embedding = embedded(host, encoding, predictor)
    solver.add(x[0] + x[1] == 0.5)
    set_objective(host, solver.model, embedding.outputs[0], "max")
    found = eml.solve(solver.model, threads=1)
    a, c = np.meshgrid(np.linspace(-1.5, 2, 300), np.linspace(-2, 2, 300))
    best = predictor.predict(np.column_stack([a.ravel(), 0.5 - a.ravel(), c.ravel()])).max()
    assert (found.status, found.ok) == ("optimal", True)
    assert found.value == pytest.approx(best, abs=2e-4)


@pytest.mark.parametrize(("host", "ending"), [("scip", "cip"), ("pyomo", "nl")])
def test_no_file_leaves_the_curves_out(host, ending, tmp_path):
    solver, _, embedding = embedded(host, "full-space", network(Curve.TANH))
    set_objective(host, solver.model, embedding.outputs[0], "max")
    with pytest.raises(eml.EmlError, match=ending):
        embedding.write(tmp_path / "model.mps")
    embedding.write(tmp_path / f"model.{ending}")


def test_solve_keeps_to_the_users_own_nonlinear_constraint_in_gurobi():
    solver, x, embedding = embedded("gurobi", "auto", network(Curve.TANH))
    solver.add(gp.nlfunc.exp(x[0]) == 1.5)
    set_objective("gurobi", solver.model, embedding.outputs[0], "max")
    assert eml.solve(solver.model, threads=1).ok
    assert solver.value(x[0]) == pytest.approx(np.log(1.5), abs=1e-5)


def test_a_linear_host_refuses():
    with pytest.raises(eml.EmlError, match="cannot take the 'full-space'"):
        embedded("highs", "full-space", network(Curve.TANH))


@pytest.mark.parametrize("n_boxes", [0, 40, 20_000])
def test_the_proven_range_holds_every_value(n_boxes):
    predictor = network(Curve.TANH, 1, (2, 6, 5, 2))
    box = Interval(np.array([[-2.0, -2], [0.5, -1]]), np.array([[2.0, 2], [0.5, 3]]))
    found = output_range(predictor.stages, box, n_boxes)
    grid = np.reshape(np.meshgrid(*[np.linspace(0, 1, 201)] * 2), (2, -1)).T
    for row in range(2):
        values = predictor.predict(box.lower[row] + grid * box.width[row])
        slack = np.r_[found.upper[row] - values.max(axis=0), values.min(axis=0) - found.lower[row]]
        assert slack.min() >= 0
        assert n_boxes < 1000 or slack.max() < 1e-3


def test_binaries_that_ipopt_would_ignore_are_refused_unless_named():
    with pytest.raises(eml.EmlError, match="omlt-complementarity"):
        embedded("pyomo", "reduced-space", network(Curve.RELU))
    for relu, has_binaries in ("bigm", True), ("omlt-complementarity", False):
        _, _, embedding = embedded("pyomo", ["reduced-space", relu], network(Curve.RELU))
        assert embedding.placement.fragment.binary.any() == has_binaries


@pytest.mark.parametrize("encoding", ["bigm", "max", "indicator"])
@pytest.mark.parametrize("curve", [Curve.RELU, Curve.TANH])
def test_gurobis_own_kinds_of_constraint_take_a_name(curve, encoding):
    model = eml.times(Predictor.of(*layers(np.random.default_rng(0), [2, 3, 1], curve)), 0)
    solver = SOLVERS["gurobi"]()
    x = solver.variables([-2, -2], [2, 2])
    embedding = eml.embed(solver.model, model, x, encoding=[encoding, "nonlinear"], name="sales")
    assert solver.model.getQConstrs()[0].QCName.startswith("eml_sales_native")
    assert solver.optimise(embedding.outputs[0], "max") is not None
    assert embedding.check().ok
