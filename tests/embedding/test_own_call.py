"""The user's own call to a solver: a wrong answer is put right, and a wider bound is followed."""

import cvxpy as cp
import numpy as np
import pulp
import pytest
from ortools.math_opt.python import mathopt

import eml
from benchmarks import differential
from eml.hosts import host_for
from eml.hosts.guard import OwnCall
from eml.hosts.host import Outcome
from tests.embedding.solvers import DRIVERS, LAYERS

every_layer = pytest.mark.parametrize("host", LAYERS)
RAMP = eml.from_weights([np.array([[1.0, 1.0]]), np.array([1.0, 1.0])], [np.array([0, -0.5]), 0])


def cbc(**options):
    return pulp.COIN_CMD(msg=False, path=pulp.LpSolverDefault.path, **options)


def ramp_in(host):
    """x + max(x - 0.5, 0), for x from 0 to 1."""
    driver = DRIVERS[host]()
    x = driver.variable(0, 1)
    return driver, x, eml.embed(driver.model, RAMP, [x])


@pytest.mark.parametrize(("seed", "host"), [(30079, "mathopt"), (30071, "pulp")])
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
