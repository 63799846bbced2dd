"""Rising, piecewise-linear maps between a column's values and normal scores.

On such a scale any column looks standard normal, whatever its units, tails and ties. Being
piecewise linear, the map is also one layer of ReLUs in either direction.
"""

from typing import NamedTuple, Self

import numpy as np
from scipy.special import ndtr, ndtri

from eml.predictors.arrays import Floats

_COMMON = 0.01  # a value that this share of rows has gets knots of its own


class ScoreScale(NamedTuple):
    values: Floats
    scores: Floats

    @classmethod
    def onto_scores(cls, column: Floats, knots: int) -> Self:
        """For inputs: equal values share the score of their middle rank."""
        ordered = np.sort(column)
        values = np.unique(_at_scores(ordered, _even_scores(len(ordered), knots)))
        ranks = sum(np.searchsorted(ordered, values, side) for side in ("left", "right"))
        return cls(values, ndtri(ranks / (2 * len(ordered))))

    @classmethod
    def from_scores(cls, column: Floats, knots: int) -> Self:
        """For outputs: a common value, such as no wait at all, spans its share of the scores."""
        ordered, size = np.sort(column), len(column)
        _, first, counts = np.unique(ordered, return_index=True, return_counts=True)
        common = counts >= max(2, _COMMON * size)
        last = first + counts - 1
        edges = np.concatenate([first[common] - 1, first[common], last[common], last[common] + 1])
        scores = np.union1d(
            _even_scores(size, knots), ndtri((edges.clip(0, size - 1) + 0.5) / size)
        )
        scores = scores[np.diff(scores, prepend=-np.inf) > 1e-9]
        return cls(_at_scores(ordered, scores), scores)

    def score(self, values: Floats) -> Floats:
        return np.interp(values, self.values, self.scores)

    def value(self, scores: Floats) -> Floats:
        return np.interp(scores, self.scores, self.values)

    def spread_score(self, values: Floats, rng: np.random.Generator) -> Floats:
        """The inverse of `value`, at a random place within the span of a common value."""
        low = np.searchsorted(self.values, values, "left").clip(max=len(self.values) - 1)
        high = np.searchsorted(self.values, values, "right") - 1
        levels = ndtr(self.scores)
        drawn = levels[low] + rng.random(len(values)) * (levels[high] - levels[low])
        return np.where(high > low, ndtri(drawn), self.score(values))


def normal_scores(column: Floats) -> Floats:
    return ScoreScale.onto_scores(column, 65).score(column)


def hinge_weights(x: Floats, y: Floats) -> Floats:
    """The w for which y[0] + w @ relu(t - x) joins the points, and is level beyond them."""
    return np.diff(np.diff(y) / np.diff(x), prepend=0, append=0)


def _even_scores(size: int, knots: int) -> Floats:
    return np.linspace(1, -1, knots) * ndtri(0.5 / size)


def _at_scores(ordered: Floats, scores: Floats) -> Floats:
    return ordered[(ndtr(scores) * len(ordered)).astype(int).clip(0, len(ordered) - 1)]
