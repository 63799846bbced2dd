"""What both ways of learning durations give: a trained model, and its held-out forecasts."""

from typing import NamedTuple

import numpy as np

from eml.learn.forecasting.spread import Spread
from eml.predictors import Activation, Curve, Feature, Predictor, Stage
from eml.predictors.arrays import Floats

LEVELS = np.arange(1, 20) / 20  # at which calibration is measured


class Forecaster(NamedTuple):
    kind: str
    predictor: Predictor
    spread: Spread


class Trial(NamedTuple):
    """Forecasts of held-out rows: the duration, and the quantiles at `LEVELS`."""

    duration: Floats
    quantiles: Floats


def exponential(features: tuple[Feature, ...], logarithm: tuple[Stage, ...]) -> Predictor:
    """A predictor of the duration, always positive, from the stages that give its logarithm."""
    return Predictor(features, (*logarithm, Activation.of(Curve.EXP, 1)))
