"""CVXPY as its users write it: vectors, attributes, bounds as constraints, and Parameters."""

import copy
import pickle

import cvxpy as cp
import numpy as np
import pytest

import eml
from eml.testing.models import model

NETWORK, TREES = model("two_outputs", 3), model("trees", 3)
GRID = np.stack(np.meshgrid(*[np.arange(-2, 3)] * 3), -1).reshape(-1, 3)


def solved(objective, constraints):
    problem = cp.Problem(cp.Maximize(objective), constraints)
    problem.solve(solver=cp.HIGHS)
    assert problem.status == cp.OPTIMAL
    return problem


EXPRESSIONS = {
    "matrix": lambda x: x,
    "transposed": lambda x: cp.vstack([x, x[:1] / 2]).T,
    "affine": lambda x: x @ np.arange(9.0).reshape(3, 3) / 9 - 1,
    "with constants": lambda x: cp.hstack([x[:, :2], np.array([[0.5], [-1]])]),
    "cumulative": lambda x: cp.vstack([cp.cumsum(x[0]), cp.cumsum(x, axis=0)[1]]),
    "cumulative across": lambda x: cp.cumsum(x, axis=1),
    "broadcast": lambda x: x[:, :1] + np.array([[0, 1, -1]]),
}


@pytest.mark.parametrize("name", EXPRESSIONS)
def test_any_affine_expression_is_a_batch(name):
    x, constraints = cp.Variable((2, 3), bounds=[-1, 1]), []
    inputs = EXPRESSIONS[name](x)
    y = eml.embed(constraints, NETWORK, inputs)
    solved(cp.sum(y.outputs[:, 0]) - y.outputs[1, 1], constraints)
    assert y.outputs.value == pytest.approx(NETWORK.predict(inputs.value), abs=1e-6)


def test_lists_and_columns_mix_entries():
    x, n, constraints = cp.Variable((2, 2), bounds=[-1, 1]), cp.Variable(boolean=True), []
    listed = eml.embed(constraints, NETWORK, [x[1, 0], 0.5, 2 * n - x[-1][1]])
    named = eml.embed(constraints, NETWORK, {"x2": n, "x0": x[:, 1], "x1": [0.1, 0.2]})
    solved(listed.outputs[0] + cp.sum(named.outputs), constraints)
    x, n = x.value, float(n.value)
    rows = [[x[1, 0], 0.5, 2 * n - x[1, 1]], [x[0, 1], 0.1, n], [x[1, 1], 0.2, n]]
    claims = np.vstack([listed.outputs.value, named.outputs.value])
    assert claims == pytest.approx(NETWORK.predict(rows), abs=1e-6)


@pytest.mark.parametrize(
    ("attributes", "limits", "allowed"),
    [
        ({"integer": True}, lambda x: [x >= -2, x <= 2], GRID >= -2),
        ({"integer": True, "nonneg": True}, lambda x: [x <= 2], GRID >= 0),
        ({"integer": True, "nonpos": True}, lambda x: [cp.abs(x) <= 2], GRID <= 0),
        ({"boolean": True}, lambda x: [], (GRID == 0) | (GRID == 1)),
        ({"integer": True, "bounds": [np.array([-2, 0, 1]), 2]}, lambda x: [], GRID >= [-2, 0, 1]),
    ],
)
def test_bounds_come_from_attributes_and_constraints(attributes, limits, allowed):
    x = cp.Variable(3, **attributes)
    y = eml.embed(constraints := limits(x), TREES, x)
    best = TREES.predict(GRID[allowed.all(axis=1)]).max()
    problem = solved(y.outputs[0], constraints)
    assert problem.value == pytest.approx(best, abs=1e-6)
    assert eml.solve(problem).value == pytest.approx(best, abs=1e-6)


def test_only_some_entries_may_be_integers():
    x = cp.Variable(3, integer=[(2,)], bounds=[-1.5, 1.5])
    y = eml.embed(constraints := [], NETWORK, x)
    problem = solved(y.outputs[0] + cp.sum(x), constraints)
    best = problem.value
    assert eml.solve(problem).value == pytest.approx(best, abs=1e-3)
    assert x.value[2] % 1 == 0
    assert (x.value[:2] % 1).any()


def test_a_bounded_parameter_may_change_freely():
    x, p = cp.Variable(2, bounds=[-2, 2]), cp.Parameter(bounds=[-2, 2])
    y = eml.embed(constraints := [], TREES, cp.hstack([p, x]))
    problem = cp.Problem(cp.Maximize(y.outputs[0]), constraints)
    found = []
    for p.value in -1.9, 0.3, 1.9:
        found.append(problem.solve(solver=cp.HIGHS))
        assert found[-1] == pytest.approx(TREES.predict([[p.value, *x.value]])[0])
        assert eml.solve(problem).value == pytest.approx(found[-1])
    assert problem.is_dpp()
    assert len(set(np.round(found, 6))) > 1


@pytest.mark.parametrize("role", ["input", "factor", "row", "bound"])
def test_any_other_parameter_is_refused_or_followed_once_it_changes(role):
    def build(p):
        x = cp.Variable(3, bounds=[-1, {"bound": p, "row": None}.get(role, 1)])
        inputs = {"input": x + p, "factor": p * x}.get(role, x)
        y = eml.embed(constraints := [x <= p] if role == "row" else [], NETWORK, inputs)
        return solved(cp.sum(y.outputs) + cp.sum(x), constraints), y, constraints

    problem, y, constraints = build(p := cp.Parameter(value=0.5))
    p.value, best = 2.0, build(2.0)[0].value
    with pytest.raises(eml.EmlError, match="other values or wider bounds"):
        problem.solve()
    assert eml.solve(problem).ok
    assert problem.value == pytest.approx(best, abs=1e-3)
    with pytest.raises(eml.EmlError, match="Build a new Problem"):
        problem.solve()
    assert solved(problem.objective.expr, constraints).value == pytest.approx(best, abs=1e-3)
    assert y.check().ok


def test_a_bound_that_left_the_list_does_not_hold_in_silence():
    x = cp.Variable(3, nonneg=True)
    y = eml.embed(constraints := [2 * x <= 2], eml.from_weights([[1, 1, 1]], [0]), x)
    assert solved(y.outputs[0], constraints).value == pytest.approx(3)
    constraints[0] = x <= 4
    with pytest.raises(eml.EmlError, match="wider bounds"):
        solved(y.outputs[0], constraints)
    assert eml.solve(cp.Problem(cp.Maximize(y.outputs[0]), constraints)).value == pytest.approx(12)


def test_a_parameter_elsewhere_is_no_hindrance():
    x, cost = cp.Variable(3, bounds=[-2, 2]), cp.Parameter(3, value=np.zeros(3))
    y = eml.embed(constraints := [cost @ x <= 1], NETWORK, x)
    problem = solved(y.outputs[0] - cost @ x, constraints)
    cost.value = np.array([1.0, -1, 2])
    best = problem.solve(solver=cp.HIGHS)
    assert eml.solve(problem).value == pytest.approx(best, abs=1e-3)


def test_solve_takes_what_cvxpy_makes_linear_and_joined_lists():
    x, first, second = cp.Variable(3, bounds=[-2, 2]), [], []
    y, z = eml.embed(first, NETWORK, x), eml.embed(second, TREES, x)
    goal = cp.min(y.outputs) + z.outputs[0] - 0.1 * cp.norm1(x - 0.3)
    problem = solved(goal, [*first, cp.max(cp.cumsum(x)) <= 1, *second])
    best, x.value = problem.value, None
    found = eml.solve(problem)
    assert (found.status, len(found.reports), problem.status) == ("optimal", 2, cp.OPTIMAL)
    assert goal.value == pytest.approx(problem.value) == pytest.approx(best, abs=1e-3)


def test_prices_are_shaped_like_their_constraint():
    x = cp.Variable(3, bounds=[-2, 2])
    constraints = [np.array([[2, 1, 0], [1, 1, 1], [1, 2, 0]]) @ x <= [1, 9, 1]]
    y = eml.embed(constraints, eml.from_weights([[4, 5, 3]], [0]), x)
    found = eml.solve(cp.Problem(cp.Maximize(y.outputs[0]), constraints))
    assert found.price(constraints[0]) == pytest.approx([1, 0, 2])


@pytest.mark.parametrize("twin", [copy.deepcopy, lambda p: pickle.loads(pickle.dumps(p))])
def test_a_copied_problem_keeps_its_embeddings(twin):
    x = cp.Variable(3, bounds=[-2, 2])
    y = eml.embed(constraints := [x[0] + x[1] <= 1], TREES, 0.5 * x)
    problem = cp.Problem(cp.Maximize(y.outputs[0]), constraints)
    best = eml.solve(problem).value
    other, x.value = twin(problem), None
    assert other.solve(solver=cp.HIGHS) == pytest.approx(best)
    found = eml.solve(other)
    assert found.ok
    assert found.value == pytest.approx(best)
    assert x.value is None


def test_refusals_name_the_way_out():
    x, constraints = cp.Variable(3, bounds=[-2, 2]), []
    for message, host, inputs in [
        ("Embed into a list", cp.Problem(cp.Minimize(0)), x),
        ("flat list", [[x >= 0]], x),
        ("no finite bound", constraints, cp.Variable(3, name="free")),
        ("not a constant or a linear", constraints, cp.abs(x)),
        ("no value", constraints, x + cp.Parameter()),
    ]:
        with pytest.raises(eml.EmlError, match=message):
            eml.embed(host, NETWORK, inputs)
    assert constraints == []
    y = eml.embed(constraints, NETWORK, x)
    with pytest.raises(eml.EmlError, match="no solution"):
        y.check()
    symmetric = cp.Variable((2, 2), symmetric=True)
    for message, host in {
        "has no objective": constraints,
        "nonlinear objective": cp.Problem(cp.Minimize(cp.sum_squares(x)), constraints),
        "nonlinear constraints": cp.Problem(cp.Minimize(0), [*constraints, cp.norm(x) <= 1]),
        "symmetric": cp.Problem(cp.Minimize(0), [*constraints, symmetric <= x[0]]),
        "FiniteSet": cp.Problem(cp.Minimize(0), [*constraints, cp.FiniteSet(x, [0, 1])]),
    }.items():
        with pytest.raises(eml.EmlError, match=message):
            eml.solve(host)


def test_a_constraint_that_is_false_makes_the_problem_infeasible():
    y = eml.embed(constraints := [False], NETWORK, cp.Variable(3, bounds=[-2, 2]))
    problem = cp.Problem(cp.Maximize(y.outputs[0]), constraints)
    assert eml.solve(problem).status == problem.status == "infeasible"
    assert problem.value == -np.inf
