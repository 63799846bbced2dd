"""Learn a duration model from a log, and measure it on runs that it has not seen."""

import math
from typing import Any

import numpy as np
import pandas as pd

from eml.anytime import Budget
from eml.learn.forecasting.cluster import fit_cluster
from eml.learn.forecasting.dataset import ENOUGH_HELD_OUT, Dataset
from eml.learn.forecasting.durations import QUARTILES, DurationModel
from eml.learn.forecasting.forecaster import LEVELS, HeldOut
from eml.learn.forecasting.scores import point_scores, quartile_scores
from eml.learn.forecasting.table import fit_table

_QUARTILES = np.searchsorted(LEVELS, QUARTILES)
_EXAMPLES = 4000
_HELD_OUT_A_SECOND = 200  # configurations, under a time budget
_FEWEST_HELD_OUT = 75


def fit_dataset(data: Dataset, kind: str = "auto", *, seconds: float = math.inf) -> DurationModel:
    """`seconds` limits the folds and the kinds tried. Give `prepare` the same, for the runs."""
    enough = min(ENOUGH_HELD_OUT, max(_HELD_OUT_A_SECOND * seconds, _FEWEST_HELD_OUT))
    if data.anchored:
        (final, held_out), other, hurried = fit_cluster(data, kind), None, False
    else:
        final, held_out, other, hurried = fit_table(data, kind, enough, Budget().within(seconds))
    if other is not None and data.recurs:
        held_out, other = other, held_out
    scores = {"runs": len(data.y), **_scores(held_out)}
    if other is not None:
        scores["also"] = _scores(other)
    if (data.y < data.resolution).any():  # zeros are learned as tiny durations
        scores["least_positive"] = data.resolution
    if hurried:
        scores["hurried"] = True
    quartiles = held_out.quantiles[:, _QUARTILES].T
    sample = np.random.default_rng(0).permutation(len(data.y))[:_EXAMPLES]
    corrected_by = len(held_out.actual) if data.anchored else 0
    return DurationModel(
        predictor=final.predictor,
        kind=final.kind,
        target=data.target,
        anchor=None if data.anchored else final.predictor,
        spread=final.spread.calibrated(scores["coverage"], corrected_by),
        memory=data.memory,
        seen=data.seen,
        examples=data.matrix(final.predictor.features, sample),
        held_out=pd.DataFrame(
            {
                "actual": held_out.actual,
                "duration": held_out.duration,
                **dict(zip(("q25", "q50", "q75"), quartiles, strict=True)),
                "baseline": held_out.baseline,
            }
        ),
        scores=scores,
        left_out=data.choice.left_out,
        skipped=data.skipped,
        follows=data.choice.follows,
        constants=data.choice.constants,
        support=final.support,
        job_names=tuple(name for name in data.inputs if name in data.choice.job_names),
        in_seconds=data.in_seconds,
    )


def _scores(held_out: HeldOut) -> dict[str, Any]:
    actual = held_out.actual
    return {
        "split": held_out.split,
        **point_scores(actual, held_out.duration),
        **quartile_scores(actual, held_out.quantiles[:, _QUARTILES]),
        "baseline": held_out.rule,
        "baseline_wmape": point_scores(actual, held_out.baseline)["wmape"],
        "calibration": (actual[:, None] <= held_out.quantiles).mean(axis=0).tolist(),
    }
