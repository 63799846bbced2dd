"""How close sampled service times are to real ones."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd

from eml.learn.forecasting.spread import stratified_levels
from eml.learn.service.samplers import Sampler
from eml.predictors.arrays import Floats

TAILS = (0.5, 0.9, 0.99, 0.999)
REAL = "real"
_DRAWS = 64  # for each row
_MOST_ROWS = 40_000
_CURVE_POINTS = 2001


class Scores(NamedTuple):
    table: pd.DataFrame  # a row a model, the best first: crps, ks, above_q90, above_q99
    quantiles: pd.DataFrame  # by level: the real times, and each model's over all rows
    rows: int

    @property
    def tails(self) -> pd.DataFrame:
        """A row a model, and one for the real times: q50, q90, q99 and q99.9."""
        return self.quantiles.loc[list(TAILS)].rename(lambda level: f"q{100 * level:g}").T


def crps(actual: Floats, samples: Floats) -> float:
    """The mean over rows of E|X - y| - E|X - X'| / 2, with X drawn from the row's samples."""
    count = samples.shape[1]
    weights = (2 * np.arange(count) + 1 - count) / count**2
    return float(np.abs(samples - actual[:, None]).mean() - (np.sort(samples) @ weights).mean())


def ks_distance(actual: Floats, samples: Floats) -> float:
    """The largest gap between the distributions of all real and all sampled times."""
    real, drawn = np.sort(actual), np.sort(samples, axis=None)
    gaps = [
        np.searchsorted(real, real, side) / len(real)
        - np.searchsorted(drawn, real, side) / len(drawn)
        for side in ("left", "right")
    ]
    return float(np.abs(gaps).max())


def compare(samplers: Mapping[str, Sampler], inputs: pd.DataFrame, actual: Floats) -> Scores:
    """Every model draws at the same levels, so luck favours none."""
    every = slice(None, None, 1 + len(actual) // _MOST_ROWS)
    inputs, actual = inputs.iloc[every], actual[every]
    levels = stratified_levels(len(actual), _DRAWS, np.random.default_rng(0))
    grid = np.linspace(0, 1, _CURVE_POINTS).round(6)
    quantiles, rows = {REAL: np.quantile(actual, grid)}, {}
    for name, sampler in samplers.items():
        samples = sampler.draw(inputs, levels)
        quantiles[name] = np.quantile(np.sort(samples, axis=None), grid)
        rows[name] = {"crps": crps(actual, samples), "ks": ks_distance(actual, samples)}
        for level in (0.9, 0.99):
            bound = np.quantile(samples, level, axis=1, method="hazen")
            rows[name][f"above_q{100 * level:g}"] = float(np.mean(actual > bound))
    table = pd.DataFrame(rows).T.sort_values("crps", kind="stable")
    return Scores(table, pd.DataFrame(quantiles, grid), len(actual))
