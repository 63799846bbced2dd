"""What a user's reader returns is held to the model's own prediction, as eml's readers are."""

from dataclasses import replace
from typing import Any

import numpy as np

from eml.errors import EmlError, UnsupportedError
from eml.predictors import Output, Predictor
from eml.predictors.arrays import Floats
from eml.predictors.predictor import Table
from eml.readers import read
from eml.readers.columns import Frame, ModelInputs
from eml.readers.forests import through_stages
from eml.readers.proof import proven, silence
from eml.readers.registry import AddedReader, reader_of
from eml.readers.tabular import Head, derived, rows_of


def read_added(model: Any, converted: Any, added: AddedReader) -> Predictor:
    name = type(model).__name__
    if not isinstance(converted, Predictor) and (
        isinstance(converted, type(model)) or reader_of(converted) is None
    ):
        raise EmlError(
            f"The reader of {name} returned a {type(converted).__name__}. Return a predictor, "
            "from eml.from_weights or eml.from_trees, or another model that eml reads."
        )
    if added.predict is None and not (hasattr(model, "predict") or callable(model)):
        raise EmlError(
            f"A {name} has no predict to check its reader against. Register the reader with "
            "predict=lambda model, X: ..., which gives the model's value for the rows of X."
        )
    predictor = read(converted)
    unnamed = predictor.feature_names == [f"x{j}" for j in range(predictor.n_inputs)]
    inputs = ModelInputs(predictor.n_inputs, None if unnamed else predictor.feature_names)
    inputs.features[:] = predictor.features

    def original(table: Table, output: Output) -> Floats:
        with silence():
            X = inputs.for_source(table)
            own = added.predict(model, X) if added.predict else getattr(model, "predict", model)(X)
        value = rows_of(np.asarray(own), len(table))
        return derived(predictor.classifier, value, output) if predictor.classifier else value

    try:
        return proven(replace(predictor, original=original), name)
    except UnsupportedError as error:
        raise EmlError(
            f"{str(error).partition('. Replace')[0]}. Correct the reader that was registered for "
            'it. If the model computes in single precision, build it with precision="single".'
        ) from None


def read_step(model: Any, frame: Frame) -> Head:
    """The same model as the last step of a pipeline, or inside another of scikit-learn's models."""
    predictor = read(model)
    original = predictor.original
    assert original is not None
    if predictor.prelude is not None or any(f.labels is not None for f in predictor.features):
        raise UnsupportedError(
            f"Inside a pipeline, a {type(model).__name__} must take numbers. Encode its "
            "categories in an earlier step."
        )
    return Head(
        through_stages(predictor.stages_for("value"), frame),
        lambda X: original(rows_of(X, X.shape[0]), "value"),
        classifier=predictor.classifier,
        precision=predictor.precision,
    )
