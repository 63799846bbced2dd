"""CalibratedClassifierCV: a sigmoid or a temperature on each fold's scores."""

from typing import Any

import numpy as np
import sklearn

from eml.errors import UnsupportedError
from eml.predictors import LEAF, Curve, Softmax, Trees
from eml.predictors.arrays import Floats
from eml.readers import layers, links
from eml.readers.scikit.responses import response
from eml.readers.signals import Signal, join
from eml.readers.tabular import Head


def takes_log_odds(fold: Any) -> bool:
    """From version 1.10, the scores are the log-odds of `predict_proba` wherever that exists."""
    recent = tuple(map(int, sklearn.__version__.split(".")[:2])) >= (1, 10)
    return recent and hasattr(fold.estimator, "predict_proba")


def calibrated(fold: Any, head: Head) -> Signal:
    """The probabilities of one fold, whose estimator is `head`."""
    has_logits = takes_log_odds(fold) or hasattr(fold.estimator, "decision_function")
    if fold.method == "sigmoid":
        return _sigmoids(fold, head, "decision_function" if has_logits else "predict_proba")
    if fold.method == "temperature" and has_logits:
        return _tempered(fold, head)
    raise UnsupportedError(
        f"eml cannot read CalibratedClassifierCV with method={fold.method!r} around a "
        f"{type(fold.estimator).__name__}. Calibrate with method='sigmoid'."
    )


def _sigmoids(fold: Any, head: Head, method: str) -> Signal:
    scores = _log_odds(head) if takes_log_odds(fold) else response(head, method)
    logits = -(scores * [c.a_ for c in fold.calibrators] + [c.b_ for c in fold.calibrators])
    if logits.size > 1:  # sigmoids scaled to sum to one
        return layers.softmax_of_curves(-layers.softplus(-logits))
    return logits.curved(Curve.SIGMOID).through(links.BOTH_CLASSES)


def _tempered(fold: Any, head: Head) -> Signal:
    if not takes_log_odds(fold):
        logits = head.signal * [-1.0, 1.0] if head.signal.size == 1 else head.signal
    elif len(fold.classes) == 2:
        logits = _log_odds(head) * [0.0, 1.0]
    elif (scores := _class_scores(head)) is not None:
        logits = layers.clip(scores - layers.log_sum_exp(scores), _log_floor(head), None)
    else:
        logits = _log_of_shares(head, np.eye(head.signal.size))
    return layers.softmax_of_curves(logits * float(fold.calibrators[0].beta_))


def _log_floor(head: Head) -> float:
    """scikit-learn keeps probabilities one rounding step away from 0 and 1."""
    return float(np.log(float(np.finfo(head.dtype).eps)))


def _log_odds(head: Head) -> Signal:
    """log(p / (1 - p)) for each class; of two classes, only for the second."""
    scores = _class_scores(head)
    count = head.signal.size if scores is None else scores.size
    chosen = np.eye(count)[1 if count == 2 else 0 :]
    if scores is None:
        return _log_of_shares(head, chosen) - _log_of_shares(head, 1 - chosen)
    others = join([layers.log_sum_exp(scores.take(np.flatnonzero(1 - row))) for row in chosen])
    return layers.clip(scores.linear(chosen) - others, _log_floor(head), -_log_floor(head))


def _class_scores(head: Head) -> Signal | None:
    """The scores whose softmax gives the probabilities, if the classifier has such."""
    stages = head.classifier.probability if head.classifier else None
    if stages and stages[-2:] == links.LOGISTIC:
        before = (*stages[:-2], links.AGAINST_ZERO)
    elif stages and isinstance(stages[-1], Softmax):
        before = stages[:-1]
    else:
        return None
    scores = head.signal
    for stage in before:
        scores = scores.through(stage)
    return scores


def _log_of_shares(head: Head, classes: Floats) -> Signal:
    """The floored logarithm of a forest's probability for each row's set of classes.

    No solver can resolve a logarithm near 1e-16. But such a probability is either 0 or at least
    the smallest share in a leaf, so a straight line can span the gap between the two.
    """
    trees, *others = [node.stage for node in head.signal.terms] or [None]
    is_forest = head.classifier is not None and head.classifier.probability == ()
    if others or not is_forest or not isinstance(trees, Trees):
        raise UnsupportedError(
            "eml cannot read the log-odds that CalibratedClassifierCV takes of this estimator. "
            "Calibrate a single forest, booster, network or linear model."
        )
    shares = trees.value[trees.feature == LEAF]
    least = shares[shares > 0].min()
    total = head.signal.linear(classes)
    shortfall = layers.relu(total * (-1 / least) + 1.0)  # 1 at zero, and 0 from `least` on
    raised = layers.clip(total, least, None).curved(Curve.LOG)
    return raised + shortfall * (_log_floor(head) - np.log(least))
