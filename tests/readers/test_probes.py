"""The comparison with the source finds a difference in any one leaf, split or label."""

from dataclasses import replace

import lightgbm as lgb
import numpy as np
import pytest
from sklearn import ensemble as en
from sklearn.compose import make_column_transformer
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.tree import DecisionTreeRegressor

import eml
from eml.predictors import LEAF, evaluate
from eml.readers import walking
from eml.readers.probes import probe_sets
from eml.readers.proof import proven
from tests.readers.helpers import mixed, numbers

ENCODED = make_column_transformer(
    (OneHotEncoder(), ["kind", "nodes"]), remainder=StandardScaler(), sparse_threshold=0
)
LIGHT = {"n_estimators": 30, "min_child_samples": 3, "min_data_per_group": 3, "verbose": -1}


@pytest.mark.parametrize(
    ("model", "data"),
    [
        (DecisionTreeRegressor(random_state=0), numbers(n=5000)),
        (en.RandomForestRegressor(20, random_state=0), numbers(1e9)),
        (en.HistGradientBoostingRegressor(categorical_features=[2, 3]), mixed(gaps=True)),
        (make_pipeline(ENCODED, en.ExtraTreesRegressor(5, random_state=0)), mixed()),
        (lgb.LGBMRegressor(**LIGHT), (mixed()[0].astype({"kind": "category"}), mixed()[1])),
    ],
)
def test_every_leaf_is_reached(model, data):
    predictor = eml.read(model.fit(*data))
    *before, trees = predictor.stages
    x = next(probe_sets(predictor, None, accepts=lambda _: True)).x
    reached = np.unique(trees.leaves_of(evaluate(before, x)))
    assert reached.tolist() == np.flatnonzero(trees.feature == LEAF).tolist()


@pytest.mark.parametrize("fault", ["threshold up", "threshold down", "value"])
def test_a_fault_in_any_one_node_is_found(fault):
    predictor = eml.read(DecisionTreeRegressor(random_state=0).fit(*numbers(n=60)))
    (trees,), field = predictor.stages, fault.split()[0]
    for node in np.flatnonzero((trees.feature == LEAF) == (field == "value")):
        spoilt = getattr(trees, field).copy()
        moved = np.nextafter(spoilt[node], np.inf if "up" in fault else -np.inf)
        spoilt[node] = moved + (1e-6 if field == "value" else 0)
        with pytest.raises(eml.EmlError, match="does not compute"):
            proven(replace(predictor, stages=(replace(trees, **{field: spoilt}),)), "It")


def test_one_label_among_many_that_goes_astray_is_found():
    X = np.arange(200.0).repeat(3)[:, None]
    model = en.HistGradientBoostingRegressor(max_iter=1, categorical_features=[0])
    predictor = eml.read(model.fit(X.repeat(5, axis=0), X.repeat(5) % 2))
    for label in range(0, 200, 23):

        def astray(table, output, label=label):
            return predictor.original(np.where(table == label, label + 1, table), output)

        with pytest.raises(eml.EmlError, match="does not compute"):
            proven(replace(predictor, original=astray), "It")


def test_a_linear_model_that_is_clipped_far_from_its_mean_is_refused():
    class Positive(Ridge):
        def predict(self, X):
            return np.maximum(super().predict(X), 0)

    X, y = numbers()
    with pytest.raises(eml.EmlError, match="Positive does not compute"):
        eml.read(Positive().fit(X, y + 1000))


def test_the_compiled_walk_finds_the_same_leaves():
    X, y = numbers(n=400)
    X = np.where(np.random.default_rng(0).random(X.shape) < 0.1, np.nan, X)
    (trees,) = eml.read(en.RandomForestRegressor(5, random_state=0).fit(X, y)).stages
    x = np.vstack([X, np.resize(trees.threshold, X.shape), np.full_like(X[:2], np.inf), -X])
    walking.KERNELS.wait()
    assert np.array_equal(walking.ProbeWalker(trees).ends(x).T, trees.leaves_of(x))
