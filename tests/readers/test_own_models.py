"""Predictors from raw arrays, and readers that a user adds."""

import numpy as np
import pytest
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeRegressor

import eml
from eml.readers import register_reader
from eml.readers.raw import from_trees, from_weights

RNG = np.random.default_rng(0)
X = RNG.normal(size=(60, 3))
W, B = [RNG.normal(size=(3, 4)), RNG.normal(size=(4, 1))], [RNG.normal(size=4), [0.5]]
STUMP = {
    "feature": [1, -1, -1],
    "threshold": [0.5, np.nan, np.nan],
    "left": [2, -1, -1],
    "right": [1, -1, -1],
    "value": [np.nan, 7, 3],
}


class Net:
    def fit(self, X, y):
        self.fitted_ = True
        return self

    def predict(self, X):
        return np.tanh(X @ W[0] + B[0]) @ W[1][:, 0] + 0.5

    def __sklearn_tags__(self):
        return DecisionTreeRegressor().__sklearn_tags__()


@pytest.fixture
def registered():
    yield lambda *arguments, **options: register_reader(Net, *arguments, **options)
    register_reader(Net, None)


def test_weights_give_the_network():
    assert from_weights(W, B, "tanh").predict(X) == pytest.approx(Net().predict(X))
    classifier = from_weights(W, B, ["tanh", "sigmoid"], names=["a", "b", "c"])
    assert (classifier.predict(X, "label") == (Net().predict(X) > 0)).all()


def test_tree_arrays_give_the_tree_at_its_thresholds_too():
    source = DecisionTreeRegressor(max_depth=4).fit(X, X.prod(axis=1))
    t = source.tree_
    tree = {"left": t.children_left, "right": t.children_right, "value": t.value}
    tree |= {"feature": t.feature, "threshold": t.threshold}
    rows = np.vstack([X, np.repeat(t.threshold[:, None], 3, axis=1)])
    predictor = from_trees([tree, tree], 3, base=1, precision="single")
    assert predictor.predict(rows) == pytest.approx(1 + 2 * source.predict(rows))


def test_ties_gaps_and_slopes():
    rows = [[2, 0.5], [2, 0.4], [2, np.nan]]
    assert from_trees([STUMP], 2).predict(rows).tolist() == [3, 3, 7]
    other = STUMP | {"missing_left": [1, 0, 0], "slopes": [[0, 0], [1, 0], [10, 0]]}
    assert from_trees([other, STUMP], 2, split="<").predict(rows).tolist() == [16, 26, 30]


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: from_weights([w.T for w in W], B), "transpose"),
        (lambda: from_weights(W[0], B[0]), "as lists"),
        (lambda: from_weights([], []), "one of each"),
        (lambda: from_weights(W, B, ["relu"]), "the last included"),
        (lambda: from_weights(W, B, "rellu"), "no function 'rellu'"),
        (lambda: from_weights(W, [B[0], [np.nan]]), r"biases\[1\] holds NaN"),
        (lambda: from_weights(W, [B[0], ["a"]]), "real numbers"),
        (lambda: from_weights(W, B, names=["a", "a", "b"]), "different names"),
        (lambda: from_trees(STUMP, 2), "a list"),
        (lambda: from_trees([STUMP], 1), "Node 0 of trees.0. has feature 1"),
        (lambda: from_trees([STUMP | {"right": [2, -1, -1]}], 2), "do not form a tree"),
        (lambda: from_trees([STUMP | {"left": [3, -1, -1]}], 2), "has left 3"),
        (lambda: from_trees([STUMP | {"value": [1, 2]}], 2), "one entry a node"),
        (lambda: from_trees([STUMP | {"weight": [1, 2, 3]}], 2), "weight"),
        (lambda: from_trees([STUMP], 2, base=[1, 2]), "1 outputs"),
    ],
)
def test_bad_arrays_are_named(build, message):
    with pytest.raises(eml.EmlError, match=message):
        build()


def test_an_added_reader_is_used_and_checked(registered):
    with pytest.raises(eml.EmlError, match="register_reader"):
        eml.read(Net())
    registered(lambda model: from_weights(W, B, "tanh"))
    assert eml.read(Net()).predict(X) == pytest.approx(Net().predict(X))
    registered(lambda model: from_weights(W, B, "relu"))
    with pytest.raises(eml.EmlError, match="Correct the reader"):
        eml.read(Net())
    registered(lambda model: W)
    with pytest.raises(eml.EmlError, match="returned a list"):
        eml.read(Net())


def test_an_added_reader_works_in_a_pipeline(registered):
    registered(lambda model: from_weights(W, B, "tanh"))
    pipeline = make_pipeline(StandardScaler(), Net()).fit(5 * X + 2, X[:, 0])
    assert eml.read(pipeline).predict(X) == pytest.approx(pipeline.predict(X))
