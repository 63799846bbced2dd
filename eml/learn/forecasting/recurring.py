"""What a configuration's own runs say of its next one, beside what a model says."""

from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from eml.learn.forecasting.dataset import Dataset
from eml.learn.splits import FOLDS, Splits
from eml.predictors.arrays import Bools, Floats, Ints

_FEWEST_REPEATS = 4  # from which the noise of a run can be told
_PRIOR_REPEATS = 3  # how strongly a configuration's noise is drawn to the usual one
_LEEWAY = 0.75  # standard errors of its median, within which a configuration's forecast stays


class OwnRuns(NamedTuple):
    """For each configuration among some runs, in the logarithm of the duration."""

    first: Ints  # one of its rows
    runs: Ints  # how many
    median: Floats
    mean: Floats  # with each run counted as within a factor e of the median
    noise: Floats  # of one run, as a standard deviation; NaN if too few runs repeat
    trusted: Bools  # whether its own runs have a say
    is_zero: Bools  # whether it takes no time, which no model of other configurations should learn

    @classmethod
    def of(cls, data: Dataset, rows: Ints) -> Self:
        _, first, same = np.unique(
            data.configurations[rows], return_index=True, return_inverse=True
        )
        count = np.bincount(same)
        median = np.log(pd.Series(data.y[rows]).groupby(same).median().to_numpy())
        noise = _noise(pd.Series(np.log(data.y[rows].clip(data.resolution / 2))), same, count)
        # Where there is no size to go by, or most jobs recur, even a single run is evidence.
        recurs = not np.isnan(noise).all()
        trusted = data.is_categorical | recurs & ((count > 1) | (2 * len(count) <= len(rows)))
        is_zero = (data.y[rows] < data.resolution).any() & (median < np.log(data.resolution / 100))
        is_zero &= data.is_categorical | (count > 1)
        return cls(
            first=rows[first],
            runs=count,
            median=median,
            mean=median
            + np.bincount(same, (np.log(data.y[rows]) - median[same]).clip(-1, 1)) / count,
            noise=noise,
            trusted=trusted | is_zero,
            is_zero=is_zero,
        )

    def blended(self, modelled: Floats) -> Floats:
        """A mean of each median and the model's forecast, weighted by their precision.

        It stays close to the median even so, since a model that suits most configurations may
        miss one.
        """
        error = np.nan_to_num(self.noise) / np.sqrt(self.runs) * ~self.is_zero
        apart, judged = modelled - self.median, self.trusted & ~self.is_zero
        misfit = max(0.0, (apart**2 - error**2)[judged].sum() / max(1, judged.sum()))
        pull = apart * error**2 / (error**2 + misfit + 1e-300)
        blend = self.median + pull.clip(-_LEEWAY * error, _LEEWAY * error)
        return np.where(self.trusted, blend, modelled)

    @property
    def scatter(self) -> Floats:
        """Of the next run around the forecast; NaN where the runs do not tell."""
        scatter = self.noise.clip(1e-9) * np.sqrt(1 + 1 / self.runs)
        return np.where(self.trusted, scatter, np.nan)


def _noise(y: pd.Series, same: Ints, count: Ints) -> Floats:
    """From deviations that are capped, so that one run that failed early does not set it."""
    repeats = count - 1
    if repeats.sum() < _FEWEST_REPEATS:
        return np.full(len(count), np.nan)
    # A normal sample's deviations from its median add up to about 0.9 sd for each repeat.
    deviations = (y - y.groupby(same).transform("median")).abs().to_numpy() / 0.9
    usual = np.median(np.bincount(same, deviations)[repeats > 0] / repeats[repeats > 0])
    totals = np.bincount(same, deviations.clip(max=max(1, 4 * usual)))
    return (totals + _PRIOR_REPEATS * usual) / (repeats + _PRIOR_REPEATS)


def repeat_splits(data: Dataset, enough: float) -> Splits:
    """Fifths of the runs that repeat, so that each held-out run has a like one in training."""
    rows, count = np.arange(len(data.y)), np.bincount(data.configurations)[data.configurations]
    shuffled = np.random.default_rng(0).permutation(rows)
    repeated = shuffled[count[shuffled] > 1]
    repeated = repeated[np.argsort(data.configurations[repeated], kind="stable")]
    fifths = int(np.clip(FOLDS * enough / max(1, len(repeated)), 1, FOLDS))
    held = [np.sort(repeated[fold::FOLDS]) for fold in range(fifths)]
    return [(np.setdiff1d(rows, test), test) for test in held if len(test)]
