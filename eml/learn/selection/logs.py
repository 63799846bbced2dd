"""Select among the columns of a log."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from eml.errors import EmlError
from eml.files import logs
from eml.files.tables import Source
from eml.files.times import instants
from eml.learn.forecasting.choosing import Names, choose_target, listed
from eml.learn.forecasting.dataset import Dataset, prepare
from eml.learn.forecasting.history import REFERENCE
from eml.learn.forecasting.inputs import find_feature, learnable_numbers
from eml.learn.selection.folds import Candidates
from eml.learn.selection.judge import Progress
from eml.learn.selection.methods import Selection, SelectionSettings, run
from eml.learn.selection.models import Subset
from eml.learn.splits import ENOUGH_ROWS, Splits, make_splits
from eml.predictors.arrays import Floats

_FEW_ZEROS = 0.05  # a share of rows that may be skipped for the sake of a logarithm


def select(
    log: Source,
    target: str | None = None,
    keep: int | None = None,
    method: str = "fast",
    *,
    features: Names | None = None,
    pinned: Names = (),
    group: str | None = None,
    time: str | None = None,
    scale: str = "auto",
    threshold: float = 0.8,
    explore: bool = False,
    estimator: Any = None,
    n_jobs: int | None = -1,
    progress: Progress | None = None,
) -> Selection:
    """Choose `keep` columns of a log that predict `target`.

    The candidates are `features`, or else what `eml.learn.fit` would use. No split parts the rows
    that share a value of `group`, or trains on a later `time` than it tests; the time is by default
    the log's own. `scale` is log, linear, or auto for the more symmetric. `explore` also measures
    smaller subsets and other thresholds, for the plots. The rest is as in `FeatureSelector`.
    """
    settings = SelectionSettings(method, keep, threshold, estimator, None, n_jobs)
    table = logs.read_jobs(log).reset_index(drop=True)
    target = choose_target(table, target)
    group, time = (name and find_feature(table, name, "The log") for name in (group, time))
    pins = [find_feature(table, name, "The log") for name in listed(pinned)]
    data, y, words = _prepared(table, target, features, pins, scale)
    named = [find_feature(table, name, "The log") for name in listed(features or ())]
    splitting = [n for n in data.inputs.columns if n in (group, time) and n not in pins + named]
    inputs = data.inputs.drop(columns=splitting)
    if inputs.empty:
        raise EmlError("The log has no column left to choose from. Name some with --features.")
    split, splits = _splits(table, data, group, time)
    examples = Candidates.of(inputs, y, splits)
    return replace(
        run(examples, settings, _positions(data, examples, pins), explore, progress),
        target=words,
        split=split,
        left_out=data.choice.left_out | dict.fromkeys(splitting, "used for the splits"),
        skipped=data.skipped,
    )


def narrowed(data: Dataset, keep: int | str | None, pinned: Names = ()) -> Dataset:
    """The runs with only the inputs that the fast search keeps: so many, or "auto".

    Where the last runs are held out to score a model, they have no say in the choice.
    """
    if keep is None or not (keep == "auto" or str(keep).isdecimal()):
        raise EmlError(f"--select takes auto or the number of features to keep; got {keep!r}.")
    settings = SelectionSettings(keep=None if keep == "auto" else int(keep))
    pins = [find_feature(data.inputs, name, "The model") for name in listed(pinned)]
    splits = data.splits()[1]
    known = data.part(splits[0][0]) if len(splits) == 1 else data
    examples = Candidates.of(
        known.inputs, np.log(known.y / known.reference), known.splits(ENOUGH_ROWS)[1]
    )
    kept = run(examples, settings, _positions(data, examples, pins)).features
    dropped = dict.fromkeys(data.inputs.columns.drop(kept), "not selected")
    return replace(
        data,
        inputs=data.inputs[kept],
        stale=None if data.stale is None else data.stale[kept],
        seen={name: data.seen[name] for name in kept},
        choice=data.choice._replace(left_out=data.choice.left_out | dropped),
    )


def _positions(data: Dataset, examples: Candidates, pins: list[str]) -> Subset:
    """A model that learns a share of the reference time cannot do without it."""
    pins = [*pins, REFERENCE] if data.anchored else pins
    return tuple(position for position, name in enumerate(examples.names) if name in pins)


def _prepared(
    table: pd.DataFrame, target: str | None, features: Names | None, pins: list[str], scale: str
) -> tuple[Dataset, Floats, str]:
    """The usable runs, the values to predict, and what those are in words."""
    if scale not in ("auto", "log", "linear"):
        raise EmlError(f"--scale must be auto, log or linear, not {scale!r}.")
    logarithmic, shift = scale != "linear", 0.0
    if target is not None:
        values = learnable_numbers(table, target)
        is_runtime = target == logs.roles(table).get("runtime")
        known = values[values > 0 if is_runtime else ~np.isnan(values)]
        if scale == "auto":
            logarithmic = logs.is_native(table) or _suits_logarithm(known)
        if not logarithmic and (known <= 0).any():
            shift = np.abs(known).max() * 2 or 1.0  # `prepare` takes durations, which are positive
            table = table.assign(**{target: values + shift})
    named = None if features is None else [*listed(features), *pins]
    data = prepare(table, target, named, zeros=False)
    if not set(pins) <= set(data.choice.features):
        left_out = {name: why for name, why in data.choice.left_out.items() if name not in pins}
        data = prepare(table, target, [*data.choice.features, *pins], zeros=False)
        data = replace(data, choice=data.choice._replace(left_out=left_out))
    if np.ptp(data.y) == 0:
        raise EmlError(f"{data.target!r} is the same in every row. Choose another --target.")
    if logarithmic:
        return data, np.log10(data.y / data.reference), f"log10({data.target})"
    return data, data.y - shift, data.target


def _suits_logarithm(values: Floats) -> bool:
    if len(values) < 3 or values.min() < 0 or np.mean(values == 0) > _FEW_ZEROS:
        return False
    return bool(abs(pd.Series(np.log(values[values > 0])).skew()) < abs(pd.Series(values).skew()))


def _splits(
    table: pd.DataFrame, data: Dataset, group: str | None, time: str | None
) -> tuple[str, Splits]:
    runs = table.loc[data.inputs.index]
    if time is None and data.by_time:
        time = logs.roles(table)["submit"] if group else None
    elif time is None:
        dates = runs.select_dtypes("datetime")
        time = next((n for n in dates if dates[n].notna().all() and dates[n].nunique() > 1), None)
    if group is None and time is None:
        return data.splits(ENOUGH_ROWS)
    groups = runs[group] if group else None
    if group is None and 2 * data.configurations.max() < len(runs):
        groups = data.units  # repeats of a configuration stay together
    words, splits = make_splits(len(runs), groups, None if time is None else instants(runs, time))
    return f"{words}, by {' and '.join(filter(None, (time, group)))}", splits
