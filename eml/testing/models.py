"""Small seeded predictors of every shape that an encoder must handle."""

# Stages turn lists into arrays.
# mypy: disable-error-code="arg-type"

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.random import Generator

from eml.embedding.derived import times
from eml.predictors import (
    LEAF,
    Activation,
    Affine,
    Argmax,
    Curve,
    OneHot,
    Predictor,
    Product,
    Softmax,
    Stage,
    Trees,
    WeightedMedian,
)


def dense(rng: Generator, n_inputs: int, n_outputs: int) -> Affine:
    return Affine(
        rng.normal(size=(n_outputs, n_inputs)) / n_inputs**0.5, rng.normal(size=n_outputs) / 2
    )


def layers(rng: Generator, widths: Sequence[int], curve: Curve = Curve.RELU) -> list[Stage]:
    stages: list[Stage] = []
    for n_inputs, n_outputs in pairwise(widths):
        stages += [dense(rng, n_inputs, n_outputs), Activation.of(curve, n_outputs)]
    return stages[:-1]


def trees(
    rng: Generator,
    n_inputs: int,
    count: int = 3,
    depth: int = 3,
    n_outputs: int = 1,
    linear: bool = False,
    thresholds: Any = None,
) -> Trees:
    """Full trees. Thresholds are few, so that trees share them and some paths contradict."""
    thresholds = np.arange(-6, 7) / 4 if thresholds is None else thresholds
    size = 2 ** (depth + 1) - 1
    local, first = np.tile(np.arange(size), count), np.repeat(np.arange(count) * size, size)
    nodes = len(local)
    return Trees(
        n_inputs,
        roots=np.arange(count) * size,
        feature=np.where(local < size // 2, rng.integers(n_inputs, size=nodes), LEAF),
        threshold=rng.choice(thresholds, nodes),
        left=first + 2 * local + 1,
        right=first + 2 * local + 2,
        missing_left=rng.random(nodes) < 0.5,
        tie_left=np.ones(nodes),
        value=rng.normal(size=(nodes, n_outputs)),
        base=rng.normal(size=n_outputs),
        slopes=rng.normal(size=(nodes, n_outputs, n_inputs)) if linear else None,
    )


def one_hot() -> OneHot:
    return OneHot(3, [0, 1, 2, 2, 2], [np.nan, np.nan, -1, 0, 2])


Kinds = dict[str, Callable[..., Any]]  # from a generator to stages

NETWORKS: Kinds = {
    "relu": lambda rng: layers(rng, [3, 5, 4, 1]),
    "two_outputs": lambda rng: layers(rng, [3, 4, 2]),
    "skip": lambda rng: [dense(rng, 3, 6), Activation([1, 1, 0, 1, 0, 1]), *layers(rng, [6, 3, 1])],
    "one_hot_network": lambda rng: [one_hot(), *layers(rng, [5, 4, 1])],
    "network_label": lambda rng: [*layers(rng, [3, 4, 3]), Argmax([2, 5, 7])],
}
ENSEMBLES: Kinds = {
    "trees": lambda rng: [trees(rng, 3)],
    "two_output_trees": lambda rng: [trees(rng, 3, 2, n_outputs=2)],
    "one_hot_trees": lambda rng: [one_hot(), trees(rng, 5, thresholds=[-0.7, 0.5, 0.6])],
    "oblique_trees": lambda rng: [dense(rng, 3, 2), trees(rng, 2, 2)],
    "tree_label": lambda rng: [trees(rng, 3, 2, n_outputs=3), Argmax([0, 1, 2])],
    "median": lambda rng: [trees(rng, 3, 2, 2, n_outputs=4), WeightedMedian([1, 2, 2, 1])],
}
OTHERS: Kinds = {
    "linear": lambda rng: [dense(rng, 3, 2)],
    "linear_leaves": lambda rng: [trees(rng, 3, 2, 2, linear=True)],
    "log_link": lambda rng: [trees(rng, 3, 2), Activation.of(Curve.EXP, 1)],
    "softmax": lambda rng: [dense(rng, 3, 3), Softmax(3)],
    **{
        curve.name.lower(): lambda rng, curve=curve: layers(rng, [3, 2, 1], curve)
        for curve in (Curve.TANH, Curve.SIGMOID, Curve.SOFTPLUS, Curve.SIGNED_SQUARE, Curve.GELU)
    },
    "product": lambda rng: [dense(rng, 3, 3), Product(3, [2, 0], [-1, 1]), dense(rng, 2, 1)],
    "whole_factor": lambda rng: times(Predictor.of(*layers(rng, [3, 3, 1])), 2).stages,
    "priced_trees": lambda rng: times(Predictor.of(trees(rng, 3, 2, 2)), 1).stages,
    "squares": lambda rng: [Product(3, [1, 2], [1, 2]), dense(rng, 2, 1)],
    "root": lambda rng: [Affine([[0.1, 0.05, 0]], [0.2]), Activation.of(Curve.SQRT, 1)],
    "log": lambda rng: [Affine([[1, 0.5, 0]], [4]), Activation.of(Curve.LOG, 1)],
}


def model(kind: str, seed: int) -> Predictor:
    return Predictor.of(*(NETWORKS | ENSEMBLES | OTHERS)[kind](np.random.default_rng(seed)))
