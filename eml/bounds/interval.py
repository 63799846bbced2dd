"""Interval arithmetic through one stage, for a batch of boxes, rounded outward."""

from typing import NamedTuple, Never, NoReturn

import numpy as np
from numpy.typing import ArrayLike

from eml.bounds.leaves import leaf_ranges, reachable
from eml.errors import UnsupportedError
from eml.predictors import (
    Activation,
    Affine,
    Argmax,
    Curve,
    Impute,
    KernelSum,
    OneHot,
    Product,
    Softmax,
    Stage,
    Trees,
    WeightedMedian,
)
from eml.predictors.arrays import Bools, Floats, Ints, positive_part, spans, weighted_sums
from eml.predictors.curves import SHAPES

ROUNDING = 1e-11  # relative; covers the float64 error of sums of up to 45,000 terms


class Interval(NamedTuple):
    """Bounds on an array of values. A missing constant has NaN for both."""

    lower: Floats
    upper: Floats

    @classmethod
    def up_to(cls, upper: ArrayLike) -> "Interval":
        return cls(np.zeros(np.shape(upper)), np.asarray(upper, float))

    @property
    def width(self) -> Floats:
        return self.upper - self.lower

    @property
    def magnitude(self) -> Floats:
        return np.maximum(np.abs(self.lower), np.abs(self.upper))

    def at(self, index: Ints | Bools | slice | int | tuple[Ints, Ints]) -> "Interval":
        return Interval(self.lower[index], self.upper[index])

    def flat(self) -> "Interval":
        return Interval(self.lower.ravel(), self.upper.ravel())

    def widened(self, by: Floats | float) -> "Interval":
        return Interval(self.lower - by, self.upper + by)

    def shifted(self, by: Floats) -> "Interval":
        return Interval(self.lower + by, self.upper + by)

    def divided(self, parts: Ints) -> "Interval":
        """Each interval as so many equal parts, in order."""
        old, part = np.repeat(np.arange(len(parts)), parts), spans(0 * parts, parts)
        lower, step = self.lower[old], (self.width / parts)[old]
        ends = np.where(part + 1 == parts[old], self.upper[old], lower + (part + 1) * step)
        return Interval(lower + part * step, ends)

    def split(self, entry: Ints, end: Floats, start: Floats) -> "Interval":
        """Two parts of each box of a batch: all up to `end` in an entry, then all from `start`."""
        place, lower, upper = (np.arange(len(entry)), entry), self.lower.copy(), self.upper.copy()
        upper[place], lower[place] = end, start
        return Interval(np.vstack([self.lower, lower]), np.vstack([upper, self.upper]))

    def within(self, other: "Interval") -> "Interval":
        return Interval(np.fmax(self.lower, other.lower), np.fmin(self.upper, other.upper))

    def rounded_outward(self, size: Floats) -> "Interval":
        """Allow for rounding in terms of the given size, one for both ends or one for each.

        Constants stay constants.
        """
        below, above = np.where(self.lower < self.upper, ROUNDING * size, np.zeros(np.shape(self)))
        return Interval(self.lower - below, self.upper + above)


def image(stage: Stage, box: Interval) -> Interval:
    """Bounds on a stage's outputs, given (n, n_inputs) bounds on its inputs."""
    match stage:
        case Affine():
            return _affine(stage, box)
        case Activation():
            return _activation(stage, box)
        case Product():
            return _product(stage, box)
        case Trees():
            return _trees(stage, box)
        case OneHot():
            lower, upper = box.lower[:, stage.source], box.upper[:, stage.source]
            copied = np.isnan(stage.match)
            return Interval(
                np.where(copied, lower, (lower == stage.match) & (upper == stage.match)),
                np.where(copied, upper, (lower <= stage.match) & (stage.match <= upper)),
            )
        case Softmax():
            return Interval(np.zeros_like(box.lower), np.ones_like(box.lower))
        case Argmax():
            possible = box.upper >= box.lower.max(axis=1, keepdims=True)
            return Interval(
                np.where(possible, stage.labels, np.inf).min(axis=1, keepdims=True),
                np.where(possible, stage.labels, -np.inf).max(axis=1, keepdims=True),
            )
        case Impute() | WeightedMedian():  # non-decreasing in every input
            return Interval(stage(box.lower), stage(box.upper))
        case KernelSum():
            for layer in stage.layers:
                box = image(layer, box)
            return box
        case _:
            refuse_stage(stage)


def refuse_stage(stage: Never) -> NoReturn:
    """Ends a dispatch on stages. The type checker reports any known stage that gets here."""
    raise UnsupportedError(
        f"eml cannot bound or encode a {type(stage).__name__} stage. "
        "Build the predictor from the stages in eml.predictors."
    )


def _finite(values: Floats) -> Floats:
    return np.where(np.isfinite(values), values, 0.0)


def _affine(stage: Affine, box: Interval) -> Interval:
    rising = positive_part(stage.matrix)
    falling = stage.matrix - rising
    lower = weighted_sums(box.lower, rising) + weighted_sums(box.upper, falling) + stage.bias
    upper = weighted_sums(box.upper, rising) + weighted_sums(box.lower, falling) + stage.bias
    # Each end has its own terms, so that a sum of squares plus a small constant stays positive.
    ends = _finite(np.abs(box))
    size = weighted_sums(ends, rising) - weighted_sums(ends[::-1], falling)
    return Interval(lower, upper).rounded_outward(size + np.abs(stage.bias))


def _activation(stage: Activation, box: Interval) -> Interval:
    lower, upper = box.lower.copy(), box.upper.copy()
    for curve, neurons in stage.groups():
        own = ..., slice(None) if len(neurons) == stage.n_inputs else neurons
        lower[own], upper[own] = SHAPES[curve].range_on(box.lower[own], box.upper[own])
    bounds = Interval(lower, upper)
    return bounds.rounded_outward((stage.curves > Curve.RELU) * _finite(np.abs(bounds)))


def factors(stage: Product, box: Interval) -> tuple[Interval, Interval]:
    """Bounds on the left and the right factor of each output. A copy's right factor is 1."""
    left = Interval(*(end[..., stage.left] for end in box))
    return left, Interval(*(np.where(stage.right < 0, 1.0, end[..., stage.right]) for end in box))


def times(left: Interval, right: Interval) -> Interval:
    """The range of a product, before rounding. Zero times an infinite bound is zero."""
    with np.errstate(all="ignore"):
        corners = np.array([a * b for a in left for b in right])
    corners[np.isnan(corners) & ~np.isnan([*left, *right]).any(axis=0)] = 0.0
    return Interval(corners.min(axis=0), corners.max(axis=0))


def _product(stage: Product, box: Interval) -> Interval:
    lower, upper = times(*factors(stage, box))
    bounds = Interval(np.where(stage.left == stage.right, np.maximum(lower, 0), lower), upper)
    return bounds.rounded_outward((stage.right >= 0) * _finite(np.abs(bounds)))


def _trees(stage: Trees, box: Interval) -> Interval:
    forest = reachable(stage, *box)
    least, most = leaf_ranges(stage, forest, *box)
    shape = len(box.lower), len(stage.roots), stage.n_outputs
    least = np.minimum.reduceat(least, forest.first_leaves).reshape(shape)
    most = np.maximum.reduceat(most, forest.first_leaves).reshape(shape)
    size = _finite(np.abs(least) + np.abs(most)).sum(axis=1) + np.abs(stage.base)
    bounds = Interval(least.sum(axis=1) + stage.base, most.sum(axis=1) + stage.base)
    return bounds.rounded_outward(size)
