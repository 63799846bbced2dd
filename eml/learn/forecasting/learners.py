"""Embeddable regressors of a logarithm: a few settings of each kind, sized to the data."""

import warnings
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from sklearn.ensemble import ExtraTreesRegressor, HistGradientBoostingRegressor
from sklearn.exceptions import ConvergenceWarning
from sklearn.neural_network import MLPRegressor
from threadpoolctl import threadpool_limits

from eml.errors import EmlError
from eml.learn.forecasting.tree_terms import trees_of
from eml.predictors import (
    Activation,
    Affine,
    Curve,
    Feature,
    Impute,
    OneHot,
    Stage,
    Trees,
    evaluate,
    fuse,
)
from eml.predictors.arrays import Floats
from eml.readers import read

_MOST_LEAVES = 2000  # in one tree of a forest
_NETWORK_ROWS = 20_000
_ROWS_FOR_FULL_BATCH = 2000
_REACH = np.log(1000.0)  # how far a network may go beyond the durations that it has seen


class Examples(NamedTuple):
    features: tuple[Feature, ...]
    x: Floats
    y: Floats


Learner = Callable[[Examples], tuple[Stage, ...]]


def learners(kind: str) -> list[tuple[str, Learner]]:
    """The settings to try for a kind of model, each with its kind. The first suits large logs."""
    settings: dict[str, list[Learner]] = {
        "boosting": [partial(boosting, smooth=False), partial(boosting, smooth=True)],
        "forest": [partial(forest, smooth=False), partial(forest, smooth=True)],
        "network": [partial(network, smooth=False), partial(network, smooth=True)],
    }
    if kind not in ("auto", *settings):
        raise EmlError(f"--kind must be auto, forest, boosting or network, not {kind!r}.")
    return [
        (name, one) for name, each in settings.items() if kind in ("auto", name) for one in each
    ]


def student(kind: str) -> tuple[str, Learner]:
    """The setting for learning another model's answers, which have no noise, with its kind."""
    name, learner = learners(kind)[0]
    return name, _quick_boosting if name == "boosting" else learner


def forest(examples: Examples, smooth: bool) -> tuple[Stage, ...]:
    leaf = max(5 if smooth else 1, len(examples.y) // (2 * _MOST_LEAVES))
    model = ExtraTreesRegressor(
        50, min_samples_leaf=leaf, random_state=0, n_jobs=_threads(examples)
    )
    return (trees_of(model.fit(examples.x, examples.y)),)


def boosting(examples: Examples, smooth: bool) -> tuple[Stage, ...]:
    size, leaves = len(examples.y), _leaves(examples)
    if smooth:
        return _boosted(examples, 100, 0.06, leaves // 2 + 1, int(np.clip(size // 20, 1, 20)))
    return _boosted(examples, 250, 0.12, leaves, int(np.clip(size // 1500, 2, 20)))


def _quick_boosting(examples: Examples) -> tuple[Stage, ...]:
    return _boosted(examples, 80, 0.2, _leaves(examples), 5)


def small_boosting(examples: Examples) -> Trees:
    """For a rough correction, which should add little to a model's size."""
    return _boosted(examples, 25, 0.25, 6, int(np.clip(len(examples.y) // 10, 3, 20)))[0]


def _leaves(examples: Examples) -> int:
    return int(np.clip(np.sqrt(len(examples.y)) / 2, 6, 40))


def _boosted(
    examples: Examples, trees: int, rate: float, leaves: int, least_leaf: int
) -> tuple[Trees]:
    model = HistGradientBoostingRegressor(
        max_iter=trees,
        learning_rate=rate,
        max_leaf_nodes=leaves,
        min_samples_leaf=least_leaf,
        early_stopping=False,
        random_state=0,
    )
    # Binning needs a value in each column, and OpenMP threads only contend on data of this size.
    x = np.where(np.isnan(examples.x).all(axis=0), 0.0, examples.x)
    with threadpool_limits(1, "openmp"):
        return (trees_of(model.fit(x, examples.y)),)


def network(examples: Examples, smooth: bool) -> tuple[Stage, ...]:
    """A ReLU network on standardised inputs, with its output held within reach of the data."""
    rows = np.random.default_rng(0).permutation(len(examples.y))[:_NETWORK_ROWS]
    front = _front(examples.features, examples.x)
    x, y = evaluate(front, examples.x[rows]), examples.y[rows]
    centre, spread = y.mean(), y.std() or 1.0
    settings: dict[str, Any] = {
        "solver": "lbfgs",
        "alpha": 1.0 if smooth else 0.1,
        "max_iter": 400,
    }
    if len(y) > _ROWS_FOR_FULL_BATCH:
        settings = {"learning_rate_init": 0.004, "max_iter": 400_000 // len(y), "tol": 1e-5}
    model = MLPRegressor(
        hidden_layer_sizes=(8,) if smooth else (24, 16), random_state=0, **settings
    )
    with (
        warnings.catch_warnings(action="ignore", category=ConvergenceWarning),
        threadpool_limits(1),
    ):
        model.fit(x, (y - centre) / spread)
    low, high = y.min() - _REACH, y.max() + _REACH
    clamp = (
        Affine(np.full((2, 1), spread), centre - np.array([low, high])),
        Activation.of(Curve.RELU, 2),
        Affine(np.array([[1.0, -1.0]]), np.array([low])),
    )
    return fuse((*front, *read(model).stages, *clamp))


def _threads(examples: Examples) -> int:
    return -1 if len(examples.y) > 2000 else 1


def _front(features: tuple[Feature, ...], x: Floats) -> tuple[Stage, ...]:
    """Fill gaps, spread categories out, take logarithms of sizes and counts, and standardise."""
    fill = [
        -1.0 if feature.labels or np.isnan(column).all() else np.nanmedian(column)
        for feature, column in zip(features, x.T, strict=True)
    ]
    stages: list[Stage] = [Impute(np.array(fill))]
    if any(feature.labels for feature in features):
        matches = [f.codes if f.labels else np.array([np.nan]) for f in features]
        source = np.repeat(np.arange(len(features)), list(map(len, matches)))
        stages.append(OneHot(len(features), source, np.concatenate(matches)))
    x = evaluate(stages, x)
    least = x.min(axis=0)
    if (logged := (least > 0) & (x.max(axis=0) >= 3 * least)).any():
        stages += [
            Activation(np.where(logged, Curve.RELU, Curve.IDENTITY)),
            Affine(np.eye(len(least)), logged * least / 100),  # keeps the logarithm of 0 finite
            Activation(np.where(logged, Curve.LOG, Curve.IDENTITY)),
        ]
        x = evaluate(stages[-3:], x)
    is_flag = ((x == 0) | (x == 1)).all(axis=0)
    scale = np.where(is_flag | (np.ptp(x, axis=0) == 0), 1.0, x.std(axis=0))
    return (*stages, Affine(np.diag(1 / scale), -x.mean(axis=0) / scale))
