"""Small platforms, and the truth about them by plain enumeration."""

from functools import cache
from itertools import product

import numpy as np
import pandas as pd
from sklearn.ensemble import GradientBoostingRegressor
from sklearn.tree import DecisionTreeClassifier

import eml
from eml.predictors import Activation, Affine, Curve, Predictor

LINE = {0: [1], 1: [0, 2], 2: [1]}  # core 1 has no other cores
LOPSIDED = {"a": ["b"], "b": [], "c": ["a", "b"], "d": ["c"]}  # b has no neighbours
THRESHOLD = 0.8


def jobs_table(count, seed):
    cpi = np.random.default_rng(seed).lognormal(0.8, 0.8, count).round(2) + 0.3
    return pd.DataFrame({"job": [f"j{j}" for j in range(count)], "cpi": cpi})


def samples(seed, rows=300):
    rng = np.random.default_rng(seed)
    X = rng.uniform(0.3, 8, (rows, 4))
    return X, 0.8 + 0.2 * np.tanh((X - 2.5) @ rng.uniform([0.1, 0, -0.1, -0.1], 0.3))


@cache
def model(kind, seed):
    rng = np.random.default_rng(seed)
    if kind == "boosting":
        trees = GradientBoostingRegressor(n_estimators=4, learning_rate=0.6, random_state=0)
        return trees.fit(*samples(seed))
    if kind == "classifier":
        X, y = samples(seed)
        return DecisionTreeClassifier(max_depth=3, random_state=0).fit(X, y > THRESHOLD)
    weights = rng.normal(0.05, 0.25, (2, 4))
    curve = Activation.of({"relu": Curve.RELU, "tanh": Curve.TANH}[kind], 2)
    last = Affine(rng.normal(0, 0.1, (1, 2)), np.array([THRESHOLD]))
    return Predictor.of(Affine(weights, -2.5 * weights.sum(axis=1)), curve, last)


def models(kind, neighbours, seed=0):
    return [model(kind, seed + core) for core in range(len(neighbours))]


def inputs_of(cpi, cores, neighbours):
    """Each core's inputs, straight from their definition."""
    held = {c: [x for x, at in zip(cpi, cores, strict=True) if at == c] for c in neighbours}
    held = {c: own or [max(cpi)] for c, own in held.items()}
    mean = {c: sum(own) / len(own) for c, own in held.items()}

    def average(names):
        return sum(mean[c] for c in names or mean) / len(names or mean)

    return [
        [mean[c], min(held[c]), average(near), average([d for d in mean if d not in (c, *near)])]
        for c, near in neighbours.items()
    ]


def values_of(cpi, mappings, neighbours, predictors, objective):
    inputs = np.array([inputs_of(list(cpi), cores, neighbours) for cores in mappings])
    predicted = np.column_stack([p.predict(inputs[:, c]) for c, p in enumerate(predictors)])
    busy = np.array([[c in cores for c in neighbours] for cores in mappings])
    if objective == "worst":
        return np.where(busy, predicted, np.inf).min(axis=1)
    return ((predicted >= THRESHOLD) & busy).sum(axis=1)


def optimum(cpi, neighbours, predictors, objective):
    mappings = [
        cores
        for cores in product(neighbours, repeat=len(cpi))
        if max(sizes := [cores.count(c) for c in neighbours]) - min(sizes) <= 1
    ]
    return values_of(cpi, mappings, neighbours, predictors, objective).max()


@cache
def case(kind, objective, shape, seed=0):
    """Jobs, neighbours, models and the optimum."""
    neighbours, count = {"even": (LINE, 6), "uneven": (LOPSIDED, 6), "idle": (LOPSIDED, 3)}[shape]
    jobs, predictors = jobs_table(count, seed), models(kind, neighbours, seed)
    return (
        jobs,
        neighbours,
        [*map(eml.read, predictors)],
        optimum(jobs.cpi, neighbours, predictors, objective),
    )
