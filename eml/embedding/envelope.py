"""Planes that enclose a whole model, proven by the exact search.

The LP relaxation of a network is far looser than the convex hull of its graph. For
any slopes λ, the search finds c = max ±y - λ·x, and ±y <= λ·x + c cuts the relaxation down to that
hull in one direction. λ = 0 gives the exact range of the output. The other slopes are those of the
hull of sampled predictions, where the planes so far fit it worst.
"""

import time
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.linalg import block_diag

from eml.bounds.hull import Planes, covering_slopes
from eml.bounds.interval import Interval
from eml.predictors import Activation, Affine, Box, Stage, evaluate, fuse
from eml.predictors.arrays import Floats
from eml.readers.merging import side_by_side
from eml.search import search
from eml.search.query import Query, part_way

_SAMPLES = 800
_GAP = 2e-3  # of the output's spread


def enclose(
    stages: Sequence[Stage], box: Box, count: int, deadline: float
) -> tuple[Interval, Planes]:
    """The range of each output of some stages on a box, and `count` planes a side."""
    rng = np.random.default_rng(0)
    points = _towards_the_faces(box, _SAMPLES, rng)
    outputs = evaluate(stages, points)
    k = outputs.shape[1]
    sides = np.vstack([np.eye(k), -np.eye(k)])
    width = np.where(box.upper > box.lower, box.upper - box.lower, np.inf)
    shares, spread = (points - box.lower) / width, np.maximum(np.ptp(outputs, axis=0), 1e-300)
    worth = np.abs(sides) @ spread
    slopes = np.array(
        [
            covering_slopes(shares, outputs @ side / size, count, rng) * size / width
            for side, size in zip(sides, worth, strict=True)
        ]
    )
    limits = np.full(slopes.shape[:2], np.inf)
    for rank, side in np.ndindex(limits.shape[::-1]):
        if time.monotonic() >= deadline:
            break
        query = Query(
            box, np.zeros((0, len(width))), np.zeros(0), np.zeros(0), {}, 0.0, _GAP * worth[side]
        )
        tilted = _tilted(stages, sides[side], slopes[side, rank])
        found = search(tilted, replace(query, deadline=part_way(deadline, 1 / 4)))
        limits[side, rank] = np.inf if found is None else found.bound
    side, rank = np.nonzero(np.isfinite(limits) & slopes.any(axis=2))
    span = Interval(-limits[k:, 0], limits[:k, 0])
    return span, Planes(sides[side], slopes[side, rank], limits[side, rank])


def _towards_the_faces(box: Box, count: int, rng: np.random.Generator) -> Floats:
    """Random points, many of them on the box's faces, where a hull has its vertices."""
    shares = np.clip(rng.uniform(-0.15, 1.15, (count, len(box.lower))), 0, 1)
    points = box.lower + shares * (box.upper - box.lower)
    return np.clip(np.where(box.integer, np.round(points), points), box.lower, box.upper)


def _tilted(stages: Sequence[Stage], side: Floats, slopes: Floats) -> tuple[Stage, ...]:
    """Stages whose one output is side·y - slopes·x."""
    head = Affine(side[None], np.zeros(1))
    if not slopes.any():
        return fuse((*stages, head))
    widened = [Affine(np.vstack([np.eye(len(slopes)), -slopes]), np.zeros(len(slopes) + 1))]
    return fuse(
        (*widened, *map(_passing_one, stages), Affine(np.append(side, 1)[None], np.zeros(1)))
    )


def _passing_one(stage: Stage) -> Stage:
    if isinstance(stage, Affine):
        return Affine(block_diag(stage.weights, 1), np.append(stage.bias, 0))
    assert isinstance(stage, Activation)
    return side_by_side([stage], 1)
