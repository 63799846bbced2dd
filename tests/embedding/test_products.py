"""A decision times a prediction, and the spread of several models, as a user embeds them."""

from functools import cache
from itertools import product

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.ensemble import GradientBoostingRegressor, RandomForestClassifier
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import Normalizer, OneHotEncoder, StandardScaler

import eml
from eml.embedding.uncertainty import member_spread
from eml.predictors import Activation, Curve, Predictor
from eml.testing.models import layers
from tests.embedding.solvers import SOLVERS

rng = np.random.default_rng(0)
SALES = pd.DataFrame({"price": rng.uniform(5, 25, 300), "ads": rng.uniform(0, 4, 300)})
SOLD = 900 * np.exp(-SALES.price / 9) * (1 + SALES.ads / 8)
LOWER, UPPER = [5, 0], [25, 4]
POINTS = pd.DataFrame(product(np.linspace(5, 25, 401), np.linspace(0, 4, 41)), columns=[*SALES])


@cache
def demand(kind):
    if kind == "linear":
        return LinearRegression().fit(SALES, SOLD)
    trees = GradientBoostingRegressor(n_estimators=4, max_depth=3, learning_rate=0.5)
    model = make_pipeline(StandardScaler(), trees) if kind == "scaled trees" else trees
    return model.fit(SALES, SOLD + 80 * np.sin(3 * SALES.ads))


@pytest.mark.parametrize("host", SOLVERS)
@pytest.mark.parametrize("kind", ["linear", "trees", "scaled trees"])
def test_the_best_revenue_within_the_stock(host, kind):
    solver, sold = SOLVERS[host](), demand(kind).predict(POINTS)
    x = solver.variables(LOWER, UPPER)
    revenue = eml.times(demand(kind), "price", with_prediction=True)
    embedding = eml.embed(solver.model, revenue, x, tolerance=20 if host == "z3" else 1)
    if host == "cpsat":
        solver.add(embedding.integer_outputs[1] <= int(300 * embedding.scale))
    else:
        solver.add(embedding.outputs[1] <= 300)
        assert embedding.error_bound == 0 or kind == "linear"
    best = (POINTS.price * sold)[sold <= 299].max()
    assert solver.optimise(embedding.outputs[0], "max") >= best - embedding.error_bound - 1e-3
    assert embedding.check(solver.solver).ok


@pytest.mark.parametrize("kind", ["trees", "scaled trees"])
def test_the_relaxation_of_one_priced_ensemble_is_its_hull(kind):
    solver = SOLVERS["highs"]()
    price = solver.variables([5] * 3, [25] * 3)
    rows = {"price": price, "ads": [0.0, 1.5, 4.0]}
    embedding = eml.embed(solver.model, eml.times(demand(kind), "price"), rows)
    best = solver.optimise(embedding.outputs.sum(), "max")
    assert embedding.check().ok
    solver.model.setOptionValue("solve_relaxation", True)
    assert solver.optimise(embedding.outputs.sum(), "max") == pytest.approx(best, rel=1e-4)


@pytest.mark.parametrize("host", ["highs", "pyomo"])
@pytest.mark.parametrize("link", [Curve.IDENTITY, Curve.EXP])
def test_a_price_pushed_against_round_splits_stays_on_its_side(host, link):
    for seed in range(6):
        trees = GradientBoostingRegressor(n_estimators=4, learning_rate=0.5, subsample=0.5)
        trees.set_params(random_state=seed).fit(SALES.round(), np.log(SOLD) if link else SOLD)
        model = eml.read(trees).then(Activation.of(link, 1))
        solver = SOLVERS[host]()
        rows = {"price": solver.variables([5] * 3, [25] * 3), "ads": [0.0, 1.0, 4.0]}
        embedding = eml.embed(solver.model, eml.times(model, "price"), rows)
        solver.optimise(embedding.outputs.sum(), "max")
        assert embedding.check().ok
        assert embedding.error_bound == 0


@pytest.mark.parametrize("host", ["highs", "z3"])
def test_whole_quantities_that_the_model_does_not_see_are_exact(host):
    solver, model = SOLVERS[host](), demand("linear")
    price, ads, lots = solver.variables([5, 0, -3], [25, 4, 40], integer=[2])
    total = eml.times(model, "lots", new=True)
    embedding = eml.embed(solver.model, total, [[price, ads, lots], [price, 1.0, 2 * lots + 1]])
    assert embedding.error_bound == 0
    solver.add(lots <= 2 * price - 17.5)
    solver.optimise(embedding.outputs[0, 0] + embedding.outputs[1, 0], "max")
    assert embedding.check(solver.solver).error < 1e-3


def test_scenarios_share_the_digits_of_one_price():
    sizes = []
    for count in (1, 6):
        solver = SOLVERS["highs"]()
        price, *ads = solver.variables([5] + [0] * count, [25] + [4] * count)
        rows = [[price, own] for own in ads]
        embedding = eml.embed(solver.model, eml.times(demand("linear"), 0), rows, tolerance=1)
        sizes.append(embedding.summary().binaries)
    assert sizes[0] == sizes[1] < 16


def test_categories_steps_that_only_run_and_probabilities():
    table = SALES.assign(shop=np.resize(["north", "south"], 300), a=SALES.ads + 1, b=2.0)
    steps = (OneHotEncoder(), ["shop"]), (Normalizer("max"), ["a", "b"])
    columns = make_column_transformer(*steps, remainder="passthrough")
    for last in (LogisticRegression(), RandomForestClassifier(3, max_depth=3)):
        model = make_pipeline(columns, last).fit(table, SOLD > 250)
        expected = model.predict_proba(table) * table[["price"]].to_numpy()
        assert eml.times(model, "price", output="probability").predict(table) == pytest.approx(
            expected
        )
        further = eml.times(model, "margin", new=True, output="probability")
        assert further.predict(table.assign(margin=table.price)) == pytest.approx(expected)
    with pytest.raises(eml.EmlError, match="is a category"):
        eml.times(model, "shop")
    with pytest.raises(eml.EmlError, match='output="probability"'):
        eml.times(model, "price", output="label")


def test_a_product_can_be_multiplied_again():
    revenue = eml.times(demand("trees"), "price")
    expected = POINTS.price * demand("trees").predict(POINTS)
    assert eml.times(revenue, "ads").predict(POINTS) == pytest.approx(expected * POINTS.ads)


def test_a_factor_must_be_named_rightly_and_bounded():
    with pytest.raises(eml.EmlError, match=r"no input 'prize'.*new=True"):
        eml.times(demand("linear"), "prize")
    with pytest.raises(eml.EmlError, match="a name that the model lacks"):
        eml.times(demand("linear"), "price", new=True)
    solver = SOLVERS["highs"]()
    x = solver.variables([5, 0, 0], [25, 4, np.inf])
    with pytest.raises(eml.EmlError, match=r"'lots'.*no finite bound"):
        eml.embed(solver.model, eml.times(demand("linear"), "lots", new=True), x)


@pytest.mark.parametrize(
    ("host", "count", "curve"),
    [
        ("highs", 2, Curve.RELU),
        ("highs", 4, Curve.RELU),
        ("highs", 3, Curve.TANH),
        ("scip", 3, Curve.RELU),
    ],
)
def test_the_spread_of_networks(host, count, curve):
    rng = np.random.default_rng(count)
    members = [Predictor.of(*layers(rng, [2, 3, 1], curve)) for _ in range(count)]
    points = np.array(list(product(np.linspace(-1, 1, 41), repeat=2)))
    each = np.column_stack([member.predict(points) for member in members])
    both = member_spread(members)
    assert both.predict(points) == pytest.approx(np.column_stack([each.mean(1), each.std(1)]))
    solver = SOLVERS[host]()
    embedding = eml.embed(solver.model, both, solver.variables([-1, -1], [1, 1]))
    assert embedding.error_bound <= (count > 2) * 0.03 * np.ptp(each.std(1))
    found = solver.optimise(embedding.outputs[0] - 2 * embedding.outputs[1], "max")
    assert found >= (each.mean(1) - 2 * each.std(1)).max() - 3 * embedding.error_bound - 1e-6
    assert embedding.check(solver.solver).ok
