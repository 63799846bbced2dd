"""Durations from a cluster's log.

Quantile forests learn the distribution of a job's runtime from its request and its user's past.
An embeddable model is then taught their mean.
"""

import numpy as np
from sklearn.ensemble import ExtraTreesRegressor

from eml.learn.forecasting.dataset import Dataset
from eml.learn.forecasting.forecaster import (
    LEVELS,
    Forecaster,
    HeldOut,
    beside_baseline,
    exponential,
)
from eml.learn.forecasting.history import REFERENCE
from eml.learn.forecasting.learners import Examples, student
from eml.learn.forecasting.spread import Spread
from eml.predictors import evaluate
from eml.predictors.arrays import Floats, Ints

_FOREST_ROWS = 100_000  # the latest
_TAUGHT_JOBS = 12_000
_FEWEST_BLENDS = 1500
_PERCENTILES = (np.arange(100) + 0.5) / 100


def fit_cluster(data: Dataset, kind: str) -> tuple[Forecaster, HeldOut]:
    split, splits = data.splits()
    durations, quantiles = [], []
    for train, test in splits:
        trial = _forecaster(data, train, kind)
        x = data.matrix(trial.predictor.features, test)
        durations.append(evaluate(trial.predictor.stages, x)[:, 0])
        quantiles.append(trial.spread.quantiles(x, data.reference[test], LEVELS))
    held_out = beside_baseline(data, split, splits, np.concatenate(durations), np.vstack(quantiles))
    return _forecaster(data, np.arange(len(data.y)), kind), held_out


def _forecaster(data: Dataset, rows: Ints, kind: str) -> Forecaster:
    rows = rows[-_FOREST_ROWS:]
    features, runtimes = data.features(rows), data.y[rows]
    x = data.matrix(features, rows, training=True)
    reference = data.inputs.columns.get_loc(REFERENCE)
    spread, long_run = _runtime_spread(x, runtimes, x[:, reference]), np.quantile(runtimes, 0.99)

    def mean(jobs: Floats) -> Floats:
        """An outcome that is rare both for the job and for the log counts as merely long.

        Otherwise one freak run in a leaf would set the mean of every job that reaches it.
        """
        outcomes = spread.quantiles(jobs, jobs[:, reference], _PERCENTILES)
        return outcomes.clip(max=np.maximum(outcomes[:, [90]], long_run)).mean(axis=1)

    rng = np.random.default_rng(0)
    jobs = x[rng.permutation(len(x))[:_TAUGHT_JOBS]]
    means = mean(jobs)
    blends = _blends(jobs, np.sqrt(means), rng)
    taught = Examples(features, np.vstack([jobs, blends]), np.log(np.append(means, mean(blends))))
    name, learner = student(kind)
    return Forecaster(name, exponential(features, learner(taught)), spread)


def _blends(jobs: Floats, weights: Floats, rng: np.random.Generator) -> Floats:
    """Jobs, drawn by weight, with up to half of their inputs taken from another job.

    They show the student what the forests say around long jobs, of which a log may have few.
    """
    count = max(_FEWEST_BLENDS, len(jobs) // 2)
    own, other = rng.choice(jobs, count, p=weights / weights.sum()), rng.choice(jobs, count)
    return np.where(rng.random(own.shape) < rng.uniform(0, 0.5, (count, 1)), other, own)


def _runtime_spread(x: Floats, runtimes: Floats, reference: Floats) -> Spread:
    """Half the trees learn shares of the request, and half learn runtimes, for when it misleads."""
    shares, recency = runtimes / reference, np.exp(np.linspace(-1.5, 0, len(x)))
    leaf = max(5, len(x) // 3000)
    forest = ExtraTreesRegressor(
        36, min_samples_leaf=leaf, max_features=0.4, random_state=0, n_jobs=-1
    )
    # Long requests weigh more, as they do in a schedule. A few overruns must not steer the splits.
    forest.fit(x, shares.clip(0, 1.5 * np.quantile(shares, 0.9)), recency * np.sqrt(reference))
    relative = Spread.of(forest, x, shares)
    return relative.with_absolute(Spread.of(forest.fit(x, np.sqrt(runtimes), recency), x, runtimes))
