import numpy as np
import pytest

import eml
from eml.predictors import Affine, Predictor
from tests.embedding.solvers import SOLVERS, Highs

TOTAL = Predictor.of(Affine([[1, 0.01]], [0]))
# Two triangles, far apart; the second input is a hundred times larger.
DATA = np.array([[0, 0], [1, 0], [0, 100], [9, 1000], [10, 900], [9, 900]], float)


def best(host, trust, upper=(20, 2000)):
    solver = SOLVERS[host]()
    x = solver.variables([-20, -2000], upper)
    embedding = eml.embed(solver.model, TOTAL, x, trust=trust)
    return solver.optimise(embedding.outputs[0], "max"), embedding.check(solver.solver)


@pytest.mark.parametrize("host", SOLVERS)
@pytest.mark.parametrize(
    ("trust", "upper", "expected"),
    [
        (eml.TrustRegion(DATA, "box"), (20, 2000), 20),
        (eml.TrustRegion(DATA, "box", radius=0.1), (20, 2000), 22),
        (DATA, (20, 2000), 19),
        (DATA, (4.5, 2000), 10),
        (eml.TrustRegion(DATA, clusters=2), (4.5, 2000), 1),
        (eml.TrustRegion(DATA, "nearest", radius=0.05), (4.5, 2000), 2),
    ],
)
def test_the_optimum_stays_in_the_region(host, trust, upper, expected):
    value, report = best(host, trust, upper)
    assert value == pytest.approx(expected, abs=0.05 if host == "cpsat" else 1e-5)
    assert report.ok
    assert report.distance <= getattr(trust, "radius", 0) + (1e-3 if host == "cpsat" else 1e-6)


def test_check_measures_the_distance_from_data_given_afterwards():
    solver = Highs()
    embedding = eml.embed(solver.model, TOTAL, solver.variables([0, 0], [12, 1200]))
    solver.optimise(embedding.outputs[0], "max")
    assert embedding.check().distance is None
    assert embedding.check(trust=eml.TrustRegion(DATA, "box")).distance == pytest.approx(0.2)
    assert embedding.check(trust=DATA).distance == pytest.approx(0.25)
    assert embedding.check(trust=eml.TrustRegion(DATA, "nearest")).distance == pytest.approx(0.3)


def test_a_region_bounds_unbounded_variables_and_takes_a_start():
    solver = Highs()
    x = solver.variables([-np.inf] * 2, [np.inf] * 2)
    embedding = eml.embed(solver.model, TOTAL, x, trust=eml.TrustRegion(DATA, clusters=2))
    embedding.warm_start([0.25, 25])
    start = solver.model.getSolution().col_value
    solver.model.changeColsBounds(len(start), np.arange(len(start)), start, start)
    assert solver.optimise(embedding.outputs[0], "max") == pytest.approx(0.5)


def test_a_constant_outside_the_data_is_named():
    solver = Highs()
    with pytest.raises(eml.EmlError, match=r"'x1' of row 0 lies outside"):
        eml.embed(solver.model, TOTAL, [solver.variable(0, 1), 5000], trust=DATA)
    assert solver.model.getNumCol() == 1
