"""Maximise a tree ensemble over the range of its training data."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.datasets import TABLES_DOWNLOAD, TABLES_SOURCE, cached, synthetic, table
from benchmarks.harness import Family, Instance, Problem, solve_with_eml
from benchmarks.peers import peer
from eml.readers import walking
from eml.search.ensembles.kernels import KERNELS

SHAPES = [  # data, inputs (0 for a table), learner, trees, depth
    ("ridges", 4, "forest", 200, 8),
    ("waves", 4, "boosting", 50, 3),
    ("waves", 4, "boosting", 500, 5),
    ("ridges", 5, "lightgbm", 500, 6),
    ("ridges", 6, "xgboost", 200, 6),
    ("ridges", 8, "forest", 100, 8),
    ("ridges", 8, "lightgbm", 150, 6),
    ("ridges", 8, "xgboost", 400, 6),
    ("waves", 8, "boosting", 100, 3),
    ("waves", 8, "boosting", 100, 5),
    ("waves", 8, "boosting", 300, 4),
    ("waves", 8, "forest", 50, 6),
    ("waves", 8, "forest", 100, 8),
    ("ridges", 10, "forest", 150, 8),
    ("ridges", 10, "xgboost", 150, 5),
    ("waves", 10, "lightgbm", 300, 5),
    ("ridges", 12, "boosting", 200, 4),
    ("ridges", 12, "lightgbm", 100, 5),
    ("waves", 12, "forest", 100, 7),
    ("waves", 12, "xgboost", 100, 4),
    ("ridges", 14, "lightgbm", 150, 5),
    ("waves", 14, "xgboost", 150, 4),
    ("ridges", 16, "forest", 100, 7),
    ("ridges", 16, "xgboost", 60, 5),
    ("waves", 16, "boosting", 200, 3),
    ("waves", 16, "xgboost", 300, 4),
    ("ridges", 20, "forest", 50, 7),
    ("ridges", 20, "xgboost", 500, 6),
    ("waves", 20, "forest", 100, 7),
    ("waves", 20, "lightgbm", 80, 4),
    ("waves", 20, "lightgbm", 500, 3),
    ("concrete", 0, "boosting", 300, 5),
    ("concrete", 0, "forest", 200, 10),
    ("wine", 0, "forest", 100, 8),
    ("wine", 0, "lightgbm", 200, 6),
    ("wine", 0, "xgboost", 100, 5),
]


def _learner(name: str, trees: int, depth: int, seed: int) -> Any:
    from sklearn.ensemble import GradientBoostingRegressor, RandomForestRegressor

    shape = {"n_estimators": trees, "max_depth": depth, "random_state": seed}
    if name == "forest":
        return RandomForestRegressor(**shape)
    if name == "boosting":
        return GradientBoostingRegressor(**shape)
    if name == "xgboost":
        from xgboost import XGBRegressor

        return XGBRegressor(**shape, learning_rate=0.1, n_jobs=1)
    from lightgbm import LGBMRegressor

    return LGBMRegressor(**shape, n_jobs=1, verbose=-1)


@cached
def train(
    source: str, inputs: int, learner: str, trees: int, depth: int, seed: int, data: Path | None
) -> Problem:
    if data is None:
        X, y = synthetic(source, inputs, seed, rows=2000)
    else:
        X, y = table(source, data)
        kept = np.random.default_rng(seed).random(len(y)) < 0.8
        X, y = X[kept], y[kept]
    return Problem(_learner(learner, trees, depth, seed).fit(X, y), X.min(axis=0), X.max(axis=0))


def instances(seeds: Sequence[int], data: Path | None) -> list[Instance]:
    return [
        Instance(
            f"{source}{inputs or ''}-{learner}-{trees}x{depth}-s{seed}",
            "forests" if learner == "forest" else "boosted",
            partial(train, source, inputs, learner, trees, depth, seed, None if inputs else data),
        )
        for seed in seeds
        for source, inputs, learner, trees, depth in SHAPES
        if inputs or data
    ]


def load_kernels() -> None:
    KERNELS.wait()
    walking.KERNELS.wait()


PEERS = "veritas", "omlt", "highs_ml", "scip_ml", "gurobi_ml"
SOLVERS = {"eml": solve_with_eml} | {name: peer(name) for name in PEERS}
FAMILY = Family(
    instances, SOLVERS, warm_up=load_kernels, source=TABLES_SOURCE, download=TABLES_DOWNLOAD
)
