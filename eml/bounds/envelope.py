"""Planes that enclose a whole model, proven by splitting its box a fixed number of times.

The LP relaxation of a network is far looser than the convex hull of its graph. For any slopes λ,
a bound c >= max ±y - λ·x gives the plane ±y <= λ·x + c, which cuts the relaxation down in one
direction. λ = 0 gives the range of the output. The other slopes are those of the hull of sampled
predictions, where the planes so far fit it worst. Cheap bounds grow tight on small boxes, so the
boxes that hold the planes up are split, and all planes share them.
"""

from collections.abc import Sequence

import numpy as np
from scipy.sparse import block_diag

from eml.bounds.chain import lagrangian, propagate
from eml.bounds.hull import Planes, covering_slopes
from eml.bounds.interval import Interval
from eml.bounds.leaves import reachable
from eml.predictors import Activation, Affine, Curve, Stage, Trees, evaluate, fuse
from eml.predictors.arrays import Floats, Ints

_SAMPLES = 800
_GAP = 2e-3  # of the output's spread
_ROUNDS = 8


def enclose(
    stages: Sequence[Stage], box: Interval, count: int, n_boxes: int
) -> tuple[Interval, Planes]:
    """The range of each output on a box, and `count` planes a side, from bounding `n_boxes`."""
    rng = np.random.default_rng(0)
    # Many points lie on the box's faces, where a hull has its vertices.
    shares = np.clip(rng.uniform(-0.15, 1.15, (_SAMPLES, len(box.lower))), 0, 1) * (box.width > 0)
    points = box.lower + shares * box.width
    outputs = evaluate(stages, points)
    k, width = outputs.shape[1], np.where(box.width > 0, box.width, np.inf)
    sides = np.vstack([np.eye(k), -np.eye(k)])
    worth = np.abs(sides) @ np.maximum(np.ptp(outputs, axis=0), 1e-300)
    slopes = np.vstack(
        [
            covering_slopes(shares, outputs @ side / size, count, rng) * size / width
            for side, size in zip(sides, worth, strict=True)
        ]
    )
    sides, worth = np.repeat(sides, count + 1, axis=0), np.repeat(worth, count + 1)
    tilted = _tilted(stages, sides, slopes)
    limits = _maxima(tilted, box, evaluate(tilted, points).max(axis=0), worth, n_boxes)
    level, sloped = limits[:: count + 1], slopes.any(axis=1)
    return Interval(-level[k:], level[:k]), Planes(sides[sloped], slopes[sloped], limits[sloped])


def _maxima(
    stages: Sequence[Stage], box: Interval, reached: Floats, worth: Floats, n_boxes: int
) -> Floats:
    """An upper bound on each output. `reached` are values that the outputs are known to take."""

    def bound(boxes: Interval) -> Floats:
        return propagate(stages, boxes, [lagrangian(stages, 0)])[-1].upper

    boxes = Interval(box.lower[None], box.upper[None])
    tops, at_once = bound(boxes), max(n_boxes // (2 * _ROUNDS), 1)
    while 2 * len(tops) < n_boxes:
        excess = ((tops - reached) / worth).max(axis=1)
        order = np.argsort(-excess, kind="stable")
        chosen, kept = np.split(order, [min(at_once, int((excess > _GAP).sum()))])
        if not len(chosen):
            break
        halves = _halves(stages[0], boxes.at(chosen))
        middles = evaluate(stages, (halves.lower + halves.upper) / 2)
        reached = np.maximum(reached, middles.max(axis=0))
        tops = np.vstack([tops[kept], np.minimum(bound(halves), np.tile(tops[chosen], (2, 1)))])
        boxes = Interval(*np.concatenate([boxes.at(kept), halves], axis=1))
    return tops.max(axis=0)


def _halves(first: Stage, boxes: Interval) -> Interval:
    """All lower halves, then all upper halves."""
    feature, at = _split_points(first, boxes)
    top = boxes.upper[np.arange(len(at)), feature]
    return boxes.split(feature, at, np.minimum(np.nextafter(at, np.inf), top))


def _split_points(first: Stage, boxes: Interval) -> tuple[Ints, Floats]:
    """For each box, the input that the first stage depends on most, and where to split it."""
    rows, middle = np.arange(len(boxes.lower)), (boxes.lower + boxes.upper) / 2
    if isinstance(first, Trees):
        forest = reachable(first, *boxes)
        tested = forest.split_tree // len(first.roots), first.feature[forest.split_node]
        weight, total = np.zeros((2, *middle.shape))
        np.add.at(weight, tested, 1)
        np.add.at(total, tested, first.threshold[forest.split_node])
        middle = np.where(weight > 0, np.clip(total / np.maximum(weight, 1), *boxes), middle)
    else:
        assert isinstance(first, Affine)
        weight = boxes.width * abs(first.matrix).sum(axis=0)
    feature = weight.argmax(axis=1)
    return feature, middle[rows, feature]


def _tilted(stages: Sequence[Stage], sides: Floats, slopes: Floats) -> tuple[Stage, ...]:
    """Stages whose outputs are sides @ y - slopes @ x."""
    zeros, width = np.zeros(len(sides)), slopes.shape[1]
    if not slopes.any():
        return fuse((*stages, Affine(sides, zeros)))
    # The copy of the inputs is in shares of the slopes, so that it hardly sways the splits.
    size = np.maximum(np.abs(slopes).max(axis=0), 1e-300) * 1e-6
    twice = Affine(np.vstack([np.eye(width), np.diag(size)]), np.zeros(2 * width))
    passing = [_passing(stage, width) for stage in stages]
    return fuse((twice, *passing, Affine(np.hstack([sides, -slopes / size]), zeros)))


def _passing(stage: Stage, width: int) -> Stage:
    """A layer that also hands on so many further values."""
    if isinstance(stage, Affine):
        return Affine(block_diag([stage.matrix, np.eye(width)]), np.pad(stage.bias, (0, width)))
    assert isinstance(stage, Activation)
    return Activation(np.append(stage.curves, np.full(width, Curve.IDENTITY)))
