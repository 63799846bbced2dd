"""Gaussian processes, kernel machines and polynomials."""

import numpy as np
import pytest
from sklearn import ensemble as en
from sklearn import preprocessing as pre
from sklearn import svm
from sklearn.cluster import KMeans
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.gaussian_process import GaussianProcessClassifier, GaussianProcessRegressor
from sklearn.gaussian_process import kernels as gp
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline

import eml
from eml.files.model import SavedModel, save_model
from eml.predictors import Activation, Product
from tests.readers.helpers import assert_close, assert_same, classes, kinds, mixed, numbers

X, Y = numbers(n=40)
NEW = np.vstack([numbers(n=30, seed=1)[0], X[:5]])


def process(kernel, **options):
    return GaussianProcessRegressor(kernel, optimizer=None, **options)


@pytest.mark.parametrize(
    "kernel",
    [
        None,
        3.0 * gp.RBF([0.5, 1, 2, 4]) + gp.WhiteKernel(0.1),
        gp.Matern(0.7, nu=0.5),
        gp.Matern([1, 2, 1, 3], nu=1.5) + gp.Matern(nu=np.inf) * gp.RBF(2.0),
        2.0 * gp.Matern(nu=2.5) + gp.DotProduct(0.5) + 4.0,
        gp.RationalQuadratic(0.8, 3.0) * gp.Matern() * (gp.DotProduct() + gp.WhiteKernel(0.3)),
        gp.DotProduct() ** 3 + gp.WhiteKernel(0.01),
    ],
    ids=str,
)
def test_a_process_has_its_mean_and_std(kernel):
    model = process(kernel, normalize_y=True, alpha=1e-6).fit(X, Y)
    assert_same(eml.read(model), model, NEW, 1e-7)
    theirs = np.column_stack(model.predict(NEW, return_std=True))
    assert_close(eml.mean_and_std(model).predict(NEW), theirs, 1e-7)


def test_several_targets_in_a_pipeline_with_categories():
    table, y = mixed(n=50)
    columns = make_column_transformer(
        (pre.OneHotEncoder(), ["kind"]), remainder=pre.StandardScaler()
    )
    model = make_pipeline(columns, process(gp.RBF(2.0), normalize_y=True, alpha=0.1))
    model.fit(table, np.column_stack([y, 10 * y**2]))
    rows = mixed(n=20, seed=1)[0]
    assert_close(
        eml.mean_and_std(model).predict(rows), np.hstack(model.predict(rows, return_std=True))
    )


@pytest.mark.parametrize(
    "model",
    [
        svm.SVR(),
        svm.SVR(epsilon=100),  # which has no support vectors
        svm.NuSVR(kernel="poly", coef0=-0.5),
        svm.SVR(kernel="poly", degree=6, gamma=0.3),
        svm.SVR(kernel="sigmoid", gamma=0.2, coef0=0.1),
        KernelRidge(kernel="rbf"),
        KernelRidge(kernel="laplacian", gamma=0.7),
        KernelRidge(kernel="polynomial", degree=2),
        KernelRidge(kernel=gp.Matern()),
        make_pipeline(pre.MinMaxScaler(), svm.SVR()),
        TransformedTargetRegressor(svm.SVR(), func=np.log, inverse_func=np.exp),
        en.VotingRegressor([("a", svm.SVR()), ("b", KernelRidge(kernel="rbf")), ("c", Ridge())]),
        en.BaggingRegressor(svm.SVR(), n_estimators=2, random_state=0),
        make_pipeline(pre.PolynomialFeatures(5), Ridge()),
        make_pipeline(pre.PolynomialFeatures((2, 3), interaction_only=True), svm.SVR()),
        KMeans(3, random_state=0),
    ],
    ids=lambda model: " ".join(str(model).split())[:50],
)
def test_regressors(model):
    assert_same(eml.read(model.fit(X, Y)), model, NEW)


@pytest.mark.parametrize("model", [svm.SVC(), svm.NuSVC(kernel="poly")])
def test_classifiers(model):
    assert_same(eml.read(model.fit(X, classes(Y, 2))), model, NEW)


def test_a_distance_takes_one_square_an_input():
    stages = eml.read(svm.SVR(epsilon=0).fit(X, Y)).stages_for("value")
    assert [np.count_nonzero(s.curves) for s in stages if isinstance(s, Activation)] == [4, 40]
    assert not any(isinstance(stage, Product) for stage in stages)


def test_a_file_keeps_the_kernel(tmp_path):
    predictor = eml.mean_and_std(process(gp.Matern()).fit(X, Y))
    save_model(tmp_path / "model.eml", SavedModel("predictor", {"model": predictor}))
    loaded = eml.read(tmp_path / "model.eml")
    assert "KernelSum" in kinds(loaded)
    assert np.array_equal(loaded.predict(NEW), predictor.predict(NEW))


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (process(gp.RBF() + gp.ExpSineSquared(), alpha=50), "kernel ExpSineSquared. Use RBF"),
        (process(gp.Matern(nu=2.0)), "Matern with nu=2.0. Use RBF"),
        (process(gp.RBF() ** 0.5), "power 0.5. Use a whole number"),
        (KernelRidge(kernel="chi2", gamma=1.0), "KernelRidge with the kernel 'chi2'. Use 'rbf'"),
        (svm.SVC(), "SVC with more than two classes"),
        (GaussianProcessClassifier(optimizer=None), "GaussianProcessClassifier. Use an SVC"),
    ],
)
def test_the_rest_is_refused_by_name(model, message):
    with pytest.raises(eml.EmlError, match=message):
        eml.read(model.fit(X, classes(Y, 3)))


def test_only_a_fitted_process_has_a_std():
    with pytest.raises(eml.EmlError, match="not fitted"):
        eml.mean_and_std(GaussianProcessRegressor())
    with pytest.raises(eml.EmlError, match="standard deviation from a SVR"):
        eml.mean_and_std(svm.SVR().fit(X, Y))
