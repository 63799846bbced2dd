"""Slopes of planes that lie close above a cloud of points in the unit cube."""

from typing import NamedTuple

import numpy as np

from eml.predictors.arrays import Bools, Floats

_CANDIDATES = 64
_STEPS = np.geomspace(0.5, 0.005, 40)  # for heights that span about 1


class Planes(NamedTuple):
    """sides @ y - slopes @ x - switches @ t <= limits, where t marks the open ReLUs that are on."""

    sides: Floats
    slopes: Floats
    limits: Floats
    switches: Floats | None = None


def slopes_at(anchors: Floats, x: Floats, y: Floats, among: Bools | bool = True) -> Floats:
    """The slope of the upper hull above each anchor. `among` picks each anchor's own points.

    That slope minimises the height at the anchor of a plane that clears all the points, which is
    convex in the slope, so subgradient steps find it.
    """
    slopes, heights = np.zeros_like(anchors), np.where(among, y, -np.inf)
    for step in _STEPS:
        pull = x[(heights - slopes @ x.T).argmax(axis=1)] - anchors
        slopes += step * pull / (np.linalg.norm(pull, axis=1, keepdims=True) + 1e-12)
    return slopes


def covering_slopes(x: Floats, y: Floats, count: int, rng: np.random.Generator) -> Floats:
    """Zero, then `count` slopes, each of which most lowers the roof that those before it form."""
    anchors = (0.05 + 0.9 * x[rng.choice(len(x), _CANDIDATES)]) * x.any(axis=0)
    slopes = np.vstack([np.zeros(x.shape[1]), slopes_at(anchors, x, y)])
    heights = slopes @ anchors.T + (y - slopes @ x.T).max(axis=1, keepdims=True)
    chosen, roof = [0], heights[0]
    for _ in range(count):
        chosen.append(int(np.minimum(heights, roof).sum(axis=1).argmin()))
        roof = np.minimum(roof, heights[chosen[-1]])
    return slopes[chosen]
