"""Durations from a table of runs.

The winner of a contest is corrected by each configuration's own runs, and made to grow past the
log's largest. Its errors are measured twice: on new configurations, where a quantile forest learns
their spread, and on further runs of known ones.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import ndtri
from sklearn.ensemble import ExtraTreesRegressor

from eml.anytime import Budget
from eml.learn.forecasting.contest import Entrant, contest, examples_of, fold_examples
from eml.learn.forecasting.corrections import MOST_NEURONS, with_growth, with_pooling, with_values
from eml.learn.forecasting.dataset import FEWEST_RUNS, Dataset
from eml.learn.forecasting.forecaster import (
    LEVELS,
    Forecaster,
    HeldOut,
    beside_baseline,
    exponential,
)
from eml.learn.forecasting.growth import among_largest, slopes
from eml.learn.forecasting.learners import Examples, Learner, learners
from eml.learn.forecasting.recurring import OwnRuns, repeat_splits
from eml.learn.forecasting.spread import Spread
from eml.learn.forecasting.support import SHAPE_LEVELS, Support
from eml.learn.splits import Splits
from eml.predictors import Stage, evaluate
from eml.predictors.arrays import Floats, Ints

_SUPPORT_ROWS = 50_000
_LEAST_DOUBT, _USUAL_DOUBT = 0.2, 0.3
_FLAT_DOUBT = 0.4  # of a number that hardly moves the duration, beside one that does
_PRIOR_ERRORS = 30  # how strongly the shape of a few errors is drawn to the normal one


class TableFit(NamedTuple):
    forecaster: Forecaster
    new: HeldOut
    repeated: HeldOut | None
    hurried: bool


def fit_table(data: Dataset, kind: str, enough: float, budget: Budget) -> TableFit:
    """About `enough` configurations are held out."""
    rows = np.arange(len(data.y))
    own = OwnRuns.of(data, rows)
    timed = rows[~np.isin(data.configurations, data.configurations[own.first[own.is_zero]])]
    rest = data.part(timed) if FEWEST_RUNS <= len(timed) < len(rows) else data
    split, splits = rest.splits(enough)
    settings = learners(kind)
    if kind == "auto" and own.trusted.all() and len(own.first) > MOST_NEURONS:
        # A network could not hold each configuration's own runs.
        settings = [(name, learner) for name, learner in settings if name != "network"]
    winner, hurried = contest(rest, splits, settings, budget)
    hurried |= len(splits) < len(rest.splits()[1])
    examples = examples_of(data, rows)
    new, spread = _new_errors(rest, split, splits, winner, examples)
    if data.memory is not None:  # no two jobs have one history, and it is no size
        predictor = exponential(examples.features, winner.learner(examples))
        return TableFit(Forecaster(winner.kind, predictor, spread), new, None, hurried)
    stages = with_growth(_blended(data, own, examples, winner.learner), examples)
    stages, pooled = with_pooling(stages, examples)
    repeated, shape = None, ndtri(SHAPE_LEVELS)
    if not np.isnan(own.scatter).all():
        repeated, shape = _repeat_errors(data, winner.learner, enough, budget)
    errors = np.log(new.actual.clip(data.least_learned) / new.duration)
    is_label = np.array([feature.labels is not None for feature in examples.features])
    steepness = np.nan_to_num(2 * np.abs(slopes(examples)), nan=1.0).clip(_FLAT_DOUBT, 1)
    kept = np.argsort(-own.runs, kind="stable")[:_SUPPORT_ROWS]
    support = Support(
        configurations=data.matrix(examples.features, own.first[kept]),
        scatter=own.scatter[kept],
        shape=shape,
        is_label=is_label,
        doubts=np.where(is_label, 0, steepness),
    )
    of_sizes = _USUAL_DOUBT
    if 2 * winner.seconds < budget.left:
        of_sizes = _doubt_of_sizes(examples, winner.learner, support, errors)
    of_labels = np.sqrt(np.maximum(pooled**2 - np.mean(errors**2), _LEAST_DOUBT**2))
    support = replace(support, doubts=np.where(is_label, of_labels, of_sizes * steepness))
    forecaster = Forecaster(winner.kind, exponential(examples.features, stages), spread, support)
    return TableFit(forecaster, new, repeated, hurried)


def _blended(
    data: Dataset, own: OwnRuns, examples: Examples, learner: Learner
) -> tuple[Stage, ...]:
    stages = learner(examples)
    if not own.trusted.any():
        return stages
    x = data.matrix(examples.features, own.first)
    return with_values(stages, examples._replace(x=x, y=own.blended(evaluate(stages, x)[:, 0])))


def _new_errors(
    data: Dataset, split: str, splits: Splits, winner: Entrant, final: Examples
) -> tuple[HeldOut, Spread]:
    """The winner's forecasts of held-out configurations, and their spread over `final`'s inputs."""
    folds = []
    for (train, test), stages in zip(splits, winner.models, strict=True):
        examples = fold_examples(data, train)
        x = data.matrix(examples.features, test)
        # One or two runs beyond the others' range cannot move the errors.
        if data.memory is None and (x > np.fmax.reduce(examples.x)).any(axis=1).mean() > 0.05:
            stages = with_growth(stages, examples)
        folds.append(np.exp(evaluate(stages, x)[:, 0]))
    rows, predicted = np.concatenate([test for _, test in splits]), np.concatenate(folds)
    x, units = data.matrix(final.features, rows), data.units[rows]
    ratios = data.y[rows] / predicted
    # The quantiles that are scored come from the other half's errors.
    half = pd.factorize(units)[0] % 2 == 0
    quantiles = np.outer(predicted, np.ones(len(LEVELS)))
    if not half.all():
        for side in (half, ~half):
            spread = _error_spread(x[~side], ratios[~side], units[~side])
            quantiles[side] = spread.quantiles(x[side], predicted[side], LEVELS)
    held_out = beside_baseline(data, split, splits, predicted, quantiles)
    return held_out, _error_spread(x, ratios, units)


def _doubt_of_sizes(examples: Examples, learner: Learner, support: Support, usual: Floats) -> float:
    """The multiple of the support's doubt with which the largest runs, held out, keep their range.

    `usual` are the held-out errors within the data.
    """
    large = among_largest(examples)
    if min(large.sum(), (~large).sum()) < FEWEST_RUNS:
        return _USUAL_DOUBT
    small = examples._replace(x=examples.x[~large], y=examples.y[~large])
    x, y = examples.x[large], examples.y[large]
    errors = y - evaluate(with_growth(learner(small), small), x)[:, 0]
    doubts = replace(support, configurations=small.x, scatter=small.y * np.nan).doubt_at(x)
    if not doubts.any():
        return _USUAL_DOUBT
    excess = np.sqrt((errors**2 - np.quantile(usual**2, 0.9)).clip(0)) / ndtri(0.95)
    # A run that is barely out of range says little of the rate, and would inflate it.
    needed = np.quantile(excess / np.maximum(doubts, np.median(doubts[doubts > 0])), 0.9)
    return float(np.clip(needed, _LEAST_DOUBT, 2 * _USUAL_DOUBT))


def _error_spread(x: Floats, ratios: Floats, units: Ints) -> Spread:
    """Leaves group jobs by the size of their errors, and hold enough to show a distribution."""
    distinct = len(np.unique(units))
    leaf = int(len(x) / distinct * max(12, np.sqrt(distinct) / 2))
    forest = ExtraTreesRegressor(32, min_samples_leaf=leaf, random_state=0)
    return Spread.of(forest.fit(x, np.sqrt(np.abs(np.log(ratios)))), x, ratios)


def _repeat_errors(
    data: Dataset, learner: Learner, enough: float, budget: Budget
) -> tuple[HeldOut, Floats]:
    """Forecasts of held-out runs of known configurations, and the shape of their errors."""
    everything = OwnRuns.of(data, np.arange(len(data.y)))
    folds = []
    for train, test in repeat_splits(data, enough):
        own, examples = OwnRuns.of(data, train), examples_of(data, train)
        stages = _blended(data, own, examples, learner)
        forecast = evaluate(stages, data.matrix(examples.features, test))[:, 0]
        same = data.configurations[test]  # each is in training too, so the numbers agree
        scatter = np.where(np.isnan(own.scatter), everything.scatter, own.scatter)
        folds.append((data.y[test], forecast, own.median[same], scatter[same]))
        if not budget.left:
            break
    actual, forecast, median, scatter = map(np.concatenate, zip(*folds, strict=True))
    timed = np.minimum(actual, np.exp(forecast)) > data.least_learned
    errors = ((np.log(actual) - forecast) / scatter)[timed & (scatter > 1e-6)]
    trust = len(errors) / (len(errors) + _PRIOR_ERRORS)
    shape = (1 - trust) * ndtri(SHAPE_LEVELS)
    if len(errors):
        shape += trust * (np.quantile(errors, SHAPE_LEVELS) - np.median(errors))
    held_out = HeldOut(
        split="further runs of known configurations",
        actual=actual,
        duration=np.exp(forecast),
        quantiles=np.exp(
            forecast[:, None] + np.outer(scatter, np.interp(LEVELS, SHAPE_LEVELS, shape))
        ),
        rule="the median of each one's other runs",
        baseline=np.exp(median),
    )
    return held_out, shape
