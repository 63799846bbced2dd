import numpy as np
import pytest
from sklearn import preprocessing as pre
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.ensemble import GradientBoostingRegressor, RandomForestRegressor
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.feature_selection import SelectKBest, f_regression
from sklearn.impute import SimpleImputer
from sklearn.linear_model import Ridge
from sklearn.neural_network import MLPRegressor
from sklearn.pipeline import make_pipeline, make_union

import eml
from tests.readers.helpers import around_thresholds, assert_same, kinds, mixed, numbers

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
FINALS = pytest.mark.parametrize(
    "final",
    [
        RandomForestRegressor(4, max_depth=6, random_state=0),
        MLPRegressor(hidden_layer_sizes=(5,), max_iter=5, random_state=0),
    ],
    ids=["forest", "network"],
)
SCALERS = [
    pre.StandardScaler(),
    pre.StandardScaler(with_mean=False),
    pre.MinMaxScaler((-1, 2)),
    pre.MinMaxScaler(clip=True),
    pre.MaxAbsScaler(),
    pre.RobustScaler(),
    pre.FunctionTransformer(np.log1p),
    pre.FunctionTransformer(np.sqrt),
    make_pipeline(pre.FunctionTransformer(np.log), pre.StandardScaler()),
    pre.PowerTransformer("box-cox"),
]
MONOTONE = [
    pre.QuantileTransformer(n_quantiles=20),
    pre.PowerTransformer(),
    pre.KBinsDiscretizer(encode="ordinal", strategy="uniform"),
    pre.FunctionTransformer(np.cbrt),
]


@pytest.mark.parametrize("step", SCALERS + MONOTONE, ids=str)
def test_trees_see_through_monotone_steps_exactly(step):
    X, y = numbers([1e-5, 1, 1e3, 1e9])
    model = make_pipeline(step, GradientBoostingRegressor(n_estimators=6)).fit(X, y)
    predictor = eml.read(model)
    assert kinds(predictor) == ["Trees"]
    assert predictor.prelude is None
    assert_same(predictor, model, around_thresholds(predictor, X))


@pytest.mark.parametrize("step", SCALERS, ids=str)
def test_steps_before_a_linear_model_are_encoded(step):
    model = make_pipeline(step, Ridge()).fit(*numbers([1e-3, 1, 1e3, 1e6]))
    predictor = eml.read(model)
    assert predictor.prelude is None
    assert_same(predictor, model, numbers([1e-3, 2, 1e3, 1e6], seed=1)[0])


@FINALS
@pytest.mark.parametrize(
    "step",
    [
        PCA(3, whiten=True),
        SelectKBest(f_regression, k=2),
        make_union(PCA(1), pre.StandardScaler()),
        pre.FunctionTransformer(lambda X: X[:, [2, 0]]),
        pre.FunctionTransformer(np.square),
        "passthrough",
    ],
    ids=lambda step: type(step).__name__,
)
def test_projections_and_selections(step, final):
    model = make_pipeline(step, final).fit(*numbers())
    predictor = eml.read(model)
    assert predictor.prelude is None
    assert_same(predictor, model, numbers(seed=1)[0])


@FINALS
@pytest.mark.parametrize("gaps", [False, True])
@pytest.mark.parametrize(
    "encoder",
    [
        pre.OneHotEncoder(),
        pre.OneHotEncoder(drop="first", sparse_output=False),
        pre.OneHotEncoder(handle_unknown="infrequent_if_exist", max_categories=3),
        pre.OrdinalEncoder(encoded_missing_value=-1),
        pre.TargetEncoder(),
        make_pipeline(SimpleImputer(strategy="most_frequent"), pre.OneHotEncoder()),
        make_pipeline(pre.OrdinalEncoder(), SimpleImputer(), pre.StandardScaler()),
    ],
    ids=str,
)
def test_categories(encoder, gaps, final):
    numeric = make_pipeline(SimpleImputer(add_indicator=True), pre.StandardScaler())
    columns = make_column_transformer((encoder, ["kind", "nodes"]), (numeric, ["load", "size"]))
    model = make_pipeline(columns, final).fit(*mixed(gaps=gaps))
    predictor = eml.read(model)
    assert [f.labels for f in predictor.features] == [None, None, (2, 4, 8, 16), tuple("abcde")]
    assert predictor.prelude is None
    assert_same(predictor, model, mixed(seed=1, gaps=gaps)[0])


@FINALS
def test_unseen_categories_follow_the_encoder(final):
    X, y = mixed()

    def fitted(encoder):
        columns = make_column_transformer((encoder, ["kind", "nodes"]), remainder="passthrough")
        return make_pipeline(columns, final).fit(X, y)

    unseen = X.assign(kind="z", nodes=3)
    for lenient in (
        pre.OneHotEncoder(handle_unknown="ignore"),
        pre.OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=99),
    ):
        model = fitted(lenient)
        assert_same(eml.read(model), model, unseen)
    with pytest.raises(eml.EmlError, match="never seen"):
        eml.read(fitted(pre.OneHotEncoder())).predict(unseen)


@FINALS
def test_other_steps_fix_only_the_columns_they_touch(final):
    X, y = mixed()
    X["kind"] = "machine kind" + X["kind"]
    columns = make_column_transformer(
        (pre.SplineTransformer(), ["load"]),
        (TfidfVectorizer(), "kind"),
        (pre.StandardScaler(), ["size", "load"]),
        (pre.OneHotEncoder(), ["nodes"]),
    )
    model = make_pipeline(columns, final).fit(X, y)
    predictor = eml.read(model)
    assert predictor.prelude.columns == (1, 3)
    assert "SplineTransformer" in predictor.prelude.name
    assert_same(predictor, model, X)


@FINALS
@pytest.mark.parametrize("function", [np.nan_to_num, lambda X: np.where(X == -1, 5, X)])
def test_functions_that_single_out_a_value_are_not_taken_for_the_identity(function, final):
    X, y = numbers()
    X[:40, 0] = np.nan if function is np.nan_to_num else -1
    model = make_pipeline(pre.FunctionTransformer(function), final).fit(X, y)
    assert_same(eml.read(model), model, X)


def test_a_step_that_misleads_is_named():
    X, y = numbers()
    model = make_pipeline(pre.MinMaxScaler(), pre.StandardScaler(), Ridge()).fit(X, y)
    model[0].transform = np.tanh
    with pytest.raises(eml.EmlError, match="MinMaxScaler does not compute"):
        eml.read(model)


@FINALS
@pytest.mark.parametrize(
    "step",
    [
        pre.KBinsDiscretizer(3, strategy="uniform"),
        pre.KBinsDiscretizer(4, encode="ordinal", strategy="uniform"),
        pre.Binarizer(threshold=0.5),
        pre.PowerTransformer(),
        pre.FunctionTransformer(lambda X: np.column_stack([X, X[:, 1] ** 2])),
    ],
    ids=lambda step: type(step).__name__,
)
def test_bins_and_curves_may_take_variables(step, final):
    X, y = numbers()
    model = make_pipeline(step, final).fit(X - 0.3, y)
    predictor = eml.read(model)
    assert predictor.prelude is None
    edges = (
        np.column_stack(step.bin_edges_) if hasattr(step, "bin_edges_") else np.full((1, 4), 0.5)
    )
    rows = [edges, np.nextafter(edges, -np.inf), np.nextafter(edges, np.inf), X - 0.4]
    assert_same(predictor, model, np.vstack(rows))


class Ratio(TransformerMixin, BaseEstimator):
    def fit(self, X, y=None):
        self.feature_names_in_, self.n_features_in_ = X.columns.to_numpy(), X.shape[1]
        return self

    def transform(self, X):
        return X.assign(ratio=X["size"] / X["nodes"])


@FINALS
@pytest.mark.parametrize(
    ("step", "fixed"),
    [
        (Ratio(), (0, 2)),
        (lambda X: X.assign(nodes=np.log(X["nodes"])), None),
        (lambda X: X.assign(kind=X["kind"].map({"a": "b"}).fillna("c")), (0, 1, 2, 3)),
        (lambda X: X.assign(size=np.where(X["kind"] == "a", 0, X["size"])), (0, 1, 2, 3)),
        (lambda X: X.assign(size=np.where(X["nodes"] > 9, 0, X["size"])), (0, 1, 2, 3)),
        (lambda X: X.assign(size=X["size"].where(X["load"].notna(), 0)), (0, 1, 2, 3)),
    ],
)
def test_a_users_step_fixes_only_the_columns_it_looks_at(step, fixed, final):
    step = pre.FunctionTransformer(step) if callable(step) else step
    columns = make_column_transformer(
        (pre.OneHotEncoder(), ["kind"]),
        remainder=make_pipeline(SimpleImputer(), pre.RobustScaler()),
    )
    model = make_pipeline(step, columns, final).fit(*mixed(gaps=True))
    predictor = eml.read(model)
    assert (predictor.prelude and predictor.prelude.columns) == fixed
    assert_same(predictor, model, mixed(seed=1, gaps=True)[0])


def test_a_function_that_singles_out_a_label_it_then_drops():
    def doubled(X):
        return X[["size", "load"]].assign(load=np.where(X["kind"] == "a", 2, 1) * X["load"])

    X, y = mixed()
    model = make_pipeline(pre.FunctionTransformer(doubled), Ridge()).fit(X, y)
    assert_same(eml.read(model), model, X)


def test_making_a_sparse_matrix_dense_fixes_nothing():
    columns = make_column_transformer((pre.OneHotEncoder(), ["kind"]), sparse_threshold=1)
    to_array = pre.FunctionTransformer(lambda X: X.toarray())
    model = make_pipeline(columns, to_array, Ridge()).fit(*mixed())
    predictor = eml.read(model)
    assert predictor.prelude is None
    assert_same(predictor, model, mixed(seed=1)[0])


@pytest.mark.parametrize("unknown", ["ignore", "error"])
def test_text_is_not_taken_for_an_encoder_s_number(unknown):
    rows = np.array([[7], [8], [9]] * 3)
    model = make_pipeline(pre.OneHotEncoder(handle_unknown=unknown), Ridge()).fit(rows, rows[:, 0])
    for text in "7", "007":
        with pytest.raises(eml.EmlError, match=f"'{text}'"):
            eml.read(model).predict([[text]])
        with pytest.raises(eml.EmlError, match=f"'{text}'"):
            eml.optimize(model, [text], [text])
