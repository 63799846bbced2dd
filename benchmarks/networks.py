"""Maximise a ReLU network over the range of its training data."""

import warnings
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.datasets import TABLES, TABLES_DOWNLOAD, TABLES_SOURCE, cached, synthetic, table
from benchmarks.harness import Family, Instance, Problem, solve_with_eml
from benchmarks.peers import peer

SHAPES = [  # data, inputs, hidden layers, width
    ("waves", 2, 5, 30),
    ("ridges", 3, 3, 50),
    ("waves", 4, 2, 50),
    ("waves", 4, 4, 25),
    ("ridges", 5, 3, 50),
    ("waves", 6, 5, 16),
    ("waves", 8, 2, 32),
    ("ridges", 8, 3, 25),
    ("concrete", 8, 3, 20),
    ("waves", 10, 4, 16),
    ("wine", 11, 2, 32),
    ("ridges", 12, 2, 32),
    ("waves", 12, 3, 20),
    ("waves", 16, 2, 20),
    ("ridges", 16, 2, 32),
    ("ridges", 16, 3, 16),
    ("ridges", 20, 5, 12),
    ("ridges", 24, 2, 24),
    ("waves", 24, 4, 12),
    ("waves", 32, 2, 20),
    ("ridges", 32, 3, 16),
]
CLASSES = {4: "2 to 4 inputs", 8: "5 to 8 inputs", 15: "9 to 15 inputs", 32: "16 to 32 inputs"}


@cached
def train(
    source: str, inputs: int, depth: int, width: int, seed: int, data: Path | None
) -> Problem:
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.neural_network import MLPRegressor

    if data is None:
        X, y = synthetic(source, inputs, seed, rows=2000)
    else:
        X, y = table(source, data)
        X, y = 2 * (X - X.min(axis=0)) / np.ptp(X, axis=0) - 1, (y - y.mean()) / y.std()
    model = MLPRegressor(
        hidden_layer_sizes=(width,) * depth,
        learning_rate_init=3e-3,
        max_iter=100,
        random_state=seed,
    )
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        return Problem(model.fit(X, y), X.min(axis=0), X.max(axis=0))


def instances(seeds: Sequence[int], data: Path | None) -> list[Instance]:
    return [
        Instance(
            f"{source}{inputs}-{depth}x{width}-s{seed}",
            next(name for most, name in CLASSES.items() if inputs <= most),
            partial(train, source, inputs, depth, width, seed, data if source in TABLES else None),
        )
        for seed in seeds
        for source, inputs, depth, width in SHAPES
        if data or source not in TABLES
    ]


PEERS = {name: peer(name) for name in ("gurobi_ml", "omlt", "scip_ml", "highs_ml")}
FAMILY = Family(
    instances, {"eml": solve_with_eml, **PEERS}, source=TABLES_SOURCE, download=TABLES_DOWNLOAD
)
