"""eml.optimize with costs, limits and several models, against enumeration."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import LinearConstraint
from sklearn.compose import make_column_transformer
from sklearn.ensemble import GradientBoostingClassifier, GradientBoostingRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import eml
from eml.predictors import Activation, Affine, Curve, Predictor, Softmax
from eml.testing.models import layers, model

pytestmark = pytest.mark.usefixtures("kernels")
GRID, WHOLE = (
    np.array(list(product(range(-3, 4), repeat=3)), float),
    {"integer": range(3), "gap": 1e-9},
)
PRICES = np.array([1.0, 0.3, -0.7])


@pytest.mark.parametrize("kind", ["relu", "trees", "tanh", "log_link", "median", "linear_leaves"])
def test_the_least_cost_under_a_limit(kind):
    predictor = model(kind, 1)
    y = predictor.predict(GRID)
    least = np.quantile(y, 0.8) - 1e-4
    found = eml.optimize(predictor, -3, 3, cost=PRICES, limits=(least, None), **WHOLE)
    assert found.status == "optimal"
    assert found.value == found.cost == pytest.approx((GRID @ PRICES)[y >= least].min())
    assert found.outputs[0] == predictor.predict([found.x])[0] >= least


@pytest.mark.parametrize(("sense", "sign"), [("max", 1), ("min", -1)])
def test_a_cost_counts_against_the_prediction(sense, sign):
    predictor = model("relu", 2)
    found = eml.optimize(predictor, -3, 3, sense, cost={"x1": 0.2}, **WHOLE)
    assert found.value == pytest.approx(
        sign * (sign * predictor.predict(GRID) - 0.2 * GRID[:, 1]).max()
    )


def test_several_models_share_the_inputs():
    models = [model("relu", 1), model("two_output_trees", 2)]
    y = np.column_stack([one.predict(GRID) for one in models])
    most = np.median(y[:, 2]) + 1e-4
    found = eml.optimize(models, -3, 3, weights=[1, 0.5, 0], limits={2: (None, most)}, **WHOLE)
    assert found.value == pytest.approx((y @ [1, 0.5, 0])[y[:, 2] <= most].max())


def test_a_model_can_be_the_cost():
    strength, emissions = model("trees", 1), model("relu", 3)
    y = strength.predict(GRID)
    least = np.quantile(y, 0.7) - 1e-4
    found = eml.optimize(strength, -3, 3, cost=emissions, limits=(least, None), **WHOLE)
    assert found.value == pytest.approx(emissions.predict(GRID)[y >= least].min())


def test_a_trust_region_holds_the_point():
    data = np.random.default_rng(0).uniform(-1, 1, (20, 3))
    found = eml.optimize(Predictor.of(Affine([PRICES], [0])), -3, 3, trust=data)
    assert found.value == pytest.approx((data @ PRICES).max())


@pytest.fixture(scope="module")
def loans():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"income": rng.integers(0, 11, 400), "debt": rng.integers(0, 6, 400)})
    table["home"] = rng.choice(["own", "rent", "share"], 400)
    score = table["income"] - 2 * table["debt"] + 4 * (table["home"] == "own")
    encode = make_column_transformer((OneHotEncoder(), ["home"]), remainder="passthrough")
    classifier = make_pipeline(encode, GradientBoostingClassifier(n_estimators=15, random_state=0))
    every = pd.DataFrame(
        product(range(11), range(6), ["own", "rent", "share"]), columns=table.columns
    )
    return classifier.fit(table, np.where(score > 3, "yes", "no")), every


@pytest.mark.parametrize(
    "asked",
    [
        {"output": "label", "limits": "yes"},
        {"output": "probability", "limits": {"yes": (0.8, None)}},
    ],
)
def test_a_counterfactual_is_the_nearest_point_of_the_other_class(loans, asked):
    classifier, every = loans
    person, distance = {"income": 2, "debt": 4, "home": "rent"}, {"home": 0.15}
    bounds = {"income": 0, "debt": 0}, {"income": 10, "debt": 5}
    found = eml.optimize(
        classifier,
        *bounds,
        integer=["income", "debt"],
        reference=person,
        distance=distance,
        **asked,
    )
    changes = (
        abs(every["income"] - 2) / 10
        + abs(every["debt"] - 4) / 5
        + 0.15 * (every["home"] != "rent")
    )
    granted = classifier.predict_proba(every)[:, 1] >= (0.5 if asked["output"] == "label" else 0.8)
    assert found.value == pytest.approx(changes[granted].min())
    assert classifier.predict(pd.DataFrame([found.inputs]))[0] == "yes"


@pytest.mark.parametrize(("sense", "sign"), [("max", 1), ("min", -1)])
def test_a_front_runs_from_the_cheapest_point_to_the_best(sense, sign):
    predictor = model("trees", 5)
    y, costs = sign * predictor.predict(GRID), GRID @ PRICES
    points = eml.front(predictor, -3, 3, sense, cost=PRICES, points=12, **WHOLE)
    assert points[0].cost == pytest.approx(costs.min())
    assert sign * points[-1].outputs[0] == pytest.approx(y.max())
    for point in points:
        assert point.cost == pytest.approx(costs[y >= sign * point.outputs[0] - 1e-9].min())
    assert (np.diff([point.cost for point in points]) > 0).all()


def test_a_limit_out_of_reach_is_infeasible():
    found = eml.optimize(model("relu", 1), -3, 3, cost=PRICES, limits=(1e3, None))
    assert (found.status, found.x, found.bound) == ("infeasible", None, np.inf)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"limits": (2, 1)}, "A limit is"),
        ({"limits": {3: (0, 1)}}, "the key 3"),
        ({"cost": {"x7": 1}}, "not an input"),
        ({"cost": [1, 2]}, "3 inputs"),
        ({"cost": [1, 2, np.nan]}, "finite number"),
        ({"distance": 1}, "as `reference`"),
        ({"reference": [0, None, 0]}, "no value for 'x1'"),
        ({"sense": "max", "cost": 1, "limits": (0, 1)}, "give `weights`"),
    ],
)
def test_bad_goals_are_refused(options, message):
    with pytest.raises(eml.EmlError, match=message):
        eml.optimize(model("relu", 1), -3, 3, **options)


def test_an_equation_on_large_integers_is_proven():
    rng = np.random.default_rng(82)
    X = rng.integers(0, 10**5, (200, 4))
    trees = GradientBoostingRegressor(n_estimators=10, random_state=0)
    trees.fit(X, np.sin(X / 10**5 @ rng.normal(0, 3, 4)))
    prices = rng.integers(2, 50, 4).astype(float)
    total = LinearConstraint(prices, prices @ X[0], prices @ X[0])
    found = eml.optimize(trees, 0, 10**5, integer=range(4), constraints=total, time_limit=60)
    assert (found.status, found.x @ prices) == ("optimal", prices @ X[0])
    assert found.value >= trees.predict(X[:1])[0]


def test_a_log_probability_is_proven_once_it_levels_off():
    scores = [
        *layers(np.random.default_rng(0), [200, 30, 30, 6]),
        Affine(40 * np.eye(6), np.zeros(6)),
    ]
    network = Predictor.of(*scores, Softmax(6), Activation.of(Curve.LOG, 6))
    found = eml.optimize(network, -1, 1, weights=np.eye(6)[0], time_limit=60)
    assert (found.status, found.value) == ("optimal", pytest.approx(0, abs=1e-9))


def test_a_network_too_large_for_the_search_of_neurons_is_proven_on_boxes():
    network = Predictor.of(*layers(np.random.default_rng(0), [2, 6000, 1]))
    found = eml.optimize(network, -1, 1, time_limit=60)
    points = np.random.default_rng(1).uniform(-1, 1, (300, 2))
    assert found.status == "optimal"
    assert found.bound >= network.predict(points).max()
