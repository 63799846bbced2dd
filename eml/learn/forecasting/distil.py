"""Teach an embeddable model a quantile, or a range between quantiles, of a duration model."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from eml.learn.forecasting import learners
from eml.learn.forecasting.corrections import with_growth, with_values
from eml.learn.forecasting.storage import ModelParts
from eml.learn.forecasting.support import Support
from eml.learn.forecasting.tree_terms import add_trees
from eml.predictors import Predictor, Stage, Trees, evaluate
from eml.predictors.arrays import Floats
from eml.predictors.features import UNKNOWN

_POINTS = 10_000
_CHECKED = 2000
_NETWORK_POINTS = 2000
_CLOSE_ENOUGH = 0.03
_FEW_VALUES = 8
_NEW_LABELS = 0.03  # the share of points that have one


class Distilled(NamedTuple):
    """An embeddable stand-in, and how far it is from the original on points it was not taught."""

    predictor: Predictor
    error: float  # total absolute difference over the total
    error_95: float  # the relative difference that 95% of points stay within


def distil(model: ModelParts, teacher: Callable[[Floats], Floats]) -> Distilled:
    """The first student that is close enough, since a solver pays for size; else the closest."""
    point = model.anchor or model.predictor
    x = _probes(model)
    wanted = teacher(x)
    taught = learners.Examples(point.features, x[_CHECKED:], np.log(wanted[_CHECKED:]))
    tried = []
    for stages in _students(point, taught):
        if model.support is not None:
            stages = _corrected(stages, point, model.support, teacher)
        student = Predictor(point.features, (*stages, point.stages[-1]))
        miss = np.abs(evaluate(student.stages, x[:_CHECKED])[:, 0] - wanted[:_CHECKED])
        error = float(miss.sum() / wanted[:_CHECKED].sum())
        tried.append(Distilled(student, error, float(np.quantile(miss / wanted[:_CHECKED], 0.95))))
        if error <= _CLOSE_ENOUGH:
            break
    return min(tried, key=lambda distilled: distilled.error)


def _corrected(
    stages: tuple[Stage, ...],
    point: Predictor,
    support: Support,
    teacher: Callable[[Floats], Floats],
) -> tuple[Stage, ...]:
    """The student, made to follow its teacher on recurring jobs and past the log's largest."""

    def logarithm(x: Floats) -> Floats:
        return np.log(teacher(x))

    x = support.configurations
    log = learners.Examples(point.features, x, evaluate(point.stages[:-1], x)[:, 0])
    if (recurring := ~np.isnan(support.scatter)).any():
        y = evaluate(stages, x)[:, 0]
        y[recurring] = logarithm(x[recurring])
        stages = with_values(stages, log._replace(y=y))
    return with_growth(stages, log, logarithm)


def _students(point: Predictor, taught: learners.Examples) -> Iterator[tuple[Stage, ...]]:
    """Small ones first. Where the duration is a sum of trees, they add trees for a ratio to it."""
    if isinstance(trees := point.stages[0], Trees):
        ratio = taught._replace(y=taught.y - trees(taught.x)[:, 0])
        for smooth in (True, False):
            (correction,) = learners.boosting(ratio, smooth)
            assert isinstance(correction, Trees)
            yield (add_trees(trees, correction),)
    else:
        few = taught._replace(x=taught.x[:_NETWORK_POINTS], y=taught.y[:_NETWORK_POINTS])
        yield learners.network(few, smooth=False)
        yield learners.boosting(taught, smooth=False)


def _probes(model: ModelParts) -> Floats:
    """The log's jobs, with some inputs changed as a solver would change them."""
    rng, examples = np.random.default_rng(0), model.examples
    # The checked points come from jobs of their own, where there are enough to spare.
    spare = len(examples) // 5 if len(examples) > _CHECKED else 0
    rows = np.append(
        rng.integers(spare or len(examples), size=_CHECKED),
        rng.integers(spare, len(examples), _POINTS - _CHECKED),
    )
    x = examples[rows]
    for position, name in enumerate(model.predictor.feature_names):
        seen, changed = model.seen[name], np.flatnonzero(rng.random(_POINTS) < 0.3)
        if not name.startswith("history."):
            x[changed, position] = rng.choice(examples[:, position], len(changed))
            if seen.values is not None and model.predictor.features[position].labels is None:
                between = rng.uniform(seen.low, seen.high, len(changed[::3]))
                x[changed[::3], position] = between.round() if seen.integer else between
    sizes = [s.values is None or len(s.values) > _FEW_VALUES for s in model.seen.values()]
    if model.support is not None:  # a new job's sizes lie between those of the log
        factors = rng.lognormal(0, 0.3, (_POINTS, 1))
        x = np.where(sizes & ~model.support.is_label, x * factors, x)
    for position, feature in enumerate(model.predictor.features):
        if model.support is not None and feature.labels and not feature.strict:
            x[rng.random(_POINTS) < _NEW_LABELS, position] = UNKNOWN
    return x
