"""Small trained models, one for each way in which reading or embedding can go wrong.

`CASES[name]()` trains a seeded model on generated data the first time that it is called.
Frameworks are imported only by the cases that use them.
"""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
import pandas as pd
from sklearn import ensemble, linear_model, neural_network, preprocessing, svm, tree
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.cross_decomposition import PLSRegression
from sklearn.decomposition import PCA
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline


@dataclass(frozen=True)
class Case:
    """A model, the box to optimise it over, and its framework's own prediction."""

    model: Any
    predict: Callable[[np.ndarray], np.ndarray]  # (n, inputs) floats to (n,)
    lower: np.ndarray
    upper: np.ndarray
    integer: list[int]
    output: str = "value"  # or "probability": that of the second of two classes


@dataclass(frozen=True)
class Domain:
    lower: tuple[float, ...] = (0, 0, 0)
    upper: tuple[float, ...] = (1, 1, 1)
    integer: tuple[int, ...] = ()

    def sample(self):
        """Inputs and a positive target with a peak inside; whole columns add a jagged effect."""
        rng = np.random.default_rng(7)
        X = rng.uniform(self.lower, self.upper, (300, len(self.lower)))
        X[:, self.integer] = X[:, self.integer].round()
        first, second, *_, last = ((X - self.lower) / np.subtract(self.upper, self.lower)).T
        y = 6 + 2 * np.cos(6 * first - 2) - 5 * (second - 0.6) ** 2 + 1.5 * first * last
        return X, y + 2 * np.sin(2.4 * X[:, self.integer[-1:]]).sum(axis=1)

    def case(self, model, predict, output="value"):
        def flat(X):
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                return np.asarray(predict(np.asarray(X, float)), float).ravel()

        bounds = np.array(self.lower, float), np.array(self.upper, float)
        return Case(model, flat, *bounds, list(self.integer), output)


UNIT = Domain()
SIGNED = Domain((-1, -1, -1), (1, 1, 1))
OFF_CENTRE = Domain((15, 950, -4), (90, 1050, 4))
EXTREME = Domain((1e-5, 2e9, 0), (9e-5, 7e9, 1))
GRID = Domain((0, 0, 0), (9, 5, 4), (0, 1, 2))
CODED = Domain((0, 0, 0), (1, 1, 4), (2,))
IMAGE = Domain((0,) * 9, (1,) * 9)
CASES: dict[str, Callable[[], Case]] = {}


def add(name, build, *arguments, **options):
    @cache
    def case():
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return build(*arguments, **options)

    CASES[name] = case


def fitted(make, domain=UNIT, table=np.asarray, box=None, **options):
    model, (X, y) = make(), domain.sample()
    if hasattr(model, "predict_proba"):
        model.fit(table(X), (y > np.quantile(y, 0.8)).astype(int), **options)
        return domain.case(model, lambda Z: model.predict_proba(table(Z))[:, 1], "probability")
    model.fit(table(X), y, **options)
    return (box or domain).case(model, lambda Z: model.predict(table(Z)))


def with_names(X):
    return pd.DataFrame(X, columns=["speed", "load", "kind"])


def with_category(X):
    return with_names(X).assign(kind=pd.Categorical(X[:, 2].round().astype(int), range(5)))


SMALL = {"n_estimators": 6, "max_depth": 3, "random_state": 0}


def boosting():
    return ensemble.GradientBoostingRegressor(learning_rate=0.4, **SMALL)


def forest():
    return ensemble.RandomForestRegressor(**SMALL)


def histogram(**options):
    return ensemble.HistGradientBoostingRegressor(max_iter=6, max_depth=3, **options)


def mlp(kind=neural_network.MLPRegressor, sizes=(6, 6), **options):
    return kind(hidden_layer_sizes=sizes, solver="lbfgs", max_iter=40, random_state=0, **options)


def scaled(model):
    return make_pipeline(preprocessing.StandardScaler(), model)


def encoded(encoder, model):
    columns = make_column_transformer((encoder, ["kind"]), remainder="passthrough")
    return make_pipeline(columns, model)


def reordered():
    columns = (preprocessing.MinMaxScaler(), [2, 1]), (preprocessing.RobustScaler(), [0])
    return make_pipeline(make_column_transformer(*columns), mlp())


def xgb(kind="XGBRegressor", **options):
    import xgboost

    return getattr(xgboost, kind)(n_jobs=1, **SMALL, **options)


def lgb(kind="LGBMRegressor", **options):
    import lightgbm

    return getattr(lightgbm, kind)(n_jobs=1, verbose=-1, learning_rate=0.4, **SMALL, **options)


def cat(kind="CatBoostRegressor", **options):
    import catboost

    quiet = {"logging_level": "Silent", "allow_writing_files": False, "thread_count": 1}
    return getattr(catboost, kind)(learning_rate=0.4, **SMALL, **quiet, **options)


def with_whole_labels(X):
    return with_names(X).round({"load": 0, "kind": 0}).astype({"load": int, "kind": int})


def split_at_zero(**options):
    X, y = SIGNED.sample()
    X[::5, 0] = 0.0
    model = lgb(**options).fit(X, y + 5 * (X[:, 2] > 0) + 4 * (X[:, 0] == 0))
    return SIGNED.case(model, model.predict)


def network(name, domain=UNIT):
    import torch

    from tests.readers.networks import trained

    module = trained(name, *domain.sample())
    return domain.case(module, lambda X: module(torch.tensor(X).float()).detach())


def in_onnx(name):
    """Another case, exported."""
    from tests.readers.exports import exported, run_onnx

    source = CASES[name]()
    proto = exported(source.model, len(source.lower))
    domain = Domain(tuple(source.lower), tuple(source.upper), tuple(source.integer))
    return domain.case(proto, lambda X: run_onnx(proto, X)[-1][:, -1], source.output)


def in_omlt():
    from eml.readers import to_omlt

    source = CASES["sk_mlp"]()
    return UNIT.case(to_omlt(source.model, source.lower, source.upper), source.predict)


add("sk_linear", fitted, lambda: linear_model.ElasticNet(alpha=0.01))
add("sk_poisson", fitted, lambda: linear_model.PoissonRegressor(alpha=0.01))
add("sk_pls", fitted, lambda: PLSRegression(2), OFF_CENTRE)
add("sk_svr", fitted, lambda: svm.SVR(kernel="linear"))
add("sk_tree", fitted, lambda: tree.DecisionTreeRegressor(max_depth=4, random_state=0))
add("sk_forest", fitted, forest)
add("sk_forest_classifier", fitted, lambda: ensemble.ExtraTreesClassifier(**SMALL))
add("sk_boosting", fitted, boosting)
add("sk_boosting_classifier", fitted, lambda: ensemble.GradientBoostingClassifier(**SMALL))
add("sk_histogram", fitted, histogram)
add("sk_histogram_poisson", fitted, lambda: histogram(loss="poisson"))
add("sk_histogram_categories", fitted, lambda: histogram(categorical_features=[2]), CODED)
add("sk_adaboost", fitted, lambda: ensemble.AdaBoostRegressor(n_estimators=5, random_state=0))
add("sk_mlp", fitted, mlp)
add("sk_mlp_classifier", fitted, lambda: mlp(neural_network.MLPClassifier, (4,), alpha=0.1))
add("sk_voting", fitted, lambda: ensemble.VotingRegressor([("a", mlp()), ("b", forest())]))
add("pipe_scaled_mlp", fitted, lambda: scaled(mlp()), OFF_CENTRE)
add("pipe_scaled_trees", fitted, lambda: scaled(boosting()), OFF_CENTRE)
add("pipe_reordered", fitted, reordered, OFF_CENTRE)
add("pipe_imputer", fitted, lambda: make_pipeline(SimpleImputer(), mlp()))
add("pipe_pca_trees", fitted, lambda: make_pipeline(PCA(2), boosting()))
add("pipe_logistic", fitted, lambda: scaled(linear_model.LogisticRegression()), OFF_CENTRE)
add(
    "pipe_one_hot",
    fitted,
    lambda: encoded(preprocessing.OneHotEncoder(), linear_model.Ridge()),
    CODED,
    with_names,
)
add(
    "pipe_one_hot_trees",
    fitted,
    lambda: encoded(preprocessing.OneHotEncoder(), boosting()),
    CODED,
    with_names,
)
add(
    "pipe_ordinal",
    fitted,
    lambda: encoded(preprocessing.OrdinalEncoder(), mlp()),
    CODED,
    with_names,
)
add(
    "pipe_log_target",
    fitted,
    lambda: TransformedTargetRegressor(boosting(), func=np.log, inverse_func=np.exp),
)
add("extreme_trees", fitted, boosting, EXTREME)
add("extreme_mlp", fitted, lambda: scaled(mlp()), EXTREME)
add("narrow_box", fitted, boosting, box=Domain((0.4, 0.5, 0.3), (0.7, 0.85, 0.5)))
add("xgb_plain", fitted, xgb)
add("xgb_whole_thresholds", fitted, xgb, GRID)
add("xgb_classifier", fitted, lambda: xgb("XGBClassifier"))
add("xgb_poisson", fitted, lambda: xgb(objective="count:poisson"))
add("xgb_categories", fitted, lambda: xgb(enable_categorical=True), CODED, with_category)
add("lgb_plain", fitted, lgb)
add("lgb_classifier", fitted, lambda: lgb("LGBMClassifier"))
add("lgb_poisson", fitted, lambda: lgb(objective="poisson"))
add("lgb_categories", fitted, lambda: lgb(min_data_per_group=5), CODED, categorical_feature=[2])
add("lgb_linear_leaves", fitted, lambda: lgb(linear_tree=True))
add("lgb_split_at_zero", split_at_zero)
add("lgb_zero_as_missing", split_at_zero, zero_as_missing=True)
add("cat_classifier", fitted, lambda: cat("CatBoostClassifier"))
add(
    "cat_target_statistics",
    fitted,
    lambda: cat(cat_features=["load", "kind"], max_ctr_complexity=3, model_size_reg=0),
    Domain((0, 0, 0), (1, 3, 4), (1, 2)),
    with_whole_labels,
)
for _name in "plain", "no_bias", "leaky", "clipped", "batch_norm", "residual", "tanh", "softplus":
    add(f"torch_{_name}", network, _name)
add("torch_gelu", network, "gelu")
add("torch_product", network, "product")
add("torch_convolution", network, "convolution", IMAGE)
for _name in "sk_mlp", "sk_forest", "pipe_scaled_trees", "sk_boosting_classifier", "torch_plain":
    add(f"onnx_{_name}", in_onnx, _name)
add("omlt_definition", in_omlt)
