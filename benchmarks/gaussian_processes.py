"""Maximise a Gaussian process of 100 points in 4 inputs: its mean, or its mean plus 2 std."""

import warnings
from collections.abc import Sequence
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np

import eml
from benchmarks.datasets import cached
from benchmarks.harness import Family, Instance, Problem, solve_with_eml
from eml.predictors import Affine
from eml.solver.partition import KERNELS

POINTS, INPUTS, KAPPA = 100, 4, 2.0
KERNEL_NAMES = "rbf", "matern32", "matern52", "rational"
NOISES = {"exact": 0.0, "noisy": 0.05}  # as a share of the target's standard deviation


def _target(shape: str, X: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    if shape == "bowl":  # so smooth that the fitted weights are huge, and cancel
        offsets = (X - rng.uniform(0.3, 0.7, INPUTS)) @ (
            np.eye(INPUTS) + rng.random((INPUTS, INPUTS))
        )
        return 1 - np.log1p((offsets**2).sum(axis=1) / 4)
    if shape == "waves":
        return np.sin(X @ rng.normal(0, 2.5, (INPUTS, 3)) + rng.uniform(0, 6, 3)).sum(axis=1)
    offsets = X[:, None] - rng.random((6, INPUTS))
    return np.exp(-(offsets**2 * rng.uniform(2, 12, (6, INPUTS))).sum(axis=2)) @ rng.uniform(
        1, 3, 6
    )


@cached
def train(shape: str, kernel: str, noise: str, seed: int) -> Any:
    """With every hyperparameter fitted by the marginal likelihood."""
    from sklearn.gaussian_process import GaussianProcessRegressor, kernels

    rng, lengths = np.random.default_rng(seed), np.ones(INPUTS)
    X = rng.random((POINTS, INPUTS))
    y = _target(shape, X, rng)
    y += NOISES[noise] * y.std() * rng.standard_normal(POINTS)
    radial = {
        "rbf": kernels.RBF(lengths / 2, (0.05, 1e3)),
        "matern32": kernels.Matern(lengths, nu=1.5),
        "matern52": kernels.Matern(lengths, nu=2.5),
        "rational": kernels.RationalQuadratic(),
    }[kernel]
    prior = 1.0 * radial + kernels.WhiteKernel(0.01) if NOISES[noise] else 1.0 * radial
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return GaussianProcessRegressor(prior, normalize_y=True).fit(X, y)


def build(goal: str, *fit: Any) -> Problem:
    model = train(*fit)
    if goal == "upper":
        model = eml.mean_and_std(model).then(Affine(np.array([[1.0, KAPPA]]), np.zeros(1)))
    return Problem(model, np.zeros(INPUTS), np.ones(INPUTS))


def instances(seeds: Sequence[int], data: Path | None) -> list[Instance]:
    cases = product(seeds, ("mean", "upper"), ("bowl", "waves", "peaks"), KERNEL_NAMES, NOISES)
    return [
        Instance(f"{goal}-{'-'.join(fit)}-s{seed}", goal, partial(build, goal, *fit, seed))
        for seed, goal, *fit in cases
    ]


FAMILY = Family(instances, {"eml": solve_with_eml}, seeds=(100, 101, 102), warm_up=KERNELS.wait)
