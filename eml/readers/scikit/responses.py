"""What a classifier answers to the estimator that wraps it, and how that is calibrated."""

from typing import Any

from eml.errors import UnsupportedError
from eml.predictors import Curve, Softmax
from eml.readers import layers, links
from eml.readers.signals import Signal
from eml.readers.tabular import Head


def probabilities(head: Head) -> Signal:
    if head.classifier is None or head.classifier.probability is None:
        raise UnsupportedError("one of its members gives no probabilities")
    signal = head.signal
    for stage in head.classifier.probability:
        is_softmax = isinstance(stage, Softmax)
        signal = layers.softmax_of_curves(signal) if is_softmax else signal.through(stage)
    return signal


def response(head: Head, method: str) -> Signal:
    """What a member's method returns; of two probabilities, only the second."""
    if method == "predict_proba":
        signal = probabilities(head)
        return signal.take([1]) if signal.size == 2 else signal
    if method == "predict" and head.classifier is not None:
        raise UnsupportedError("it takes a member's label, where it could take probabilities")
    return head.signal


def calibrated(fold: Any, head: Head) -> Signal:
    """The probabilities of one fold of a CalibratedClassifierCV, whose estimator is `head`."""
    method = (
        "decision_function" if hasattr(fold.estimator, "decision_function") else "predict_proba"
    )
    scores = response(head, method)
    if fold.method == "sigmoid":
        logits = -(scores * [c.a_ for c in fold.calibrators] + [c.b_ for c in fold.calibrators])
        if logits.size > 1:  # sigmoids scaled to sum to one
            return layers.softmax_of_curves(-layers.softplus(-logits))
        return logits.curved(Curve.SIGMOID).through(links.BOTH_CLASSES)
    if fold.method != "temperature" or method == "predict_proba":
        raise UnsupportedError(
            f"eml cannot read CalibratedClassifierCV with method={fold.method!r} around a "
            f"{type(fold.estimator).__name__}. Calibrate with method='sigmoid'."
        )
    logits = scores * [-1.0, 1.0] if scores.size == 1 else scores
    return layers.softmax_of_curves(logits * float(fold.calibrators[0].beta_))
