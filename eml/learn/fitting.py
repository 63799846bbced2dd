"""Learn a duration model from a log, and measure it on runs that it has not seen."""

import math
import time

import numpy as np
import pandas as pd

from eml.files.tables import Source
from eml.learn.choosing import Names
from eml.learn.cluster import fit_cluster
from eml.learn.contest import fit_table
from eml.learn.dataset import ENOUGH_HELD_OUT, Dataset, Splits, prepare
from eml.learn.durations import QUARTILES, DurationModel
from eml.learn.forecaster import LEVELS, Trial
from eml.learn.learners import learners
from eml.learn.scores import point_scores, quartile_scores

_QUARTILES = np.searchsorted(LEVELS, QUARTILES)
_EXAMPLES = 4000
_HELD_OUT_A_SECOND = 200  # configurations, under a time budget
_FEWEST_HELD_OUT = 75


def fit(
    log: Source,
    target: str | None = None,
    features: Names | None = None,
    kind: str = "auto",
    *,
    select: int | str | None = None,
    pinned: Names = (),
) -> DurationModel:
    """Learn how long jobs take from a log: a path or a DataFrame.

    By default the target is the column named like a duration, and the features are the columns
    that are known before a run. `kind` is forest, boosting, network, or auto for the best.
    `select` keeps only so many features, or with "auto" the fewest that do as well, and among
    them those that are `pinned`.
    """
    learners(kind)  # refuses an unknown kind before the log is read
    data = prepare(log, target, features)
    if select is None and not pinned:
        return fit_dataset(data, kind)
    from eml.learn.selection.logs import narrowed

    model = fit_dataset(narrowed(data, select, pinned), kind)
    if len(data.splits()[1]) > 1:
        model.scores["split"] += " (a little optimistic: these runs also chose the features)"
    return model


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
