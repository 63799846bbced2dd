"""Learn a duration model from a log, and measure it on runs that it has not seen."""

import math
import time

import numpy as np
import pandas as pd

from eml.learn.forecasting.cluster import fit_cluster
from eml.learn.forecasting.contest import fit_table
from eml.learn.forecasting.dataset import ENOUGH_HELD_OUT, Dataset, Splits
from eml.learn.forecasting.durations import QUARTILES, DurationModel
from eml.learn.forecasting.forecaster import LEVELS, Trial
from eml.learn.forecasting.scores import point_scores, quartile_scores

_QUARTILES = np.searchsorted(LEVELS, QUARTILES)
_EXAMPLES = 4000
_HELD_OUT_A_SECOND = 200  # configurations, under a time budget
_FEWEST_HELD_OUT = 75


def fit_dataset(data: Dataset, kind: str = "auto", *, seconds: float = math.inf) -> DurationModel:
    """`seconds` limits the folds and the kinds tried. Give `prepare` the same, for the runs."""
    affordable = max(_HELD_OUT_A_SECOND * seconds, _FEWEST_HELD_OUT)
    split, splits = data.splits(min(ENOUGH_HELD_OUT, affordable))
    if data.anchored:
        (final, trial), cut_short = fit_cluster(data, splits, kind), False
    else:
        final, trial, cut_short = fit_table(data, splits, kind, time.monotonic() + seconds)
    held_out, baseline = _held_out(data, splits, trial)
    actual = held_out["actual"].to_numpy()
    scores = point_scores(actual, trial.duration) | quartile_scores(
        actual, trial.quantiles[:, _QUARTILES]
    )
    if cut_short or len(splits) < len(data.splits()[1]):
        scores["hurried"] = True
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
