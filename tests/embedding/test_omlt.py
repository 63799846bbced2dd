"""The formulations that come from OMLT, the nonlinear ones solved by SCIP."""

import numpy as np
import pyomo.environ as pyo
import pytest

import eml
from eml.testing.models import model
from tests.embedding.solvers import Pyomo

CASES = [
    ("omlt-bigm", "skip"),
    ("omlt-partition", "relu"),
    ("omlt-complementarity", "relu"),
    ("omlt-smooth", "tanh"),
    ("omlt-smooth", "sigmoid"),
    ("omlt-smooth", "softplus"),
]


def embedded(encoding, predictor):
    solver = Pyomo()
    x = solver.variables([-2] * 3, [2] * 3)
    return solver.model, eml.embed(solver.model, predictor, x, encoding=encoding)


@pytest.mark.parametrize(("encoding", "kind"), CASES)
def test_a_global_solver_finds_the_optimum(encoding, kind):
    predictor = model(kind, 5)
    host, embedding = embedded(encoding, predictor)
    host.objective = pyo.Objective(expr=embedding.outputs[0], sense=pyo.maximize)
    pyo.assert_optimal_termination(pyo.SolverFactory("scip_direct").solve(host))
    assert embedding.error_bound == 0
    assert embedding.check().error < 1e-4
    assert pyo.value(host.objective) == pytest.approx(
        eml.optimize(predictor, -2, 2).value, abs=1e-3
    )


@pytest.mark.parametrize(("encoding", "kind"), CASES)
def test_a_warm_start_satisfies_omlts_constraints(encoding, kind):
    host, embedding = embedded(encoding, model(kind, 6))
    embedding.warm_start([0.4, -1.1, 0.7])
    slacks = [row.slack() for row in host.component_data_objects(pyo.Constraint, active=True)]
    assert min(slacks) > -1e-9
    assert embedding.check().ok


def test_omlt_gets_the_tightened_bounds_and_no_stable_neuron():
    predictor = model("relu", 5)
    host, _ = embedded("omlt-bigm", predictor)
    tight, loose = (eml.tighten(predictor, -2, 2, method) for method in ("lp", "interval"))
    binaries = [v for v in host.component_data_objects(pyo.Var) if v.is_binary()]
    assert len(binaries) == sum(tight.unstable)
    arguments = list(list(host.eml_0.omlt.values())[-1].layer.values())[-1].zhat.values()
    second, is_open = tight.layers[1], (tight.layers[1].lower < 0) & (tight.layers[1].upper > 0)
    assert [v.ub for v in arguments] == pytest.approx(second.upper[is_open])
    assert np.any(second.upper[is_open] < loose.layers[1].upper[is_open] - 1e-3)


def test_omlts_first_values_bring_no_warnings(caplog):
    solver = Pyomo()
    x = solver.variables([1] * 3, [2] * 3)
    eml.embed(solver.model, model("sigmoid", 5), x, encoding="omlt-smooth")
    assert not caplog.records
