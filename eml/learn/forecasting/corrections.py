"""A learner's model of the logarithm of the duration, mended where a log knows better.

Each correction is a term of the model's own kind, so what is embedded is what is predicted.
"""

from collections.abc import Callable

import numpy as np

from eml.learn.forecasting import tree_terms
from eml.learn.forecasting.growth import Growth, growths
from eml.learn.forecasting.learners import Examples, small_boosting
from eml.learn.forecasting.network_terms import DurationNetwork, Layers
from eml.learn.forecasting.ramps import Ramps
from eml.predictors import Trees, evaluate
from eml.predictors.arrays import Floats
from eml.predictors.features import UNKNOWN

_NEGLIGIBLE = 1e-3
_MOST_LEAVES, MOST_NEURONS = 20_000, 500  # configurations in a lookup
_POOLED_ROWS = 3000


def with_values(stages: Layers, wanted: Examples) -> Layers:
    """The model, giving `wanted.y` for these distinct rows: all, or those that matter most."""
    modelled = evaluate(stages, wanted.x)[:, 0]
    amounts = wanted.y - modelled
    amounts[np.abs(amounts) < _NEGLIGIBLE] = 0
    ranked = np.argsort(-np.abs(np.exp(wanted.y) - np.exp(modelled)) * (amounts != 0))
    amounts[ranked[_MOST_LEAVES if isinstance(stages[0], Trees) else MOST_NEURONS :]] = 0
    if not amounts.any():
        return stages
    if isinstance(trees := stages[0], Trees):
        is_label = [feature.labels is not None for feature in wanted.features]
        return (tree_terms.add_trees(trees, tree_terms.lookup(wanted.x, amounts, is_label)),)
    return DurationNetwork.of(stages).with_lookup(wanted.x, amounts)


def with_growth(
    stages: Layers, examples: Examples, teacher: Callable[[Floats], Floats] | None = None
) -> Layers:
    """The model, growing past the largest examples as they suggest, or as `teacher` does there."""
    found = list(growths(examples))
    if found and not isinstance(stages[0], Trees):
        columns = [column for growth in found for column in growth.columns]
        limits = np.nanmax(examples.x[:, columns], axis=0)
        stages = DurationNetwork.of(stages).levelled_off(columns, limits)
    for growth in found:
        ramps = _ramps(stages, growth, teacher)
        if isinstance(trees := stages[0], Trees):
            stages = (tree_terms.add_trees(trees, tree_terms.staircase(ramps, trees.n_inputs)),)
        else:
            stages = DurationNetwork.of(stages).with_ramps(ramps)
    return stages


def _ramps(stages: Layers, growth: Growth, teacher: Callable[[Floats], Floats] | None) -> Ramps:
    """What the model lacks along each curve.

    A curve starts at the model's own forecast, unless the largest runs clearly differ from that.
    """
    columns, sizes, rises, probes, starts = map(np.array, zip(*growth.curves, strict=True))
    rows, shape = probes.reshape(-1, probes.shape[-1]), probes.shape[:-1]
    modelled = evaluate(stages, rows).reshape(shape)
    if teacher is None:
        above = starts - modelled[:, 0]
        mean, error = above.mean(axis=1), above.std(axis=1) / np.sqrt(above.shape[1])
        wanted = (modelled[:, 0].mean(axis=1) + mean - mean.clip(-error, error))[:, None] + rises
    else:
        wanted = teacher(rows).reshape(shape).mean(axis=2)
    return Ramps(
        label=growth.label,
        codes=growth.codes,
        columns=columns,
        sizes=sizes,
        rises=wanted - modelled.mean(axis=2),
    )


def with_pooling(stages: Layers, examples: Examples) -> tuple[Layers, Floats]:
    """The model, with a forecast over all labels for a new one, in each category that allows it.

    The array holds, for each input, the standard deviation of that forecast's error.
    """
    rng, errors = np.random.default_rng(0), np.zeros(len(examples.features))
    rows = rng.permutation(len(examples.y))[:_POOLED_ROWS]
    x, y = examples.x[rows], examples.y[rows]
    for column, feature in enumerate(examples.features):
        if feature.labels is None or feature.strict:
            continue
        masked = x.copy()
        masked[:, column] = UNKNOWN
        missed = y - evaluate(stages, masked)[:, 0]
        if isinstance(trees := stages[0], Trees):
            pooled = small_boosting(examples._replace(x=masked, y=missed))
            stages = (tree_terms.add_trees(trees, tree_terms.for_new_labels(pooled, column)),)
        elif not np.isnan(examples.x[:, column]).any():  # else it has learned from its gaps
            stages = DurationNetwork.of(stages).with_offset_for_new_labels(column, missed.mean())
        missed = y - evaluate(stages, masked)[:, 0]
        labels = max(2, len(feature.labels))  # a few say little of the next
        errors[column] = np.sqrt((missed**2).mean() * (labels + 1) / (labels - 1))
        # A job may be new in several categories, so later ones also learn from such jobs.
        x = np.where(rng.random((len(x), 1)) < 0.25, masked, x)
    return stages, errors
