"""Forecasting methods side by side, on one split of one log."""

import warnings
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import product

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from threadpoolctl import threadpool_limits

from eml.errors import EmlError
from eml.files.tables import Source
from eml.learn.forecasting import rivals
from eml.learn.forecasting.choosing import Names
from eml.learn.forecasting.dataset import prepare
from eml.learn.forecasting.durations import QUARTILES, DurationModel
from eml.learn.forecasting.fitting import fit_dataset
from eml.learn.forecasting.learners import Examples
from eml.learn.forecasting.scores import point_scores, quartile_scores
from eml.predictors import evaluate
from eml.predictors.arrays import Floats

OURS = "eml fit"
_LEVELS = np.array([0.1, *QUARTILES, 0.9])
_FEWEST_RUNS = 30
_SCORED_ROWS = 10_000
_SHUFFLED_ROWS = 500
_IQ_MODELS = ("gradient boosting", "LightGBM", "AdaBoost")


@dataclass(frozen=True, eq=False)
class Leaderboard:
    """Tables of held-out scores, best first."""

    target: str
    split: str
    means: pd.DataFrame  # model, transform, rows, mae, rmse, mape, wmape, r2
    quantiles: pd.DataFrame  # method, pinball losses, coverage and widths of the quartiles
    calibration: pd.DataFrame  # for each level, each method's share of runs at or below it
    iq: pd.DataFrame  # regressors of the interquartile range, scored against the quantile forest's
    importance: pd.DataFrame  # feature, and its share in duration, iq and relative_iq
    skipped: dict[str, str]  # rivals that are not installed, and the command that installs each

    @property
    def notes(self) -> list[str]:
        return [
            f"Skipped, since it is not installed: {name}. In your copy of eml, run: {command}"
            for name, command in self.skipped.items()
        ]


def leaderboard(
    log: Source, target: str | None = None, features: Names | None = None
) -> Leaderboard:
    """Train each method on the same features, and score it on the same held-out runs.

    Those are the last fifth of the log, or a fifth of its configurations if it has no times.
    """
    data = prepare(log, target, features)
    if len(data.y) < _FEWEST_RUNS:
        raise EmlError(f"A leaderboard needs {_FEWEST_RUNS} runs, and the log has {len(data.y)}.")
    split, ((train, test), *_) = data.splits(enough=1)
    if np.ptp(data.y[train]) == 0:
        raise EmlError(f"{data.target!r} does not vary, so no method can win. Name another target.")
    test = test[:: 1 + len(test) // _SCORED_ROWS]
    ours = fit_dataset(data.part(train))
    inputs = ours.predictor.features
    x, actual = data.matrix(inputs, test), data.y[test]
    known = Examples(inputs, data.matrix(inputs, train), data.y[train])
    examples, whole = rivals.filled(known, x)
    skipped = rivals.missing()
    methods = {k: method for k, method in rivals.QUANTILE_METHODS.items() if k not in skipped}
    forecasts = _each(partial(method, examples, whole, _LEVELS) for method in methods.values())
    quantiles = {OURS: ours.quantiles_at(x, _LEVELS), **dict(zip(methods, forecasts, strict=True))}
    own = {"model": OURS, "transform": "", "rows": len(train)}
    means = [own | point_scores(actual, evaluate(ours.predictor.stages, x)[:, 0])]
    means += _scored(rivals.rivals(len(train)), rivals.TRANSFORMS, examples, whole, actual)
    scored = [{"method": k, **quartile_scores(actual, q[:, 1:4])} for k, q in quantiles.items()]
    below = {name: (actual[:, None] <= q).mean(axis=0) for name, q in quantiles.items()}
    return Leaderboard(
        target=data.target,
        split=split,
        means=_ranked(means, "wmape"),
        quantiles=_ranked(scored, "pinball_50"),
        calibration=pd.DataFrame({"level": _LEVELS, **below}),
        iq=_iq_models(ours, known, x),
        importance=importance(ours),
        skipped=skipped,
    )


def importance(model: DurationModel) -> pd.DataFrame:
    """How far shuffling each feature moves the duration, the IQ, and the IQ over its midpoint.

    Each column sums to 1. The IQ grows with the duration; the relative IQ is the spread alone.
    """
    rng = np.random.default_rng(0)
    x = model.examples[:_SHUFFLED_ROWS]

    def forecasts(rows: Floats) -> Floats:
        low, _, high = model.quantiles_at(rows, np.array(QUARTILES)).T
        duration = evaluate(model.predictor.stages, rows)[:, 0]
        return np.column_stack([duration, high - low, (high - low) / (high + low)])

    before, moves = forecasts(x), []
    for position in range(x.shape[1]):
        shuffled = x.copy()
        shuffled[:, position] = rng.permutation(x[:, position])
        moves.append(np.abs(forecasts(shuffled) - before).mean(axis=0))
    shares = np.array(moves) / np.maximum(np.sum(moves, axis=0), 1e-300)
    table = pd.DataFrame(shares, columns=["duration", "iq", "relative_iq"])
    table.insert(0, "feature", model.predictor.feature_names)
    return table.iloc[np.argsort(-shares.max(axis=1))].reset_index(drop=True)


def _each(tasks: Iterable[Callable[[], Floats]]) -> list[Floats]:
    """One thread a model. Stock settings warn about convergence, which the scores show anyway."""

    def run(task: Callable[[], Floats]) -> Floats:
        with threadpool_limits(1, "openmp"):
            return task()

    with warnings.catch_warnings(action="ignore"), threadpool_limits(1):
        return Parallel(-1, prefer="threads")(delayed(run)(task) for task in tasks)


def _scored(
    field: dict[str, rivals.Rival],
    transforms: Sequence[str],
    examples: Examples,
    x: Floats,
    actual: Floats,
) -> list[dict[str, object]]:
    entries = list(product(field, transforms))
    forecasts = _each(partial(rivals.mean_forecast, field[n], t, examples, x) for n, t in entries)
    return [
        {"model": name, "transform": transform, "rows": min(len(examples.y), field[name].most_rows)}
        | point_scores(actual, forecast)
        for (name, transform), forecast in zip(entries, forecasts, strict=True)
    ]


def _iq_models(model: DurationModel, known: Examples, x: Floats) -> pd.DataFrame:
    taught = rivals.sample(known, _SCORED_ROWS)
    wanted = model.iq_at(x)
    examples, whole = rivals.filled(taught._replace(y=model.iq_at(taught.x)), x)
    field = {k: v for k, v in rivals.rivals(len(taught.y)).items() if k in _IQ_MODELS}
    embeddable = evaluate(model.iq_predictor().predictor.stages, x)[:, 0]
    own = {"model": f"{OURS}, embeddable", **point_scores(wanted, embeddable)}
    table = _ranked([own, *_scored(field, ["log"], examples, whole, wanted)], "wmape")
    return table.drop(columns=["transform", "rows"])


def _ranked(rows: Sequence[object], by: str) -> pd.DataFrame:
    return pd.DataFrame(rows).sort_values(by, kind="stable", ignore_index=True)
