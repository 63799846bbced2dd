"""The scale of a model's outputs at a point, which does not depend on any bounds."""

from collections.abc import Sequence

import numpy as np

from eml.predictors import Affine, Product, Stage, Trees, evaluate
from eml.predictors.arrays import Floats, weighted_sums


def term_sizes(stages: Sequence[Stage], x: Floats) -> Floats:
    """For each row and output, the total size of the terms that the last stage adds up.

    A neuron counts for at least 1, so that the scale stays put where all neurons are off.
    """
    if not stages:
        return np.abs(x) + 1
    *before, last = stages
    if isinstance(last, Affine):
        return weighted_sums(term_sizes(before, x), abs(last.matrix)) + np.abs(last.bias)
    if isinstance(last, Product):
        return last(term_sizes(before, x))
    return np.abs(evaluate(stages, x)) + (_leaf_spread(last) if isinstance(last, Trees) else 1.0)


def _leaf_spread(trees: Trees) -> Floats:
    sloped = 0.0 if trees.slopes is None else np.abs(trees.slopes).sum(axis=2).max(axis=0)
    return np.ptp(trees.value, axis=0) * len(trees.roots) + sloped
