"""scikit-learn's trees, forests and boosting."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from eml.errors import UnsupportedError
from eml.predictors import LEAF, Curve
from eml.predictors.arrays import Ints
from eml.readers import links
from eml.readers.columns import Frame
from eml.readers.forests import CategorySet, Forest, spread_over
from eml.readers.scikit.kinds import is_a
from eml.readers.scikit.linear import read_linear
from eml.readers.signals import Signal
from eml.readers.tabular import SINGLE, Head
from eml.readers.thresholds import float32_boundary


def _end_to_end(records: Sequence[Any]) -> Any:
    """Concatenate record arrays, without NumPy comparing their types field by field."""
    return np.frombuffer(b"".join(part.tobytes() for part in records), records[0].dtype)


def _forest(estimators: Sequence[Any]) -> tuple[Forest, Ints]:
    """Trees with their own leaf values, and the tree that each node belongs to."""
    states = [estimator.tree_.__getstate__() for estimator in estimators]
    nodes, sizes = _end_to_end([s["nodes"] for s in states]), [s["node_count"] for s in states]
    value = np.concatenate([state["values"] for state in states]).reshape(len(nodes), -1)
    boundary = float32_boundary(nodes["threshold"])
    forest = Forest.of(
        sizes,
        nodes["left_child"],
        nodes["right_child"],
        nodes["feature"],
        threshold=boundary,
        missing_left=nodes["missing_go_to_left"] != 0,
        tie_left=nodes["threshold"] <= boundary,
        value=value,
        base=np.zeros(value.shape[1]),
    )
    return forest, np.repeat(np.arange(len(sizes)), sizes)


def _averaged(model: Any, forest: Forest, frame: Frame) -> Head:
    signal = replace(forest, value=forest.value / len(forest.roots)).on(frame)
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
    return _averaged(model, _forest(getattr(model, "estimators_", [model]))[0], frame)


def read_bagged(model: Any, frame: Frame) -> Head:
    """Bagging, whose trees each see their own choice of columns."""
    forest, tree = _forest(model.estimators_)
    columns = np.array(model.estimators_features_)[tree, forest.feature]
    return _averaged(
        model, replace(forest, feature=np.where(forest.feature == LEAF, LEAF, columns)), frame
    )


def each_tree(estimators: Sequence[Any], frame: Frame) -> Signal:
    """One output a regression tree."""
    forest, tree = _forest(estimators)
    value = spread_over(len(estimators), tree, forest.value[:, 0])
    return replace(forest, value=value, base=np.zeros(len(estimators))).on(frame)


def _ada_boost_classifier(model: Any, frame: Frame) -> Head:
    if not all(is_a(member, "BaseDecisionTree") for member in model.estimators_):
        raise UnsupportedError("it boosts classifiers other than trees")
    forest, tree = _forest(model.estimators_)
    rivals = len(model.classes_) - 1
    votes = np.where(forest.value.argmax(axis=1)[:, None] == np.arange(rivals + 1), 1, -1 / rivals)
    value = votes * model.estimator_weights_[tree, None] / model.estimator_weights_.sum()
    value = np.diff(value) if rivals == 1 else value
    signal = replace(forest, value=value, base=np.zeros(value.shape[1])).on(frame)
    classifier = links.from_logits(model.classes_, signal.size, 1 / rivals)
    return Head(signal, model.decision_function, classifier)


def _gradient_boosting(model: Any, frame: Frame) -> Head:
    forest, tree = _forest(model.estimators_.ravel())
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
    return _boosted(model, signal, 2.0 if model.loss == "exponential" else 1.0)


def _boosted(model: Any, signal: Signal, factor: float = 1.0) -> Head:
    if hasattr(model, "classes_"):
        classifier = links.from_logits(model.classes_, signal.size, factor)
        return Head(signal, model.decision_function, classifier)
    logged = is_a(model._loss.link, "LogLink")
    return Head(signal.curved(Curve.EXP) if logged else signal, model.predict)


def _histogram_boosting(model: Any, frame: Frame) -> Head:
    predictors = [predictor for iteration in model._predictors for predictor in iteration]
    nodes = _end_to_end([predictor.nodes for predictor in predictors])
    sizes, outputs = [len(predictor.nodes) for predictor in predictors], len(model._predictors[0])
    tree = np.repeat(np.arange(len(sizes)), sizes)
    sets = np.full(len(nodes), None)
    for node in np.flatnonzero(nodes["is_categorical"] & (nodes["is_leaf"] == 0)):
        words = predictors[tree[node]].raw_left_cat_bitsets[nodes["bitset_idx"][node]]
        sets[node] = CategorySet.of_bits(words)
    forest = Forest.of(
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
    known = model._preprocessor.named_transformers_["encoder"].categories_
    frame = frame.pick(np.argsort(~model.is_categorical_, kind="stable"))
    lookups = {}
    for i, categories in enumerate(known):
        present = [x for x in categories.tolist() if x == x]
        codes = frame.category_codes(i, present, strict=False)
        lookups[i] = np.where(codes < 0, np.nan, codes)
    return frame.with_lookups(lookups)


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
