"""Random levels for the quantiles of many jobs, whose errors go together as a model's do."""

import numpy as np
from scipy.special import ndtr

from eml.learn.forecasting.support import distinct_rows
from eml.predictors.arrays import Floats

# How a model's error divides: among all jobs, those that share a value, and those that are alike.
_ALL, _BY_VALUE, _ALIKE = 0.15, 0.45, 0.4


def correlated_levels(x: Floats, shared: Floats, count: int, seed: int) -> Floats:
    """(jobs, count) uniform levels, from a Gaussian copula.

    `shared` is the part of each job's variance that is the model's error, and not its run's noise.
    """
    rng = np.random.default_rng(seed)

    def by_group(columns: Floats) -> Floats:
        groups = distinct_rows(columns)
        return rng.standard_normal((groups.max(initial=0) + 1, count))[groups]

    error = np.sqrt(_ALL) * rng.standard_normal(count) + np.sqrt(_ALIKE) * by_group(x)
    for column in x.T:
        error += np.sqrt(_BY_VALUE / x.shape[1]) * by_group(column[:, None])
    noise = rng.standard_normal(error.shape)
    scores = np.sqrt(shared)[:, None] * error + np.sqrt(1 - shared)[:, None] * noise
    return ndtr(scores).clip(1e-12, 1 - 1e-12)
