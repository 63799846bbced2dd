"""Linear models of any class: whatever has `coef_` and predicts from it."""

from typing import Any

import numpy as np

from eml.errors import UnsupportedError
from eml.predictors import Classifier, Curve
from eml.predictors.arrays import Floats, dense
from eml.readers import links
from eml.readers.columns import Frame
from eml.readers.layering import layer_from
from eml.readers.layers import clip
from eml.readers.refusals import require_known
from eml.readers.scikit.kinds import is_a
from eml.readers.signals import Node, Signal
from eml.readers.tabular import DOUBLE, SINGLE, Head


def read_linear(model: Any, frame: Frame) -> Head:
    weights = _weights(model)
    centred = frame.signal - model._x_mean if is_a(model, "_PLS") else frame.signal
    signal = centred.linear(weights) + np.ravel(getattr(model, "intercept_", 0.0))
    precision = SINGLE if weights.dtype == np.float32 else DOUBLE
    if hasattr(model, "classes_"):
        return Head(
            signal,
            model.decision_function,
            classifier=classifier_of(model, signal.size),
            precision=precision,
        )
    if hasattr(model, "_base_loss"):
        signal = through_link(model._base_loss.link, signal)
    return Head(signal, model.predict, precision=precision)


def through_link(link: Any, score: Signal) -> Signal:
    """A regressor's prediction from its raw score."""
    require_known("link", [type(link).__name__], ("IdentityLink", "LogLink"))
    return score.curved(Curve.EXP) if is_a(link, "LogLink") else score


def _weights(model: Any) -> Floats:
    if is_a(model, "KernelRidge"):
        return np.atleast_2d(model.dual_coef_.T @ model.X_fit_)
    if not hasattr(model, "coef_"):
        raise UnsupportedError(
            "it is not a linear model, a kernel model, a tree ensemble or an MLP"
        )
    return np.atleast_2d(dense(model.coef_))


def classifier_of(model: Any, width: int) -> Classifier | None:
    classes = model.classes_
    if is_a(model, "BaseSVC") and len(classes) > 2:
        raise UnsupportedError(
            f"eml cannot read {type(model).__name__} with more than two classes, which votes "
            "between pairs of them. Use LinearSVC."
        )
    if getattr(getattr(model, "_label_binarizer", None), "y_type_", "").startswith("multilabel"):
        return None
    if getattr(model, "loss", None) == "modified_huber" and width == 1:
        margin = Node(1)
        stages = layer_from(margin, clip(margin.output(), -1.0, 1.0) * [-0.5, 0.5] + 0.5)
        return links.from_scores(classes, 1, stages)
    if getattr(model, "loss", None) == "log_loss" or _is_one_against_rest(model):
        return links.from_rival_logits(classes, width)
    if is_a(model, "BaseSVC", "BaseSGDClassifier") or not hasattr(model, "predict_proba"):
        return links.from_scores(classes, width, None)
    return links.from_logits(classes, width)


def _is_one_against_rest(model: Any) -> bool:
    return (getattr(model, "multi_class", None) == "ovr" and hasattr(model, "predict_proba")) or (
        getattr(model, "solver", None) == "liblinear"
    )
