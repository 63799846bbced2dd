"""`any_of`, conditions across outputs, and `radius`, against trying every point."""

from itertools import product

import numpy as np
import pytest
from scipy.optimize import LinearConstraint
from sklearn.tree import DecisionTreeRegressor

import eml
from eml.predictors import Activation, Affine, Curve, Predictor, evaluate

GRID = np.array(list(product(range(5), repeat=3)), float)
WHOLE = {"lower": 0, "upper": 4, "integer": [0, 1, 2]}


def model_and_outputs(kind, rng):
    if kind == "tree":
        tree = DecisionTreeRegressor(max_depth=4).fit(GRID, rng.normal(size=(len(GRID), 3)))
        return tree, tree.predict(GRID)
    stages = (
        Affine(rng.normal(size=(6, 3)), rng.normal(size=6)),
        Activation.of(Curve.RELU, 6),
        Affine(rng.normal(size=(3, 6)), np.zeros(3)),
    )
    return Predictor.of(*stages), evaluate(stages, GRID)


@pytest.mark.parametrize(("kind", "seed"), list(product(["tree", "network"], range(3))))
def test_alternatives_agree_with_enumeration(kind, seed):
    rng = np.random.default_rng(seed)
    model, outputs = model_and_outputs(kind, rng)
    any_of, allowed = [], np.zeros(len(GRID), bool)
    for _ in range(3):
        rows = rng.normal(size=(2, 3))
        least = np.quantile(outputs @ rows.T, 0.6, axis=0) + 1e-3
        any_of.append(LinearConstraint(rows, least))
        allowed |= (outputs @ rows.T >= least).all(axis=1)
    assert allowed.any()

    found = eml.optimize(model, **WHOLE, any_of=any_of)
    assert found.status == "optimal"
    assert allowed[(found.x == GRID).all(axis=1)].all()
    best = eml.optimize(model, **WHOLE, any_of=any_of, weights=[1, -1, 0])
    assert best.status == "optimal"
    assert best.value == pytest.approx((outputs @ [1, -1, 0])[allowed].max())
    cheapest = eml.optimize(model, **WHOLE, any_of=any_of, cost=[1, 2, 3])
    assert cheapest.value == pytest.approx((GRID @ [1, 2, 3])[allowed].min())

    beyond = [{k: (outputs[:, k].max() + 0.01, None)} for k in range(3)]
    assert eml.optimize(model, **WHOLE, any_of=beyond).status == "infeasible"
    crossed = eml.optimize(model, **WHOLE, limits={0: (1, None)}, any_of=[{0: (None, 0)}])
    assert crossed.status == "infeasible"


@pytest.mark.parametrize("kind", ["tree", "network"])
def test_a_radius_limits_the_distance(kind):
    model, outputs = model_and_outputs(kind, np.random.default_rng(0))
    near = np.abs(GRID - 2) @ [1, 2, 1] <= 3
    ball = {"reference": [2, 2, 2], "distance": [1, 2, 1], "radius": 3}
    best = eml.optimize(model, **WHOLE, weights=[0, 1, 0], **ball)
    assert best.status == "optimal"
    assert best.value == pytest.approx(outputs[near, 1].max())


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"any_of": []}, "one or more alternatives"),
        ({"any_of": LinearConstraint([1, 1, 1], 0)}, "takes a list"),
        ({"any_of": [LinearConstraint([1, 1], 0)]}, "one column an output"),
        ({"weights": [1, 0, 0], "radius": 1}, "`reference`"),
        ({"weights": [1, 0, 0], "reference": 0, "radius": -1}, "0 or more"),
    ],
)
def test_bad_conditions_are_refused(given, message):
    model, _ = model_and_outputs("network", np.random.default_rng(0))
    with pytest.raises(eml.EmlError, match=message):
        eml.optimize(model, 0, 4, **given)
