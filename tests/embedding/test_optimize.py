"""eml.optimize against enumeration, a MILP, and the source model's own predictions."""

import itertools
import threading

import highspy
import numpy as np
import pandas as pd
import pytest
from scipy.optimize import LinearConstraint, linprog
from scipy.sparse import csr_array
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.ensemble import (
    GradientBoostingClassifier,
    RandomForestClassifier,
    RandomForestRegressor,
)
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, PowerTransformer

import eml
from eml.embedding import fallback
from eml.predictors import Activation, Affine, Curve, Predictor, Softmax
from eml.search import dispatch, ensembles
from eml.testing import models as random_models
from eml.testing.models import trees

SIGNS = {"max": 1, "min": -1}
LATTICE = np.array(list(itertools.product(range(-2, 3), repeat=3)), float)
KINDS = [*random_models.NETWORKS, *random_models.ENSEMBLES, *random_models.OTHERS]


@pytest.fixture
def no_enumeration(monkeypatch):
    monkeypatch.setattr(dispatch, "QUICK_ENUMERATION", 0)
    monkeypatch.setattr(dispatch, "LONG_ENUMERATION", 0)


def assert_optimal(result, values, sense="max", gap=1e-4):
    sign = SIGNS[sense]
    best = (sign * values).max()
    assert result.status == "optimal"
    assert best - gap * abs(best) - 1e-9 <= sign * result.value <= best + 1e-9 * (1 + abs(best))
    assert best - 1e-8 <= sign * result.bound <= best + gap * abs(best) + 1e-9


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("enumerating", [True, False])
def test_every_kind_of_model_on_a_lattice(kind, enumerating, request):
    if not enumerating:
        request.getfixturevalue("no_enumeration")
    model = random_models.model(kind, 0)
    weights = np.array([1.0, -2.0, 0.5])[: model.n_outputs]
    row = LinearConstraint([1, 1, -1], -1, 2)
    points = LATTICE[(row.residual(LATTICE.T)[0][0] >= 0) & (row.residual(LATTICE.T)[1][0] >= 0)]
    values = model.predict(points).reshape(len(points), -1) @ weights
    for sense in SIGNS:
        result = eml.optimize(model, -2, 2, sense, [0, 1, 2], "value", weights, row, gap=1e-3)
        assert_optimal(result, values, sense, 1e-3)
        assert result.x.tolist() in points.tolist()


@pytest.mark.parametrize("kind", ["trees", "linear_leaves", "oblique_trees", "relu"])
def test_continuous_inputs_against_a_milp(kind):
    model = random_models.model(kind, 1)
    host = highspy.Highs()
    host.silent()
    x = [host.addVariable(-1.9, 1.9) for _ in range(3)]
    host.addConstr(x[0] + 2 * x[1] - x[2] == 0.37)
    host.maximize(eml.embed(host, model, x).outputs[0])
    result = eml.optimize(model, -1.9, 1.9, constraints=[LinearConstraint([1, 2, -1], 0.37, 0.37)])
    assert result.status == "optimal"
    assert result.value == pytest.approx(host.getObjectiveValue(), rel=3e-4)
    assert result.x @ [1, 2, -1] == pytest.approx(0.37, abs=1e-7)


LINKS = {
    "exp": [Affine([[3]], [0]), Activation.of(Curve.EXP, 1)],
    "falling": [Activation.of(Curve.SIGMOID, 1), Affine([[-2]], [5])],
    "root": [Affine([[1]], [40]), Activation.of(Curve.LOG, 1), Activation.of(Curve.TANH, 1)],
    "clipped": [Affine([[-1]], [0]), Activation.of(Curve.RELU, 1)],
    "softmax": [Affine([[0.3], [-0.2]], [0, 1]), Softmax(2), Affine([[1, 3]], [0])],
}


@pytest.mark.parametrize("link", LINKS)
@pytest.mark.parametrize("sense", SIGNS)
def test_links(no_enumeration, link, sense):
    model = Predictor.of(trees(np.random.default_rng(0), 3, 8), *LINKS[link])
    assert_optimal(eml.optimize(model, -2, 2, sense, [0, 1, 2]), model.predict(LATTICE), sense)


@pytest.mark.parametrize("skew", [0, 1, 2])
def test_a_yeo_johnson_target_is_peeled_off(no_enumeration, monkeypatch, skew):
    monkeypatch.setattr(fallback, "search_milp", None)
    y = np.sin(LATTICE @ [1, 2, 3]) + LATTICE[:, 0] / 3
    forest = RandomForestRegressor(3, random_state=0)
    model = TransformedTargetRegressor(forest, transformer=PowerTransformer())
    model.fit(LATTICE, np.exp(skew * y) if skew else y)
    for sense in SIGNS:
        assert_optimal(eml.optimize(model, -2, 2, sense, [0, 1, 2]), model.predict(LATTICE), sense)


@pytest.mark.parametrize(
    ("kind", "module", "step"),
    [("trees", ensembles, "build_root"), ("median", fallback, "Formulator")],
)
def test_setting_up_is_left_behind_at_the_time_limit(monkeypatch, kind, module, step):
    model, returned = random_models.model(kind, 2), threading.Event()
    best = eml.optimize(model, -2, 2).value
    monkeypatch.setattr(ensembles, "QUICK_NODES", 0)
    monkeypatch.setattr(module, step, lambda *_, **__: returned.wait())
    try:
        result = eml.optimize(model, -2, 2, time_limit=0.05)
    finally:
        returned.set()
    assert result.value == model.predict(result.x)[0] <= best <= result.bound < np.inf


def test_the_gap_holds_on_the_output_where_the_link_magnifies_it(no_enumeration):
    score = Predictor.of(trees(np.random.default_rng(5), 3, 30, 4), Affine([[0.01]], [0]))
    top = np.exp(score.predict(LATTICE).max())
    model = score.then(Activation.of(Curve.EXP, 1), Affine([[1]], [0.001 - top]))
    result = eml.optimize(model, -2, 2, integer=[0, 1, 2], gap=0.5)
    assert_optimal(result, model.predict(LATTICE), gap=0.5)


@pytest.mark.parametrize("sense", SIGNS)
def test_a_target_is_on_the_true_output(no_enumeration, sense):
    model = Predictor.of(trees(np.random.default_rng(0), 3, 20), Activation.of(Curve.EXP, 1))
    sign = SIGNS[sense]
    best = (sign * model.predict(LATTICE)).max()
    easy, beyond = sign * (best - abs(best) / 2), sign * (best + abs(best) / 2)
    reached = eml.optimize(model, -2, 2, sense, [0, 1, 2], target=easy)
    assert (
        sign * easy
        <= sign * reached.value
        <= best * (1 + sign * 1e-9)
        <= sign * reached.bound + 1e-6 * abs(best)
    )
    refuted = eml.optimize(model, -2, 2, sense, [0, 1, 2], target=beyond)
    assert best - 1e-9 * abs(best) <= sign * refuted.bound < sign * beyond


@pytest.mark.parametrize("kind", ["trees", "log_link", "median"])
def test_no_time_still_gives_a_point_and_a_valid_bound(kind):
    model = random_models.model(kind, 2)
    result = eml.optimize(model, -2, 2, time_limit=0)
    assert result.value == model.predict(result.x)[0]
    assert result.bound >= eml.optimize(model, -2, 2).value >= result.value


@pytest.mark.parametrize("learner", [RandomForestClassifier, GradientBoostingClassifier])
def test_classifiers(no_enumeration, learner):
    labels = np.where(LATTICE @ [1, 1, 0] > 2, 7, 3)
    model = learner(n_estimators=15, max_depth=3, random_state=0).fit(LATTICE, labels)
    for sense, upper in itertools.product(SIGNS, (0, 2)):
        points = LATTICE[(upper >= LATTICE).all(axis=1)]
        truths = {"probability": model.predict_proba(points)[:, 1], "label": model.predict(points)}
        for output, values in truths.items():
            assert_optimal(eml.optimize(model, -2, upper, sense, [0, 1, 2], output), values, sense)


def test_a_linear_model_takes_missing_bounds_from_its_constraints():
    model = Predictor.of(Affine([[1, 2, -1]], [5]))
    rows = np.array([[1, 3, 1], [2, 1, 4]])
    result = eml.optimize(
        model, 0, np.inf, constraints=LinearConstraint(csr_array(rows), ub=[7, 8])
    )
    assert_optimal(result, np.array([5 - linprog([-1, -2, 1], rows, [7, 8]).fun]))


@pytest.mark.parametrize("kind", ["trees", "median", "log_link"])
@pytest.mark.parametrize("limits", [(7, 9), (1, 0)])
def test_infeasible(kind, limits):
    row = LinearConstraint([1, 1, 1], *limits)
    result = eml.optimize(random_models.model(kind, 0), -2, 2, "min", constraints=row)
    assert (result.status, result.x, result.bound) == ("infeasible", None, np.inf)
    assert np.isnan(result.value)


@pytest.fixture(scope="module")
def plant():
    """A table with a text category, a sparse integer category, and numbers."""
    grid = itertools.product(["tin", "iron", "zinc"], [2, 8, 32], range(6), [1.0, 4.0])
    frame = pd.DataFrame(grid, columns=["metal", "cores", "heat", "load"])
    effect = frame.metal.map({"tin": 1, "iron": 3, "zinc": 2}) + (frame.cores == 8) * 2
    return frame, effect + np.sin(frame.heat) * frame.load


def fitted(plant, learner, *steps):
    encode = OneHotEncoder(sparse_output=False), ["metal", "cores"]
    columns = make_column_transformer(encode, *steps, remainder="passthrough")
    return make_pipeline(columns, learner).fit(*plant)


@pytest.mark.parametrize("learner", [RandomForestRegressor(5, random_state=0), Ridge()])
def test_bounds_by_name_and_categories(no_enumeration, plant, learner):
    frame, model = plant[0], fitted(plant, learner)
    values = model.predict(frame)
    everything = eml.optimize(model, frame.min()[::-1], frame.max(), integer=["heat", "load"])
    assert everything.value == pytest.approx(model.predict(pd.DataFrame([everything.inputs]))[0])
    assert everything.inputs["metal"] == "iron"
    assert everything.value >= values.max() - 1e-9

    given = {"metal": "tin", "load": 4.0}
    for sense in SIGNS:
        result = eml.optimize(model, given | {"heat": 0}, given | {"heat": 5}, sense, ["heat"])
        assert_optimal(result, values[(frame.metal == "tin") & (frame.load == 4)], sense)
        assert result.inputs["cores"] in (2, 8, 32)


def test_preprocessing_that_cannot_be_encoded_needs_constants(plant):
    frame, model = plant[0], fitted(plant, Ridge(), (FunctionTransformer(np.cos), ["load"]))
    row = LinearConstraint([0, 0, 1, 1], ub=7)
    lower, upper = {"heat": 0, "load": 4}, {"heat": 5, "load": 4}
    result = eml.optimize(model, lower, upper, "min", ["heat"], constraints=row)
    assert_optimal(result, model.predict(frame.query("load == 4 and heat <= 3")), "min")
    assert result.x[3] == 4
    with pytest.raises(eml.EmlError, match=r"'load'.*equal bounds"):
        eml.optimize(model, lower | {"load": 1}, upper)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"metal": "gold"}, "never seen 'gold'"),
        ({"metall": "tin"}, "'metall', which is not an input"),
        ({"cores": 5}, "'cores' has no known category"),
        ({"heat": "warm"}, "'heat' must be numbers"),
    ],
)
def test_bad_categories(plant, change, message):
    point = {"heat": 1, "load": 1} | change
    with pytest.raises(eml.EmlError, match=message):
        eml.optimize(fitted(plant, Ridge()), point, point)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"upper": [1, np.inf, 1]}, "'x1' has no finite bound"),
        ({"upper": [1, 1]}, "3 inputs, but `upper` has 2"),
        ({"upper": [1, np.nan, 1]}, "'x1' must be numbers"),
        ({"upper": {"x0": 1, "x2": 1}}, "'x1' is missing"),
        ({"upper": [1, 1, -5]}, "'x2' has no value"),
        ({"integer": [3]}, "`integer`"),
        ({"sense": "most"}, "`sense`"),
        ({"gap": -1}, "`gap`"),
        ({"time_limit": np.nan}, "`time_limit`"),
        ({"threads": 0}, "`threads`"),
        ({"target": "high"}, "`target`"),
        ({"weights": None}, "2 outputs"),
        ({"weights": [1]}, "`weights` needs 2"),
        ({"output": "label"}, "Only a classifier"),
        ({"constraints": LinearConstraint([1, 1], 0, 1)}, "2 columns"),
        ({"constraints": LinearConstraint([1, 1, np.nan], 0, 1)}, "NaN"),
        ({"constraints": [{"type": "eq"}]}, "LinearConstraint"),
    ],
)
def test_bad_arguments(options, message):
    arguments = {"lower": -1, "upper": 1, "weights": [1, 0]} | options
    with pytest.raises(eml.EmlError, match=message):
        eml.optimize(random_models.model("two_output_trees", 0), **arguments)


@pytest.mark.parametrize("kind", [dict, pd.Series, lambda row: pd.DataFrame([row])])
def test_a_model_without_names_pairs_its_bounds_by_name(kind):
    model = Predictor.of(Affine([[1, 10]], [0]))
    assert eml.optimize(model, kind({"a": 0, "b": 0}), kind({"b": 2, "a": 1})).x.tolist() == [1, 2]
