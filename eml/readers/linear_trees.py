"""Trees with a linear model in each leaf: the linear-tree package's, and nested ones in general."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from eml.errors import UnsupportedError
from eml.predictors import LEAF, Curve
from eml.predictors.arrays import Floats, dense
from eml.readers import links
from eml.readers.columns import Frame, ModelInputs
from eml.readers.forests import SourceForest
from eml.readers.limits import MOST_NUMBERS, check_limit
from eml.readers.scikit.estimators import read_estimator
from eml.readers.scikit.kinds import is_a
from eml.readers.scikit.known import check_known
from eml.readers.tabular import SINGLE, Head
from eml.readers.thresholds import float32_boundary

_CERTAIN = 37.0  # log-odds whose sigmoid is 1 in float64


class Fork(NamedTuple):
    """Goes left if x[column] <= threshold."""

    column: int
    threshold: float
    left: Any
    right: Any


class LinearLeaf(NamedTuple):
    slopes: Floats  # (outputs, inputs)
    intercepts: Floats


def linear_tree(root: Any, node: Callable[[Any], Fork | LinearLeaf]) -> SourceForest:
    """The tree in which `node` describes the root, and each child that a fork names."""
    nodes, first_children = [node(root)], []
    for part in nodes:  # which grows meanwhile
        first_children.append(len(nodes) if isinstance(part, Fork) else LEAF)
        nodes += (node(part.left), node(part.right)) if isinstance(part, Fork) else ()
    last, left = nodes[-1], np.array(first_children)
    assert isinstance(last, LinearLeaf)
    check_limit(len(nodes) * last.slopes.size, MOST_NUMBERS, "slopes in its linear leaves")
    tests, slopes = np.zeros((len(nodes), 2)), np.zeros((len(nodes), *last.slopes.shape))
    value = np.zeros(slopes.shape[:2])
    for k, part in enumerate(nodes):
        if isinstance(part, Fork):
            tests[k] = part.column, part.threshold
        else:
            slopes[k], value[k] = part
    return SourceForest.of(
        [len(nodes)],
        left,
        left + 1,
        tests[:, 0],
        threshold=tests[:, 1],
        missing_left=np.zeros(len(nodes), bool),
        tie_left=np.ones(len(nodes), bool),
        value=value,
        base=np.zeros(value.shape[1]),
        slopes=slopes,
    )


def read_tree(model: Any, frame: Frame) -> Head:
    """A node's name is the path to it, such as "0LR"."""
    _check_runs(model)

    def node(name: str) -> Fork | LinearLeaf:
        if name in model._leaves:
            return _leaf(model, model._leaves[name].model)
        left, right = model._nodes[name].children
        column, _, cut = (model._leaves.get(left) or model._nodes[left]).threshold[-1]
        boundary = float32_boundary(np.array([cut], float)).item()
        return Fork(column=column, threshold=boundary, left=left, right=right)

    if hasattr(model, "classes_") and (
        len(model.classes_) != 2 or not is_a(model.base_estimator, "LogisticRegression")
    ):
        raise UnsupportedError("only two classes, with LogisticRegression leaves, are read")
    signal = linear_tree(next(iter(model._nodes or model._leaves))[:1], node).on(frame)
    if not hasattr(model, "classes_"):
        return Head(signal, model.predict, precision=SINGLE)
    return Head(
        signal.curved(Curve.SIGMOID),
        lambda X: model.predict_proba(X)[:, 1],
        classifier=links.from_probabilities(model.classes_, 1),
        precision=SINGLE,
    )


def read_forest(model: Any, frame: Frame) -> Head:
    """A linear model, and a forest of its residuals."""
    _check_runs(model)
    line, forest = (
        read_estimator(m, frame) for m in (model.base_estimator_, model.forest_estimator_)
    )
    if not hasattr(model, "classes_"):
        return Head(line.signal + forest.signal, model.predict, precision=SINGLE)
    classifier = links.from_logits(model.classes_, 1)
    return Head(line.signal + forest.signal, model.decision_function, classifier, SINGLE)


def refuse_boosting(model: Any, frame: Frame) -> Head:
    raise UnsupportedError(
        f"eml cannot read {type(model).__name__}, whose trees make new columns for one another. "
        "Use a linear tree or a linear forest."
    )


def _check_runs(model: Any) -> None:
    check_known(model)
    if "_validate_data" in type(model).predict.__code__.co_names and not hasattr(
        model, "_validate_data"
    ):
        raise UnsupportedError(
            "This release of linear-tree cannot predict under scikit-learn 1.7 or later, so eml "
            'cannot check the model. Run: pip install "scikit-learn<1.7".'
        )


def _leaf(tree: Any, model: Any) -> LinearLeaf:
    """For a classifier, the log-odds of its second class."""
    width = tree.n_features_in_
    if is_a(model, "DummyClassifier"):  # the leaf saw one class
        odds = _CERTAIN if model.classes_[0] == tree.classes_[1] else -_CERTAIN
        return LinearLeaf(slopes=np.zeros((1, width)), intercepts=np.array([odds]))
    inputs = ModelInputs(width, None)
    signal = read_estimator(model, inputs.frame().pick(tree._linear_features)).signal
    if list(signal.terms) != [inputs.node]:
        raise UnsupportedError(f"its leaves hold a {type(model).__name__}, which is not linear")
    return LinearLeaf(slopes=dense(signal.terms[inputs.node]), intercepts=signal.bias)
