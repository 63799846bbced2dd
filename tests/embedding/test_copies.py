"""A copied or pickled host keeps its embeddings, and a predictor pickles."""

import copy
import gc
import pickle

import numpy as np
import pyomo.environ as pyo
import pyscipopt
import pytest
import z3

import eml
from eml.predictors import Box
from eml.testing.models import ENSEMBLES, NETWORKS, OTHERS, model
from tests.embedding.solvers import LAYERS, SOLVERS
from tests.embedding.test_lifecycle import aim
from tests.embedding.test_replacing import ramp
from tests.zoo import CASES


def pickled(thing):
    return pickle.loads(pickle.dumps(thing))


def scip_copy(host, **options):
    twin = pyscipopt.Model(sourceModel=host, **options)
    twin.hideOutput()
    return twin


COPIES = {
    "pyomo-clone": lambda host: host.clone(),
    "pyomo-deepcopy": copy.deepcopy,
    "pyomo-pickle": pickled,
    "gurobi-copy": lambda host: host.copy(),
    "scip-source": scip_copy,
    "scip-original": lambda host: scip_copy(host, origcopy=True),
    "cpsat-clone": lambda host: host.clone(),
    "cpsat-deepcopy": copy.deepcopy,
}


@pytest.mark.parametrize("how", COPIES)
def test_a_copy_has_embeddings_of_its_own(how):
    host = how.split("-")[0]
    solver = SOLVERS[host]()
    (x,) = solver.variables([0], [1])
    encoding = "indicator" if host in ("scip", "gurobi") else "bigm"
    first = eml.embed(solver.model, ramp(2), [0.5 * x + 0.5, 0.25], encoding=encoding, name="first")
    second = eml.embed(solver.model, ramp(1), [first.outputs[0], 1.0], tolerance=1e-3)
    aim(host, solver, second.outputs[0])
    if host == "gurobi":
        solver.model.update()
    twin = COPIES[how](COPIES[how](solver.model)) if host != "scip" else COPIES[how](solver.model)
    assert [each.name for each in eml.embeddings(twin)] == ["first", None]
    gc.collect()
    eml.embeddings(twin)["first"].replace(ramp(4))
    for each, best in (twin, 2), (solver.model, 0.5):
        found = eml.solve(each, threads=1)
        assert (found.ok, len(found.reports)) == (True, 2)
        assert found.value == pytest.approx(best, abs=5e-3)
        assert eml.embeddings(each)[0].check(found.solver).inputs[0] == pytest.approx(1, abs=1e-2)


@pytest.mark.parametrize("host", ["scip", "gurobi"])
@pytest.mark.parametrize("encoding", ["auto", "whole"])
def test_a_copy_after_a_solve_is_the_same_problem(host, encoding):
    solver = SOLVERS[host]()
    x = solver.variables([-2] * 3, [2] * 3)
    embedding = eml.embed(solver.model, model("tanh", 0), x, encoding=encoding)
    aim(host, solver, embedding.outputs[0])
    best = eml.solve(solver.model, threads=1).value
    twin = COPIES["scip-original" if host == "scip" else "gurobi-copy"](solver.model)
    assert eml.embeddings(solver.model)[0].check().claimed == pytest.approx(best)
    eml.embeddings(twin)[0].write_out()
    twin.optimize()
    assert eml.embeddings(twin)[0].check().predicted == pytest.approx(best, abs=1e-3)
    assert eml.embeddings(twin)[0].check().ok


def test_a_scip_copy_that_outlives_its_original_says_so():
    solver = SOLVERS["scip"]()
    eml.embed(solver.model, ramp(2), [*solver.variables([0], [1]), 0.25])
    twin = scip_copy(solver.model)
    del solver
    gc.collect()
    with pytest.raises(eml.EmlError, match="lost its embeddings"):
        eml.embeddings(twin)


@pytest.mark.parametrize("how", [copy.copy, lambda host: host.translate(z3.Context())])
def test_a_copy_of_a_z3_solver(how):
    host, x = z3.Solver(), z3.Real("x")
    host.add(x >= 0, x <= 1)
    host.add(eml.embed(host, ramp(2), [x, 0.25], name="ramp").outputs[0] == 1)
    twin = how(host)
    assert twin.check() == z3.sat
    assert eml.embeddings(twin)["ramp"].check().inputs[0] == 0.75


def test_a_pickled_pulp_problem():
    solver = LAYERS["pulp"]()
    embedding = eml.embed(solver.model, ramp(2), [*solver.variables([0], [1]), 0.25], name="ramp")
    solver.optimise(embedding.outputs[0], "max")
    twin = pickled(solver.model)
    eml.embeddings(twin)["ramp"].replace(ramp(4))
    assert eml.solve(twin, threads=1).value == pytest.approx(3)


def test_clones_of_a_pyomo_model_as_parts_of_another():
    base = pyo.ConcreteModel()
    base.x = pyo.Var(bounds=(0, 1))
    base.y = pyo.Expression(expr=eml.embed(base, ramp(2), [base.x, 0.25], name="ramp").outputs[0])
    whole = pyo.ConcreteModel()
    whole.low = base.clone()
    eml.embeddings(whole.low)["ramp"].replace(constants={1: 0.5})
    whole.high = whole.low.clone()
    eml.embeddings(whole.high)["ramp"].replace(ramp(10))
    whole.goal = pyo.Objective(expr=whole.low.y + whole.high.y, sense=pyo.maximize)
    found = eml.solve(whole, threads=1)
    assert (found.value, found.ok, len(found.reports)) == (pytest.approx(6), True, 2)
    with pytest.raises(eml.EmlError, match="Several"):
        eml.embeddings(whole)["ramp"]


@pytest.mark.parametrize(
    ("kind", "encoding"),
    [(kind, "auto") for kind in NETWORKS | ENSEMBLES | OTHERS]
    + [("relu", "whole"), ("tanh", "reduced-space"), ("trees", "tabulate")],
)
def test_every_encoding_pickles_with_its_start(kind, encoding):
    solver = SOLVERS["pyomo"]()
    x = solver.variables([-2] * 3, [2] * 3, [0, 1, 2] if encoding == "tabulate" else [2])
    options = {"encoding": encoding, "tolerance": 1e-2, "trust": 2 * np.r_[np.eye(3), -np.eye(3)]}
    if kind.startswith("one_hot"):
        del options["trust"]
    embedding = pickled(eml.embed(solver.model, model(kind, 0), x, **options))
    embedding.warm_start([1, 0, 0])
    assert embedding.check().ok


@pytest.mark.parametrize("name", CASES)
def test_a_pickled_predictor_still_asks_its_source(name):
    case = CASES[name]()
    predictor = eml.read(case.model)
    box = Box.over(predictor.features, case.lower, case.upper, case.integer)
    table = predictor.decode(box.sample(5, np.random.default_rng(0)))
    twin = pickled(predictor)
    assert np.array_equal(twin.original(table, case.output), predictor.original(table, case.output))
    assert np.array_equal(twin.predict(table), predictor.predict(table))


@pytest.mark.filterwarnings("ignore:.*torch.jit")
def test_a_predictor_of_a_torchscript_module_pickles():
    torch = pytest.importorskip("torch")
    predictor = eml.read(torch.jit.trace(torch.nn.Linear(2, 1).eval(), torch.ones(1, 2)))
    X = np.eye(2)
    assert pickled(predictor).original(X, "value")[:, 0] == pytest.approx(predictor.predict(X))
