"""Get a `Runtime` from what the user has: a log, a fitted duration model, or their own model."""

import logging
import time
from collections.abc import Sequence
from dataclasses import replace
from os import PathLike
from typing import Any

import numpy as np
import pandas as pd

from eml.errors import EmlError
from eml.files import logs
from eml.files.columns import find_column, numbers
from eml.files.model import is_model_file
from eml.files.tables import Source
from eml.learn.dataset import Dataset, prepare
from eml.learn.durations import DurationModel
from eml.learn.inputs import optional_feature
from eml.learn.storage import load
from eml.readers import read
from eml.scheduling.runtime import Runtime

_log = logging.getLogger("eml")
_SAMPLE = 4000  # runs that judge whether a column matters


def runtime_for(
    jobs: Source,
    decided: Sequence[str],
    model: Any,
    history: Source | None,
    target: str | None,
    features: Sequence[str] | None,
    seconds: float,
) -> tuple[Runtime | None, pd.DataFrame]:
    """The model, and the jobs with the columns that it needs. `decided` will be set later."""
    if model is None and history is None:
        if target is not None:
            raise EmlError("A target is a column of a log. Give the log too (--history).")
        return None, given_jobs(jobs)
    notes: tuple[str, ...] = ()
    until = time.monotonic() + seconds
    if model is None and history is not None:
        from eml.learn.fitting import fit_dataset

        data, notes = _dataset(history, target, features, logs.read_jobs(jobs), decided, seconds)
        model = fit_dataset(data, seconds=max(until - time.monotonic(), seconds / 4))
        notes += _haste(model)
    elif isinstance(model, str | PathLike) and is_model_file(model):
        model = load(model)
    if isinstance(model, DurationModel):
        return _fitted(model, jobs, decided, notes)
    runtime = _foreign(model, features, history, target)
    text = tuple(feature.name for feature in runtime.predictor.features if feature.by_position)
    return runtime, runtime.typed(_named(logs.read_jobs(jobs, text)))


def _haste(model: DurationModel) -> tuple[str, ...]:
    """A note, if the time limit gave another model than `eml fit` would."""
    if left_out := model.skipped.get("for lack of time"):
        how = f"learned without {left_out:,} of the log's runs"
    elif model.scores.get("hurried"):
        how = "chosen after fewer trials than `eml fit` makes"
    else:
        return ()
    return (
        f"To keep to the time limit, the model was {how}. For the full model, raise --time-limit "
        "or leave it out, or run `eml fit` and give --model.",
    )


def given_jobs(jobs: Source) -> pd.DataFrame:
    """The jobs, where there is no model of their durations."""
    return _named(_with_log_durations(logs.read_jobs(jobs)))


def _named(table: pd.DataFrame) -> pd.DataFrame:
    """A log's identifiers serve as job names, and SWF's or sacct's submissions as releases."""
    if logs.is_native(table):
        table = _with_log_releases(table)
    name = logs.roles(table).get("job")
    return table if name is None or "job" in table else table.rename(columns={name: "job"})


def _with_log_releases(table: pd.DataFrame) -> pd.DataFrame:
    if find_column(table, "release") or "submit" not in (names := logs.roles(table)):
        return table
    submit = logs.outcomes(table, names)["submit"]
    return table.assign(release=submit - submit.min())


def _with_log_durations(table: pd.DataFrame) -> pd.DataFrame:
    """With no model, a log's job lasts as long as it ran, or as it asks to if it has not ended."""
    if find_column(table, "duration") or "runtime" not in logs.roles(table):
        return table
    log = logs.read_log(table)
    duration = log["runtime"].where(log["state"].isin(logs.RAN_TO_END))
    if "requested_time" in log:
        requested = numbers(log, "requested_time", missing=True)
        duration = duration.mask(log["state"] == "unfinished", requested)
    if left_out := int(duration.isna().sum()):
        _log.warning("%d job(s) were cancelled or have no duration, and are left out.", left_out)
    return _with_log_releases(table.assign(duration=duration)[duration.notna()])


def _fitted(
    model: DurationModel, jobs: Source, decided: Sequence[str], notes: tuple[str, ...]
) -> tuple[Runtime, pd.DataFrame]:
    table = model.read_jobs(jobs)
    runtime = Runtime(model.predictor, model.seen, model.follows, model.held_out, notes, model)
    stale = [*decided, *runtime.followers(decided, list(table.columns))]
    inputs = model.inputs(table.drop(columns=stale, errors="ignore"))
    from_history = [name for name in inputs if optional_feature(table, name) is None]
    seen = {name: seen for name, seen in model.seen.items() if name not in from_history}
    return replace(runtime, seen=seen), _named(table).assign(**inputs)


def _foreign(
    model: Any, names: Sequence[str] | None, history: Source | None, target: str | None
) -> Runtime:
    predictor = read(model) if names is None else read(model, len(names))
    if names is not None:
        if len(names) != predictor.n_inputs:
            raise EmlError(f"The model has {predictor.n_inputs} inputs. Give one name for each.")
        if set(names) != set(predictor.feature_names):
            pairs = zip(predictor.features, names, strict=True)
            predictor = replace(predictor, features=tuple(replace(f, name=n) for f, n in pairs))
    if history is None:
        return Runtime(predictor)
    data = prepare(history, target, predictor.feature_names)
    return Runtime(predictor, data.seen, data.choice.follows)


def _dataset(
    history: Source,
    target: str | None,
    features: Sequence[str] | None,
    jobs: pd.DataFrame,
    decided: Sequence[str],
    seconds: float,
) -> tuple[Dataset, tuple[str, ...]]:
    """What `eml fit` would learn from, less the columns that the jobs lack and can do without."""
    log = logs.read_jobs(history)
    data = prepare(log, target, features, seconds=seconds)
    if features is not None or data.memory is not None:
        return data, ()
    steered = [name for name in (optional_feature(log, name) for name in decided) if name]
    steered = [name for name in steered if name != data.target and log[name].nunique() > 1]
    absent = [n for n in data.inputs if n not in steered and optional_feature(jobs, n) is None]
    # A column that follows from others can stand in for them.
    stand_ins = [
        name
        for name, cases in data.choice.follows.items()
        if set(cases.columns) & set(absent) and name not in absent and optional_feature(jobs, name)
    ]
    wanted = list(dict.fromkeys([*data.inputs.columns.drop(absent), *steered, *stand_ins]))
    if wanted == list(data.inputs.columns):
        return data, ()
    reduced = prepare(log, target, wanted, seconds=seconds) if wanted else None
    if reduced is None or (absent and _error(reduced) > 1.5 * _error(data) + 0.02):
        raise EmlError(
            f"The jobs have no column {', '.join(map(repr, absent))}, on which the log's durations "
            "depend. Add it, choose it (--choose), or name the columns to learn from (--features)."
        )
    note = f"The model does without {', '.join(absent)}, which the log has and the jobs do not."
    return reduced, (note,) if absent else ()


def _error(data: Dataset) -> float:
    """A quick forest's typical error on the logarithm of held-out durations."""
    from sklearn.ensemble import RandomForestRegressor

    train, test = (rows[:: 1 + len(rows) // _SAMPLE] for rows in data.splits()[1][0])
    features, y = data.features(train), np.log(data.y)
    forest = RandomForestRegressor(15, random_state=0).fit(data.matrix(features, train), y[train])
    return float(np.abs(forest.predict(data.matrix(features, test)) - y[test]).mean())
