"""Embeddings that are removed, outgrown or left behind, and what they leave in the process."""

import gc
import weakref

import numpy as np
import pyomo.environ as pyo
import pytest

import eml
from eml.bounds.interval import Interval
from eml.hosts import host_for
from eml.predictors import Activation, Affine, Curve, Predictor
from eml.testing.models import model
from tests.embedding.solvers import SOLVERS
from tests.embedding.test_solve import MILP, set_objective

RAMP = Predictor.of(
    Affine([[1], [-1]], [-0.1, 0.2]), Activation.of(Curve.RELU, 2), Affine([[2, 0.5]], [0])
)


def widen(solver, x, upper):
    host = host_for(solver.model)
    host.redefine(host.linear(x).handles, Interval(np.zeros(1), np.array([upper])), integer=False)


def aim(host, solver, objective, sense="max"):
    if host == "pyomo":
        solver.model.del_component("objective")
    if host == "scip":
        solver.model.freeTransform()
    set_objective(host, solver.model, objective, sense)


@pytest.mark.parametrize("host", MILP)
def test_embedding_again_after_widening_frees_the_variable(host):
    solver = SOLVERS[host]()
    (x,) = solver.variables([0], [0.3])
    old = eml.embed(solver.model, RAMP, [x], encoding="bigm")
    widen(solver, x, 1.0)
    new = eml.embed(solver.model, RAMP, [x], encoding="bigm")
    assert solver.optimise(new.outputs[0], "max") == pytest.approx(1.8)
    assert old.check().claimed == pytest.approx(1.8)


@pytest.mark.parametrize("host", MILP)
def test_solve_follows_wider_bounds_through_a_chain(host):
    solver = SOLVERS[host]()
    (x,) = solver.variables([0], [0.3])
    first = eml.embed(solver.model, RAMP, [x])
    second = eml.embed(solver.model, RAMP, first.outputs)
    aim(host, solver, second.outputs[0])
    for upper, best in (0.3, 0.6), (1.0, 3.4), (2.0, 7.4):
        widen(solver, x, upper)
        found = eml.solve(solver.model, threads=1)
        assert (found.status, found.ok) == ("optimal", True)
        assert found.value == pytest.approx(best)


def test_a_refresh_keeps_the_users_own_bound_on_an_output():
    solver = SOLVERS["pyomo"]()
    (x,) = solver.variables([0], [0.3])
    (y,) = eml.embed(solver.model, RAMP, [x]).outputs
    y.setub(1.0)
    x.setub(5)
    aim("pyomo", solver, x)
    assert eml.solve(solver.model, threads=1).value == pytest.approx(0.6)


def test_solve_follows_a_pyomo_parameter():
    m = pyo.ConcreteModel()
    m.x, m.shift = pyo.Var(bounds=(0, 1)), pyo.Param(initialize=0, mutable=True)
    m.goal = pyo.Objective(expr=-eml.embed(m, RAMP, [m.x + m.shift]).outputs[0])
    m.shift = 1
    assert eml.solve(m, threads=1).value == pytest.approx(-3.8)


def test_an_embedding_that_cannot_follow_is_named():
    solver = SOLVERS["highs"]()
    (x,) = solver.variables([0], [0.3])
    eml.embed(solver.model, RAMP, [x], encoding="bigm")
    widen(solver, x, np.inf)
    with pytest.raises(eml.EmlError, match=r"no finite bound.*remove\(\)"):
        eml.solve(solver.model)


@pytest.mark.parametrize("host", ["highs", "scip", "gurobi"])
def test_changing_an_expression_in_place_leaves_its_embedding_alone(host):
    solver = SOLVERS[host]()
    x, other = solver.variables([0, 0], [1, 1])
    state = x + 0.0
    embedding = eml.embed(solver.model, RAMP, [state])
    state += other
    aim(host, solver, embedding.outputs[0] + other)
    found = eml.solve(solver.model, threads=1)
    assert (found.ok, found.value) == (True, pytest.approx(2.8))


@pytest.mark.parametrize("last", [False, True])
@pytest.mark.parametrize("host", [*MILP, "cpsat"])
def test_a_removed_embedding_restricts_nothing(host, last):
    solver = SOLVERS[host]()
    x = solver.variables([-2] * 3, [2] * 3, integer=[0, 1, 2])
    kept = eml.embed(solver.model, model("trees", 1), x) if last else None
    encoding = "indicator" if host in ("scip", "gurobi") else "bigm"
    old = eml.embed(
        solver.model,
        model("relu", 4),
        x,
        encoding=encoding,
        trust=np.eye(3) if host in MILP else None,
    )
    kept = kept or eml.embed(solver.model, model("trees", 1), x)
    aim(host, solver, x[0] + x[1] + x[2])
    if host == "cpsat":
        solver.add(old.integer_outputs[0] == int(old.output_bounds.upper[0] * old.scale))
        assert eml.solve(solver.model, threads=1).status == "infeasible"
    else:
        assert eml.solve(solver.model, threads=1).value == pytest.approx(1)
    old.remove()
    old.remove()
    found = eml.solve(solver.model, threads=1)
    assert (found.value, found.ok, len(found.reports)) == (pytest.approx(6), True, 1)
    with pytest.raises(eml.EmlError, match="removed"):
        old.check()


def test_removal_is_refused_with_the_remedy():
    solver = SOLVERS["highs"]()
    first = eml.embed(solver.model, RAMP, solver.variables([0], [1]))
    eml.embed(solver.model, RAMP, first.outputs)
    with pytest.raises(eml.EmlError, match="Remove that one first"):
        first.remove()
    solver = SOLVERS["z3"]()
    embedding = eml.embed(solver.model, RAMP, solver.variables([0], [1]))
    solver.model.push()
    with pytest.raises(eml.EmlError, match=r"push\(\)"):
        embedding.remove()


@pytest.mark.parametrize("how", ["deactivate", "delete", "pop"])
def test_an_embedding_that_the_user_dropped_is_ignored(how):
    host = "z3" if how == "pop" else "pyomo"
    solver = SOLVERS[host]()
    x, m = solver.variables([0], [1]), solver.model
    if how == "pop":
        m.push()
        eml.embed(m, RAMP, x)
        m.pop()
    else:
        m.part = pyo.Block()
        eml.embed(m.part, RAMP, x)
        m.part.deactivate() if how == "deactivate" else m.del_component("part")
    aim(host, solver, eml.embed(m, RAMP, x).outputs[0])
    found = eml.solve(m, threads=1)
    assert (found.value, found.ok, len(found.reports)) == (pytest.approx(1.8), True, 1)


def test_a_highs_embedding_outlives_the_deletion_of_an_earlier_variable():
    solver = SOLVERS["highs"]()
    spare, x = solver.variables([0, 0], [1, 1])
    embedding = eml.embed(solver.model, RAMP, [0.5 * x + 0.5], encoding="bigm")
    solver.model.deleteVariable(spare, [x], embedding.outputs)
    assert solver.optimise(embedding.outputs[0], "min") == pytest.approx(0.8)
    assert embedding.check().predicted == pytest.approx(0.8)


@pytest.mark.parametrize("host", SOLVERS)
def test_a_model_with_an_embedding_is_freed(host):
    solver = SOLVERS[host]()
    eml.embed(solver.model, RAMP, solver.variables([0], [1]))
    gc.collect()
    assert len(host_for(solver.model).active()) == 1
    alive = weakref.ref(solver.model)
    del solver
    gc.collect()
    assert alive() is None
