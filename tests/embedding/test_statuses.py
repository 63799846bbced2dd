"""What eml.solve claims about the whole host model."""

import itertools
import os
import signal
import threading

import numpy as np
import pyomo.environ as pyo
import pyomo.kernel
import pytest
import z3
from pyomo.gdp import Disjunct, Disjunction
from pyomo.mpec import Complementarity, complements
from pyomo.network import Arc, Port

import eml
from eml.embedding.portfolio import Portfolio
from eml.hosts import highs
from eml.hosts.host import Outcome
from eml.predictors import Activation, Affine, Curve, Predictor
from eml.testing.models import model
from tests.embedding.solvers import SOLVERS
from tests.embedding.test_solve import MILP, coupled, set_objective

# x + 2 y on the unit square, with a kink just outside it
PLANE = Predictor.of(Affine([[1, 2]], [0.5]), Activation.of(Curve.RELU, 1), Affine([[1]], [-0.5]))


def square(host):
    solver = SOLVERS[host]()
    x = solver.variables([0, 0], [1, 1])
    return solver, x, eml.embed(solver.model, PLANE, x).outputs[0]


@pytest.mark.parametrize("host", [*MILP, "z3"])
def test_unbounded_is_told_from_infeasible(host):
    solver, _, y = square(host)
    (whole,) = solver.variables([0], [3], integer=[0])
    set_objective(host, solver.model, y + solver.variable(0, np.inf) + whole, "max")
    for _ in range(2):
        found = eml.solve(solver.model, threads=1)
        assert (found.status, found.bound, found.ok) == ("unbounded", np.inf, False)
    solver.add(y + whole >= 50)
    assert eml.solve(solver.model, threads=1).status == "infeasible"


def test_nothing_checked_is_not_ok():
    solver, _, y = square("pyomo")
    set_objective("pyomo", solver.model, y, "max")
    solver.add(y <= 3)
    eml.embeddings(solver.model)[0].remove()
    found = eml.solve(solver.model, threads=1)
    assert (found.status, found.value, found.ok) == ("optimal", pytest.approx(3), False)


@pytest.fixture
def host_solver_only(monkeypatch):
    monkeypatch.setattr(Portfolio, "_engine", lambda _: None)


@pytest.mark.usefixtures("host_solver_only")
def test_a_point_that_misses_the_users_rows_is_no_solution():
    solver, x, y = square("highs")
    solver.add(x[0] + x[1] <= 1)
    set_objective("highs", solver.model, y, "max")

    def careless(host, limits):
        host.adopt(host.read().handles, np.array([1.0, 1.0, 3.0]))
        return Outcome("optimal", 3.0, 3.0)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(highs.HighsHost, "_run", careless)
        found = eml.solve(solver.model, threads=1)
    assert (found.status, found.ok, found.violation) == ("unknown", False, 0.5)


@pytest.mark.parametrize("claim", ["optimal", "infeasible"])
@pytest.mark.usefixtures("host_solver_only")
def test_a_false_proof_is_refuted(claim, monkeypatch):
    solver, x, y = square("highs")
    solver.add(x[0] + 3 * x[1] == 1)  # no sample meets this
    set_objective("highs", solver.model, y, "max")
    run = highs.HighsHost._run

    def faulty_presolve(host, limits):
        if not limits.presolve:
            return run(host, limits)
        host.adopt(host.read().handles, np.array([0, 1 / 3, 2 / 3]))
        return Outcome(claim, 2 / 3, 2 / 3)

    monkeypatch.setattr(highs.HighsHost, "_run", faulty_presolve)
    found = eml.solve(solver.model, threads=1)
    assert (found.status, found.value, found.ok) == ("optimal", pytest.approx(1), True)


@pytest.mark.usefixtures("host_solver_only")
def test_samples_refute_a_solver_that_is_always_wrong(monkeypatch):
    solver, _, y = square("highs")
    set_objective("highs", solver.model, y, "max")
    monkeypatch.setattr(highs.HighsHost, "_run", lambda *_: Outcome("infeasible"))
    found = eml.solve(solver.model, threads=1)
    assert (found.status, found.bound, found.ok) == ("feasible", np.inf, True)
    assert found.value == pytest.approx(solver.value(y))


def logical(m, x):
    m.on = pyo.BooleanVar(range(2))
    m.bit = pyo.Var(range(2), domain=pyo.Binary)
    for j in range(2):
        m.on[j].associate_binary_var(m.bit[j])
        m.rows.add(x[j] <= m.bit[j])
    m.part = pyo.LogicalConstraint(expr=~(m.on[0] & m.on[1]))
    return 2


def complementarity(m, x):
    m.part = Complementarity(expr=complements(x[0] >= 0, x[1] >= 0))
    return 2


def arc(m, x):
    m.supply = pyo.Var(bounds=(0, 0.25))
    m.source, m.sink = Port(initialize={"flow": m.supply}), Port(initialize={"flow": x[1]})
    m.part = Arc(source=m.source, destination=m.sink)
    return 1.5


def piecewise(m, x):
    m.part = pyo.Piecewise(x[1], x[0], pw_pts=[0, 0.5, 1], f_rule=[1, 0, 0.75], pw_constr_type="EQ")
    m.rows.add(x[0] == 0.5)  # without its SOS2, a mix of the two ends would pass
    return 0.5


def disjunction(m, x):
    m.part = Disjunction(expr=[[x[0] <= 0.25], [x[1] <= 0.25]])
    return 2.25


@pytest.mark.parametrize("add", [logical, complementarity, arc, piecewise, disjunction])
def test_pyomos_own_components_hold_and_stay_as_they_were(add):
    solver, x, y = square("pyomo")
    best = add(solver.model, x)
    set_objective("pyomo", solver.model, y, "max")
    before = list(solver.model.component_map(active=True))
    found = eml.solve(solver.model, threads=1)
    assert (found.status, found.value, found.ok) == ("optimal", pytest.approx(best), True)
    assert pyo.value(y) == pytest.approx(best)
    assert list(solver.model.component_map(active=True)) == before


def test_only_the_chosen_disjuncts_model_is_checked():
    m = pyo.ConcreteModel()
    m.x, m.y, m.way = pyo.Var(range(3), bounds=(-2, 2)), pyo.Var(bounds=(-99, 99)), Disjunct([0, 1])
    sources = model("relu", 4), model("trees", 1)
    for way, source in zip(m.way.values(), sources, strict=True):
        way.tie = pyo.Constraint(expr=m.y == eml.embed(way, source, m.x).outputs[0])
    m.either, m.goal = Disjunction(expr=list(m.way.values())), pyo.Objective(expr=m.y)
    found = eml.solve(m, threads=1)
    assert (found.status, found.ok, len(found.reports)) == ("optimal", True, 1)
    assert found.reports[0].predicted == pytest.approx(found.value)


def test_what_pyomo_holds_and_eml_does_not_know_is_refused():
    from pyomo.dae import ContinuousSet

    solver, _, _ = square("pyomo")
    solver.model.time = ContinuousSet(bounds=(0, 1))
    with pytest.raises(eml.EmlError, match="ContinuousSet"):
        eml.solve(solver.model)
    with pytest.raises(eml.EmlError, match=r"pyomo\.kernel"):
        eml.embed(pyomo.kernel.block(), PLANE, [0, 0])


def test_pyomos_initial_values_are_no_solution():
    solver, x, y = square("pyomo")
    solver.add(x[0] + x[1] >= 1)
    set_objective("pyomo", solver.model, y, "min")
    for variable in (*x, y):
        variable.value = 0
    found = eml.solve(solver.model, time_limit=0, threads=1)
    assert not found.found or x[0].value + x[1].value >= 1 - 1e-9


def test_z3_reports_the_value_of_its_point():
    solver, x, y = square("z3")
    solver.model.add_soft(x[0] <= 0.5)
    solver.model.maximize(y)
    assert eml.solve(solver.model).value == 2.5
    solver, x, y = square("z3")
    solver.add(x[1] < 1)
    solver.model.minimize(-y)
    found = eml.solve(solver.model)
    assert (found.status, found.bound) == ("optimal", -3)
    assert -3 < found.value < -2.999
    assert solver.model.model().eval(y).as_fraction() == pytest.approx(-found.value)


@pytest.mark.parametrize("whole", [False, True])
def test_z3_maximises_a_product(whole):
    solver = SOLVERS["z3"]()
    x = solver.variables([0, 0], [8, 8], integer=[0, 1] if whole else [])
    demand = 20 - eml.embed(solver.model, PLANE, x).outputs[0]
    solver.model.maximize((z3.ToReal(x[1]) if whole else x[1]) * demand)
    found = eml.solve(solver.model)
    best = max(b * (20 - a - 2 * b) for a, b in itertools.product(range(9), repeat=2))
    assert (found.status, found.value) == ("optimal", pytest.approx(best, rel=1e-4))
    assert found.bound >= best


@pytest.mark.parametrize("host", ["highs", "pyomo"])
@pytest.mark.usefixtures("host_solver_only")
def test_a_large_model_is_solved_in_a_process_of_its_own(host, monkeypatch):
    reference, total = coupled("highs", 3)
    solver, objective = coupled(host, 3)
    set_objective(host, solver.model, objective + 1, "max")
    monkeypatch.setattr(highs, "_LARGE", 0)
    found = eml.solve(solver.model, gap=1e-6, threads=1)
    assert (found.status, found.ok) == ("optimal", True)
    assert found.value == pytest.approx(reference.optimise(total, "max") + 1, abs=1e-4)
    assert found.value == pytest.approx(solver.value(objective) + 1)
    assert found.bound == pytest.approx(found.value, abs=1e-4)


@pytest.mark.skipif(os.name != "posix", reason="sends a signal")
@pytest.mark.parametrize("host", SOLVERS)
def test_ctrl_c_ends_a_solve_and_python_keeps_its_handler(host):
    """A market-split problem keeps every solver busy for far longer than the test."""
    solver, _, y = square(host)
    bits = solver.variables([0] * 50, [1] * 50, integer=range(50))
    for row in np.random.default_rng(0).integers(0, 100, (6, 50)).tolist():
        solver.add(sum(a * bit for a, bit in zip(row, bits, strict=True)) == sum(row) // 2)
    set_objective(host, solver.model, y, "max")
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    press = threading.Timer(0.4, os.kill, (os.getpid(), signal.SIGINT))
    try:
        press.start()
        with pytest.raises(KeyboardInterrupt):
            eml.solve(solver.model, time_limit=30, threads=1)
        assert eml.solve(solver.model, time_limit=0.05, threads=1).status == "unknown"
        with pytest.raises(KeyboardInterrupt):
            signal.raise_signal(signal.SIGINT)
    finally:
        press.cancel()
        signal.signal(signal.SIGINT, before)
