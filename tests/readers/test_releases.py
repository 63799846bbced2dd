"""What the newest releases of the libraries add, and what a later one might."""

import json

import lightgbm as lgb
import numpy as np
import pytest
import xgboost as xgb
from sklearn import ensemble as en
from sklearn import tree
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import eml
from eml.predictors import evaluate
from eml.readers.layering import layer_from
from eml.readers.layers import ascending
from eml.readers.scikit import known
from eml.readers.signals import Node
from tests.readers.helpers import assert_close, assert_same, classes, mixed, numbers

pytestmark = pytest.mark.filterwarnings("ignore:.*deprecated", "ignore:.*are not used")
XGBOOST = tuple(map(int, xgb.__version__.split(".")[:2]))
XGB = {"n_estimators": 20, "max_depth": 3, "n_jobs": 1}
FEW = {"n_estimators": 5, "random_state": 0}
category_splits = pytest.mark.skipif(
    "categorical_features" not in tree.DecisionTreeRegressor().get_params(),
    reason="it needs scikit-learn 1.10",
)


def sources(model, folder):
    for name in "model.json", "model.ubj":
        model.save_model(folder / name)
    return model, model.get_booster(), folder / "model.json", folder / "model.ubj"


@category_splits
@pytest.mark.parametrize("gaps", [False, True])
@pytest.mark.parametrize(
    ("model", "count"),
    [
        (tree.DecisionTreeRegressor(random_state=0), 0),
        (tree.DecisionTreeRegressor(ccp_alpha=0.01, random_state=0), 0),
        (tree.DecisionTreeClassifier(max_leaf_nodes=20, random_state=0), 2),
        (tree.ExtraTreeRegressor(random_state=0), 0),
        (en.RandomForestRegressor(**FEW), 0),
        (en.RandomForestClassifier(**FEW), 2),
        (en.ExtraTreesRegressor(**FEW), 0),
        (en.ExtraTreesClassifier(**FEW), 3),
    ],
)
def test_category_splits(model, count, gaps):
    X, y = mixed(gaps=gaps)
    model = clone(model).set_params(categorical_features=["nodes", "kind"])
    predictor = eml.read(model.fit(X, classes(y, count) if count else y))
    assert predictor.features[2].labels == (2, 4, 8, 16)
    fresh = mixed(seed=1, gaps=True)[0]
    fresh.loc[:20, "nodes"], fresh.loc[10:30, "kind"] = 5, "unseen"
    assert_same(predictor, model, fresh)


@category_splits
@pytest.mark.parametrize("ensemble", [en.BaggingRegressor, en.AdaBoostRegressor])
@pytest.mark.parametrize("member", [tree.DecisionTreeRegressor, tree.ExtraTreeRegressor])
def test_members_that_each_saw_their_own_categories(ensemble, member):
    rng = np.random.default_rng(0)
    X = np.c_[rng.random(1100), 3 * rng.integers(70, size=1100)]
    model = ensemble(member(max_depth=5, categorical_features=[1]), **FEW)
    model.fit(X[:100], X[:100, 0] + np.sin(X[:100, 1]))
    assert_same(eml.read(model), model, X)


@category_splits
def test_a_middle_category_may_stand_alone():
    X = np.repeat([[0.0], [1.0], [2.0]], 5, axis=0)
    model = tree.DecisionTreeRegressor(categorical_features=[0]).fit(X, np.repeat([1, 7, 2], 5))
    assert eml.read(model).predict([[0], [1], [2]]).tolist() == [1, 7, 2]


@pytest.mark.parametrize("count", [2, 3])
@pytest.mark.parametrize(
    ("member", "method"),
    [
        (LogisticRegression(), "sigmoid"),
        (LogisticRegression(), "temperature"),
        (en.RandomForestClassifier(**FEW), "sigmoid"),
        (en.GradientBoostingClassifier(**FEW), "sigmoid"),
        (xgb.XGBClassifier(n_estimators=5, n_jobs=1), "sigmoid"),
    ],
)
def test_calibration(member, method, count):
    X, y = numbers()
    model = CalibratedClassifierCV(member, method=method, cv=2).fit(X, classes(y, count))
    assert_same(eml.read(model), model, numbers(seed=1)[0], 1e-5)


@pytest.mark.parametrize("count", range(1, 12))
def test_the_sorting_network_sorts(count):
    bits = (np.arange(2**count)[:, None] >> np.arange(count) & 1).astype(float)
    inputs = Node(count)
    stages = layer_from(inputs, ascending(inputs.output()))
    assert_close(evaluate(stages, bits), np.sort(bits))  # what sorts all bits sorts everything


@pytest.mark.parametrize("levels", [[0.05, 0.95], [0.4, 0.45, 0.5, 0.55, 0.6]])
def test_quantiles_that_cross(levels, tmp_path):
    model = xgb.XGBRegressor(objective="reg:quantileerror", quantile_alpha=np.array(levels), **XGB)
    X = numbers(n=5000, seed=1)[0]
    for source in sources(model.fit(*numbers()), tmp_path):
        assert_close(eml.read(source).predict(X), model.predict(X), 1e-5)


@pytest.mark.skipif(XGBOOST < (3, 3), reason="it needs XGBoost 3.3")
@pytest.mark.parametrize("levels", [0.8, [0.2, 0.5, 0.8]])
def test_expectiles(levels, tmp_path):
    model = xgb.XGBRegressor(objective="reg:expectileerror", expectile_alpha=levels, **XGB)
    X = numbers(seed=1)[0]
    for source in sources(model.fit(*numbers()), tmp_path):
        assert_close(eml.read(source).predict(X), model.predict(X), 1e-5)


@pytest.mark.parametrize("booster", ["dart", "gbtree"])
def test_dropout(booster, tmp_path):
    model, X = xgb.XGBRegressor(booster=booster, rate_drop=0.4, **XGB), numbers(seed=1)[0]
    for source in sources(model.fit(*numbers()), tmp_path):
        assert_close(eml.read(source).predict(X), model.predict(X), 1e-5)


@pytest.mark.parametrize(
    "objective",
    [
        "reg:squaredlogerror",
        "reg:pseudohubererror",
        "reg:logistic",
        "reg:tweedie",
        "survival:cox",
        "survival:aft",
        "rank:ndcg",
        "rank:map",
        "rank:pairwise",
    ],
)
def test_rarer_xgboost_objectives(objective):
    X, y = numbers()
    labels = classes(y, 2) if objective.startswith(("rank", "reg:logistic")) else y
    data = xgb.DMatrix(X, labels, label_lower_bound=y, label_upper_bound=y + 1, group=[20] * 10)
    options = {"objective": objective, "nthread": 1, "lambdarank_unbiased": True}
    booster = xgb.train(options, data, 3)
    assert_close(eml.read(booster).predict(X), booster.predict(xgb.DMatrix(X)), 1e-5)


@pytest.mark.parametrize(
    "objective",
    [
        "l1",
        "huber",
        "fair",
        "mape",
        "poisson",
        "gamma",
        "xentropy",
        "xentlambda",
        "lambdarank",
        "rank_xendcg",
    ],
)
def test_rarer_lightgbm_objectives(objective):
    X, y = numbers()
    labels = classes(y, 2) if "rank" in objective else y / y.max()
    options = {"objective": objective, "num_threads": 1, "verbose": -1}
    booster = lgb.train(options, lgb.Dataset(X, labels, group=[20] * 10), 3)
    assert_close(eml.read(booster).predict(X), booster.predict(X))


def test_labels_outside_ascii():
    X, y = mixed()
    X["kind"] = X["kind"].replace({"a": "Köln", "b": "Århus"}).astype("category")
    model = xgb.XGBRegressor(enable_categorical=True, **XGB).fit(X, y)
    if XGBOOST >= (3, 4):
        assert_same(eml.read(model), model, X, 1e-5)
    else:
        with pytest.raises(eml.EmlError, match="outside ASCII"):
            eml.read(model)


@pytest.mark.skipif(XGBOOST >= (3, 3), reason="it needs an XGBoost older than the file")
@pytest.mark.parametrize("change", ["quantiles", "dropout"])
def test_a_newer_file_that_the_installed_xgboost_would_misread(change, tmp_path):
    levels = np.array([0.4, 0.6] if change == "quantiles" else [0.5])
    model = xgb.XGBRegressor(objective="reg:quantileerror", quantile_alpha=levels, **XGB)
    document = json.loads(model.fit(*numbers()).get_booster().save_raw("json"))
    document["version"], path = [3, 4, 1], tmp_path / "model.json"
    if change == "dropout":
        path.write_text(json.dumps(document))
        assert_same(eml.read(path), model, numbers()[0], 1e-5)
        document["learner"]["gradient_booster"]["model"]["weight_drop"] = [0.5] * 20
    path.write_text(json.dumps(document))
    with pytest.raises(eml.EmlError, match=r"Install XGBoost 3\.4\.1"):
        eml.read(path)


def test_lightgbm_that_skips_trees_is_refused():
    X, y = numbers()
    model = lgb.LGBMClassifier(n_estimators=3, pred_early_stop=True, verbose=-1)
    with pytest.raises(eml.EmlError, match="pred_early_stop"):
        eml.read(model.fit(X, classes(y, 2)))


def test_a_parameter_of_a_later_release_is_refused_unless_at_its_default():
    class Later(StandardScaler):
        __module__ = "sklearn.preprocessing"

        def __init__(self, ceiling=None):
            super().__init__()
            self.ceiling = ceiling

    X, y = numbers()
    model = make_pipeline(Later(), tree.DecisionTreeRegressor()).fit(X, y)
    assert_same(eml.read(model), model, X)
    with pytest.raises(eml.EmlError, match="Later: it has the parameter 'ceiling'"):
        eml.read(model.set_params(later__ceiling=1e9))


def test_every_parameter_of_the_installed_release_is_listed():
    from sklearn.utils import all_estimators

    from eml.readers.scikit import estimators, steps
    from eml.readers.scikit.kinds import reader_for

    readers = {**estimators._READERS, **steps._READERS}
    new = {
        name: known._new_parameters(kind)
        for name, kind in all_estimators()
        if reader_for(object.__new__(kind), readers)
    }
    assert {name: found for name, found in new.items() if found} == {}


@pytest.mark.parametrize("part", ["tree field", "node field", "split kind"])
def test_unknown_parts_of_a_tree_are_refused(part):
    model = tree.DecisionTreeRegressor(max_depth=2).fit(*numbers())
    state = model.tree_.__getstate__()
    nodes = state["nodes"]
    if part == "tree field":
        state["slopes"] = None
    else:
        extra = "split_kind" if part == "split kind" else "slope"
        kept = [name for name in nodes.dtype.names if name != extra]
        state["nodes"] = np.full(
            len(nodes), 7, [*((n, nodes.dtype[n]) for n in kept), (extra, "i1")]
        )
        state["nodes"][kept] = nodes[kept]
    model.tree_ = type("Tree", (), {"__getstate__": lambda _: state})()
    with pytest.raises(eml.EmlError, match=f"the {part} .* does not know"):
        eml.read(model)


def test_a_subclass_with_its_own_predict_is_refused():
    class Capped(en.RandomForestRegressor):
        def predict(self, X):
            return np.minimum(super().predict(X), 1e6)

    with pytest.raises(eml.EmlError, match="Capped: it has its own predict"):
        eml.read(Capped(2).fit(*numbers()))
