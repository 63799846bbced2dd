"""An embedding's name, and another model or other constants behind the same outputs."""

import highspy
import numpy as np
import pandas as pd
import pytest
import z3
from sklearn.linear_model import LinearRegression, LogisticRegression

import eml
from eml.embedding import progress
from eml.hosts.z3_solving import as_fraction
from eml.predictors import Activation, Affine, Curve, Predictor
from eml.testing.models import model
from tests.embedding.solvers import LAYERS, SOLVERS
from tests.embedding.test_lifecycle import aim
from tests.embedding.test_solve import MILP

HOSTS = SOLVERS | LAYERS


def ramp(gain):
    """gain × max(x - shift, 0), for the inputs x and shift."""
    return Predictor.of(Affine([[1, -1]], [0]), Activation.of(Curve.RELU, 1), Affine([[gain]], [0]))


def embedded(host, **options):
    solver = HOSTS[host]()
    (x,) = solver.variables([0], [1])
    return solver, x, eml.embed(solver.model, ramp(2), [x, 0.25], encoding="bigm", **options)


@pytest.mark.parametrize("host", [*MILP, *LAYERS])
def test_a_name_shows_in_the_files_and_they_hold_the_same_model(host, tmp_path):
    solver, x, first = embedded(host, name="démand: <1>\nEnd")
    second = eml.embed(solver.model, ramp(-1), [x, 0.5], encoding="bigm", name="demand 1 End")
    first.replace(ramp(3))
    assert solver.optimise(first.outputs[0] + second.outputs[0], "max") == pytest.approx(1.75)
    for ending in "lp", "mps":
        first.write(path := tmp_path / f"model.{ending}")
        reader = highspy.Highs()
        reader.silent()
        reader.readModel(str(path))
        reader.run()
        # A list of CVXPY constraints has no objective.
        assert host == "cvxpy" or abs(reader.getObjectiveValue()) == pytest.approx(1.75)
        names = " ".join(reader.getLp().col_names_), " ".join(reader.getLp().row_names_)
        assert "eml_demand_1_End_output" in names[0]
        assert "eml_demand_1_End_2_output_rows" in names[1]
    assert eml.embeddings(solver.model)["demand 1 End"] is second


@pytest.mark.parametrize(("host", "ending"), [("cpsat", "pb.txt"), ("z3", "smt2")])
def test_a_name_shows_in_the_other_formats(host, ending, tmp_path):
    embedded(host, name="demand")[2].write(path := tmp_path / f"model.{ending}")
    assert "eml_demand_output" in path.read_text()


def test_a_name_keeps_clear_of_those_in_a_model_that_was_read(tmp_path):
    embedded("highs", name="demand")[2].write(path := tmp_path / "model.mps")
    host = SOLVERS["highs"]().model
    host.readModel(str(path))
    eml.embed(host, ramp(1), [host.getVariables()[0], 0.5], name="demand")
    assert len(set(host.getLp().col_names_)) == host.getNumCol()


def test_names_are_checked():
    solver, x, first = embedded("pyomo", name="demand")
    for name, message in ("demand", "already"), (" ", "some text"), (3, "some text"):
        with pytest.raises(eml.EmlError, match=message):
            eml.embed(solver.model, ramp(1), [x, 0], name=name)
    with pytest.raises(eml.EmlError, match=r"names are \['demand'\]"):
        eml.embeddings(solver.model)["supply"]
    first.remove()
    assert "demand" not in eml.embeddings(solver.model)
    eml.embed(solver.model, ramp(1), [x, 0], name="demand")


@pytest.mark.parametrize("host", [host for host in HOSTS if host != "z3"])
def test_the_users_rows_follow_a_new_model_and_new_constants(host):
    solver, x, embedding = embedded(host, tolerance=1e-3)
    y = embedding.outputs[0]
    if host == "cpsat":
        solver.add(embedding.integer_outputs[0] <= int(embedding.scale))
    else:
        solver.add(y <= 1)
    assert solver.optimise(x, "max") == pytest.approx(0.75, abs=2e-3)
    embedding.replace(ramp(4))
    assert solver.optimise(x, "max") == pytest.approx(0.5, abs=2e-3)
    embedding.replace(constants={"x1": -0.125})
    assert solver.optimise(x, "max") == pytest.approx(0.125, abs=2e-3)
    embedding.replace(ramp(-30), [x, 0.5])  # far outside the outputs' first range
    assert solver.optimise(y, "min") == pytest.approx(-15, abs=2e-3)
    assert embedding.check(solver.solver).ok


@pytest.mark.parametrize("host", [*MILP, "cpsat"])
def test_a_model_that_takes_the_outputs_follows(host):
    solver, _, first = embedded(host, tolerance=1e-3)
    second = eml.embed(solver.model, ramp(1), [first.outputs[0], 1.0], tolerance=1e-3)
    first.replace(ramp(8))
    assert solver.optimise(second.outputs[0], "max") == pytest.approx(5, abs=5e-3)
    assert second.check(solver.solver).ok


@pytest.mark.parametrize(
    ("host", "encoding"),
    [("scip", "auto"), ("gurobi", "auto"), ("pyomo", ["reduced-space", "thresholds"])],
)
def test_any_kind_of_model_takes_the_place_of_another(host, encoding):
    solver = SOLVERS[host]()
    x = solver.variables([-2] * 3, [2] * 3)
    embedding = eml.embed(solver.model, model("tanh", 0), x, encoding=encoding)
    aim(host, solver, embedding.outputs[0])
    for kind in "trees", "sigmoid":
        embedding.replace(model(kind, 1))
        found = eml.solve(solver.model, threads=1)
        assert found.ok
        assert found.value == pytest.approx(eml.optimize(model(kind, 1), -2, 2).value, abs=1e-3)


def test_inputs_are_matched_by_name():
    table = pd.DataFrame({"a": [0.0, 1, 0], "b": [0.0, 0, 1]})
    solver = SOLVERS["highs"]()
    (x,) = solver.variables([0], [1])
    rows = {"a": [x, x], "b": [1, 2]}
    embedding = eml.embed(solver.model, LinearRegression().fit(table, [0, 1, 10]), rows)
    retrained = LinearRegression().fit(table[["b", "a"]], [0, 2, 100])
    embedding.replace(retrained, constants={"b": pd.Series([3, 4])})
    assert solver.optimise(embedding.outputs.sum(), "max") == pytest.approx(704)


def test_a_refusal_leaves_everything_as_it_was():
    solver, x, first = embedded("highs")
    positive = Predictor.of(Affine([[1]], [1]), Activation.of(Curve.LOG, 1))
    second = eml.embed(solver.model, positive, first.outputs, tolerance=1e-4)
    free = solver.variable(0, np.inf)
    for change, message in (
        ({"model": model("relu", 0)}, "takes 2 inputs"),
        ({"model": Predictor.of(Affine(np.eye(2), [0, 0]))}, "1 outputs"),
        ({"model": LogisticRegression().fit(np.eye(2), ["a", "b"])}, "classes"),
        ({"inputs": [[x, 0], [x, 1]]}, "1 rows"),
        ({"inputs": [free, 1]}, "no finite bound"),
        ({"inputs": [second.outputs[0], 0]}, "of a later one"),
        ({"constants": {"x0": 1}}, "is a variable"),
        ({"constants": {"size": 1}}, "no input 'size'"),
        ({"constants": {1: [1, 2]}}, "one constant"),
        ({"model": ramp(-9)}, "undefined"),  # for the second model
    ):
        with pytest.raises(eml.EmlError, match=message):
            first.replace(**change)
    assert solver.optimise(second.outputs[0], "max") == pytest.approx(np.log(2.5), abs=2e-4)
    assert first.check().claimed == pytest.approx(1.5)


def test_cpsat_refuses_a_model_too_fine_for_its_outputs():
    solver = SOLVERS["cpsat"]()
    x = solver.variables([0], [3], integer=[0])
    embedding = eml.embed(solver.model, ramp(2), [*x, 1])
    with pytest.raises(eml.EmlError, match="too coarse"):
        embedding.replace(ramp(0.3))
    assert solver.optimise(embedding.outputs[0], "max") == 4


def test_a_plain_z3_solver_replaces_and_removes():
    host, x = z3.Solver(), z3.Real("x")
    host.add(x >= 0, x <= 1)
    embedding = eml.embed(host, ramp(2), [x, 0.25])
    host.add(embedding.outputs[0] >= 2)
    assert host.check() == z3.unsat
    embedding.replace(ramp(4))
    assert host.check() == z3.sat
    assert embedding.check().ok
    host.add(x == 0)
    host.push()
    with pytest.raises(eml.EmlError, match="no scopes"):
        embedding.remove()
    host.pop()
    assert host.check() == z3.unsat
    embedding.remove()
    assert host.check() == z3.sat


def optimizer():
    host, x = z3.Optimize(), z3.FreshReal()
    host.add(x >= 0, x <= 1)
    return host, x


def test_an_optimize_keeps_all_else_when_an_embedding_changes_or_goes():
    (host, x), tracked = optimizer(), z3.FreshBool()
    host.push()
    first, second = (eml.embed(host, ramp(slope), [x, 0.25]) for slope in (2, 4))
    y, z = first.outputs[0], second.outputs[0]
    limits = [y <= 50]
    host.add(limits)
    limits.clear()
    host.assert_and_track(x <= 0.5, tracked)
    host.add_soft(x == 0.25)
    goal = host.maximize(y + z)
    before = float(ramp(2).predict([[0.25, 0.25]])[0]), float(ramp(4).predict([[0.25, 0.25]])[0])
    for change, best in [
        (lambda: None, sum(before)),
        (lambda: first.replace(ramp(4)), 2 * before[1]),
        (first.remove, 50 + before[1]),
    ]:
        change()
        assert host.check() == z3.sat
        assert float(as_fraction(goal.value())) == pytest.approx(best)
        assert second.check().ok
    host.add(x == 1)
    assert host.check() == z3.unsat
    assert list(host.unsat_core()) == [tracked]
    host.pop()
    assert (len(host.assertions()), len(host.objectives()), len(eml.embeddings(host))) == (2, 0, 0)


def test_an_optimize_refuses_only_while_a_later_scope_is_open():
    host, x = optimizer()
    embedding = eml.embed(host, ramp(2), [x, 0.25])
    host.add(embedding.outputs[0] >= 100)
    host.push()
    eml.embed(host, ramp(4), [x, 0.25])
    host.add(x == 2)
    with pytest.raises(eml.EmlError, match="no scope open"):
        embedding.remove()
    host.pop()
    host.pop()  # with no scope left, it does nothing
    assert host.check() == z3.unsat
    embedding.remove()
    assert host.check() == z3.sat


def test_progress_shows_only_where_it_is_wanted(capsys, monkeypatch):
    embedded("highs")
    assert not capsys.readouterr().err
    embedded("highs", progress=True)
    assert capsys.readouterr().err.rstrip().endswith("s, embedded")
    monkeypatch.setattr("sys.stderr.isatty", lambda: True)
    monkeypatch.setattr(progress, "_QUIET_SECONDS", 1e3)
    embedded("highs")
    assert not capsys.readouterr().err
