"""Hundreds of rows under shared budgets, against a MILP over every row's table of values."""

from itertools import product

import highspy
import numpy as np
import pytest
from scipy import sparse
from scipy.optimize import LinearConstraint, milp

import eml
from eml.predictors import Affine, Predictor
from eml.solver import partition, scanner
from eml.testing.models import layers, trees

pytestmark = pytest.mark.usefixtures("own_search_only")
ROWS, LEVELS = 150, np.arange(-2, 2)


def allocation(model, decisions, integer, rng):
    host = highspy.Highs()
    host.silent()
    add = host.addIntegrals if integer else host.addVariables
    x = add(ROWS, decisions, lb=-2, ub=1)
    known, worth = rng.normal(size=(ROWS, 4 - decisions)), rng.uniform(0.5, 2, ROWS)
    outputs = eml.embed(host, model, np.hstack([known, x]), encoding="whole").outputs[:, 0]
    for column in x.T:
        host.addConstr(column.sum() <= -1.2 * ROWS)
    host.setObjective(host.qsum(outputs * worth) + 1000, highspy.ObjSense.kMaximize)
    return host, known, worth


def ensemble(rng):
    scaling = Affine(np.diag([1, 0.5, 2, 1]), [0, 0.1, 0, -0.2])
    return Predictor.of(scaling, trees(rng, 4, 12, 4, thresholds=rng.uniform(-2, 2, 90)))


@pytest.mark.parametrize("decisions", [1, 2, 3])
@pytest.mark.parametrize("kind", ["trees", "network"])
def test_whole_decisions_come_within_the_gap_of_the_tables_optimum(kind, decisions):
    rng = np.random.default_rng(decisions)
    model = ensemble(rng) if kind == "trees" else Predictor.of(*layers(rng, [4, 8, 6, 1]))
    host, known, worth = allocation(model, decisions, True, rng)
    found = eml.solve(host, time_limit=60, gap=1e-3, threads=2)

    options = np.array(list(product(LEVELS, repeat=decisions)))
    every = np.hstack([np.repeat(known, len(options), axis=0), np.tile(options, (ROWS, 1))])
    one_each = LinearConstraint(sparse.kron(sparse.eye(ROWS), np.ones((1, len(options)))), 1, 1)
    budgets = LinearConstraint(every[:, -decisions:].T, ub=-1.2 * ROWS)
    gains = model.predict(every) * np.repeat(worth, len(options))
    table = milp(
        -gains, constraints=[one_each, budgets], integrality=1, options={"mip_rel_gap": 1e-4}
    )
    assert (found.status, found.ok) == ("optimal", True)
    assert found.bound >= 1000 - table.fun - 1e-6
    assert found.value <= 1000 - table.mip_dual_bound + 1e-6
    assert found.value >= (1000 - table.fun) * (1 - 1e-3)


@pytest.mark.parametrize("decisions", [1, 2, 3])
def test_scanning_cells_and_splitting_boxes_bound_each_other(decisions, monkeypatch):
    def solved():
        rng = np.random.default_rng(7)
        return eml.solve(allocation(ensemble(rng), decisions, False, rng)[0], 60, 5e-4, threads=1)

    scanned = solved()
    monkeypatch.setattr(scanner, "scannable", lambda *_: None)
    split = solved()
    assert scanned.status == split.status == "optimal"
    assert max(scanned.value, split.value) <= min(scanned.bound, split.bound) + 1e-6


def test_a_full_store_of_boxes_costs_time_but_no_accuracy(monkeypatch):
    def solved():
        rng = np.random.default_rng(3)
        model = Predictor.of(*layers(rng, [4, 8, 6, 1]))
        return eml.solve(allocation(model, 2, False, rng)[0], 60, 1e-5, threads=1)

    roomy = solved()
    monkeypatch.setattr(partition, "MEMORY", 20_000)
    cramped = solved()
    assert roomy.status == cramped.status == "optimal"
    assert max(roomy.value, cramped.value) <= min(roomy.bound, cramped.bound) + 1e-9
