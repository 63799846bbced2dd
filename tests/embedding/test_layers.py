"""The hosts that are built on `LinearHost`: what they share, then PuLP's and OR-Tools' own."""

import copy
import gc
import pickle
import subprocess
import sys
import weakref

import highspy
import numpy as np
import pulp
import pytest
from ortools.linear_solver import pywraplp
from ortools.math_opt.python import mathopt

import eml
from benchmarks import differential
from eml.testing import check_host
from eml.testing.contract import check_pinned
from eml.testing.models import model
from tests.embedding.solvers import DRIVERS, LAYERS, MathOpt, Pulp, Pywraplp

every_host = pytest.mark.parametrize("host", LAYERS)
STUMP = {"feature": [0, -1, -1], "left": [1, -1, -1], "right": [2, -1, -1], "value": [0, 1, 2]}


def embedded(host, kind="relu", **options):
    driver = DRIVERS[host]()
    x = driver.variables([-2] * 3, [2] * 3, integer=[2])
    return driver, x, eml.embed(driver.model, model(kind, 1), x, **options)


def through_eml(driver, objective, sense="max", **options):
    driver.set_objective(objective, sense)
    found = eml.solve(driver.model, **options)
    driver.model, driver.solver = getattr(driver, "constraints", driver.model), found.solver
    return found


@every_host
def test_the_contract(host):
    check_host(LAYERS[host])


@every_host
def test_whole_models_chains_and_alternatives(host):
    driver, x, first = embedded(host, "trees", encoding="whole")
    second = eml.embed(driver.model, model("relu", 2), [first.outputs[0], x[1], 0.5])
    found = through_eml(driver, second.outputs[0] + x[0], solutions=2)
    assert (found.status, len(found.reports)) == ("optimal", 2)
    for value, load in found.alternatives:
        driver.solver = load().solver
        assert driver.value(second.outputs[0] + x[0]) == pytest.approx(value)
        assert first.check().ok
        assert second.check().ok


@every_host
def test_infeasible_and_unbounded(host):
    driver, x, y = embedded(host)
    free = driver.variable(0, np.inf)
    assert driver.optimise(y.outputs[0], "max") is not None
    assert through_eml(driver, y.outputs[0] + free).status == "unbounded"
    driver.add(y.outputs[0] >= 1000)
    assert through_eml(driver, x[0]).status == "infeasible"
    with pytest.raises(eml.EmlError, match="no solution"):
        y.check(driver.solver)


@every_host
def test_a_written_file_has_the_names_and_the_optimum(host, tmp_path):
    driver, x, y = embedded(host, "trees")
    driver.add(x[0] - x[1] >= 0.5)
    best = driver.optimise(y.outputs[0], "max")
    for name in "model.lp", "model.mps":
        y.write(tmp_path / name)
        (highs := highspy.Highs()).silent()
        highs.readModel(str(tmp_path / name))
        (output,) = (j for j, n in enumerate(highs.getLp().col_names_) if n.endswith("output_0"))
        highs.maximize(highs.getVariables()[output])
        assert highs.getObjectiveValue() == pytest.approx(best, abs=1e-6)


@every_host
def test_a_warm_start_and_an_unused_input_are_harmless(host):
    driver = LAYERS[host]()
    x = driver.variables([0, 3], [1, 4])
    y = eml.embed(driver.model, eml.from_trees([STUMP | {"threshold": [0.5] * 3}], 2), x)
    y.warm_start([0.2, 3.5])
    assert driver.optimise(y.outputs[0], "max") == pytest.approx(2)
    assert y.check(driver.solver).ok
    assert 3 <= driver.value(x[1]) <= 4


@every_host
def test_a_tiny_output_is_refused_only_where_it_is_at_stake(host):
    driver, tiny = LAYERS[host](), STUMP | {"threshold": [0.5] * 3, "value": [0, 1e-6, 2e-6]}
    x = driver.variable(0, 1)
    y = eml.embed(driver.model, eml.from_trees([tiny], 1), [x]).outputs[0]
    with pytest.raises(eml.EmlError, match="The objective varies by less"):
        driver.optimise(y, "max")
    assert driver.optimise(1e6 * y, "max") == pytest.approx(2)
    assert through_eml(driver, y).value == pytest.approx(2e-6)
    driver.add(y >= 1.5e-6)
    with pytest.raises(eml.EmlError, match=r"constraint.* varies by less"):
        driver.optimise(x, "min")


@pytest.mark.parametrize("host", ["pulp", "mathopt", "pywraplp"])
def test_prices_and_no_leak(host):
    driver = LAYERS[host]()
    x = driver.variables([0, 0], [5, 5])
    y = eml.embed(driver.model, eml.from_weights([[2, 3]], [0]), x)
    row = driver.add(budget := x[0] + x[1] <= 7)
    assert through_eml(driver, y.outputs[0]).price(row or budget) == pytest.approx(2)
    alive = weakref.ref(y)
    del driver, x, y, row, budget
    gc.collect()
    assert alive() is None


@pytest.mark.parametrize(
    "modules",
    ["ortools.math_opt.python.mathopt, highspy", "highspy, ortools.linear_solver.pywraplp"],
)
def test_or_tools_and_highs_load_in_either_order(modules):
    subprocess.run([sys.executable, "-c", f"import {modules}"], check=True)


def test_pulp_gets_back_the_digits_that_cbc_drops():
    driver, edge = Pulp(), 1.7e9 + 123.5
    x = driver.variable(1.7e9, 1.7e9 + 1000)
    y = eml.embed(driver.model, eml.from_trees([STUMP | {"threshold": [edge] * 3}], 1), [x])
    driver.add(y.outputs[0] >= 2)
    assert edge < driver.optimise(x, "min") < edge + 10


def test_pulp_gets_back_the_digits_of_a_large_output():
    driver = Pulp()
    x = driver.variable(0, 1e6)
    y = eml.embed(driver.model, eml.from_weights([[1 / 3]], [1e5]), [x])
    driver.add(x <= 1)
    assert driver.optimise(y.outputs[0], "max") == pytest.approx(1e5 + 1 / 3, abs=1e-6)


@pytest.mark.parametrize(
    ("seed", "hosts"),
    [
        (10007, ["mathopt-highs", "cvxpy-scipy"]),  # HiGHS 1.12 presolves the optimum away
        (10012, ["mathopt", "pywraplp", "cvxpy-scip"]),  # reduced costs of 1e-8
        (10046, ["pulp"]),
    ],
)
def test_the_users_own_call_gets_the_options_that_it_needs(seed, hosts):
    assert set(differential.run([seed], hosts=hosts)["verdict"]) == {"right"}


@pytest.mark.parametrize(
    ("host", "encoding", "kind", "seed", "point"),
    [
        ("pulp", "bigm", "relu", 376, [-0.5, 0.7067661116558508, 0]),
        ("pywraplp", "table", "oblique_trees", 525, [0.75, -1.8644428712036505, 1]),
    ],
)
def test_a_false_infeasible_from_presolve_is_solved_again(host, encoding, kind, seed, point):
    reviewed = check_pinned.__wrapped__
    reviewed(LAYERS[host](), model(kind, seed), [point], encoding=encoding)


def test_pulp_expressions_are_entries_and_are_kept_as_they_were():
    driver = Pulp()
    a, b = driver.variables([-1, -1], [1, 1])
    total = a + b
    y = eml.embed(driver.model, model("relu", 1), {"x0": total, "x1": 2 * a - 1, "x2": b})
    total += 100
    driver.optimise(y.outputs[0], "max")
    a, b = driver.read([a, b])
    assert y.check().inputs == pytest.approx([a + b, 2 * a - 1, b])


class OwnProblem(pulp.LpProblem):
    pass


@pytest.mark.parametrize("kind", [pulp.LpProblem, OwnProblem])
@pytest.mark.parametrize(
    "twin",
    [
        lambda p: p.copy(),
        lambda p: p.deepcopy(),
        copy.deepcopy,
        lambda p: pickle.loads(pickle.dumps(p)),
    ],
)
def test_a_copied_pulp_problem_keeps_its_embeddings(twin, kind):
    driver = Pulp()
    driver.model = kind()
    x = driver.variables([-2] * 3, [2] * 3)
    y = eml.embed(driver.model, model("trees", 1), x)
    best, other = driver.optimise(y.outputs[0], "max"), twin(driver.model)
    found = eml.solve(other)
    assert found.ok
    assert found.value == pytest.approx(best, abs=1e-6)
    assert (other.status, pulp.value(other.objective)) == (1, pytest.approx(found.value))
    eml.embed(other, model("relu", 1), [v for v in other.variables() if v.name[0] == "x"])
    assert [len(eml.solve(each).reports) for each in (driver.model, other)] == [1, 2]


def test_what_highs_cannot_take_is_refused():
    driver, x, y = embedded("pulp")
    driver.model.sos1["one"] = {x[0]: 1, x[1]: 2}
    with pytest.raises(eml.EmlError, match=r"SOS constraints.*own call"):
        eml.solve(driver.model)
    driver, x, y = embedded("mathopt")
    driver.model.minimize(x[0] * x[0] + y.outputs[0])
    with pytest.raises(eml.EmlError, match=r"quadratic objective.*own call"):
        eml.solve(driver.model)
    assert driver.solve()
    assert y.check(driver.solver).ok


@pytest.mark.parametrize("backend", ["GLOP", "CLP", "PDLP", "SAT", "BOP", "HIGHS"])
def test_pywraplp_refuses_backends_that_would_be_wrong(backend):
    solver = pywraplp.Solver.CreateSolver(backend)
    x = [solver.NumVar(-2, 2, "") for _ in range(3)]
    with pytest.raises(eml.EmlError, match="SCIP"):
        eml.embed(solver, model("relu", 1), x)
    assert (solver.NumVariables(), solver.NumConstraints()) == (3, 0)


def test_glop_takes_a_linear_model():
    driver = type("Glop", (Pywraplp,), {"backend": "GLOP"})()
    y = eml.embed(driver.model, eml.from_weights([[2, -3]], [1]), driver.variables([0, 0], [1, 1]))
    assert driver.optimise(y.outputs[0], "max") == pytest.approx(3)
    assert y.check().ok


def test_mathopt_refuses_solvers_that_would_be_wrong():
    driver, _, y = embedded("mathopt")
    for start in mathopt.solve, mathopt.IncrementalSolver:
        with pytest.raises(eml.EmlError, match="CP-SAT rounds"):
            start(driver.model, mathopt.SolverType.CP_SAT)
    with pytest.raises(eml.EmlError, match="integer variables"):
        mathopt.solve(driver.model, mathopt.SolverType.GLOP)
    with pytest.raises(eml.EmlError, match="pass the result"):
        y.check()


@pytest.mark.parametrize("make", [MathOpt, Pywraplp])
def test_a_variable_of_another_model_is_refused(make):
    one, other = make(), make()
    x, _ = (each.variables([0] * 3, [1] * 3) for each in (one, other))
    with pytest.raises(eml.EmlError, match="another"):
        eml.embed(other.model, model("relu", 1), x)
