"""What a classifier answers to the estimator that wraps it."""

from eml.errors import UnsupportedError
from eml.predictors import Softmax
from eml.readers import layers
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
