"""scikit-learn's estimators: those that wrap others, networks, and the choice of reader."""

import copy
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from eml.errors import EmlError, UnsupportedError
from eml.predictors import Curve, WeightedMedian
from eml.readers import links
from eml.readers.columns import Frame
from eml.readers.refusals import reading
from eml.readers.scikit import trees
from eml.readers.scikit.kinds import is_a, reader_for
from eml.readers.scikit.linear import read_linear
from eml.readers.scikit.steps import read_steps, transforms
from eml.readers.scikit.targets import invert
from eml.readers.signals import Signal, join
from eml.readers.tabular import DOUBLE, SINGLE, Head, rows_of

_REMEDY = "Use a linear model, a tree ensemble or an MLP, or fit one to this model's predictions."
_CURVES = {
    "identity": Curve.IDENTITY,
    "relu": Curve.RELU,
    "tanh": Curve.TANH,
    "logistic": Curve.SIGMOID,
    "exp": Curve.EXP,
}


def read_estimator(model: Any, frame: Frame) -> Head:
    name = type(model).__name__
    if not hasattr(model, "predict"):
        raise UnsupportedError(f"{name} does not predict. End the pipeline with an estimator.")
    if getattr(model, "n_features_in_", len(frame.columns)) != len(frame.columns):
        raise EmlError(
            f"{name} takes {model.n_features_in_} columns but is given {len(frame.columns)}. "
            "Fit the pipeline as a whole."
        )
    with reading(name, _REMEDY):
        return (reader_for(model, _READERS) or read_linear)(model, frame)


def _pipeline(model: Any, frame: Frame) -> Head:
    *steps, last = (step for _, step in model.steps)
    head = read_estimator(last, read_steps(steps, frame, getattr(last, "n_features_in_", None)))
    if head.classifier is None and not hasattr(last, "classes_"):
        return head._replace(value=model.predict)

    def value(X: Any) -> Any:
        for step in filter(transforms, steps):
            X = step.transform(X)
        return head.value(X)

    return head._replace(value=value)


def _wrapped(attribute: str) -> Callable[[Any, Frame], Head]:
    return lambda model, frame: read_estimator(getattr(model, attribute), frame)


def _transformed_target(model: Any, frame: Frame) -> Head:
    head = read_estimator(model.regressor_, frame)
    return head._replace(signal=invert(model.transformer_, head.signal), value=model.predict)


def _network(model: Any, frame: Frame) -> Head:
    signal = frame.signal
    for depth, (weights, bias) in enumerate(zip(model.coefs_, model.intercepts_, strict=True)):
        signal = signal.curved(_CURVES[model.activation]) if depth else signal
        signal = signal.linear(weights.T) + bias
    precision = SINGLE if model.coefs_[0].dtype == np.float32 else DOUBLE
    if not hasattr(model, "classes_"):
        if model.out_activation_ != "identity":
            signal = signal.curved(_CURVES[model.out_activation_])
        return Head(signal, model.predict, None, precision)
    unlinked = copy.copy(model)
    unlinked.out_activation_ = "identity"
    several_labels = signal.size > 1 and model.out_activation_ == "logistic"
    classifier = None if several_labels else links.from_logits(model.classes_, signal.size)
    return Head(
        signal, lambda X: unlinked.predict_proba(X)[:, -signal.size :], classifier, precision
    )


def _members(estimators: Any, frame: Frame) -> tuple[list[Head], float]:
    heads = [read_estimator(estimator, frame) for estimator in estimators]
    return heads, max(head.precision for head in heads)


def _probabilities(head: Head) -> Signal:
    if head.classifier is None or head.classifier.probability is None:
        raise UnsupportedError("one of its members gives no probabilities")
    signal = head.signal
    for stage in head.classifier.probability:
        signal = signal.through(stage)
    return signal


def _mean(signals: list[Signal], weights: Any = None) -> Signal:
    shares = np.ones(len(signals)) if weights is None else np.asarray(weights, float)
    return join(signals).linear(np.kron(shares / shares.sum(), np.eye(signals[0].size)))


def _voting(model: Any, frame: Frame) -> Head:
    heads, precision = _members(model.estimators_, frame)
    weights = model._weights_not_none
    if not hasattr(model, "classes_"):
        return Head(_mean([head.signal for head in heads], weights), model.predict, None, precision)
    if model.voting != "soft":
        raise UnsupportedError("it counts votes, where voting='soft' would average probabilities")
    signal = _mean([_probabilities(head) for head in heads], weights)
    classifier = links.from_probabilities(model.classes_, signal.size)
    return Head(signal, model.predict_proba, classifier, precision)


def _bagging(model: Any, frame: Frame) -> Head:
    if all(is_a(member, "BaseDecisionTree") for member in model.estimators_):
        return trees.read_bagged(model, frame)
    if hasattr(model, "classes_"):
        raise UnsupportedError("it bags classifiers other than trees")
    pairs = zip(model.estimators_, model.estimators_features_, strict=True)
    heads = [read_estimator(member, frame.pick(columns)) for member, columns in pairs]
    return Head(_mean([head.signal for head in heads]), model.predict, None, heads[0].precision)


def _stacking(model: Any, frame: Frame) -> Head:
    heads, precision = _members(model.estimators_, frame)
    stacked = frame.mixed(join([head.signal for head in heads]))
    stacked = frame.beside([stacked, frame]) if model.passthrough else stacked
    final = read_estimator(model.final_estimator_, replace(stacked, compute=_via(model, frame)))
    return Head(final.signal, model.predict, None, max(precision, final.precision))


def _via(model: Any, frame: Frame) -> Callable[[Any], Any]:
    return lambda table: model.transform(frame.compute(table))


def _one_an_output(model: Any, frame: Frame) -> Head:
    heads, precision = _members(model.estimators_, frame)

    def values(X: Any) -> Any:
        return [rows_of(head.value(X), X.shape[0]) for head in heads]

    signal = join([head.signal for head in heads])
    return Head(signal, values if hasattr(model, "classes_") else model.predict, None, precision)


def _one_against_rest(model: Any, frame: Frame) -> Head:
    head = _one_an_output(model, frame)
    if model.multilabel_:
        return head
    if head.signal.size != len(model.estimators_):
        raise UnsupportedError("its members have no decision function")
    if all(is_a(member, "LogisticRegression") for member in model.estimators_):
        return head._replace(classifier=links.from_rival_logits(model.classes_, head.signal.size))
    return head._replace(classifier=links.from_scores(model.classes_, head.signal.size, None))


def _chain(model: Any, frame: Frame) -> Head:
    heads: list[Head] = []
    for member in model.estimators_:
        heads.append(read_estimator(member, frame))
        frame = frame.beside([frame, frame.mixed(heads[-1].signal)])
    signal = join([head.signal for head in heads]).take(np.argsort(model.order_))
    return Head(signal, model.predict, None, heads[0].precision)


def _ada_boost_regressor(model: Any, frame: Frame) -> Head:
    if all(is_a(member, "BaseDecisionTree") for member in model.estimators_):
        signal, precision = trees.each_tree(model.estimators_, frame), DOUBLE
    else:
        heads, precision = _members(model.estimators_, frame)
        signal = join([head.signal for head in heads])
    median = WeightedMedian(model.estimator_weights_[: signal.size])
    return Head(signal.through(median), model.predict, None, precision)


def _dummy(model: Any, frame: Frame) -> Head:
    return Head(Signal.of(np.ravel(model.constant_)), model.predict)


def _xgboost(model: Any, frame: Frame) -> Head:
    from eml.readers.xgboost import read_estimator

    return read_estimator(model, frame)


def _lightgbm(model: Any, frame: Frame) -> Head:
    from eml.readers.lightgbm import read_estimator

    return read_estimator(model, frame)


_READERS: dict[str, Callable[[Any, Frame], Head]] = {
    "Pipeline": _pipeline,
    "BaseSearchCV": _wrapped("best_estimator_"),
    "FrozenEstimator": _wrapped("estimator"),
    "RANSACRegressor": _wrapped("estimator_"),
    "TransformedTargetRegressor": _transformed_target,
    "BaseMultilayerPerceptron": _network,
    "_BaseVoting": _voting,
    "BaggingRegressor": _bagging,
    "BaggingClassifier": _bagging,
    "StackingRegressor": _stacking,
    "_MultiOutputEstimator": _one_an_output,
    "OneVsRestClassifier": _one_against_rest,
    "RegressorChain": _chain,
    "AdaBoostRegressor": _ada_boost_regressor,
    "DummyRegressor": _dummy,
    "XGBModel": _xgboost,
    "LGBMModel": _lightgbm,
    **trees.READERS,
}
