"""Learn a duration model from a log, and measure it on runs that it has not seen."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from sklearn.ensemble import ExtraTreesRegressor

from eml.files.tables import Source
from eml.learn.dataset import Dataset, prepare
from eml.learn.durations import QUARTILES, DurationModel
from eml.learn.history import REFERENCE
from eml.learn.learners import Examples, Learner, learners
from eml.learn.scores import point_scores, quartile_scores
from eml.learn.spread import Spread
from eml.learn.sums import add_trees, logarithm_tree
from eml.predictors import Activation, Curve, Feature, Predictor, Stage, Trees, evaluate
from eml.predictors.arrays import Floats, Ints

LEVELS = np.arange(1, 20) / 20  # at which calibration is measured
_QUARTILES = np.searchsorted(LEVELS, QUARTILES)
_EXAMPLES = 4000
_TAUGHT_ROWS = 20_000
_CONTEST_ROWS = 20_000
_FOREST_ROWS = 100_000
_OUTRUN = 1.3  # a setting whose error is this many times the best leaves the contest

Splits = list[tuple[Ints, Ints]]


class Forecaster(NamedTuple):
    kind: str
    predictor: Predictor
    spread: Spread


class Trial(NamedTuple):
    """Forecasts of held-out rows: the duration, and the quantiles at `LEVELS`."""

    duration: Floats
    quantiles: Floats


def fit(
    log: Source,
    target: str | None = None,
    features: Sequence[str] | str | None = None,
    kind: str = "auto",
    *,
    select: int | str | None = None,
    pinned: Sequence[str] | str = (),
) -> DurationModel:
    """Learn how long jobs take from a log: a path or a DataFrame.

    By default the target is the column named like a duration, and the features are the columns
    that are known before a run. `kind` is forest, boosting, network, or auto for the best.
    `select` keeps only so many features, or with "auto" the fewest that do as well, and among
    them those that are `pinned`.
    """
    learners(kind)
    data = prepare(log, target, features)
    if select is None and not pinned:
        return fit_dataset(data, kind)
    from eml.learn.selection.logs import narrowed

    model = fit_dataset(narrowed(data, select, pinned), kind)
    if len(data.splits()[1]) > 1:
        model.scores["split"] += " (a little optimistic: these runs also chose the features)"
    return model


def fit_dataset(data: Dataset, kind: str = "auto") -> DurationModel:
    split, splits = data.splits()
    final, trial = (_fit_shares if data.anchored else _fit_logarithms)(data, splits, kind)
    held_out, baseline = _held_out(data, splits, trial)
    actual = held_out["actual"].to_numpy()
    scores = point_scores(actual, trial.duration) | quartile_scores(
        actual, trial.quantiles[:, _QUARTILES]
    )
    sample = np.random.default_rng(0).permutation(len(data.y))[:_EXAMPLES]
    return DurationModel(
        predictor=final.predictor,
        kind=final.kind,
        target=data.target,
        anchor=None if data.anchored else final.predictor,
        spread=final.spread.calibrated(scores["coverage"], len(actual) if data.anchored else 0),
        memory=data.memory,
        seen=data.seen,
        examples=data.matrix(final.predictor.features, sample),
        held_out=held_out,
        scores={
            "runs": len(data.y),
            "split": split,
            **scores,
            "baseline": baseline,
            "baseline_wmape": point_scores(actual, held_out["baseline"].to_numpy())["wmape"],
            "calibration": (actual[:, None] <= trial.quantiles).mean(axis=0).tolist(),
        },
        left_out=data.choice.left_out,
        skipped=data.skipped,
        follows=data.choice.follows,
        constants=data.choice.constants,
    )


def _held_out(data: Dataset, splits: Splits, trial: Trial) -> tuple[pd.DataFrame, str]:
    rows = np.concatenate([test for _, test in splits])
    name = "the median"
    baseline = np.concatenate(
        [np.full(len(test), np.median(data.y[train])) for train, test in splits]
    )
    if data.anchored and data.memory is not None and "requested_time" in data.memory.columns:
        name, baseline = "the requested time", data.reference[rows]
    quartiles = dict(zip(("q25", "q50", "q75"), trial.quantiles[:, _QUARTILES].T, strict=True))
    columns = {
        "actual": data.y[rows],
        "duration": trial.duration,
        **quartiles,
        "baseline": baseline,
    }
    return pd.DataFrame(columns), name


def _positive(features: tuple[Feature, ...], stages: tuple[Stage, ...]) -> Predictor:
    return Predictor(features, (*stages, Activation.of(Curve.EXP, 1)))


# A table of runs: learn the logarithm of the duration, then the spread of its held-out errors.


def _fit_logarithms(data: Dataset, splits: Splits, kind: str) -> tuple[Forecaster, Trial]:
    name, learner, predicted = _contest(data, splits, kind)
    predictor = _trained(data, np.arange(len(data.y)), learner)
    rows = np.concatenate([test for _, test in splits])
    x, ratios, units = (
        data.matrix(predictor.features, rows),
        data.y[rows] / predicted,
        data.units[rows],
    )
    # The quantiles that are scored come from the other half's errors.
    half = pd.factorize(units)[0] % 2 == 0
    quantiles = np.outer(predicted, np.ones(len(LEVELS)))
    for side in (half, ~half) if not half.all() else ():
        spread = _error_spread(x[~side], ratios[~side], units[~side])
        quantiles[side] = spread.quantiles(x[side], predicted[side], LEVELS)
    final = Forecaster(name, predictor, _error_spread(x, ratios, units))
    return final, Trial(predicted, quantiles)


def _trained(data: Dataset, rows: Ints, learner: Learner) -> Predictor:
    """Repeats of a configuration count as one example, with the mean of their logarithms."""
    features = data.features(rows)
    _, first, same = np.unique(data.configurations[rows], return_index=True, return_inverse=True)
    y = np.bincount(same, np.log(data.y[rows])) / np.bincount(same)
    x = data.matrix(features, rows[first], training=True)
    return _positive(features, learner(Examples(features, x, y)))


def _contest(data: Dataset, splits: Splits, kind: str) -> tuple[str, Learner, Floats]:
    """The setting with the least held-out error, and its held-out predictions."""
    settings = learners(kind)
    predicted = {number: np.empty(0) for number in range(len(settings))}
    actual, loss = np.empty(0), {}
    for train, test in splits:
        actual = np.append(actual, data.y[test])
        few = np.random.default_rng(0).permutation(train)[:_CONTEST_ROWS]
        for number in predicted:
            predictor = _trained(data, few, settings[number][1])
            fold = evaluate(predictor.stages, data.matrix(predictor.features, test))
            predicted[number] = np.append(predicted[number], fold)
        loss = {number: _loss(actual, values) for number, values in predicted.items()}
        margin = _OUTRUN + 10 / len(np.unique(actual))
        predicted = {n: p for n, p in predicted.items() if loss[n] <= margin * min(loss.values())}
    best = min(predicted, key=loss.__getitem__)
    return *settings[best], predicted[best]


def _loss(actual: Floats, predicted: Floats) -> float:
    """Relative error, once for each job and once for each unit of time."""
    return (
        float(np.abs(np.log(predicted / actual)).mean()) + point_scores(actual, predicted)["wmape"]
    )


def _error_spread(x: Floats, ratios: Floats, units: Ints) -> Spread:
    """Leaves group jobs by the size of their errors, and hold enough to show a distribution."""
    distinct = len(np.unique(units))
    leaf = int(len(x) / distinct * max(12, np.sqrt(distinct) / 2))
    forest = ExtraTreesRegressor(32, min_samples_leaf=leaf, random_state=0)
    return Spread.of(forest.fit(x, np.sqrt(np.abs(np.log(ratios)))), x, ratios)


# A cluster's log: learn the distribution of a job's runtime from its request and its user's past,
# then teach an embeddable model its mean.


def _fit_shares(data: Dataset, splits: Splits, kind: str) -> tuple[Forecaster, Trial]:
    trials = []
    for train, test in splits:
        _, predictor, spread = _share_forecaster(data, train, kind)
        x = data.matrix(predictor.features, test)
        quantiles = spread.quantiles(x, data.reference[test], LEVELS)
        trials.append(Trial(evaluate(predictor.stages, x)[:, 0], quantiles))
    trial = Trial(*map(np.concatenate, zip(*trials, strict=True)))
    return _share_forecaster(data, np.arange(len(data.y)), kind), trial


def _share_forecaster(data: Dataset, rows: Ints, kind: str) -> Forecaster:
    rows = rows[-_FOREST_ROWS:]
    features = data.features(rows)
    x = data.matrix(features, rows, training=True)
    position = data.inputs.columns.get_loc(REFERENCE)
    reference = x[:, position]
    spread = _runtime_spread(x, data.y[rows], reference)
    taught = np.random.default_rng(0).permutation(len(rows))[:_TAUGHT_ROWS]
    evenly = (np.arange(100) + 0.5) / 100
    mean = spread.quantiles(x[taught], reference[taught], evenly).mean(axis=1)
    name, learner = learners(kind)[0]
    if name == "network":
        stages = learner(Examples(features, x[taught], np.log(mean)))
    else:
        (trees,) = learner(Examples(features, x[taught], np.log(mean / reference[taught])))
        assert isinstance(trees, Trees)
        stages = (add_trees(trees, logarithm_tree(len(features), position, reference)),)
    return Forecaster(name, _positive(features, stages), spread)


def _runtime_spread(x: Floats, runtimes: Floats, reference: Floats) -> Spread:
    """Half the trees learn shares of the request, and half learn runtimes, for when it misleads."""
    shares, recency = runtimes / reference, np.exp(np.linspace(-1.5, 0, len(x)))
    leaf = max(5, len(x) // 3000)
    forest = ExtraTreesRegressor(
        36, min_samples_leaf=leaf, max_features=0.4, random_state=0, n_jobs=-1
    )
    # Long requests weigh more, as they do in a schedule. A few overruns must not steer the splits.
    forest.fit(x, shares.clip(0, 1.5 * np.quantile(shares, 0.9)), recency * np.sqrt(reference))
    relative = Spread.of(forest, x, shares)
    return relative.with_absolute(Spread.of(forest.fit(x, np.sqrt(runtimes), recency), x, runtimes))
