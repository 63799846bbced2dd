import pyomo.environ as pyo
import pytest

import eml
from eml.testing.models import model
from tests.embedding.solvers import SOLVERS, Highs

MILP = ["highs", "pyomo", "scip", "gurobi"]


def coupled(host, rows=6, kind="relu"):
    """Several rows whose first inputs share a budget, and the sum of their outputs."""
    solver = SOLVERS[host]()
    x = [solver.variables([-2] * 3, [2] * 3, integer=[0]) for _ in range(rows)]
    embedding = eml.embed(solver.model, model(kind, 4), x, encoding=["bigm", "rules"])
    solver.add(sum(row[0] for row in x) == 1)
    return solver, sum(embedding.outputs[1:, 0], embedding.outputs[0, 0])


def set_objective(host, model, objective, sense):
    if host == "pyomo":
        model.objective = pyo.Objective(expr=objective, sense=-1 if sense == "max" else 1)
    elif host == "highs":
        model.setObjective(objective)
        (model.setMaximize if sense == "max" else model.setMinimize)()
    elif host in ("scip", "gurobi"):
        model.setObjective(
            objective, f"{sense}imize" if host == "scip" else -1 + 2 * (sense == "min")
        )
    else:
        (model.maximize if sense == "max" else model.minimize)(objective)


@pytest.mark.parametrize("sense", ["min", "max"])
@pytest.mark.parametrize("host", SOLVERS)
def test_solve_reaches_the_optimum_and_checks_it(host, sense):
    rows, kind = (5, "relu") if host in MILP else (2, "trees")
    reference, total = coupled("highs", rows, kind)
    solver, objective = coupled(host, rows, kind)
    set_objective(host, solver.model, objective, sense)
    found = eml.solve(solver.model, gap=1e-6)
    assert (found.status, found.ok, len(found.reports)) == ("optimal", True, 1)
    assert found.value == pytest.approx(reference.optimise(total, sense), abs=1e-3)
    assert found.bound == pytest.approx(found.value, abs=1e-3)
    assert found.reports[0].claimed.sum() == pytest.approx(found.value, abs=1e-4)


@pytest.mark.parametrize("host", SOLVERS)
def test_an_infeasible_model_is_reported(host):
    solver = SOLVERS[host]()
    x = solver.variables([-2] * 3, [2] * 3, integer=[0, 1, 2])
    embedding = eml.embed(solver.model, model("trees", 1), x)
    solver.add(x[0] + x[1] >= 5)
    set_objective(host, solver.model, embedding.outputs[0], "max")
    found = eml.solve(solver.model)
    assert (found.status, found.ok, found.reports) == ("infeasible", False, [])


def test_the_users_options_survive():
    solver, objective = coupled("highs")
    solver.model.setOptionValue("time_limit", 123.0)
    set_objective("highs", solver.model, objective, "max")
    eml.solve(solver.model, time_limit=60, threads=1)
    assert solver.model.getOptionValue("time_limit")[1] == 123
    assert solver.model.getOptionValue("mip_heuristic_run_rins")[1]


def test_bad_limits_are_refused():
    with pytest.raises(eml.EmlError, match="time_limit"):
        eml.solve(Highs().model, time_limit=-1)
