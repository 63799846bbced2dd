"""The linear-tree package, and OMLT's definitions of trees."""

from dataclasses import replace

import numpy as np
import pytest
from sklearn.base import BaseEstimator
from sklearn.ensemble import GradientBoostingRegressor
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.validation import validate_data

import eml
from eml.readers.proof import proven
from tests.readers.helpers import around_thresholds, assert_close, assert_same, kinds, numbers

lineartree = pytest.importorskip("lineartree")
X, Y = numbers(scale=100.0)
SMALL = {"max_depth": 2, "max_bins": 10}


@pytest.fixture(autouse=True)
def older_validation(monkeypatch):
    """linear-tree 0.3.5 calls a method that scikit-learn 1.7 removed."""

    def validate(self, *data, force_all_finite, **checks):
        return validate_data(self, *data, ensure_all_finite=force_all_finite, **checks)

    monkeypatch.setattr(BaseEstimator, "_validate_data", validate, raising=False)


def tree(**settings):
    return lineartree.LinearTreeRegressor(LinearRegression(), **SMALL, **settings)


@pytest.mark.parametrize(
    ("model", "y"),
    [
        (tree(), Y),
        (tree(), X[:, 0]),
        (tree(min_impurity_decrease=1e9), Y),
        (tree(linear_features=[1, 3]), np.column_stack([Y, Y**2])),
        (make_pipeline(StandardScaler(), tree()), Y),
        (lineartree.LinearTreeClassifier(LogisticRegression(), **SMALL), Y > 5),
        (lineartree.LinearForestRegressor(Ridge(), n_estimators=3, max_features=2), Y),
        (lineartree.LinearForestClassifier(Ridge(), n_estimators=3, max_features=2), Y > 5),
    ],
)
def test_models(model, y):
    predictor = eml.read(model.fit(X, y))
    splits = kinds(predictor)[0] == "Trees" and (predictor.stages[0].feature >= 0).any()
    assert_same(predictor, model, around_thresholds(predictor, X) if splits else X, 1e-5)


def test_slopes_may_differ_by_rounding_and_no_more():
    """The leaves' terms nearly cancel, so float32 errs by far more than a share of their sum."""
    rows = 1000 + np.random.default_rng(0).normal(size=(200, 2))
    y = (rows[:, 0] - rows[:, 1]) * (1 + (rows > 1000) @ [2, 4])
    model = lineartree.LinearTreeRegressor(LinearRegression(fit_intercept=False), **SMALL)
    predictor = eml.read(model.fit(rows, y))
    (trees,) = predictor.stages
    with pytest.raises(eml.EmlError, match="does not compute"):
        proven(replace(predictor, stages=(replace(trees, slopes=trees.slopes + 1e-4),)), "It")


def test_refusals(monkeypatch):
    with pytest.raises(eml.EmlError, match="linear tree or a linear forest"):
        eml.read(lineartree.LinearBoostRegressor(Ridge(), n_estimators=1).fit(X, Y))
    model = tree().fit(X, Y)
    monkeypatch.delattr(BaseEstimator, "_validate_data")
    with pytest.raises(eml.EmlError, match=r"scikit-learn<1\.7"):
        eml.read(model)


def test_omlt_definitions_with_their_scaling():
    from omlt import OffsetScaling
    from omlt.gbt import GradientBoostedTreeModel
    from omlt.linear_tree import LinearTreeDefinition
    from skl2onnx import to_onnx

    factors = [2, 3, 50, 0.1]
    scaling, scaled = OffsetScaling([5, 6, 7, 8], factors, [10], [4]), (X - [5, 6, 7, 8]) / factors
    linear = tree().fit(scaled, Y)
    boosted = GradientBoostingRegressor(n_estimators=3).fit(scaled, Y)
    bounds, rows = dict.fromkeys(range(4), (-1e4, 1e4)), numbers(scale=100.0, seed=1)[0]
    for model, definition in (
        (linear, LinearTreeDefinition(linear, scaling, bounds)),
        (boosted, GradientBoostedTreeModel(to_onnx(boosted, scaled.astype("f4")), scaling)),
    ):
        predictor = eml.read(definition)
        expected = 10 + 4 * model.predict((rows - [5, 6, 7, 8]) / factors)
        assert_close(predictor.predict(rows), expected, 1e-5)
        assert kinds(predictor) == ["Trees"]
