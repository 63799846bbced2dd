"""Turn a model of a table, as followed through its columns, into a proven predictor."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from eml.predictors import Classifier, Output, Predictor, Prelude, evaluate
from eml.predictors.arrays import Bools, Floats, dense
from eml.predictors.features import label_codes
from eml.predictors.predictor import Table
from eml.readers.columns import ModelInputs, Opaque
from eml.readers.layering import layer, live_outputs
from eml.readers.proof import proven, silence
from eml.readers.signals import Signal

SINGLE, DOUBLE = float(np.finfo(np.float32).eps), float(np.finfo(np.float64).eps)


class Head(NamedTuple):
    """An estimator's value, and the source's own way to compute it from the estimator's input."""

    signal: Signal
    value: Callable[[Any], Any]
    classifier: Classifier | None = None
    precision: float = DOUBLE
    dtype: Any = np.float64  # of the source's probabilities


def finish(model: Any, inputs: ModelInputs, head: Head, name: str) -> Predictor:
    """The predictor of a model. Labels and probabilities come from its own methods, if it has."""

    def original(table: Table, output: Output) -> Floats:
        with silence():
            X = inputs.for_source(table)
            if output == "value" or head.classifier is None:
                return rows_of(head.value(X), len(table))
            if not hasattr(model, "classes_"):
                return derived(head.classifier, rows_of(head.value(X), len(table)), output)
            if output == "probability":
                return rows_of(model.predict_proba(X), len(table))
            return coded(head.classifier, model.predict(X))

    def checkpoints(table: Table) -> Iterator[tuple[str, Predictor, Any]]:
        for step, frame in inputs.steps:
            try:
                theirs = rows_of(frame.compute(table), len(table))
            except ValueError:
                continue  # the table still holds text here
            yield step, _chain(inputs, frame.signal), theirs

    predictor = replace(
        _chain(inputs, head.signal),
        classifier=head.classifier,
        original=original,
        precision=head.precision,
    )
    # Asking an ensemble whether it takes missing values would cost as much as the comparison.
    is_ensemble = hasattr(model, "n_estimators") and hasattr(model, "__sklearn_tags__")
    takes_gaps = is_ensemble and model.__sklearn_tags__().input_tags.allow_nan
    return proven(predictor, name, inputs.scales._replace(takes_gaps=takes_gaps), checkpoints)


def rows_of(values: Any, count: int) -> Floats:
    """A source's output as (count, k) floats."""
    if isinstance(values, list):  # one array an output
        return np.hstack([rows_of(part, count) for part in values])
    return dense(values).astype(float).reshape(count, -1)


def coded(classifier: Classifier, labels: Any) -> Floats:
    if np.ndim(labels) == 2 and labels.shape[1] > 1:  # XGBoost's softmax over two classes
        labels = labels.argmax(axis=1)
    codes = dict(zip(classifier.classes, label_codes(classifier.classes), strict=True))
    return np.array([[codes.get(label, np.nan)] for label in np.ravel(labels).tolist()])


def derived(classifier: Classifier, value: Floats, output: Output) -> Floats:
    """Labels or probabilities, for a source that only gives the value."""
    if output == "label":
        scores = evaluate(classifier.scores, value)
        return label_codes(classifier.classes)[scores.argmax(axis=1), None]
    return evaluate(classifier.probability or (), value) if output == "probability" else value


def _chain(inputs: ModelInputs, signal: Signal) -> Predictor:
    """The stages of a signal, after a prelude if it reads steps that cannot be encoded."""
    width = inputs.node.width
    places = {inputs.node: np.arange(width)}
    live = live_outputs(signal) if inputs.steps or inputs.as_labels else {}
    opaque = [node for node in live if isinstance(node, Opaque)]
    if not opaque:
        return Predictor(tuple(inputs.features), layer(signal, places, width))
    fixed = sorted(
        {j for n in opaque for i in np.flatnonzero(live[n]).tolist() for j in n.needs[i]}
    )
    # The stages see 0 for a fixed input, so the prelude repeats those that they also read.
    repeated = [j for j in fixed if inputs.node in live and live[inputs.node][j]]
    places[inputs.node][repeated] = width + np.arange(len(repeated))
    total = width + len(repeated)
    for node in opaque:
        places[node] = total + np.cumsum(live[node]) - 1
        total += int(live[node].sum())

    def transform(table: Table) -> Floats:
        rows = _with_stand_ins(inputs, table, fixed)
        with silence():
            parts = [inputs.features[j].encode(table[:, j])[:, None] for j in repeated]
            parts += [_columns_of(node.compute(rows), live[node]) for node in opaque]
        return np.hstack(parts)

    name = " and ".join(dict.fromkeys(node.name for node in opaque))
    prelude = Prelude(name, tuple(fixed), total - width, transform)
    return Predictor(tuple(inputs.features), layer(signal, places, total), prelude=prelude)


def _columns_of(table: Any, chosen: Bools) -> Floats:
    """Some columns of a step's output as floats. The others may hold text."""
    cells = table.toarray() if hasattr(table, "toarray") else np.asarray(table)
    return cells.reshape(-1, len(chosen))[:, chosen].astype(float)


def _with_stand_ins(inputs: ModelInputs, table: Table, fixed: list[int]) -> Table:
    """Rows in which each input that the prelude ignores has a value that every step accepts."""
    rows = table.astype(object)
    for j, feature in enumerate(inputs.features):
        if j not in fixed:
            rows[:, j] = feature.labels[0] if feature.labels else 1.0
    return rows
