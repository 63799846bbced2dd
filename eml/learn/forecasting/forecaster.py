"""What both ways of learning durations give: a trained model, and its held-out forecasts."""

from typing import NamedTuple

import numpy as np

from eml.learn.forecasting.dataset import Dataset
from eml.learn.forecasting.spread import Spread
from eml.learn.forecasting.support import Support
from eml.learn.splits import Splits
from eml.predictors import Activation, Curve, Feature, Predictor, Stage
from eml.predictors.arrays import Floats

LEVELS = np.arange(1, 20) / 20  # at which calibration is measured


class Forecaster(NamedTuple):
    kind: str
    predictor: Predictor
    spread: Spread
    support: Support | None = None


class HeldOut(NamedTuple):
    """Forecasts of runs that the model had not seen, beside those of a plain rule."""

    split: str  # what was held out, in words
    actual: Floats
    duration: Floats
    quantiles: Floats  # at `LEVELS`
    rule: str
    baseline: Floats


def beside_baseline(
    data: Dataset, split: str, splits: Splits, duration: Floats, quantiles: Floats
) -> HeldOut:
    """The plain rule is the requested time, or else the median of all runs."""
    rows = np.concatenate([test for _, test in splits])
    rule = "the median"
    baseline = np.concatenate([np.full(len(b), np.median(data.y[a])) for a, b in splits])
    if data.anchored and data.memory is not None and "requested_time" in data.memory.columns:
        rule, baseline = "the requested time", data.reference[rows]
    return HeldOut(
        split=split,
        actual=data.y[rows],
        duration=duration,
        quantiles=quantiles,
        rule=rule,
        baseline=baseline,
    )


def exponential(features: tuple[Feature, ...], logarithm: tuple[Stage, ...]) -> Predictor:
    """A predictor of the duration, always positive, from the stages that give its logarithm."""
    return Predictor(features, (*logarithm, Activation.of(Curve.EXP, 1)))
