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
    if not isinstance(last, Trees):
        return np.abs(evaluate(stages, x)) + 1.0
    sizes = np.abs(evaluate(stages, x)) + np.ptp(last.value, axis=0) * len(last.roots)
    if last.slopes is None:
        return sizes
    return sizes + np.nan_to_num(term_sizes(before, x)) @ np.abs(last.slopes).max(axis=0).T
