"""The user's own call to a solver: a wrong answer is put right, and a wider bound is followed."""

import cvxpy as cp
import numpy as np
import pulp
import pyomo.environ as pyo
import pytest
from ortools.math_opt.python import mathopt
from sklearn.tree import DecisionTreeRegressor

import eml
from benchmarks import differential
from eml.bounds.interval import Interval
from eml.hosts import host_for
from eml.hosts.guard import OwnCall
from eml.hosts.host import Embedded, Outcome
from eml.hosts.mathopt import MathOptHost
from eml.predictors import Affine
from tests.embedding.solvers import DRIVERS, LAYERS

every_layer = pytest.mark.parametrize("host", LAYERS)
RAMP = eml.from_weights([np.array([[1.0, 1.0]]), np.array([1.0, 1.0])], [np.array([0, -0.5]), 0])


def cbc(**options):
    return pulp.COIN_CMD(msg=False, path=pulp.LpSolverDefault.path, **options)


def ramp_in(host, **options):
    """x + max(x - 0.5, 0), for x from 0 to 1."""
    driver = DRIVERS[host]()
    x = driver.variable(0, 1)
    return driver, x, eml.embed(driver.model, RAMP, [x], **options)


@pytest.mark.parametrize(
    ("seed", "host"), [(30079, "mathopt"), (83110, "mathopt"), (30071, "pulp"), (81077, "pulp")]
)
def test_a_false_proof_at_an_awkward_scale_is_put_right(seed, host):
    assert set(differential.run([seed], hosts=[host])["verdict"]) <= {"right", "multiplied"}


@every_layer
@pytest.mark.parametrize("lie", ["infeasible", "a poor point", "a wrong output"])
def test_each_kind_of_wrong_answer_is_put_right(host, lie):
    driver, x, y = ramp_in(host)
    driver.set_objective(y.outputs[0], "max")
    target = host_for(driver.model)
    handles, values = target.completed(y.placement.visible, np.array([0.25, 0.25]))
    values[1] = 1.5 if lie == "a wrong output" else 0.25
    target.store(handles, values)
    claim = Outcome("infeasible") if lie == "infeasible" else Outcome("optimal", values[1])
    right = OwnCall(target).review(claim)
    driver.solver = right.solver
    assert (right.status, right.value) == ("optimal", pytest.approx(1.5))
    assert driver.read([x, y.outputs[0]]) == pytest.approx([1, 1.5])


@every_layer
def test_a_true_infeasible_stands(host):
    driver, x, y = ramp_in(host)
    driver.add(y.outputs[0] >= 1 + x)
    assert driver.optimise(x, "max") is None


def test_a_cutoff_is_the_users_own_question():
    driver, _, y = ramp_in("pulp")
    driver.set_objective(y.outputs[0], "min")
    assert driver.model.solve(cbc(options=["cutoff -1"])) == pulp.LpStatusInfeasible


def test_a_relaxation_is_the_users_own_question():
    driver, x, y = ramp_in("pulp")
    driver.set_objective(y.outputs[0] - 1.5 * x, "max")
    driver.add(x == 0.5)
    driver.model.solve(cbc(mip=False))
    assert y.outputs[0].value() == pytest.approx(0.75)


def test_a_right_answer_keeps_its_duals():
    x, constraints = cp.Variable(2, bounds=[0, 5]), []
    y = eml.embed(constraints, eml.from_weights([[2, 3]], [0]), x)
    problem = cp.Problem(cp.Maximize(y.outputs[0]), [*constraints, budget := cp.sum(x) <= 7])
    assert problem.solve(solver=cp.HIGHS) == pytest.approx(19)
    assert budget.dual_value == pytest.approx(2)


def test_an_incremental_solver_follows_bounds_before_and_between_its_solves():
    driver, x, y = ramp_in("mathopt")
    driver.set_objective(y.outputs[0], "max")
    x.upper_bound = 2
    with mathopt.IncrementalSolver(driver.model, mathopt.SolverType.GSCIP) as solver:
        assert solver.solve().objective_value() == pytest.approx(3.5)
        x.upper_bound = 3
        assert solver.solve().objective_value() == pytest.approx(5.5)


@pytest.mark.parametrize(("seed", "one_free"), [(300637, False), (800061, True)])
def test_gurobi_gives_no_wrong_answer_in_silence(monkeypatch, seed, one_free):
    monkeypatch.setattr(differential, "routes", lambda *_: [("own call", "gurobi")])
    assert set(differential.run([seed], one_free)["verdict"]) <= {"right", "refused"}


@pytest.mark.parametrize("host", ["highs", "gurobi", "pyomo"])
def test_a_point_that_the_source_disowns_is_refused(host):
    X = np.linspace(0, 1e6, 50)[:, None]
    source, driver = DecisionTreeRegressor(max_depth=2).fit(X, X[:, 0] / 1e6), DRIVERS[host]()
    y = eml.embed(driver.model, source, [driver.variable(0, 1e6)])
    assert driver.optimise(y.outputs[0], "max") == pytest.approx(source.predict(X).max())
    source.tree_.value[:] += 1
    with pytest.raises(eml.EmlError, match=r"differs from.*eml\.solve"):
        driver.optimise(y.outputs[0], "min")


@pytest.mark.parametrize("name", ["ipopt", "appsi_ipopt"])
def test_ipopt_is_refused_where_it_would_ignore_binaries(name):
    driver, _, y = ramp_in("pyomo", encoding="bigm")
    driver.model.goal = pyo.Objective(expr=y.outputs[0])
    with pytest.raises(eml.EmlError, match="Ipopt would ignore"):
        pyo.SolverFactory(name).solve(driver.model)


@pytest.mark.parametrize("name", ["highs", "appsi_highs", "gurobi_direct"])
def test_pyomo_follows_a_parameter_in_a_clone_too(name):
    model, solver = pyo.ConcreteModel(), pyo.SolverFactory(name)
    model.x, model.shift = pyo.Var(bounds=(0, 1)), pyo.Param(mutable=True, initialize=0)
    model.goal = pyo.Objective(expr=-eml.embed(model, RAMP, [model.x + model.shift]).outputs[0])
    for own, shift, best in (model, 0, 1.5), (model, 1, 3.5), (model.clone(), 2, 5.5):
        own.shift = shift
        solver.solve(own)
        assert own.goal() == pytest.approx(-best)


def set_bounds(driver, x, lower, upper, integer=False):
    host = host_for(driver.model)
    host.redefine(host.linear(x).handles, Interval(*np.array([[lower], [upper]], float)), integer)


FOLLOWING = ["highs", "gurobi", "pyomo", "cpsat", "pulp", "mathopt", "pywraplp"]


@pytest.mark.parametrize("host", FOLLOWING)
def test_a_wider_bound_is_followed_through_a_chain(host):
    driver = DRIVERS[host]()
    x = driver.variable(0, 2, integer=True)
    second = eml.embed(driver.model, RAMP, eml.embed(driver.model, RAMP, [x]).outputs)
    for upper, best in (2, 6.5), (3, 10.5), (1, 2.5), (4, 14.5):
        set_bounds(driver, x, 0, upper, integer=True)
        assert driver.optimise(second.outputs[0], "max") == pytest.approx(best, abs=1e-3)
        assert second.check(driver.solver).ok


@pytest.mark.parametrize("host", ["highs", "gurobi", "pyomo", "pulp", "mathopt", "pywraplp"])
def test_a_relaxed_row_that_gave_the_bounds_is_followed(host):
    driver = DRIVERS[host]()
    x, limit = driver.variable(0, np.inf), driver.variable(0, 1)
    driver.add(x - limit <= 0)
    y = eml.embed(driver.model, RAMP, [x])
    set_bounds(driver, limit, 0, 50)
    assert driver.optimise(y.outputs[0], "max") == pytest.approx(99.5)


@pytest.mark.parametrize("host", ["highs", "gurobi"])
def test_empty_bounds_are_the_solvers_to_report(host):
    driver, x, y = ramp_in(host)
    set_bounds(driver, x, 0.2, 0.4, integer=True)
    assert driver.optimise(y.outputs[0], "max") is None


def test_a_model_whose_integers_are_all_relaxed_stays_relaxed():
    driver = DRIVERS["highs"]()
    x = driver.variable(0, 1, integer=True)
    y = eml.embed(driver.model, RAMP, [x], encoding="bigm")
    driver.model.setContinuous(driver.model.getVariables())
    driver.add(x == 0.5)
    assert driver.optimise(y.outputs[0], "max") == pytest.approx(0.75)


def test_a_written_file_has_the_wider_bound(tmp_path):
    driver, x, y = ramp_in("highs")
    driver.set_objective(y.outputs[0], "max")
    set_bounds(driver, x, 0, 2)
    y.write(tmp_path / "model.mps")
    other = DRIVERS["highs"]().model
    other.readModel(str(tmp_path / "model.mps"))
    other.run()
    assert other.getObjectiveValue() == pytest.approx(3.5)


def test_scip_is_stopped_until_the_embedding_has_followed():
    driver, x, y = ramp_in("scip")
    assert driver.optimise(y.outputs[0], "max") == pytest.approx(1.5)
    set_bounds(driver, x, 0, 2)
    with pytest.warns(UserWarning, match="wider bounds.*replace"):
        assert driver.optimise(y.outputs[0], "max") is None
    driver.model.optimize()
    assert driver.model.getStatus() == "timelimit"
    y.replace()
    assert driver.optimise(y.outputs[0], "max") == pytest.approx(3.5)


@pytest.mark.parametrize("host", ["highs", "gurobi", "pyomo", "pulp", "mathopt", "pywraplp"])
def test_a_whole_model_is_written_out(host):
    driver, _, y = ramp_in(host, encoding="whole")
    assert driver.optimise(y.outputs[0], "max") == pytest.approx(1.5)


@pytest.mark.parametrize(
    ("host", "stops", "kind"),
    [("cvxpy", pytest.raises, eml.EmlError), ("scip", pytest.warns, UserWarning)],
)
def test_or_else_it_stops_the_solver(host, stops, kind):
    driver, _, y = ramp_in(host, encoding="whole")
    with stops(kind, match="write_out"):
        driver.optimise(y.outputs[0], "max")
    y.write_out()
    assert driver.optimise(y.outputs[0], "max") == pytest.approx(1.5)


class Desk:
    """A solver that is given the model, as in many libraries."""

    def solve(self, model):
        return mathopt.solve(model.inner, mathopt.SolverType.GSCIP)


class Layer:
    def __init__(self):
        self.inner = mathopt.Model()


def layer_host(calls):
    class LayerHost(MathOptHost):
        solve_calls = calls

        def __init__(self, layer):
            super().__init__(layer.inner)
            self.layer = layer

        @property
        def embeddings(self):
            return vars(self.layer).setdefault("_eml_embeddings", Embedded())

    return LayerHost


@pytest.fixture
def layer():
    yield Layer()
    eml.register_host(Layer, None)


TINY_RAMP = eml.read(RAMP).then(Affine([[1e-6]], [0]))


def test_a_plug_in_that_names_its_solve_is_guarded(layer):
    eml.register_host(Layer, layer_host([(Desk, "solve")]))
    x = layer.inner.add_variable(lb=0, ub=1)
    y = eml.embed(layer, TINY_RAMP, [x]).outputs[0]
    layer.inner.maximize(y)
    with pytest.raises(eml.EmlError, match="The objective varies by less"):
        Desk().solve(layer)
    layer.inner.maximize(1e6 * y)
    x.upper_bound = 2
    assert Desk().solve(model=layer).objective_value() == pytest.approx(3.5)
    with pytest.raises(eml.EmlError, match="names 'run'"):
        eml.register_host(Layer, layer_host([(Desk, "run")]))


def test_any_other_plug_in_takes_a_tiny_output_only_whole(layer):
    eml.register_host(Layer, layer_host(None))
    x = layer.inner.add_variable(lb=0, ub=1)
    with pytest.raises(eml.EmlError, match=r"varies too little.*whole.*solve_calls"):
        eml.embed(layer, TINY_RAMP, [x])
    assert layer.inner.get_num_variables() == 1
    layer.inner.maximize(eml.embed(layer, TINY_RAMP, [x], encoding="whole").outputs[0])
    assert eml.solve(layer).value == pytest.approx(1.5e-6)
