import numpy as np
import pytest
from sklearn import ensemble as en
from sklearn import linear_model as lm
from sklearn import multioutput, svm
from sklearn import preprocessing as pre
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import TransformedTargetRegressor
from sklearn.cross_decomposition import PLSRegression
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.dummy import DummyRegressor
from sklearn.feature_selection import RFE
from sklearn.kernel_ridge import KernelRidge
from sklearn.model_selection import FixedThresholdClassifier, GridSearchCV
from sklearn.multiclass import OneVsRestClassifier
from sklearn.neighbors import KNeighborsRegressor
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

import eml
from tests.readers.helpers import (
    around_thresholds,
    assert_close,
    assert_same,
    classes,
    kinds,
    mixed,
    numbers,
)

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
FEW = {"n_estimators": 5, "random_state": 0}
NET = {"hidden_layer_sizes": (6, 5), "max_iter": 15, "random_state": 0}
MEMBERS = [("a", lm.Ridge()), ("b", en.RandomForestRegressor(**FEW)), ("c", MLPRegressor(**NET))]
TREE_REGRESSORS = [
    DecisionTreeRegressor(random_state=0),
    en.RandomForestRegressor(**FEW),
    en.ExtraTreesRegressor(**FEW),
    en.GradientBoostingRegressor(loss="huber", **FEW),
    en.HistGradientBoostingRegressor(max_iter=5, loss="gamma"),
    en.AdaBoostRegressor(**FEW),
    en.BaggingRegressor(max_features=3, **FEW),
]


def name(model):
    return type(model).__name__


@pytest.mark.parametrize(
    "model",
    [
        lm.LinearRegression(fit_intercept=False),
        lm.Lasso(alpha=100),
        lm.BayesianRidge(),
        lm.SGDRegressor(random_state=0),
        lm.PoissonRegressor(),
        lm.TweedieRegressor(power=0),
        lm.RANSACRegressor(random_state=0),
        PLSRegression(2),
        svm.SVR(kernel="linear"),
        svm.LinearSVR(random_state=0),
        DummyRegressor(),
        KernelRidge(),
        DecisionTreeRegressor(min_samples_split=1000),
        *(MLPRegressor(activation=f, **NET) for f in ("relu", "tanh", "logistic", "identity")),
        en.VotingRegressor(MEMBERS, weights=[1, 2, 3]),
        en.StackingRegressor(MEMBERS, cv=2, passthrough=True),
        en.BaggingRegressor(lm.Ridge(), max_features=2, **FEW),
        en.AdaBoostRegressor(lm.Ridge(), **FEW),
        GridSearchCV(make_pipeline(pre.StandardScaler(), lm.Ridge()), {"ridge__alpha": [1]}, cv=2),
    ],
    ids=name,
)
def test_regressors(model):
    model.fit(*numbers())
    assert_same(eml.read(model), model, numbers(seed=1)[0])


@pytest.mark.parametrize("scale", [1e-5, 1.0, 1e9])
@pytest.mark.parametrize("model", TREE_REGRESSORS, ids=name)
def test_trees_are_exact_on_both_sides_of_thresholds(model, scale):
    X, y = numbers(scale)
    predictor = eml.read(model.fit(X, y))
    assert_same(predictor, model, around_thresholds(predictor, X))


@pytest.mark.parametrize("count", [2, 3])
@pytest.mark.parametrize(
    "model",
    [
        lm.LogisticRegression(),
        lm.RidgeClassifier(),
        lm.SGDClassifier(loss="log_loss", random_state=0),
        svm.LinearSVC(),
        LinearDiscriminantAnalysis(),
        OneVsRestClassifier(lm.LogisticRegression()),
        DecisionTreeClassifier(max_depth=4),
        en.RandomForestClassifier(**FEW),
        en.BaggingClassifier(**FEW),
        en.GradientBoostingClassifier(**FEW),
        en.HistGradientBoostingClassifier(max_iter=5),
        en.AdaBoostClassifier(**FEW),
        MLPClassifier(**NET),
        make_pipeline(pre.StandardScaler(), MLPClassifier(**NET)),
    ],
    ids=name,
)
def test_classifiers(model, count):
    X, y = numbers()
    model.fit(X, np.array(["low", "mid", "high"])[classes(y, count)])
    assert_same(eml.read(model), model, numbers(seed=1)[0])


@pytest.mark.parametrize(
    "model",
    [
        svm.SVC(kernel="linear"),
        lm.SGDClassifier(loss="modified_huber", random_state=0),
        en.GradientBoostingClassifier(loss="exponential", **FEW),
        en.VotingClassifier(
            [("a", lm.LogisticRegression()), ("b", en.RandomForestClassifier(**FEW))], voting="soft"
        ),
    ],
    ids=name,
)
def test_binary_classifiers(model):
    X, y = numbers()
    model.fit(X, 4 * classes(y, 2) - 1)
    assert_same(eml.read(model), model, numbers(seed=1)[0])


@pytest.mark.parametrize(
    "model",
    [
        lm.Ridge(),
        PLSRegression(2),
        en.RandomForestRegressor(**FEW),
        MLPRegressor(**NET),
        multioutput.MultiOutputRegressor(en.GradientBoostingRegressor(**FEW)),
        multioutput.RegressorChain(lm.Ridge(), order=[1, 0]),
        TransformedTargetRegressor(lm.Ridge(), transformer=pre.MinMaxScaler()),
    ],
    ids=name,
)
def test_several_outputs(model):
    X, y = numbers()
    predictor = eml.read(model.fit(X, np.column_stack([y, X[:, 0] * y])))
    assert predictor.n_outputs == 2
    assert_same(predictor, model, numbers(seed=1)[0])


def test_forest_with_several_class_outputs_gives_all_probabilities():
    X, y = numbers()
    model = en.RandomForestClassifier(**FEW).fit(X, np.c_[classes(y, 2), classes(X[:, 0], 3)])
    assert_close(eml.read(model).predict(X), np.hstack(model.predict_proba(X)))


@pytest.mark.parametrize(
    "target",
    [
        {"func": np.log, "inverse_func": np.exp},
        {"func": np.log1p, "inverse_func": np.expm1},
        {"func": np.sqrt, "inverse_func": np.square},
        {"func": np.log10, "inverse_func": lambda y: 10**y},
        {"func": lambda y: y / 3600, "inverse_func": lambda y: y * 3600},
        {"transformer": pre.StandardScaler()},
        {"transformer": pre.PowerTransformer("box-cox")},
        {"transformer": pre.PowerTransformer()},
    ],
)
def test_transformed_targets(target):
    model = TransformedTargetRegressor(en.GradientBoostingRegressor(**FEW), **target)
    model.fit(*numbers())
    assert_same(eml.read(model), model, numbers(seed=1)[0])


@pytest.mark.parametrize(
    "model",
    [en.RandomForestRegressor(**FEW), en.HistGradientBoostingRegressor(max_iter=9)],
    ids=name,
)
def test_missing_values_are_routed(model):
    X, y = numbers()
    lost = np.random.default_rng(0).random(X.shape) < 0.2
    X[lost] = np.nan
    assert_same(eml.read(model.fit(X, y + 5 * lost[:, 0])), model, X)


def test_boosting_from_a_linear_start():
    model = en.GradientBoostingRegressor(init=lm.Ridge(), **FEW).fit(*numbers())
    assert_same(eml.read(model), model, numbers(seed=1)[0], 1e-6)


def test_histogram_boosting_with_categories():
    X, y = mixed(gaps=True)
    model = en.HistGradientBoostingRegressor(max_iter=9, categorical_features=["nodes", "kind"])
    predictor = eml.read(model.fit(X, y))
    X.loc[:20, "kind"], X.loc[10:30, "nodes"] = "new", 3
    assert_same(predictor, model, X)


def test_a_plain_network_has_only_its_own_layers():
    model = make_pipeline(pre.StandardScaler(), MLPRegressor(**NET)).fit(*numbers())
    predictor = eml.read(model)
    assert [stage.n_outputs for stage in predictor.stages] == [6, 6, 5, 5, 1]
    assert kinds(predictor) == ["Affine", "Activation"] * 2 + ["Affine"]
    assert eml.read(predictor) is predictor


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (KNeighborsRegressor(), "KNeighborsRegressor.*not a linear model.*Use a model from"),
        (pre.StandardScaler(), "does not predict"),
        (
            TransformedTargetRegressor(transformer=pre.QuantileTransformer(n_quantiles=9)),
            "Quantile",
        ),
    ],
)
def test_unsupported_models_are_refused_by_name(model, message):
    with pytest.raises(eml.EmlError, match=message):
        eml.read(model.fit(*numbers()))


@pytest.mark.parametrize("model", [lm.Ridge(), make_pipeline(pre.StandardScaler(), lm.Ridge())])
def test_unfitted_models_are_refused(model):
    with pytest.raises(eml.EmlError, match="not fitted"):
        eml.read(model)


def test_nan_weights_are_refused():
    model = MLPRegressor(**NET).fit(*numbers())
    model.coefs_[1][0, 0] = np.nan
    with pytest.raises(eml.EmlError, match="NaN"):
        eml.read(model)


def test_a_model_that_predicts_something_else_fails_the_proof():
    class Nudged(DecisionTreeRegressor):
        def _validate_X_predict(self, X, check_input):
            return super()._validate_X_predict(np.asarray(X) * (1 + 1e-6), check_input)

    with pytest.raises(eml.EmlError, match="Nudged does not compute"):
        eml.read(Nudged(max_depth=3).fit(*numbers()))


FOREST, LOGISTIC = en.RandomForestClassifier(**FEW), lm.LogisticRegression()


@pytest.mark.parametrize("count", [2, 3])
@pytest.mark.parametrize(
    "model",
    [
        CalibratedClassifierCV(svm.LinearSVC(), cv=2),
        CalibratedClassifierCV(FOREST, cv=2, ensemble=False),
        en.StackingClassifier([("a", LOGISTIC), ("b", FOREST), ("c", svm.LinearSVC())], cv=2),
        en.VotingClassifier([("a", LOGISTIC), ("b", MLPClassifier(**NET))], voting="soft"),
        OneVsRestClassifier(en.GradientBoostingClassifier(**FEW)),
        RFE(LOGISTIC, n_features_to_select=2),
    ],
    ids=name,
)
def test_wrapped_classifiers(model, count):
    X, y = numbers()
    model.fit(X, np.array(["low", "mid", "high"])[classes(y, count)])
    assert_same(eml.read(model), model, numbers(seed=1)[0])


def test_bagged_linear_classifiers():
    X, y = numbers()
    model = en.BaggingClassifier(LOGISTIC, 3, random_state=0).fit(X, classes(y, 3))
    assert_close(eml.read(model).predict(X, "probability"), model.predict_proba(X))


@pytest.mark.parametrize(
    ("model", "way_out"),
    [
        (CalibratedClassifierCV(LOGISTIC, method="isotonic", cv=2), "method='sigmoid'"),
        (en.VotingClassifier([("a", LOGISTIC), ("b", FOREST)]), "voting='soft'"),
        (OneVsRestClassifier(FOREST), "the member itself"),
        (FixedThresholdClassifier(LOGISTIC, threshold=0.3), 'output="probability"'),
    ],
)
def test_refused_wrappers_give_the_way_out(model, way_out):
    X, y = numbers()
    with pytest.raises(eml.EmlError, match=f"{name(model)}.*{way_out}"):
        eml.read(model.fit(X, classes(y, 3 if isinstance(model, OneVsRestClassifier) else 2)))
