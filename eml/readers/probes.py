"""Points at which to compare a predictor with its source."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from eml.predictors import LEAF, Activation, Affine, Impute, OneHot, Predictor, Stage, Trees
from eml.predictors.arrays import Bools, Floats, Ints
from eml.readers.layering import copied_inputs
from eml.readers.thresholds import REACH

_ROWS = 32


class Scales(NamedTuple):
    """What a reader has learnt of each input's usual values."""

    centre: Floats
    spread: Floats  # NaN where unknown
    whole: Bools


def probe_points(predictor: Predictor, scales: Scales | None, rng: np.random.Generator) -> Floats:
    """Random inputs of a sensible size, and pairs on both sides of splits that they reach."""
    x = _random_numbers(predictor, scales, rng)
    labelled = [j for j, feature in enumerate(predictor.features) if feature.labels]
    for j in labelled:
        x[:, j] = rng.choice(predictor.features[j].codes, _ROWS)
    found = _first_trees(predictor.stages)
    if found is None:
        return x
    trees, origin = found
    origin[(origin >= predictor.n_inputs) | np.isin(origin, labelled)] = -1
    tested = np.where(np.abs(trees.threshold) < REACH, np.append(origin, -1)[trees.feature], -1)
    _between_thresholds(x, tested, trees.threshold, rng)
    nodes = _splits_on_the_way(trees, x[:, origin], rng)
    rows = np.flatnonzero(tested[nodes] >= 0)
    at, past, each = x[rows], x[rows], np.arange(len(rows))
    at[each, tested[nodes[rows]]] = trees.threshold[nodes[rows]]
    past[each, tested[nodes[rows]]] = np.nextafter(trees.threshold[nodes[rows]], np.inf)
    return np.vstack([x, at, past])


def with_gaps(x: Floats, rng: np.random.Generator) -> Floats:
    """A few of the rows, with some values missing."""
    rows = x[:8]
    return np.where(rng.random(rows.shape) < 0.3, np.nan, rows)


def _random_numbers(
    predictor: Predictor, scales: Scales | None, rng: np.random.Generator
) -> Floats:
    width = predictor.n_inputs
    spread = np.ones(width)
    if predictor.stages and isinstance(first := predictor.stages[0], Affine):
        pull = np.abs(first.weights[:, :width]).max(axis=0, initial=0.0)
        spread = np.divide(1.0, pull, out=spread, where=pull > 1e-12)
    x = rng.standard_normal((_ROWS, width)) * np.tile([0.1, 0.5, 1.0, 3.0], _ROWS // 4)[:, None]
    if scales is None:
        x *= spread
    else:
        x = scales.centre + x * np.where(scales.spread > 0, scales.spread, spread)
    x[: _ROWS // 2] = np.abs(x[: _ROWS // 2])  # inside the domain of logarithms and roots
    return x


def _first_trees(stages: Sequence[Stage]) -> tuple[Trees, Ints] | None:
    """The first trees, and the model's input that each of their inputs copies, or -1."""
    if not any(isinstance(stage, Trees) for stage in stages):
        return None
    origin = np.arange(stages[0].n_inputs)
    for stage in stages:
        if isinstance(stage, Trees):
            return stage, origin
        if isinstance(stage, Affine):
            origin = np.append(origin, -1)[copied_inputs(stage)]
        elif isinstance(stage, OneHot):
            origin = np.where(np.isnan(stage.match), origin[stage.source], -1)
        elif isinstance(stage, Activation):
            origin = np.where(stage.curves == 0, origin, -1)
        elif not isinstance(stage, Impute):
            break
    return None


def _between_thresholds(
    x: Floats, tested: Ints, threshold: Floats, rng: np.random.Generator
) -> None:
    """Draw each input that trees test between two of its thresholds, or next to one."""
    nodes = np.flatnonzero(tested >= 0)
    nodes = nodes[:: 1 + len(nodes) // 4096]
    nodes = nodes[np.argsort(tested[nodes])]
    inputs, starts, counts = np.unique(tested[nodes], return_index=True, return_counts=True)
    a, b = threshold[nodes[starts + rng.integers(counts, size=(2, len(x), len(inputs)))]]
    drawn = a + (b - a) * rng.random(a.shape)
    x[:, inputs] = np.where(rng.random(a.shape) < 0.5, drawn, np.nextafter(drawn, np.inf))


def _splits_on_the_way(trees: Trees, x: Floats, rng: np.random.Generator) -> Ints:
    """For each row, a random node on its path down a random tree."""
    nodes = chosen = rng.choice(trees.roots, len(x))
    rows, depth = np.arange(len(x)), 0
    while (splits := trees.feature[nodes] != LEAF).any():
        depth += 1
        chosen = np.where(splits & (rng.random(len(x)) * depth < 1), nodes, chosen)
        goes_left = x[rows, trees.feature[nodes]] <= trees.threshold[nodes]
        nodes = np.where(splits, np.where(goes_left, trees.left[nodes], trees.right[nodes]), nodes)
    return chosen
