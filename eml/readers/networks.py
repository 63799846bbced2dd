"""Turn a network, as followed from its inputs to its output, into a proven predictor."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import Any

from eml.predictors import Classifier, Output, Predictor
from eml.predictors.arrays import Floats
from eml.predictors.predictor import Table
from eml.readers import links
from eml.readers.columns import ModelInputs
from eml.readers.layering import layer_from
from eml.readers.proof import proven, silence
from eml.readers.signals import Signal
from eml.readers.tabular import Head, derived, rows_of

# For some rows: each layer's name, its signal, and the values that the source has there.
Layers = Callable[[Floats], Iterable[tuple[str, Signal, Any]]]


def finish_network(
    inputs: ModelInputs, head: Head, name: str, layers: Layers | None = None
) -> Predictor:
    """The head's `value` takes rows of floats. Labels and probabilities follow from it."""
    features, stages = tuple(inputs.features), layer_from(inputs.node, head.signal)
    classifier: Classifier | None = head.classifier or links.of_network(stages)

    run = head.value  # `original` outlives the reading, and must not keep every signal with it

    def encoded(table: Table) -> Floats:
        has_text = any(feature.by_position for feature in features)
        return Predictor(features, stages).encode(table) if has_text else table.astype(float)

    def original(table: Table, output: Output) -> Floats:
        with silence():
            value = rows_of(run(encoded(table)), len(table))
        return value if classifier is None else derived(classifier, value, output)

    def checkpoints(table: Table) -> Iterator[tuple[str, Predictor, Any]]:
        for layer, signal, values in layers(encoded(table)) if layers else ():
            partial = Predictor(features, layer_from(inputs.node, signal))
            yield layer, partial, rows_of(values, len(table))

    bare = Predictor(features, stages, original=original, precision=head.precision)
    proven(bare, name, inputs.scales, checkpoints)
    return replace(bare, classifier=classifier)
