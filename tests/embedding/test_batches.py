"""Rows that differ in their bounds and constants, through trees with awkward thresholds."""

import numpy as np
import pytest

import eml
from eml.predictors import Activation, Affine, Curve, Impute, Predictor
from eml.testing.models import layers, trees
from tests.embedding.solvers import SOLVERS

THRESHOLDS = [-np.inf, -1, -0.5, 0, 0.25, 0.3, 1, np.inf]


def predictor_for(rng, kind):
    forest = trees(rng, 3, count=4, thresholds=THRESHOLDS)
    # Behind a map that only reorders, rounded bounds leave splits that the cuts must settle.
    reorder = Affine(np.eye(3)[[2, 0, 1]], np.zeros(3))
    stages = {
        "trees": [forest],
        "reordered": [reorder, forest],
        "network": [Impute([0.1, 0.2, 0.3]), *layers(rng, [3, 5, 3, 1])],
    }
    return Predictor.of(*stages[kind])


def random_entry(rng, solver):
    """An entry, and the values that it can take on a grid that holds every threshold."""
    lower, upper = np.sort(rng.choice([-2, -1, -0.5, 0, 0.25, 1, 2], 2, replace=False))
    match rng.integers(5):
        case 0:
            return np.nan, [np.nan]
        case 1:
            return lower, [lower]
        case 2:
            return solver.variable(-2, 3, True) * 0.5, np.arange(-2, 4) / 2
    return solver.variable(float(lower), float(upper)), np.arange(20 * lower, 20 * upper + 1) / 20


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("kind", ["trees", "reordered", "network"])
@pytest.mark.parametrize("host", ["highs", "pyomo", "scip", "gurobi"])
def test_each_row_reaches_its_own_optimum(host, kind, seed):
    rng, solver = np.random.default_rng(seed), SOLVERS[host]()
    predictor = predictor_for(rng, kind)
    rows = [[random_entry(rng, solver) for _ in range(3)] for _ in range(4)]
    embedding = eml.embed(solver.model, predictor, [[entry for entry, _ in row] for row in rows])
    grids = [np.array(np.meshgrid(*(values for _, values in row))).reshape(3, -1).T for row in rows]
    total = sum(embedding.outputs[1:, 0], embedding.outputs[0, 0])
    for sense, sign in (("min", -1), ("max", 1)):
        assert solver.optimise(total, sense) is not None
        report = embedding.check()
        assert report.ok
        best = [(sign * predictor.predict(grid)).max() for grid in grids]
        assert (sign * report.claimed[:, 0] >= np.array(best) - 1e-5).all()


def of_one_input(rng, kind):
    link = Activation.of(Curve.SIGMOID, 1)
    stages = {
        "trees": [trees(rng, 3, count=6)],
        "trees, link": [trees(rng, 3, count=6), link],
        "trees, two outputs": [trees(rng, 3, count=6, n_outputs=2)],
        "relu": layers(rng, [3, 8, 6, 2]),
        "relu, link": [*layers(rng, [3, 8, 6, 1]), link],
        "tanh": layers(rng, [3, 4, 4, 1], Curve.TANH),
    }
    return Predictor.of(*stages[kind])


@pytest.mark.parametrize(
    "kind", ["trees", "trees, link", "trees, two outputs", "relu", "relu, link", "tanh"]
)
def test_many_rows_of_one_free_input_are_written_as_their_functions(kind):
    rng, solver = np.random.default_rng(0), SOLVERS["highs"]()
    predictor, points = of_one_input(rng, kind), rng.uniform(-2, 2, (70, 3))
    x, rows = solver.variables([-2] * 70, [2] * 70), points.astype(object)
    free = np.arange(70), rng.integers(3, size=70)
    rows[free] = x
    embedding = eml.embed(solver.model, predictor, rows)
    assert not {"one_leaf", "relu_on"} & dict(embedding._formulation.fragment.row_blocks).keys()
    assert embedding.error_bound <= (1e-3 if kind in ("relu, link", "tanh") else 0)
    for variable, value in zip(x, points[free], strict=True):
        solver.pin(variable, value)
    for sense in ("min", "max"):
        solver.optimise(solver.model.qsum(embedding.outputs[:, 0]), sense)
        misses = solver.model.vals(embedding.outputs) - predictor.predict(points).reshape(70, -1)
        assert np.abs(misses).max() <= embedding.error_bound + 1e-6


def test_scenarios_on_the_same_integers_share_one_table():
    rng, solver = np.random.default_rng(0), SOLVERS["highs"]()
    network, x = Predictor.of(*layers(rng, [3, 8, 1])), solver.variables([0, 0], [3, 3], [0, 1])
    scenarios = rng.normal(size=40)
    embedding = eml.embed(solver.model, network, [[*x, known] for known in scenarios])
    assert embedding.summary().binaries == 16
    totals = [
        network.predict([[a, b, known] for known in scenarios]).sum() for a, b in np.ndindex(4, 4)
    ]
    found = solver.optimise(solver.model.qsum(embedding.outputs[:, 0]), "max")
    assert found == pytest.approx(max(totals))
