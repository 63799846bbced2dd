"""scikit-learn's trees, forests and boosting."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from eml.errors import UnsupportedError
from eml.predictors import LEAF
from eml.readers import links
from eml.readers.columns import Frame
from eml.readers.forests import CategorySet, SourceForest, spread_over
from eml.readers.refusals import require_known
from eml.readers.scikit.kinds import is_a
from eml.readers.scikit.known import check_known
from eml.readers.scikit.linear import read_linear, through_link
from eml.readers.scikit.nodes import (
    FittedTrees,
    encoded_labels,
    end_to_end,
    read_trees,
    with_ordinal_codes,
)
from eml.readers.signals import Signal
from eml.readers.tabular import SINGLE, Head

_HISTOGRAM_NODE_FIELDS = (
    "value count feature_idx num_threshold missing_go_to_left left right gain depth is_leaf "
    "bin_threshold is_categorical bitset_idx"
)


def are_plain_trees(members: Sequence[Any]) -> bool:
    """Whether an ensemble's members, which are clones of one estimator, are decision trees."""
    if not all(is_a(member, "BaseDecisionTree") for member in members):
        return False
    check_known(members[0])
    return True


def _averaged(model: Any, trees: FittedTrees) -> Head:
    signal = trees.signal(value=trees.forest.value / len(trees.forest.roots))
    if not hasattr(model, "classes_"):
        return Head(signal, model.predict)
    if getattr(model, "n_outputs_", 1) == 1:
        return Head(
            signal, model.predict_proba, links.from_probabilities(model.classes_, signal.size)
        )
    counts = np.asarray(model.n_classes_)  # each output's classes are padded to the most
    real = np.flatnonzero(np.arange(counts.max()) < counts[:, None])
    return Head(signal.take(real), model.predict_proba)


def _bagged_trees(model: Any, frame: Frame) -> Head:
    return _averaged(
        model, read_trees(getattr(model, "estimators_", [model]), frame, ensemble=model)
    )


def read_bagged(model: Any, frame: Frame) -> Head:
    """Bagging, whose trees each see their own choice of columns."""
    return _averaged(
        model, read_trees(model.estimators_, frame, columns=model.estimators_features_)
    )


def each_tree(estimators: Sequence[Any], frame: Frame) -> Signal:
    """One output a regression tree."""
    forest, tree, frame = read_trees(estimators, frame)
    value = spread_over(len(estimators), tree, forest.value[:, 0])
    return replace(forest, value=value, base=np.zeros(len(estimators))).on(frame)


def _ada_boost_classifier(model: Any, frame: Frame) -> Head:
    if not are_plain_trees(model.estimators_):
        raise UnsupportedError("it boosts classifiers other than trees")
    forest, tree, frame = read_trees(model.estimators_, frame)
    rivals = len(model.classes_) - 1
    votes = np.where(forest.value.argmax(axis=1)[:, None] == np.arange(rivals + 1), 1, -1 / rivals)
    value = votes * model.estimator_weights_[tree, None] / model.estimator_weights_.sum()
    value = np.diff(value) if rivals == 1 else value
    signal = replace(forest, value=value, base=np.zeros(value.shape[1])).on(frame)
    classifier = links.from_logits(model.classes_, signal.size, 1 / rivals)
    return Head(signal, model.decision_function, classifier)


def _gradient_boosting(model: Any, frame: Frame) -> Head:
    forest, tree, frame = read_trees(model.estimators_.ravel(), frame)
    outputs = model.estimators_.shape[1]
    value = spread_over(outputs, tree % outputs, forest.value[:, 0] * model.learning_rate)
    if hasattr(model.init_, "coef_") and not hasattr(model, "classes_"):
        start = read_linear(model.init_, frame).signal  # which the model feeds with float32
        signal = replace(forest, value=value).on(frame) + start
        return Head(signal, model.predict, precision=SINGLE)
    if not is_a(model.init_, "str", "DummyRegressor", "DummyClassifier"):
        raise UnsupportedError(f"it starts from a {type(model.init_).__name__}, not a constant")
    base = model._raw_predict_init(np.zeros((1, len(frame.columns)), np.float32))[0]
    signal = replace(forest, value=value, base=base).on(frame)
    return _boosted(model, signal)


def _boosted(model: Any, signal: Signal) -> Head:
    link = type(model._loss.link).__name__
    if hasattr(model, "classes_"):
        require_known("link", [link], ("LogitLink", "HalfLogitLink", "MultinomialLogit"))
        factor = 2.0 if link == "HalfLogitLink" else 1.0
        classifier = links.from_logits(model.classes_, signal.size, factor)
        return Head(signal, model.decision_function, classifier)
    return Head(through_link(model._loss.link, signal), model.predict)


def _histogram_boosting(model: Any, frame: Frame) -> Head:
    predictors = [predictor for iteration in model._predictors for predictor in iteration]
    nodes = end_to_end([predictor.nodes for predictor in predictors], _HISTOGRAM_NODE_FIELDS)
    sizes, outputs = [len(predictor.nodes) for predictor in predictors], len(model._predictors[0])
    tree = np.repeat(np.arange(len(sizes)), sizes)
    sets = np.full(len(nodes), None)
    for node in np.flatnonzero(nodes["is_categorical"] & (nodes["is_leaf"] == 0)):
        words = predictors[tree[node]].raw_left_cat_bitsets[nodes["bitset_idx"][node]]
        sets[node] = CategorySet.of_bits(words)
    forest = SourceForest.of(
        sizes,
        np.where(nodes["is_leaf"], LEAF, nodes["left"].astype(np.int64)),
        nodes["right"],
        nodes["feature_idx"],
        threshold=nodes["num_threshold"],
        missing_left=nodes["missing_go_to_left"] != 0,
        tie_left=np.ones(len(nodes), bool),
        value=spread_over(outputs, tree % outputs, nodes["value"]),
        base=model._baseline_prediction.ravel(),
        sets=sets,
    )
    return _boosted(model, forest.on(_categories_first(model, frame)))


def _categories_first(model: Any, frame: Frame) -> Frame:
    """The model's own preprocessing: categories become codes, and unseen ones count as missing."""
    if model.is_categorical_ is None:
        return frame
    labels = encoded_labels(model._preprocessor.named_transformers_["encoder"])
    frame = frame.pick(np.argsort(~model.is_categorical_, kind="stable"))
    return with_ordinal_codes(frame, dict(enumerate(labels)))


READERS: dict[str, Callable[[Any, Frame], Head]] = {
    "BaseDecisionTree": _bagged_trees,
    "RandomForestRegressor": _bagged_trees,
    "RandomForestClassifier": _bagged_trees,
    "ExtraTreesRegressor": _bagged_trees,
    "ExtraTreesClassifier": _bagged_trees,
    "AdaBoostClassifier": _ada_boost_classifier,
    "BaseGradientBoosting": _gradient_boosting,
    "BaseHistGradientBoosting": _histogram_boosting,
}
