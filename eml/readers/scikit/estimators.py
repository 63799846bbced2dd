"""scikit-learn's estimators: those that wrap others, networks, and the choice of reader."""

import copy
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from eml.errors import EmlError, UnsupportedError
from eml.predictors import Argmax, Curve, WeightedMedian
from eml.readers import links
from eml.readers.columns import Frame
from eml.readers.refusals import reading, require_known
from eml.readers.registry import step_reader
from eml.readers.scikit import kernel_models, trees
from eml.readers.scikit.calibration import calibrated, takes_log_odds
from eml.readers.scikit.kinds import reader_for
from eml.readers.scikit.known import check_known
from eml.readers.scikit.linear import read_linear
from eml.readers.scikit.responses import probabilities, response
from eml.readers.scikit.steps import read_steps, through_steps
from eml.readers.scikit.targets import invert
from eml.readers.signals import Signal, join
from eml.readers.tabular import DOUBLE, SINGLE, Head, rows_of

_REMEDY = "Use a model from docs/models.md, or fit one of those to this model's predictions."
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
    if (other := step_reader(model)) is not None:
        with reading(name, _REMEDY):
            return other(model, frame)
    if getattr(model, "n_features_in_", len(frame.columns)) != len(frame.columns):
        raise EmlError(
            f"{name} takes {model.n_features_in_} columns but is given {len(frame.columns)}. "
            "Fit the pipeline as a whole."
        )
    with reading(name, _REMEDY):
        reader = reader_for(model, _READERS)
        if reader is None:
            return read_linear(model, frame)
        check_known(model)
        return reader(model, frame)


def _pipeline(model: Any, frame: Frame) -> Head:
    *steps, last = (step for _, step in model.steps)
    head = read_estimator(last, read_steps(steps, frame, getattr(last, "n_features_in_", None)))
    if head.classifier is None and not hasattr(last, "classes_"):
        return head._replace(value=model.predict)
    return head._replace(value=through_steps(steps, head.value))


def _wrapped(attribute: str) -> Callable[[Any, Frame], Head]:
    return lambda model, frame: read_estimator(getattr(model, attribute), frame)


def _transformed_target(model: Any, frame: Frame) -> Head:
    head = read_estimator(model.regressor_, frame)
    return head._replace(signal=invert(model.transformer_, head.signal), value=model.predict)


def _network(model: Any, frame: Frame) -> Head:
    require_known("activation", [model.activation, model.out_activation_], [*_CURVES, "softmax"])
    signal = frame.signal
    for depth, (weights, bias) in enumerate(zip(model.coefs_, model.intercepts_, strict=True)):
        signal = signal.curved(_CURVES[model.activation]) if depth else signal
        signal = signal.linear(weights.T) + bias
    precision = SINGLE if model.coefs_[0].dtype == np.float32 else DOUBLE
    if not hasattr(model, "classes_"):
        if model.out_activation_ != "identity":
            signal = signal.curved(_CURVES[model.out_activation_])
        return Head(signal, model.predict, precision=precision)
    unlinked = copy.copy(model)
    unlinked.out_activation_ = "identity"
    several_labels = signal.size > 1 and model.out_activation_ == "logistic"
    classifier = None if several_labels else links.from_logits(model.classes_, signal.size)
    return Head(
        signal, lambda X: unlinked.predict_proba(X)[:, -signal.size :], classifier, precision
    )


def _member(model: Any, frame: Frame) -> Head:
    return read_estimator(model, replace(frame, is_alone=False))


def _members(estimators: Any, frame: Frame) -> tuple[list[Head], float]:
    heads = [_member(estimator, frame) for estimator in estimators]
    return heads, max(head.precision for head in heads)


def _mean(signals: list[Signal], weights: Any = None) -> Signal:
    shares = np.ones(len(signals)) if weights is None else np.asarray(weights, float)
    return join(signals).linear(np.kron(shares / shares.sum(), np.eye(signals[0].size)))


def _voting(model: Any, frame: Frame) -> Head:
    heads, _ = _members(model.estimators_, frame)
    if getattr(model, "voting", "soft") != "soft":
        raise UnsupportedError(
            "eml cannot read a VotingClassifier that counts votes. Set voting='soft'."
        )
    return _averaged(model, heads, model._weights_not_none)


def _averaged(model: Any, heads: list[Head], weights: Any = None) -> Head:
    """The mean of the members' predictions, or of their probabilities."""
    precision = max(head.precision for head in heads)
    if not hasattr(model, "classes_"):
        return Head(
            _mean([head.signal for head in heads], weights), model.predict, precision=precision
        )
    return _of_probabilities(model, _mean(list(map(probabilities, heads)), weights), precision)


def _of_probabilities(model: Any, signal: Signal, precision: float) -> Head:
    classifier = links.from_probabilities(model.classes_, signal.size)
    return Head(signal, model.predict_proba, classifier=classifier, precision=precision)


def _bagging(model: Any, frame: Frame) -> Head:
    if trees.are_plain_trees(model.estimators_):
        return trees.read_bagged(model, frame)
    pairs = zip(model.estimators_, model.estimators_features_, strict=True)
    heads = [_member(member, frame.pick(columns)) for member, columns in pairs]
    if len({head.signal.size for head in heads}) > 1:
        raise UnsupportedError("some of its members never saw one of the classes")
    return _averaged(model, heads)


def _calibrated(model: Any, frame: Frame) -> Head:
    folds = model.calibrated_classifiers_
    heads, precision = _members([fold.estimator for fold in folds], frame)
    if takes_log_odds(folds[0]):  # the log-odds of a probability near 1 have lost digits
        precision = max(precision, SINGLE)
    return _of_probabilities(model, _mean(list(map(calibrated, folds, heads))), precision)


def _thresholded(model: Any, frame: Frame) -> Head:
    raise UnsupportedError(
        f"eml cannot read the cut-off of a {type(model).__name__}. Embed the estimator inside it "
        'with output="probability", and compare that with the cut-off in a constraint.'
    )


def _stacking(model: Any, frame: Frame) -> Head:
    heads, precision = _members(model.estimators_, frame)
    methods = [method for method in model.stack_method_ if method != "drop"]
    stacked = frame.mixed(join(list(map(response, heads, methods))))
    stacked = frame.beside([stacked, frame]) if model.passthrough else stacked
    final = read_estimator(model.final_estimator_, replace(stacked, compute=_via(model, frame)))
    classifier = final.classifier
    if classifier is not None:  # the final estimator knows the classes only by position
        classifier = replace(classifier, classes=links.plain_labels(model.classes_))
    return _after(model, final)._replace(
        classifier=classifier, precision=max(precision, final.precision)
    )


def _after(model: Any, head: Head) -> Head:
    """The head of an estimator that is fed with what `model` transforms."""
    return head._replace(value=lambda X: head.value(model.transform(X)))


def _feature_elimination(model: Any, frame: Frame) -> Head:
    kept = replace(frame.pick(model.get_support(indices=True)), compute=_via(model, frame))
    return _after(model, read_estimator(model.estimator_, kept))


def _via(model: Any, frame: Frame) -> Callable[[Any], Any]:
    return lambda table: model.transform(frame.compute(table))


def _one_an_output(model: Any, frame: Frame) -> Head:
    return _side_by_side(model, _members(model.estimators_, frame)[0])


def _side_by_side(model: Any, heads: list[Head]) -> Head:
    def values(X: Any) -> Any:
        return [rows_of(head.value(X), X.shape[0]) for head in heads]

    value = values if hasattr(model, "classes_") else model.predict
    precision = max(head.precision for head in heads)
    return Head(join([head.signal for head in heads]), value, precision=precision)


def _one_against_rest(model: Any, frame: Frame) -> Head:
    heads, _ = _members(model.estimators_, frame)
    head, first = _side_by_side(model, heads), heads[0].classifier
    if model.multilabel_:
        return head
    if len(heads) == 1 and first is not None:
        return head._replace(classifier=replace(first, classes=links.plain_labels(model.classes_)))
    if head.signal.size > len(heads):  # versions break their frequent ties differently
        raise UnsupportedError(
            f"eml cannot read a {type(model).__name__} whose members give only probabilities. "
            "Fit the member itself on all the classes."
        )
    if first is not None and first.probability == links.LOGISTIC:
        return head._replace(classifier=links.from_rival_logits(model.classes_, len(heads)))
    return head._replace(classifier=links.from_scores(model.classes_, head.signal.size, None))


def _chain(model: Any, frame: Frame) -> Head:
    heads: list[Head] = []
    for member in model.estimators_:
        heads.append(_member(member, frame))
        frame = frame.beside([frame, frame.mixed(heads[-1].signal)])
    signal = join([head.signal for head in heads]).take(np.argsort(model.order_))
    return Head(signal, model.predict, precision=heads[0].precision)


def _ada_boost_regressor(model: Any, frame: Frame) -> Head:
    if trees.are_plain_trees(model.estimators_):
        signal, precision = trees.each_tree(model.estimators_, frame), DOUBLE
    else:
        heads, precision = _members(model.estimators_, frame)
        signal = join([head.signal for head in heads])
    median = WeightedMedian(model.estimator_weights_[: signal.size])
    return Head(signal.through(median), model.predict, precision=precision)


def _clusters(model: Any, frame: Frame) -> Head:
    """The nearest centre has the largest 2c·x - |c|²."""
    centres = np.asarray(model.cluster_centers_, float)
    scores = frame.signal.linear(2 * centres) - (centres**2).sum(axis=1)
    return Head(scores.through(Argmax(np.arange(len(centres), dtype=float))), model.predict)


def _process_classifier(model: Any, frame: Frame) -> Head:
    raise UnsupportedError(
        "eml cannot read a GaussianProcessClassifier. Use an SVC, or fit a "
        "GaussianProcessRegressor to the labels."
    )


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
    "_BaseStacking": _stacking,
    "CalibratedClassifierCV": _calibrated,
    "BaseThresholdClassifier": _thresholded,
    "RFE": _feature_elimination,
    "SelfTrainingClassifier": _wrapped("estimator_"),
    "_MultiOutputEstimator": _one_an_output,
    "OneVsRestClassifier": _one_against_rest,
    "RegressorChain": _chain,
    "AdaBoostRegressor": _ada_boost_regressor,
    "DummyRegressor": _dummy,
    "XGBModel": _xgboost,
    "LGBMModel": _lightgbm,
    "KMeans": _clusters,
    "MiniBatchKMeans": _clusters,
    "GaussianProcessClassifier": _process_classifier,
    **kernel_models.READERS,
    **trees.READERS,
}
