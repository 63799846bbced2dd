"""Training data for the benchmarks, the models trained on it, and a disk cache for those."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from joblib import Memory

# The cache holds pickles that the benchmarks wrote themselves. Do not share it with strangers.
cached = Memory(os.environ.get("EML_BENCHMARK_CACHE", "out/benchmark-cache"), verbose=0).cache

TABLES = {  # name: file under the data folder, target column
    "concrete": ("tables/concrete.csv", "strength"),
    "wine": ("tables/red_wine_quality.csv", "quality"),
    "baskets": ("tables/WFP_dataset.csv", "label"),
}
TABLES_SOURCE = (
    "Models trained here, on generated data and, with --data, on concrete strength (Yeh 1998) and "
    "wine quality (Cortez et al. 2009)."
)
TABLES_DOWNLOAD = (
    "archive.ics.uci.edu, datasets 165 and 186, as tables/concrete.csv and "
    "tables/red_wine_quality.csv"
)


def synthetic(function: str, inputs: int, seed: int, rows: int = 4000) -> tuple[np.ndarray, ...]:
    """Noisy samples of a random smooth, multimodal function on [-1, 1]^inputs, standardised."""
    rng = np.random.default_rng([seed, inputs])
    X = rng.uniform(-1, 1, (rows, inputs))
    y = FUNCTIONS[function](X, rng)
    return X, (y - y.mean()) / y.std() + rng.normal(0, 0.05, rows)


def _waves(X: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A wave along each input, and products of neighbouring inputs."""
    inputs = X.shape[1]
    phase = X * rng.uniform(2, 5, inputs) + rng.uniform(0, 2 * np.pi, inputs)
    return np.sin(phase).sum(axis=1) + (X * np.roll(X, 1, axis=1)) @ rng.normal(0, 1, inputs)


def _ridges(X: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Waves along oblique directions, so that every input interacts with every other."""
    directions = rng.normal(0, 2.5 / np.sqrt(X.shape[1]), (X.shape[1], 6))
    return np.sin(X @ directions + rng.uniform(0, 2 * np.pi, 6)).sum(axis=1)


FUNCTIONS = {"waves": _waves, "ridges": _ridges}


def table(name: str, data: Path) -> tuple[np.ndarray, ...]:
    """The inputs that vary, and the target, of one of `TABLES`."""
    from eml.files.tables import read_table

    file, target = TABLES[name]
    frame = read_table(data / file)
    if (np.diff(frame.iloc[:, 0]) == 1).all():
        frame = frame.iloc[:, 1:]  # row numbers
    X = frame.drop(columns=target).to_numpy(float)
    return X[:, np.ptp(X, axis=0) > 0], frame[target].to_numpy(float)


def fit(learner: str, X: np.ndarray, y: np.ndarray, seed: int) -> Any:
    """A library's default ensemble, or a network named like "2x32"."""
    if learner == "xgboost":
        from xgboost import XGBRegressor

        return XGBRegressor(random_state=seed, n_jobs=1).fit(X, y)
    if learner == "lightgbm":
        from lightgbm import LGBMRegressor

        return LGBMRegressor(random_state=seed, n_jobs=1, verbose=-1).fit(X, y)
    if learner in ("forest", "boosting"):
        from sklearn.ensemble import GradientBoostingRegressor, RandomForestRegressor

        kind = RandomForestRegressor if learner == "forest" else GradientBoostingRegressor
        return kind(random_state=seed).fit(X, y)
    from sklearn.neural_network import MLPRegressor

    layers, width = map(int, learner.split("x"))
    network = MLPRegressor(
        hidden_layer_sizes=(width,) * layers,
        learning_rate_init=0.01,
        max_iter=60,
        random_state=seed,
    )
    # The scaling goes into the weights, since not every peer reads a pipeline.
    centre, spread = X.mean(axis=0), np.where(np.ptp(X, axis=0) > 0, X.std(axis=0), 1.0)
    network.fit((X - centre) / spread, (y - y.mean(axis=0)) / y.std(axis=0))
    network.coefs_[0] = network.coefs_[0] / spread[:, None]
    network.intercepts_[0] = network.intercepts_[0] - centre @ network.coefs_[0]
    network.coefs_[-1] = network.coefs_[-1] * y.std(axis=0)
    network.intercepts_[-1] = network.intercepts_[-1] * y.std(axis=0) + y.mean(axis=0)
    return network


def relu_network(weights: Sequence[np.ndarray], biases: Sequence[np.ndarray]) -> Any:
    """Published weights, a row a neuron, as an MLPRegressor, which every peer reads."""
    from sklearn.neural_network import MLPRegressor

    network = MLPRegressor(hidden_layer_sizes=[len(bias) for bias in biases[:-1]])
    network.partial_fit(np.zeros((1, weights[0].shape[1])), [0.0])
    network.coefs_ = [matrix.T.astype(float) for matrix in weights]
    network.intercepts_ = [bias.astype(float) for bias in biases]
    return network
