"""The scale of a model's outputs at a point, which does not depend on any bounds."""

from collections.abc import Sequence

import numpy as np

from eml.predictors import Affine, Stage, Trees, evaluate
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
    least = np.ptp(last.value, axis=0) * len(last.roots) if isinstance(last, Trees) else 1.0
    return np.abs(evaluate(stages, x)) + least
