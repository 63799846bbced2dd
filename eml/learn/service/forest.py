"""Train the quantile forest."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from eml.learn.forecasting.spread import Spread, stratified_levels
from eml.learn.service.context import STATE
from eml.learn.service.samplers import ForestSampler
from eml.learn.service.scales import normal_scores
from eml.learn.service.scoring import crps
from eml.predictors.arrays import Floats

_TREES, _TRIAL_TREES = 48, 12
_LEAF_SIZES = (400, 100, 25, 8)
_MOST_ROWS = 150_000  # the latest
_CHECKED_ROWS = 8000


def grow(
    inputs: pd.DataFrame, stays: Floats, leaf: int, seed: int, trees: int = _TREES
) -> ForestSampler:
    """It does without the recurrent network, so it is the same with and without torch."""
    from sklearn.ensemble import ExtraTreesRegressor  # slow, and the other kinds do without it

    names = [name for name in inputs.columns if not name.startswith(STATE)]
    x, stays = inputs[names].to_numpy(float)[-_MOST_ROWS:], stays[-_MOST_ROWS:]
    model = ExtraTreesRegressor(
        trees, min_samples_leaf=leaf, max_features=0.6, random_state=seed, n_jobs=-1
    )
    return ForestSampler(names, Spread.of(model.fit(x, normal_scores(stays)), x, stays))


def best_leaf_size(
    inputs: pd.DataFrame, stays: Floats, training: int, seed: int, progress: Callable[[str], None]
) -> int:
    """Shrink the leaves of a small forest for as long as its CRPS on the later rows falls."""
    checked = slice(training, None, 1 + (len(stays) - training) // _CHECKED_ROWS)
    levels = stratified_levels(len(stays[checked]), 16, np.random.default_rng(0))
    least, best = np.inf, _LEAF_SIZES[-1]
    for leaf in (size for size in _LEAF_SIZES if 4 * size <= training):
        progress(f"quantile forest, leaves of {leaf}")
        forest = grow(inputs.iloc[:training], stays[:training], leaf, seed, _TRIAL_TREES)
        if (score := crps(stays[checked], forest.draw(inputs.iloc[checked], levels))) >= least:
            break
        least, best = score, leaf
    return best
