"""Training data for the benchmarks, and a disk cache for the models trained on it."""

import os
from pathlib import Path

import numpy as np
from joblib import Memory

# The cache holds pickles that the benchmarks wrote themselves. Do not share it with strangers.
cached = Memory(os.environ.get("EML_BENCHMARK_CACHE", "out/benchmark-cache"), verbose=0).cache

TABLES = {  # name: file under the data folder, target column
    "concrete": ("tables/concrete.csv", "strength"),
    "wine": ("tables/red_wine_quality.csv", "quality"),
    "baskets": ("tables/WFP_dataset.csv", "label"),
}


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
    if name == "wine":
        frame = frame.iloc[:, 1:]  # row numbers
    X = frame.drop(columns=target).to_numpy(float)
    return X[:, np.ptp(X, axis=0) > 0], frame[target].to_numpy(float)
