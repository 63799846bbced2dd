"""Durations from a table of runs.

Several learners compete to predict the logarithm of the duration. A quantile forest then learns
the spread of the winner's held-out errors.
"""

import time
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from sklearn.ensemble import ExtraTreesRegressor

from eml.learn.forecasting.dataset import Dataset, Splits
from eml.learn.forecasting.forecaster import LEVELS, Forecaster, Trial, exponential
from eml.learn.forecasting.learners import Examples, Learner, learners
from eml.learn.forecasting.scores import point_scores
from eml.learn.forecasting.spread import Spread
from eml.predictors import Predictor, evaluate
from eml.predictors.arrays import Floats, Ints

_CONTEST_ROWS = 20_000
_OUTRUN = 1.3  # an entrant whose error is this many times the least leaves the contest


@dataclass
class _Entrant:
    kind: str
    learner: Learner
    predicted: Floats = field(default_factory=lambda: np.empty(0))  # for the folds so far
    seconds: float = 0.0  # that its last fold took

    def predict_fold(self, data: Dataset, train: Ints, test: Ints) -> None:
        began = time.monotonic()
        few = np.random.default_rng(0).permutation(train)[:_CONTEST_ROWS]
        predictor = _trained(data, few, self.learner)
        fold = evaluate(predictor.stages, data.matrix(predictor.features, test))
        self.predicted = np.append(self.predicted, fold)
        self.seconds = time.monotonic() - began

    def loss(self, actual: Floats) -> float:
        """Relative error, once for each job and once for each unit of time."""
        per_job = float(np.abs(np.log(self.predicted / actual)).mean())
        return per_job + point_scores(actual, self.predicted)["wmape"]


def fit_table(
    data: Dataset, splits: Splits, kind: str, deadline: float
) -> tuple[Forecaster, Trial, bool]:
    """The flag says that the contest was cut short, to end by `deadline` on the monotonic clock."""
    winner, cut_short = _contest(data, splits, kind, deadline)
    predictor = _trained(data, np.arange(len(data.y)), winner.learner)
    rows, predicted = np.concatenate([test for _, test in splits]), winner.predicted
    x, units = data.matrix(predictor.features, rows), data.units[rows]
    ratios = data.y[rows] / predicted
    # The quantiles that are scored come from the other half's errors.
    half = pd.factorize(units)[0] % 2 == 0
    quantiles = np.outer(predicted, np.ones(len(LEVELS)))
    if not half.all():
        for side in (half, ~half):
            spread = _error_spread(x[~side], ratios[~side], units[~side])
            quantiles[side] = spread.quantiles(x[side], predicted[side], LEVELS)
    final = Forecaster(winner.kind, predictor, _error_spread(x, ratios, units))
    return final, Trial(predicted, quantiles), cut_short


def _contest(data: Dataset, splits: Splits, kind: str, deadline: float) -> tuple[_Entrant, bool]:
    """The entrant with the least held-out error. Those that fall far behind skip later folds."""
    entrants, actual = [_Entrant(*setting) for setting in learners(kind)], np.empty(0)
    cut_short = False
    for fold, (train, test) in enumerate(splits):
        actual = np.append(actual, data.y[test])
        for count, entrant in enumerate(entrants, 1):
            entrant.predict_fold(data, train, test)
            # The winner still has its later folds, its fit to all runs and its spread to do.
            needed = (len(splits) - fold + 2) * max(rival.seconds for rival in entrants)
            if count < len(entrants) and time.monotonic() + needed > deadline:
                entrants, cut_short = entrants[:count], True
                break
        entrants.sort(key=lambda entrant: entrant.loss(actual))
        margin = _OUTRUN + 10 / len(np.unique(actual))  # few runs are weak evidence
        limit = margin * entrants[0].loss(actual)
        entrants = [entrant for entrant in entrants if entrant.loss(actual) <= limit]
    return entrants[0], cut_short


def _trained(data: Dataset, rows: Ints, learner: Learner) -> Predictor:
    """Repeats of a configuration count as one example, with the mean of their logarithms."""
    features = data.features(rows)
    _, first, same = np.unique(data.configurations[rows], return_index=True, return_inverse=True)
    y = np.bincount(same, np.log(data.y[rows])) / np.bincount(same)
    x = data.matrix(features, rows[first], training=True)
    return exponential(features, learner(Examples(features, x, y)))


def _error_spread(x: Floats, ratios: Floats, units: Ints) -> Spread:
    """Leaves group jobs by the size of their errors, and hold enough to show a distribution."""
    distinct = len(np.unique(units))
    leaf = int(len(x) / distinct * max(12, np.sqrt(distinct) / 2))
    forest = ExtraTreesRegressor(32, min_samples_leaf=leaf, random_state=0)
    return Spread.of(forest.fit(x, np.sqrt(np.abs(np.log(ratios)))), x, ratios)
