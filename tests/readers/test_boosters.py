import pickle

import lightgbm as lgb
import numpy as np
import pytest
import xgboost as xgb
from sklearn.compose import make_column_transformer
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import MaxAbsScaler, OneHotEncoder, OrdinalEncoder, StandardScaler

import eml
from tests.readers.helpers import (
    around_thresholds,
    assert_close,
    assert_same,
    classes,
    mixed,
    numbers,
)

pytestmark = pytest.mark.filterwarnings("ignore:X does not have valid", "ignore:.*eval_set")
XGB = {"n_estimators": 6, "max_depth": 4, "n_jobs": 1}
LGB = {"n_estimators": 6, "n_jobs": 1, "verbose": -1, "min_child_samples": 5}
LGB_FOREST = {"boosting_type": "rf", "subsample": 0.7, "subsample_freq": 1}
LGB_SETS = {"min_data_per_group": 5, "cat_smooth": 1, "max_cat_to_onehot": 2}
SINGLE = 1e-5


def tolerance(model):
    return SINGLE if "XGB" in repr(model) else 1e-9


def with_zeros_and_gaps():
    X, y = numbers(n=400)
    rng = np.random.default_rng(2)
    X -= 0.5
    zero, lost = rng.random(X.shape) < 0.2, rng.random(X.shape) < 0.1
    X[zero], X[lost] = 0.0, np.nan
    return X, y + 4 * zero[:, 0] - 3 * lost[:, 1] - 3 * zero[:, 2]


def as_categories(X):
    return X.astype({"nodes": "category", "kind": "category"})


@pytest.mark.parametrize("scale", [1e-6, 1e9])
@pytest.mark.parametrize(
    "model",
    [
        *(
            xgb.XGBRegressor(objective=name, **XGB)
            for name in ("reg:squarederror", "count:poisson", "reg:gamma", "reg:absoluteerror")
        ),
        xgb.XGBRegressor(objective="reg:quantileerror", quantile_alpha=[0.2, 0.8], **XGB),
        xgb.XGBRegressor(booster="dart", rate_drop=0.5, **XGB),
        xgb.XGBRegressor(tree_method="exact", gamma=3, **XGB),
        xgb.XGBRFRegressor(**XGB),
        *(lgb.LGBMRegressor(objective=name, **LGB) for name in ("l2", "tweedie", "quantile")),
        lgb.LGBMRegressor(reg_sqrt=True, **LGB),
        lgb.LGBMRegressor(linear_tree=True, **LGB),
        lgb.LGBMRegressor(**LGB_FOREST, **LGB),
        make_pipeline(StandardScaler(), xgb.XGBRegressor(**XGB)),
        make_pipeline(StandardScaler(), lgb.LGBMRegressor(linear_tree=True, **LGB)),
    ],
)
def test_regressors_are_exact_on_both_sides_of_thresholds(model, scale):
    X, y = numbers([scale, 1, scale, 1])
    predictor = eml.read(model.fit(X, y))
    assert_same(predictor, model, around_thresholds(predictor, X), tolerance(model))


@pytest.mark.parametrize("count", [2, 3])
@pytest.mark.parametrize(
    "model",
    [
        xgb.XGBClassifier(**XGB),
        xgb.XGBRFClassifier(**XGB),
        xgb.XGBClassifier(booster="gblinear", n_estimators=5, n_jobs=1),
        lgb.LGBMClassifier(sigmoid=0.7, **LGB),
        lgb.LGBMClassifier(**LGB_FOREST, **LGB),
    ],
)
def test_classifiers_and_their_boosters(model, count):
    X, y = numbers()
    model = type(model)(**model.get_params()).fit(X, classes(y**3, count))
    assert_same(eml.read(model), model, X, tolerance(model))
    booster = eml.read(model.booster_ if hasattr(model, "booster_") else model.get_booster())
    assert_close(booster.predict(X, "probability"), model.predict_proba(X), SINGLE)
    assert_close(booster.predict(X, "label"), model.predict(X))


@pytest.mark.parametrize(
    "model",
    [
        xgb.XGBClassifier(objective="multi:softmax", **XGB),
        xgb.XGBClassifier(multi_strategy="multi_output_tree", **XGB),
        lgb.LGBMClassifier(objective="multiclassova", **LGB),
    ],
)
def test_other_multiclass_objectives(model):
    X, y = numbers()
    assert_same(eml.read(model.fit(X, classes(y, 3))), model, X, tolerance(model))


@pytest.mark.parametrize("objective", ["binary:logitraw", "binary:hinge"])
def test_labels_of_objectives_without_probabilities(objective):
    X, y = numbers()
    model = xgb.XGBClassifier(objective=objective, **XGB).fit(X, classes(y, 2))
    assert_close(eml.read(model).predict(X, "label"), model.predict(X))


@pytest.mark.parametrize("strategy", ["one_output_per_tree", "multi_output_tree"])
def test_several_targets(strategy):
    X, y = numbers()
    model = xgb.XGBRegressor(multi_strategy=strategy, **XGB).fit(X, np.c_[y, X[:, 0]])
    assert_same(eml.read(model), model, X, SINGLE)


@pytest.mark.parametrize(
    "model",
    [
        xgb.XGBRegressor(**XGB),
        xgb.XGBRegressor(missing=0, **XGB),
        lgb.LGBMRegressor(**LGB),
        lgb.LGBMRegressor(use_missing=False, **LGB),
        lgb.LGBMRegressor(zero_as_missing=True, **LGB),
        lgb.LGBMRegressor(linear_tree=True, **LGB),
    ],
)
def test_zero_and_missing_routing(model):
    X, y = with_zeros_and_gaps()
    predictor = eml.read(model.fit(X, y))
    rows = np.vstack([X, around_thresholds(predictor, X)])
    assert_same(predictor, model, rows, tolerance(model))


@pytest.mark.parametrize("gaps", [False, True])
@pytest.mark.parametrize(
    "model",
    [
        xgb.XGBRegressor(enable_categorical=True, max_cat_to_onehot=1, **XGB),
        xgb.XGBRegressor(enable_categorical=True, max_cat_to_onehot=9, **XGB),
        lgb.LGBMRegressor(**LGB_SETS, **LGB),
    ],
)
def test_pandas_categories(model, gaps):
    X, y = mixed(gaps=gaps)
    X = as_categories(X)
    model.fit(X, y)
    for source in model, model.booster_ if hasattr(model, "booster_") else model.get_booster():
        predictor = eml.read(source)
        assert predictor.features[3].labels == tuple("abcde")
        assert_same(predictor, model, X, tolerance(model))


def test_category_codes_in_an_array():
    X, y = mixed()
    X = X.assign(kind=X["kind"].map(ord) - 97).to_numpy(float)
    fresh = np.vstack([X, [[1e5, 0.5, 3, 40], [1e5, 0.5, np.nan, 1], [1e5, 0.5, 2, np.nan]]])
    light = lgb.LGBMRegressor(**LGB_SETS, **LGB).fit(X, y, categorical_feature=[2, 3])
    extreme = xgb.XGBRegressor(enable_categorical=True, feature_types=list("qqcc"), **XGB).fit(X, y)
    for model in light, extreme:
        assert_same(eml.read(model), model, fresh, tolerance(model))


@pytest.mark.parametrize("final", [xgb.XGBRegressor(**XGB), lgb.LGBMRegressor(**LGB)])
@pytest.mark.parametrize(
    ("encoder", "sparse"), [(OneHotEncoder(), 1), (OneHotEncoder(), 0), (OrdinalEncoder(), 0)]
)
def test_after_encoders(final, encoder, sparse):
    X, y = mixed()
    X.loc[:60, "load"] = 0.0
    columns = make_column_transformer(
        (encoder, ["kind", "nodes"]), remainder="passthrough", sparse_threshold=sparse
    )
    model = make_pipeline(columns, final).fit(X, y + 5 * (X["load"] == 0))
    assert_same(eml.read(model), model, X, tolerance(model))


def test_early_stopping_and_files(tmp_path):
    X, y = numbers()
    held = [(X[:50], y[50:100])]
    extreme = xgb.XGBRegressor(n_estimators=40, early_stopping_rounds=3, n_jobs=1)
    extreme.fit(X, y, eval_set=held, verbose=False)
    light = lgb.LGBMRegressor(**LGB | {"n_estimators": 40})
    light.fit(X, y, eval_set=held, callbacks=[lgb.early_stopping(3, verbose=False)])
    assert extreme.best_iteration + 1 < extreme.get_booster().num_boosted_rounds()
    extreme.save_model(tmp_path / "a.json")
    extreme.save_model(tmp_path / "a.ubj")
    light.booster_.save_model(tmp_path / "b.txt")
    for source in extreme, tmp_path / "a.json", str(tmp_path / "a.ubj"):
        assert_same(eml.read(source), extreme, X, SINGLE)
    for source in light, tmp_path / "b.txt":
        assert_same(eml.read(source), light, X)
    for path in list(tmp_path.iterdir()):
        path.write_bytes(path.read_bytes()[:700])
        with pytest.raises(eml.EmlError, match="damaged"):
            eml.read(path)


def test_pickles_and_absent_files_are_refused(tmp_path):
    (tmp_path / "model.pkl").write_bytes(pickle.dumps(StandardScaler()))
    with pytest.raises(eml.EmlError, match="load it yourself"):
        eml.read(tmp_path / "model.pkl")
    with pytest.raises(eml.EmlError, match="Check the path"):
        eml.read(tmp_path / "absent.onnx")


@pytest.mark.parametrize("model", [xgb.XGBRegressor(), lgb.LGBMRegressor(), xgb.Booster()])
def test_untrained_boosters_are_refused(model):
    with pytest.raises(eml.EmlError, match=r"not (fitted|trained)"):
        eml.read(model)


def test_a_linear_booster_with_a_number_for_missing_is_refused():
    model = xgb.XGBRegressor(booster="gblinear", missing=-999, n_estimators=3, n_jobs=1)
    with pytest.raises(eml.EmlError, match="missing=-999"):
        eml.read(model.fit(*numbers()))


def test_forest_mode_under_another_name():
    X, y = numbers()
    model = lgb.LGBMClassifier(**LGB_FOREST | {"boosting_type": "random_forest"}, **LGB)
    assert_same(eml.read(model.fit(X, classes(y, 3))), model, X)


def test_pandas_categories_beside_a_column_of_codes():
    X, y = mixed()
    X = X.astype({"kind": "category"})
    model = lgb.LGBMRegressor(**LGB_SETS, **LGB).fit(X, y, categorical_feature=["nodes", "kind"])
    assert_same(eml.read(model), model, X)


def test_sparse_matrices_stay_sparse_through_unions_and_scalers():
    X, y = mixed()
    encoded = make_union(
        make_column_transformer((OneHotEncoder(), ["kind", "nodes"]), sparse_threshold=1),
        make_column_transformer(("passthrough", ["size", "load"])),
    )
    model = make_pipeline(encoded, MaxAbsScaler(), xgb.XGBRegressor(**XGB)).fit(X, y)
    assert_same(eml.read(model), model, X, SINGLE)
