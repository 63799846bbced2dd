"""Keras 3 models on any backend, read layer by layer from their graph."""

from collections.abc import Iterator, Sequence
from itertools import accumulate, pairwise
from math import prod
from typing import Any

import numpy as np

from eml.errors import EmlError, UnsupportedError
from eml.predictors import Predictor
from eml.predictors.arrays import Floats
from eml.readers.columns import ModelInputs
from eml.readers.foreign import KERAS_2
from eml.readers.keras.layers import follow, graph_of
from eml.readers.keras.parts import numbers, title_of
from eml.readers.networks import finish_network
from eml.readers.proof import silence
from eml.readers.refusals import ShapeError, completed_shape
from eml.readers.signals import Signal, join
from eml.readers.tabular import Head

_ROUNDING = {"bfloat16": 2.0**-7, "float16": 2.0**-10, "float32": 2.0**-23, "float64": 2.0**-52}


def read_keras(model: Any, shape: int | Sequence[int] | None) -> Predictor:
    import keras

    if not hasattr(keras, "ops"):
        raise UnsupportedError(KERAS_2)
    if not isinstance(model, keras.Model):
        raise UnsupportedError(
            f"{type(model).__name__} is a Keras layer. Pass a whole model, such as "
            "keras.Sequential([keras.Input(shape), layer])."
        )
    graph = graph_of(model)
    shapes = [_one_row(model, tensor, shape) for tensor in graph.inputs]
    places = [slice(*ends) for ends in pairwise(accumulate(map(prod, shapes), initial=0))]
    one_each = len(shapes) == places[-1].stop > 1
    inputs = ModelInputs(places[-1].stop, [x.name for x in graph.inputs] if one_each else None)
    for tensor, place in zip(graph.inputs, places, strict=True):
        inputs.scales.whole[place] = "float" not in tensor.dtype
    signals = [inputs.signal[at].reshape((1, *s)) for at, s in zip(places, shapes, strict=True)]
    with silence():
        outputs, followed = follow(graph, signals)

    def run(function: Any, rows: Floats) -> Floats:
        feeds = [
            rows[:, place].reshape(-1, *size).astype(tensor.dtype)
            for place, size, tensor in zip(places, shapes, graph.inputs, strict=True)
        ]
        given = keras.tree.pack_sequence_as(graph.input, feeds)
        results = keras.tree.flatten(function(given, training=False))
        return np.hstack([numbers(y).reshape(len(rows), -1) for y in results])

    def layers(rows: Floats) -> Iterator[tuple[str, Signal, Any]]:
        for node, signal in followed:
            title = title_of(node.operation)
            partial = keras.Model(graph.input, node.outputs[0])
            yield title[0].upper() + title[1:], signal, run(partial, rows)

    kinds = {layer.compute_dtype for layer in model._flatten_layers()}
    precision = max(_ROUNDING.get(kind, 0.0) for kind in kinds)
    head = Head(join(outputs), lambda rows: run(model, rows), precision=precision)
    return finish_network(inputs, head, f"The Keras model {model.name!r}", layers)


def _one_row(model: Any, tensor: Any, given: int | Sequence[int] | None) -> tuple[int, ...]:
    if tensor.dtype == "string":
        raise EmlError(
            f"Input {tensor.name!r} is text. Give the model one-hot inputs in its place."
        )
    sizes = [size or 0 for size in tensor.shape[1:]]
    if (shape := completed_shape(sizes, given)) is None:
        raise ShapeError(
            f"The Keras model {model.name!r} takes inputs of the shape {tensor.shape[1:]}. Give "
            "the shape of one: eml.read(model, shape=(…))."
        )
    return shape
