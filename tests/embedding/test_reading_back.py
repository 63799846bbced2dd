"""Reading the user's part of a MILP back, and leaving a solution in it."""

import gurobipy as gp
import highspy
import numpy as np
import pyomo.environ as pyo
import pyscipopt
import pytest

import eml
from eml.hosts import host_for
from eml.predictors import Affine, Predictor
from eml.testing.models import model
from tests.embedding.solvers import SOLVERS
from tests.embedding.test_solve import MILP, set_objective


def small(host, kind="relu", encoding="bigm"):
    solver = SOLVERS[host]()
    x = solver.variables([-2, -1, 0], [2, 1, 3], integer=[2])
    solver.add(x[0] + 2 * x[1] <= 1)
    embedding = eml.embed(solver.model, model(kind, 4), x, encoding=encoding)
    solver.add(embedding.outputs[0] - x[2] >= -50)
    set_objective(host, solver.model, 2 * embedding.outputs[0] + x[0] + 7, "max")
    return solver, x, embedding


@pytest.mark.parametrize("solved", [False, True])
@pytest.mark.parametrize("host", MILP)
def test_the_users_part_is_read_without_the_embeddings(host, solved):
    solver, _, embedding = small(host, encoding="bigm" if host == "highs" else "indicator")
    if solved:
        eml.solve(solver.model, threads=1)
    target = host_for(solver.model)
    read = target.read()
    keys = list(map(target.key, read.handles))
    order = [keys.index(target.key(handle)) for handle in embedding.placement.visible]
    assert (len(keys), read.unread, read.maximising, read.offset) == (4, (), True, 7)
    assert read.matrix.toarray()[:, order].tolist() == [[1, 2, 0, 0], [0, 0, -1, 1]]
    assert (list(read.row_lower), list(read.row_upper)) == ([-np.inf, -50], [1, np.inf])
    assert read.cost[order].tolist() == [1, 0, 0, 2]
    assert read.lower[order[:3]].tolist() == [-2, -1, 0]
    assert read.integer[order].tolist() == [False, False, True, False]


@pytest.mark.parametrize("host", MILP)
def test_a_row_on_an_inner_variable_is_named_as_unread(host):
    solver, _, embedding = small(host)
    target = host_for(solver.model)
    solver.add(target.variable(embedding.placement.inner[0]) <= 100)
    read = target.read()
    assert len(read.rows) == 2
    assert "inner" in read.unread[0]


def test_what_is_not_linear_is_named_as_unread():
    def unread(host, change):
        solver, x, _ = small(host)
        change(solver.model, x)
        return " ".join(host_for(solver.model).read().unread)

    class Lazy(pyscipopt.Conshdlr):
        def conslock(self, *_):
            pass

    semi = highspy.HighsVarType.kSemiContinuous
    assert "semi" in unread("highs", lambda m, x: m.changeColIntegrality(2, semi))
    assert "quadratic" in unread("gurobi", lambda m, x: m.addConstr(x[0] * x[1] <= 1))
    assert "SOS" in unread("gurobi", lambda m, x: m.addSOS(gp.GRB.SOS_TYPE1, x))
    assert "general" in unread("gurobi", lambda m, x: m.addGenConstrAbs(x[2], x[0]))
    assert "nonlinear" in unread("scip", lambda m, x: m.addCons(x[0] * x[1] <= 1))
    assert "lazy" in unread("scip", lambda m, x: m.includeConshdlr(Lazy(), "lazy", ""))
    assert "nonlinear" in unread("pyomo", lambda m, x: m.rows.add(x[0] * x[1] <= 1))
    second = pyo.Objective(expr=0)
    assert "several" in unread("pyomo", lambda m, x: m.add_component("second", second))


@pytest.mark.parametrize("encoding", ["bigm", "indicator"])
@pytest.mark.parametrize("host", MILP)
def test_an_adopted_point_is_read_as_the_hosts_own(host, encoding):
    solver, x, embedding = small(host, encoding="bigm" if host == "highs" else encoding)
    best = eml.solve(solver.model, threads=1).value
    point, placement = np.array([0.25, -0.5, 1]), embedding.placement
    assert host_for(solver.model).adopt(placement.columns, placement.fragment.complete(point))
    assert solver.read(x) == pytest.approx(point)
    report = embedding.check()
    assert report.ok
    value = {
        "highs": lambda m: m.getObjectiveValue(),
        "pyomo": lambda m: pyo.value(m.objective),
        "scip": lambda m: m.getObjVal(),
        "gurobi": lambda m: m.ObjVal,
    }[host](solver.model)
    assert value == pytest.approx(2 * report.predicted[0] + 7.25)
    assert eml.solve(solver.model, threads=1).value == pytest.approx(best)


@pytest.mark.parametrize("kind", ["relu", "linear"])
@pytest.mark.parametrize("host", MILP)
def test_a_point_is_adopted_even_if_it_misses_an_embeddings_rows(host, kind):
    solver = SOLVERS[host]()
    x = solver.variables([-2] * 3, [2] * 3)
    source = model(kind, 4) if kind == "relu" else Predictor.of(Affine([[1, 2, 3]], [0]))
    embedding = eml.embed(solver.model, source, x, encoding="bigm")
    set_objective(host, solver.model, embedding.outputs[0], "max")
    best, placement = eml.solve(solver.model, threads=1).value, embedding.placement
    point = np.array([0.25, -0.5, 1, best - 0.01])
    assert host_for(solver.model).adopt(placement.visible, point)
    assert solver.read([*x, embedding.outputs[0]]) == pytest.approx(point)
    assert embedding.check().claimed == pytest.approx(best - 0.01)
    if (host, kind) == ("highs", "relu"):
        assert solver.model.getObjectiveValue() == pytest.approx(best - 0.01)
    again = eml.solve(solver.model, threads=1)
    assert again.ok
    assert again.value == pytest.approx(best)


def test_highs_rows_and_columns_are_followed_through_deletions():
    h = highspy.Highs()
    h.silent()
    spare, x = h.addVariable(), h.addVariables(3, lb=-1, ub=1)
    first, _ = h.addConstr(x[0] <= 0), h.addConstr(x[1] <= 0.5)
    embeddings = [eml.embed(h, model("relu", 4), x, encoding="bigm") for _ in range(2)]
    h.removeConstr(first)
    h.deleteVariable(spare, x, *(embedding.outputs for embedding in embeddings))
    read = host_for(h).read()
    assert (read.rows, read.unread) == ([0], ())
    assert read.handles == [0, 1, 2, *(embedding.outputs[0].index for embedding in embeddings)]
