"""Links: from a model's raw score to a prediction, a label or probabilities."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from eml.predictors import Activation, Affine, Classifier, Curve, Softmax, Stage
from eml.predictors.arrays import Floats
from eml.readers.signals import Signal

AGAINST_ZERO = Affine(np.array([[0.0], [1.0]]), np.zeros(2))
BOTH_CLASSES = Affine(np.array([[-1.0], [1.0]]), np.array([1.0, 0.0]))
LOGISTIC = (Activation.of(Curve.SIGMOID, 1), BOTH_CLASSES)


def scaled(factor: float, width: int) -> tuple[Stage, ...]:
    return () if factor == 1 else (Affine(factor * np.eye(width), np.zeros(width)),)


def plain_labels(classes: Any) -> tuple[Any, ...]:
    return tuple(classes.tolist() if hasattr(classes, "tolist") else classes)


def from_scores(classes: Any, width: int, probability: Sequence[Stage] | None) -> Classifier:
    """A classifier whose value is one score a class, or one margin for two classes."""
    scores = (AGAINST_ZERO,) if width == 1 and len(classes) == 2 else ()
    stages = None if probability is None else tuple(probability)
    return Classifier(plain_labels(classes), scores, stages)


def from_logits(classes: Any, width: int, factor: float = 1.0) -> Classifier:
    """Probabilities are the sigmoid or softmax of factor × value."""
    link = LOGISTIC if width == 1 else (Softmax(width),)
    return from_scores(classes, width, (*scaled(factor, width), *link))


def from_rival_logits(classes: Any, width: int) -> Classifier:
    """One class against the rest: sigmoids scaled to sum to one, the softmax of their logs."""
    if width == 1:
        return from_logits(classes, 1)
    log_sigmoid = *scaled(-1, width), Activation.of(Curve.SOFTPLUS, width), *scaled(-1, width)
    return from_scores(classes, width, (*log_sigmoid, Softmax(width)))


def from_probabilities(classes: Any, width: int) -> Classifier:
    """The value is one probability a class, or that of the second of two classes."""
    both = (BOTH_CLASSES,) if width == 1 and len(classes) == 2 else ()
    return Classifier(plain_labels(classes), both, both)


def of_network(stages: Sequence[Stage]) -> Classifier | None:
    """A network with several outputs, or one that ends in a sigmoid, can act as a classifier."""
    last = stages[-1]
    width = last.n_outputs
    if isinstance(last, Softmax):
        return from_probabilities(range(width), width)
    if width > 1:
        return from_logits(range(width), width)
    if isinstance(last, Activation) and last.curves[0] == Curve.SIGMOID:
        return from_probabilities((0, 1), 1)
    return None


def square(x: Signal) -> Signal:
    size = x.curved(Curve.RELU) * 2.0 - x
    return size.pinned().curved(Curve.SIGNED_SQUARE)


def power(x: Signal, exponent: Any) -> Signal:
    """x ** exponent; for x >= 0 unless the exponent is 1 or 2."""
    if np.all(exponent == 1):
        return x
    if np.all(exponent == 2):
        return square(x)
    return (x.curved(Curve.LOG) * exponent).curved(Curve.EXP)


Formula = Callable[[Signal], Signal]
_FORMULAS: tuple[Formula, ...] = (
    lambda x: x,
    lambda x: x.curved(Curve.EXP),
    lambda x: x.curved(Curve.LOG),
    lambda x: (x + 1.0).curved(Curve.LOG),
    lambda x: (x * np.log(10)).curved(Curve.EXP),
    lambda x: (x * np.log(2)).curved(Curve.EXP),
    lambda x: (-x).curved(Curve.EXP),
    lambda x: x.curved(Curve.SIGMOID),
    lambda x: x.curved(Curve.TANH),
    lambda x: x.curved(Curve.SOFTPLUS),
    lambda x: x.curved(Curve.RELU),
    lambda x: x.curved(Curve.RELU) * 2.0 - x,
    lambda x: x.curved(Curve.SIGNED_SQUARE),
    square,
    lambda x: power(x, 0.5),
    lambda x: x.curved(Curve.EXP) - (-x).curved(Curve.EXP),
    lambda x: x.curved(Curve.LOG) - (-x + 1.0).curved(Curve.LOG),
)
_MARKERS = [*range(25), 99, 100, 999, 9999]  # values that functions often single out
_SIZES = np.concatenate([np.geomspace(1e-9, 1e12, 43), np.linspace(0.13, 19.7, 24), _MARKERS])
SAMPLE_POINTS = np.unique(np.concatenate([-_SIZES, _SIZES]))


def recognise(values: Floats) -> Formula | None:
    """The formula, up to a scale and a shift, that takes these values at the sample points."""
    known = np.isfinite(values)
    modest = known & (np.abs(SAMPLE_POINTS) < 3) & (np.abs(SAMPLE_POINTS) > 0.1)
    if modest.sum() < 4:
        return None
    for formula in _FORMULAS:
        with np.errstate(all="ignore"):
            shape = formula(Signal.of(SAMPLE_POINTS)).bias
            ends = [shape[modest].argmin(), shape[modest].argmax()]
            (a, b), (at_a, at_b) = shape[modest][ends], values[modest][ends]
            if formula is _FORMULAS[0]:  # the far ends give a line's slope more exactly
                slope = np.diff(values[known][[0, -1]]) / np.diff(shape[known][[0, -1]])
                scale = float(slope[0])
            else:
                scale = (at_b - at_a) / (b - a)
            shift = at_b - scale * b
            error = np.abs(scale * shape + shift - values)
        if (error <= 1e-11 * (np.abs(values) + abs(shift) + abs(scale)))[known].all():
            return _rescaled(formula, scale, shift)
    return None


def _rescaled(formula: Formula, scale: float, shift: float) -> Formula:
    # Rounding the fit away keeps exp(x) from becoming 1.0000000000000002 exp(x) + 1e-16.
    scale, shift = (
        float(round(x)) if abs(x - round(x)) < 1e-13 * min(1, abs(scale)) else x
        for x in (scale, shift)
    )
    return lambda x: formula(x) * scale + shift
