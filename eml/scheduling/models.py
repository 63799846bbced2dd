"""Get a `Runtime` from what the user has: a log, a fitted model, or a model of their own."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from os import PathLike
from typing import Any

import numpy as np
import pandas as pd

from eml.anytime import Budget
from eml.errors import EmlError
from eml.files import logs, times
from eml.files.columns import find_column, respell
from eml.files.model import is_model_file
from eml.files.tables import Source
from eml.learn.forecasting.dataset import Dataset, prepare
from eml.learn.forecasting.durations import DurationModel, load
from eml.learn.forecasting.inputs import optional_feature
from eml.learn.forecasting.workflows import with_process
from eml.predictors import Feature, Predictor
from eml.predictors.arrays import Floats
from eml.readers import read
from eml.scheduling.dates import unit_in_name
from eml.scheduling.runtime import Runtime

_SAMPLE = 4000  # runs that judge a column or a model
_OFF_SCALE = 3.0  # a model that is typically off by this factor predicts something else


def runtime_for(
    jobs: pd.DataFrame,
    decided: Sequence[str],
    model: Any,
    history: Source | None,
    target: str | None,
    features: Sequence[str] | None,
    seconds: float,
) -> Runtime | None:
    """The model of durations, if there is one. The columns in `decided` will be set later."""
    if history is None:
        if target is not None:
            raise EmlError("A target is a column of a log. Give the log too (--history).")
        if model is None and features is not None:
            raise EmlError("--features names a model's inputs. Give --model or --history too.")
        columns = [*jobs.columns, *decided]
        return None if model is None else runtime_of(model, features, columns=columns)
    budget, log = Budget().within(seconds), logs.read_jobs(history)
    if model is None:
        from eml.learn.forecasting.fitting import fit_dataset

        data, notes = _dataset(log, target, features, with_process(jobs), decided, seconds)
        fitted = fit_dataset(data, seconds=max(budget.left, seconds / 4))
        runtime = replace(runtime_of(fitted), notes=notes + _haste(fitted))
    else:
        shared = [name for name in [*jobs.columns, *decided] if find_column(log, name)]
        runtime = runtime_of(
            model, features, columns=[n for n in shared if n not in ("job", target)]
        )
        if runtime.source is not None:
            return replace(
                runtime,
                notes=(*runtime.notes, "The model is fitted already, so --history is unused."),
            )
        data = prepare(log, target, runtime.features)
        runtime = _compared(replace(runtime, seen=data.seen, follows=data.choice.follows), data)
    return replace(runtime, unit=unit_of(log, data.target))


def unit_of(log: pd.DataFrame, target: str) -> str | None:
    if find_column(log, target) is None:  # the durations are ends less starts
        return "s" if times.holds_dates(log[logs.roles(log)["start"]]) else None
    is_own = logs.is_native(log) and target == logs.roles(log).get("runtime")
    return "s" if is_own or times.in_seconds(log, target) else unit_in_name(target)


def runtime_of(
    model: Any, names: Sequence[str] | None = None, columns: Sequence[str] = ()
) -> Runtime:
    """A model that has only `predict`, and does not name its inputs, is given `columns`."""
    if isinstance(model, str | PathLike) and is_model_file(model):
        model = load(model)
    if isinstance(model, DurationModel):
        return Runtime(
            model.predictor,
            seen=model.seen,
            follows=model.follows,
            held_out=model.held_out,
            notes=()
            if names is None
            else ("The model names its inputs, so --features is unused.",),
            source=model,
            unit="s" if model.in_seconds else unit_in_name(model.target),
        )
    try:
        predictor = read(model) if names is None else read(model, len(names))
    except EmlError:
        if not callable(getattr(model, "predict", None)):
            raise
        return _opaque(model, names, columns)
    if names is not None:
        if len(names) != predictor.n_inputs:
            raise EmlError(f"The model has {predictor.n_inputs} inputs. Give one name for each.")
        if set(names) != set(predictor.feature_names):
            pairs = zip(predictor.features, names, strict=True)
            predictor = replace(predictor, features=tuple(replace(f, name=n) for f, n in pairs))
    return Runtime(predictor)


def _opaque(model: Any, names: Sequence[str] | None, columns: Sequence[str]) -> Runtime:
    """Any object whose `predict` takes a DataFrame, or the array that it was fitted on."""
    if hasattr(model, "classes_"):
        raise EmlError("The model does not predict one number. Give a regressor of durations.")
    known = getattr(model, "feature_names_in_", getattr(model, "feature_names_", None))
    takes_array = known is None and hasattr(model, "n_features_in_")
    if takes_array and (names is None or len(names) != model.n_features_in_):
        raise EmlError(
            f"The model's {model.n_features_in_} inputs have no names. List them (--features)."
        )
    own = None if known is None else list(map(str, known))
    if names is None or (own is not None and set(names) == set(own)):
        names = own or list(dict.fromkeys(columns))
    features = tuple(Feature(str(name)) for name in names)
    return Runtime(Predictor(features, stages=()), opaque=_calling(model, own, takes_array))


def _calling(
    model: Any, names: list[str] | None, takes_array: bool
) -> Callable[[pd.DataFrame], Floats]:
    def predict(inputs: pd.DataFrame) -> Floats:
        try:
            given = inputs if names is None else inputs.set_axis(names, axis=1)
            values = np.asarray(model.predict(given.to_numpy() if takes_array else given), float)
        except Exception as error:
            raise EmlError(
                f"The model's `predict` failed on a table of {', '.join(inputs.columns[:30])} "
                f"({type(error).__name__}: {error}). Check it, or list its inputs (--features)."
            ) from error
        if values.size != len(inputs):
            raise EmlError(
                f"The model's `predict` gave {values.size} numbers for {len(inputs)} rows. Give a "
                "regressor that predicts one number a row."
            )
        return values.ravel()

    return predict


def _compared(runtime: Runtime, data: Dataset) -> Runtime:
    """Try the user's own model on the log, which tells if it predicts the log's durations."""
    if not set(runtime.features) <= set(data.inputs.columns):
        return runtime
    rows = np.flatnonzero(data.inputs.notna().all(axis=1) & (data.y > 0))
    rows = rows[:: 1 + len(rows) // _SAMPLE]
    inputs = runtime.known(data.inputs.iloc[rows].assign(actual=data.y[rows]))
    if inputs.empty:
        return runtime
    actual = inputs["actual"].to_numpy()
    predicted = runtime.predict(inputs if "job" in inputs else inputs.assign(job="of the log"))
    ratio, overall = np.median(predicted / actual), predicted.sum() / actual.sum()
    if max(ratio, overall) < 1 / _OFF_SCALE or min(ratio, overall) > _OFF_SCALE:
        raise EmlError(
            f"On the log the model typically predicts {np.median(predicted):.4g} where "
            f"{data.target!r} is {np.median(actual):.4g}. If it learned a logarithm or another "
            "unit, wrap it so that it predicts the duration itself, as scikit-learn's "
            "TransformedTargetRegressor does."
        )
    return replace(runtime, held_out=pd.DataFrame({"actual": actual, "duration": predicted}))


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


def with_inputs(
    runtime: Runtime, table: pd.DataFrame, decided: Sequence[str], kept: Sequence[str]
) -> tuple[Runtime, pd.DataFrame, list[str]]:
    """The jobs with the columns that a model takes, and the user's columns that went into those.

    The columns in `kept` state rules too, so they stay as they are.
    """
    if (model := runtime.source) is None:
        return runtime, runtime.typed(table), []
    table = model.read_jobs(table)
    later = [*decided, *runtime.followers(decided, list(table.columns))]
    given = table.drop(columns=[found for name in later if (found := find_column(table, name))])
    inputs = model.inputs(given)
    sources = {name: optional_feature(table, name) for name in inputs}
    seen = {name: seen for name, seen in model.seen.items() if sources.get(name, name)}
    used = [*filter(None, sources.values()), *model.constants]
    if model.memory is not None:
        used += logs.roles(table).values()
    table = respell(table, inputs.columns)
    stay = {find_column(table, name) for name in kept}
    added = {name: column for name, column in inputs.items() if name not in stay}
    return replace(runtime, seen=seen), table.assign(**added), used


def _dataset(
    log: pd.DataFrame,
    target: str | None,
    features: Sequence[str] | None,
    jobs: pd.DataFrame,
    decided: Sequence[str],
    seconds: float,
) -> tuple[Dataset, tuple[str, ...]]:
    """What `eml fit` would learn from, less the columns that the jobs lack and can do without."""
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
