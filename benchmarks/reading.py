"""Milliseconds for `eml.read` of trees, and the share of leaves that its comparison reaches."""

import time
from functools import partial

import lightgbm
import numpy as np
import xgboost
from sklearn.ensemble import GradientBoostingRegressor, RandomForestRegressor
from sklearn.tree import DecisionTreeRegressor

import eml
from eml.predictors import LEAF
from eml.readers.probes import probe_sets

ROWS, INPUTS, REPEATS = 5000, 10, 5
forest = partial(RandomForestRegressor, max_features=2, random_state=0)
MODELS = {
    "one full tree": DecisionTreeRegressor(random_state=0),
    "gradient boosting": GradientBoostingRegressor(max_features=3, random_state=0),
    "LightGBM": lightgbm.LGBMRegressor(n_jobs=1, verbose=-1),
    "XGBoost": xgboost.XGBRegressor(n_jobs=1),
    "forest of depth 8": forest(max_depth=8),
    "forest of full trees": forest(),
}


def main() -> None:
    rng = np.random.default_rng(0)
    X = rng.random((ROWS, INPUTS))
    y = 10 * np.sin(3 * X[:, 0] * X[:, 1]) + X[:, 2:5] @ [8, 10, 5] + rng.normal(size=ROWS)
    for name, model in MODELS.items():
        model.fit(X, y)
        seconds = []
        for _ in range(REPEATS):
            start = time.perf_counter()
            predictor = eml.read(model)
            seconds.append(time.perf_counter() - start)
        (trees,) = predictor.stages
        takes_gaps = model.__sklearn_tags__().input_tags.allow_nan
        x = next(probe_sets(predictor, None, lambda _, answer=takes_gaps: answer)).x
        leaves, reached = (trees.feature == LEAF).sum(), len(np.unique(trees.leaves_of(x)))
        median = 1000 * np.median(seconds)
        print(f"{name}: {leaves:,} leaves, {reached / leaves:.1%} reached, {median:.0f} ms")


if __name__ == "__main__":
    main()
