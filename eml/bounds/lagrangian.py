"""The Lagrangian bound on a network's neurons, for a batch of boxes.

Relax each neuron's equation y = w·h + b with a multiplier. What is left separates into a linear
function of the inputs, which peaks at a corner of the box, and one problem a neuron, the maximum
of c·f(y) - λ·y on the neuron's interval. Any multipliers give a valid bound. Writing λ = c·slope
makes the first guess (the chord) the usual backward linear bound, and subgradient steps on the
slopes improve on it.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np

from eml.anytime import Budget
from eml.bounds.interval import Interval, factors
from eml.bounds.lines import chord_slope, intercept
from eml.bounds.receptive import Layer, receptive_fields
from eml.predictors import Activation, Affine, Curve, Product
from eml.predictors.arrays import Bools, Floats, Ints, batch_product, picking
from eml.predictors.curves import SHAPES

_CELLS_AT_ONCE = 1 << 21  # boxes × objectives × neurons
_PRODUCTS_AT_ONCE, _FEWEST_TARGETS = 10_000_000, 8  # targets × weights: a few milliseconds
_STEEPEST = 1e100  # in place of a root's infinite slope at zero
_FIRST_STEP, _LAST_STEP = 0.3, 0.0002  # as shares of a slope's range


class _LayerLines:
    """One line above and one below each neuron of a layer, for each box and objective."""

    def __init__(self, stage: Activation, span: Interval, relu_slope: float | None) -> None:
        self.groups = stage.groups()
        self.span = Interval(span.lower[:, None], span.upper[:, None])
        self.above, self.below = np.ones((2, *self.span.lower.shape))
        self.least, self.most = np.zeros((2, *self.above.shape))  # slopes stay between these
        for curve, neurons in self.groups:
            part = self._part(neurons)
            chord = chord_slope(curve, part)
            self.above[..., neurons] = chord
            self.below[..., neurons] = chord > 0.5 if curve == Curve.RELU else chord
            straight = (curve == Curve.RELU) & (part.lower * part.upper >= 0)
            if curve == Curve.RELU and relu_slope is not None:
                self.below[..., neurons] = np.where(straight, chord, relu_slope)
            least, most = SHAPES[curve].slopes_on(*part)
            self.least[..., neurons] = np.minimum(least, 0)
            self.most[..., neurons] = np.where(straight, 0.0, np.minimum(most, _STEEPEST))
        self.room = self.most - self.least
        self.is_relu = stage.curves == Curve.RELU
        self.momentum: Floats | float = 0.0
        self.energy: Floats | float = 0.0

    def _part(self, neurons: Ints) -> Interval:
        return Interval(self.span.lower[..., neurons], self.span.upper[..., neurons])

    def _touch(self, slope: Floats, sign: float) -> Floats:
        touch = np.zeros((2, *slope.shape))
        for curve, neurons in self.groups:
            found = intercept(curve, slope[..., neurons], self._part(neurons), sign)
            touch[..., neurons] = found
        return touch

    def lines(self, weight: Floats) -> "_Lines":
        """The line that bounds weight * f(y) from above."""
        rising = weight > 0
        height, point = np.where(rising, self._touch(self.above, 1), self._touch(self.below, -1))
        return _Lines(weight, np.where(rising, self.above, self.below), height, point)

    def passed_back(self, weight: Floats) -> tuple[Floats, Floats]:
        """As `lines`, but only their weighted slopes and the sum of their weighted heights."""
        rising = np.maximum(weight, 0)
        falling = weight - rising
        high, low = self._touch(self.above, 1)[0], self._touch(self.below, -1)[0]
        height = np.einsum("...j,...j", rising, high) + np.einsum("...j,...j", falling, low)
        return rising * self.above + falling * self.below, height

    def descend(self, lines: "_Lines", y: Floats, step: float) -> None:
        """Move the slopes against the subgradient, with Adam's scaling."""
        gradient = lines.weight * (y - lines.point)
        self.momentum = 0.6 * self.momentum + 0.4 * gradient
        self.energy = 0.85 * self.energy + 0.15 * gradient**2
        move = step * self.room * self.momentum / (np.sqrt(self.energy) + 1e-300)
        moved = np.clip(lines.slope - move, self.least, self.most)
        moved = np.where(self.room > 0, moved, lines.slope)
        rising = lines.weight > 0
        self.above = np.where(rising & ~self.is_relu, moved, self.above)  # a ReLU's chord is best
        self.below = np.where(rising, self.below, moved)


@dataclass(frozen=True)
class _Lines:
    weight: Floats
    slope: Floats
    height: Floats
    point: Floats


class _ProductPlanes:
    """Each product as its tangent plane at the middle of the box, from which it strays least."""

    def __init__(self, stage: Product, span: Interval) -> None:
        left, right = factors(stage, Interval(span.lower[:, None], span.upper[:, None]))
        self.stage, self.u, self.v = stage, sum(left) / 2, sum(right) / 2
        self.above = left.width * right.width / 4
        self.below = np.where(stage.left == stage.right, 0.0, -self.above)

    def heights(self, weight: Floats) -> Floats:
        return np.where(weight > 0, self.above, self.below) - self.u * self.v * self._paired

    @property
    def _paired(self) -> Bools:
        return self.stage.right >= 0

    def passed_back(self, weight: Floats) -> tuple[Floats, Floats]:
        stage = self.stage
        left = batch_product(weight * self.v, picking(stage.left, stage.n_inputs))
        right = batch_product(weight * self.u, picking(stage.right, stage.n_inputs))
        return left + right, (weight * self.heights(weight)).sum(axis=2)

    def at(self, x: Floats, weight: Floats) -> Floats:
        left, right = x[..., self.stage.left], x[..., self.stage.right] * self._paired
        return left * self.v + right * self.u + self.heights(weight)


def _relaxed(
    layer: Layer, span: Interval, relu_slope: float | None
) -> Affine | _LayerLines | _ProductPlanes:
    if isinstance(layer, Product):
        return _ProductPlanes(layer, span)
    return layer if isinstance(layer, Affine) else _LayerLines(layer, span, relu_slope)


def lagrangian_bounds(
    layers: Sequence[Layer],
    spans: Sequence[Interval],
    targets: Ints,
    steps: int,
    budget: Budget,
    relu_slope: float | None = None,
) -> Interval:
    """Bound some outputs of the last layer, given finite bounds on each layer's inputs.

    The work goes in chunks. After the first, those that the budget cuts off stay unbounded.
    `relu_slope` is that of the line below every open ReLU at first, in place of a guess.
    """
    if not any(isinstance(layer, Affine) and layer.is_sparse for layer in layers):
        return _in_chunks(layers, spans, targets, steps, budget, relu_slope)
    bounds = np.full((2, len(spans[0].lower), len(targets)), np.inf) * [[[-1]], [[1]]]
    for field in receptive_fields(layers, targets):
        pairs = zip(spans, field.inputs, strict=True)
        inner = [Interval(span.lower[:, read], span.upper[:, read]) for span, read in pairs]
        own = np.arange(len(field.chosen))
        bounds[..., field.chosen] = _in_chunks(field.layers, inner, own, steps, budget, relu_slope)
        if not budget.left:
            break
    return Interval(*bounds)


def _in_chunks(
    layers: Sequence[Layer],
    spans: Sequence[Interval],
    targets: Ints,
    steps: int,
    budget: Budget,
    relu_slope: float | None,
) -> Interval:
    n_boxes, widest = len(spans[0].lower), max(layer.n_outputs for layer in layers)
    weights = sum(layer.n_weights for layer in layers if isinstance(layer, Affine))
    some_targets = max(_FEWEST_TARGETS, _PRODUCTS_AT_ONCE // max(weights, 1))
    some_boxes = max(1, _CELLS_AT_ONCE // (2 * min(some_targets, len(targets)) * widest))
    bounds = np.full((2, n_boxes, len(targets)), np.inf)
    for boxes, own in product(_chunks(n_boxes, some_boxes), _chunks(len(targets), some_targets)):
        picked = 1.0 * (targets[own, None] == np.arange(layers[-1].n_outputs))
        inner = [span.at(boxes) for span in spans]
        found = _maximum(layers, inner, np.vstack([-picked, picked]), steps, budget, relu_slope)
        bounds[:, boxes, own] = np.hsplit(found, 2)
        if not budget.left:
            break
    return Interval(-bounds[0], bounds[1])


def _chunks(count: int, size: int) -> list[slice]:
    return [slice(first, first + size) for first in range(0, count, size)]


def _maximum(
    layers: Sequence[Layer],
    spans: Sequence[Interval],
    objectives: Floats,
    steps: int,
    budget: Budget,
    relu_slope: float | None,
) -> Floats:
    box = Interval(spans[0].lower[:, None], spans[0].upper[:, None])
    relaxed = [_relaxed(layer, span, relu_slope) for layer, span in zip(layers, spans, strict=True)]
    best = np.full((len(box.lower), len(objectives)), np.inf)
    for step in (*np.geomspace(_FIRST_STEP, _LAST_STEP, steps), None):
        weight, bound, chosen = objectives[None], np.zeros_like(best), []
        multipliers = []
        for layer in reversed(relaxed):
            if isinstance(layer, Affine):
                bound += weight @ layer.bias
                weight = batch_product(weight, layer.matrix)
            elif step is None or isinstance(layer, _ProductPlanes):
                multipliers += [weight] if step else []
                weight, height = layer.passed_back(weight)
                bound += height
            else:
                chosen.append(lines := layer.lines(weight))
                bound += (weight * lines.height).sum(axis=2)
                weight = weight * lines.slope
        value = np.where(weight > 0, box.upper, box.lower)
        best = np.fmin(best, bound + (weight * value).sum(axis=2))
        if step is None or not budget.left:
            break
        for layer in relaxed:
            if isinstance(layer, Affine):
                value = batch_product(value, layer.matrix.T) + layer.bias
            elif isinstance(layer, _ProductPlanes):
                value = layer.at(value, multipliers.pop())
            else:
                layer.descend(lines := chosen.pop(), value, step)
                value = lines.slope * value + lines.height
    return best
