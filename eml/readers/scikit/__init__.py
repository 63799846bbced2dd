"""scikit-learn estimators and pipelines, and the boosters that follow its interface."""

from contextlib import nullcontext
from dataclasses import replace
from typing import Any

from joblib import parallel_config

from eml.errors import EmlError, UnsupportedError
from eml.predictors import Output, Predictor
from eml.predictors.arrays import Floats
from eml.predictors.predictor import Table
from eml.readers.columns import ModelInputs
from eml.readers.listed import ListedLabels
from eml.readers.proof import silence
from eml.readers.scikit.estimators import read_estimator
from eml.readers.scikit.kinds import is_a
from eml.readers.tabular import finish

_FEW_ROWS = 1000  # which a model with `n_jobs` predicts sooner than it starts its workers


def read_scikit(model: Any, listed: ListedLabels) -> Predictor:
    name = type(model).__name__
    check_fitted(model)
    with silence():
        inputs = inputs_of(model)
        inputs.listed = listed
        head = read_estimator(model, inputs.frame(is_alone=True))
    last = model.steps[-1][1] if hasattr(model, "steps") else model
    with parallel_config("sequential"):  # starting workers would take longer than the probes
        predictor = finish(model, inputs, head, name if last is model else type(last).__name__)

    def original(table: Table, output: Output) -> Floats:
        assert predictor.original is not None
        with parallel_config("sequential") if len(table) <= _FEW_ROWS else nullcontext():
            return predictor.original(table, output)

    return replace(predictor, original=original)


def check_fitted(model: Any) -> None:
    from sklearn.exceptions import NotFittedError
    from sklearn.utils.validation import check_is_fitted

    try:
        check_is_fitted(model)
        if is_a(model, "GaussianProcessRegressor") and not hasattr(model, "X_train_"):
            raise NotFittedError  # it would predict from its prior
    except NotFittedError:
        raise EmlError(f"This {type(model).__name__} is not fitted. Call its fit first.") from None


def inputs_of(model: Any) -> ModelInputs:
    """The inputs of the first step that knows them; those before it keep their input's shape."""
    if hasattr(model, "best_estimator_"):
        return inputs_of(model.best_estimator_)
    for first in [step for _, step in getattr(model, "steps", ())] or [model]:
        if hasattr(first, "steps"):
            return inputs_of(first)
        if is_a(first, "CatBoost"):
            from eml.readers.catboost import inputs_named

            return inputs_named(first.feature_names_)
        if hasattr(first, "n_features_in_"):
            names = getattr(first, "feature_names_in_", None)
            if names is not None and list(names) == [f"Column_{j}" for j in range(len(names))]:
                names = None  # LightGBM's own, for a model that was given none
            return ModelInputs(first.n_features_in_, names)
        if first not in (None, "passthrough") and type(first).__name__ != "FunctionTransformer":
            raise UnsupportedError(
                f"{type(first).__name__} does not say which columns it takes. Fit the model on a "
                "table, with steps like this one inside a ColumnTransformer."
            )
    raise UnsupportedError("The pipeline has no estimator. End it with one.")
