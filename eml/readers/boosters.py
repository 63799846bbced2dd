"""What XGBoost and LightGBM share: a margin, a link, and pandas categories."""

from collections.abc import Callable, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np

from eml.errors import UnsupportedError
from eml.predictors import Activation, Argmax, Classifier, Curve, Softmax
from eml.readers import layers, links
from eml.readers.columns import Frame
from eml.readers.forests import SourceForest
from eml.readers.limits import MOST_CATEGORY_CODES, check_limit
from eml.readers.signals import Signal, join
from eml.readers.tabular import Head

LinkKind = Literal[
    "identity",
    "exp",
    "softplus",
    "square",
    "sigmoid",
    "softmax",
    "one_vs_rest",  # a sigmoid for each class
    "argmax",
    "sign",
    "sorted",  # quantiles, put in order so that they do not cross
    "increments",  # expectiles: the first, then the softplus of each margin added to the last
]
LEAST_INCREMENT = 1e-6  # which XGBoost adds to each


class BoosterLink(NamedTuple):
    """How a booster's margin becomes its prediction."""

    kind: LinkKind = "identity"
    factor: float = 1.0  # applied to the margin first


_CURVES = {
    "exp": Curve.EXP,
    "softplus": Curve.SOFTPLUS,
    "square": Curve.SIGNED_SQUARE,
    "sigmoid": Curve.SIGMOID,
    "one_vs_rest": Curve.SIGMOID,
}


def with_categories(frame: Frame, forest: SourceForest, labels: dict[int, Sequence[Any]]) -> Frame:
    """The frame with each categorical column as a lookup of the booster's codes.

    `labels` holds the pandas categories of the columns that had them; a label's code is its
    position. Any other categorical column holds the codes themselves.
    """
    named: dict[int, set[int]] = {}
    for node in np.flatnonzero(forest.sets):
        named.setdefault(int(forest.feature[node]), set()).update(forest.sets[node].codes)
    lookups = {}
    for i, known in labels.items():
        column = frame.columns[i]
        codes = frame.category_codes(i, known, strict=True)
        lookups[i] = np.where(codes < 0, np.nan, codes)
        if column.lookup is None:
            frame.inputs.typed.add(column.row)
    for i, members in named.items():
        if i not in labels and frame.columns[i].lookup is None:
            cuts = forest.threshold[(forest.feature == i) & ~forest.sets.astype(bool)]
            if np.isfinite(cuts).any():
                raise UnsupportedError(f"it tests column {i} both as a category and as a number")
            count = max(members, default=0) + 1
            check_limit(count, MOST_CATEGORY_CODES, "codes for one category")
            codes = frame.category_codes(i, range(count + 1), strict=False)
            lookups[i] = np.append(codes[:-1], np.nan if codes[-1] < 0 else codes[-1])
    return frame.with_lookups(lookups)


def predicting(
    margin: Signal, link: BoosterLink, predict: Callable[[Any], Any], precision: float
) -> Head:
    """The head of a booster or a regressor, whose value is what `predict` returns."""
    width = margin.size
    classes = range(max(2, width))
    signal = margin if link.factor == 1 else margin * link.factor
    classifier = None
    if link.kind in _CURVES:
        signal = signal.through(Activation.of(_CURVES[link.kind], width))
    if link.kind == "softmax":
        signal = signal.through(Softmax(width))
    if link.kind == "softmax" or (link.kind == "sigmoid" and width == 1):
        classifier = links.from_probabilities(classes, width)
    if link.kind == "one_vs_rest":
        classifier = links.from_scores(classes, width, None)
    if link.kind == "argmax":
        signal = signal.through(Argmax(np.arange(width, dtype=float)))
    if link.kind == "sign":
        signal = signal.through(links.AGAINST_ZERO).through(Argmax(np.arange(2.0)))
    if link.kind == "sorted":
        signal = layers.ascending(signal)
    if link.kind == "increments" and width > 1:
        increments = layers.softplus(signal.take(range(1, width))) + LEAST_INCREMENT
        signal = join([signal.take([0]), increments]).linear(np.tri(width))
    return Head(signal, predict, classifier=classifier, precision=precision)


def classifier_of(classes: Any, width: int, link: BoosterLink) -> Classifier | None:
    """How the margin of a classifier estimator gives labels and probabilities."""
    if link.kind == "sigmoid" and width > 1:
        return None  # several labels at once
    if link.kind in ("sigmoid", "softmax", "argmax"):
        return links.from_logits(classes, width, link.factor)
    if link.kind == "one_vs_rest":
        each = *links.scaled(link.factor, width), Activation.of(Curve.SIGMOID, width)
        return links.from_scores(classes, width, each)
    return links.from_scores(classes, width, None)
