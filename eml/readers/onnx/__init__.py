"""ONNX graphs, followed node by node for one row of inputs."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import onnx

from eml.errors import EmlError, UnsupportedError
from eml.predictors import Classifier, Predictor
from eml.predictors.arrays import Floats
from eml.readers import links
from eml.readers.choices import is_comparison
from eml.readers.networks import finish_network
from eml.readers.onnx.following import Follower
from eml.readers.onnx.loading import flattened
from eml.readers.onnx.nodes import ancestors, attributes_of
from eml.readers.onnx.runtime import GraphRunner
from eml.readers.proof import silence
from eml.readers.refusals import DAMAGE
from eml.readers.signals import Signal, join
from eml.readers.tabular import DOUBLE, SINGLE, Head

_REAL = (onnx.TensorProto.FLOAT, onnx.TensorProto.DOUBLE, onnx.TensorProto.FLOAT16)


def read_onnx(model: Any, shape: int | Sequence[int] | None) -> Predictor:
    try:
        return _read_either_way(flattened(model), shape)
    except EmlError:
        raise
    except (*DAMAGE, onnx.checker.ValidationError) as error:
        raise EmlError(f"This ONNX model is damaged ({error!r:.200}). Export it again.") from error


def _read_either_way(model: Any, shape: int | Sequence[int] | None) -> Predictor:
    runtime = GraphRunner(model, shape, first_axis_is_batch=True)
    try:
        return _read(runtime)
    except EmlError:
        if not runtime.batch or runtime.batch == 1:
            raise
    # A fixed first axis that is no batch: the rows mix, so all of them are one input.
    return _read(GraphRunner(model, shape, first_axis_is_batch=False))


def _read(runtime: GraphRunner) -> Predictor:
    outputs = _value_outputs(runtime.model.graph)
    follower = Follower(runtime)
    with silence():
        for node in ancestors(runtime.model.graph, outputs):
            follower.follow(node)
    if any(name not in follower.values or is_comparison(follower.values[name]) for name in outputs):
        raise UnsupportedError("This ONNX model does not give numbers. Export it with its scores.")
    signal = join([Signal.of(follower.values[name]) for name in outputs])

    def value(rows: Floats) -> Floats:
        return runtime.run(outputs, rows)

    def layers(rows: Floats) -> Iterator[tuple[str, Signal, Any]]:
        for title, name in follower.followed:
            yield title, follower.values[name], runtime.run([name], rows)

    classifier = _classifier(runtime, signal.size, outputs)
    doubles = all(feed.dtype == np.float64 for feed in runtime.feeds) and not follower.has_singles
    halves = any(feed.dtype == np.float16 for feed in runtime.feeds)
    precision = float(np.finfo(np.float16).eps) if halves else DOUBLE if doubles else SINGLE
    return finish_network(
        runtime.inputs,
        Head(signal, value, classifier=classifier, precision=precision),
        "This ONNX model",
        layers,
    )


def _value_outputs(graph: Any) -> list[str]:
    """The tensors of real numbers among the outputs. Labels are derived from those."""
    zipped = {node.output[0]: node.input[0] for node in graph.node if node.op_type == "ZipMap"}
    real = [y.name for y in graph.output if y.type.tensor_type.elem_type in _REAL]
    return real or list(zipped.values()) or [y.name for y in graph.output]


def _classifier(runtime: GraphRunner, width: int, outputs: list[str]) -> Classifier | None:
    """The classes that an exported scikit-learn, XGBoost or LightGBM classifier names."""
    graph = runtime.model.graph
    named = [
        onnx.numpy_helper.to_array(t).ravel() for t in graph.initializer if t.name == "classes"
    ]
    for node in graph.node:
        if node.op_type.endswith("Classifier"):
            named += [v for key, v in attributes_of(node).items() if key.startswith("classlabels")]
    if not named or len(named[0]) != width:
        return None
    rows = [[f.codes[0] if f.labels else x for f in runtime.inputs.features] for x in (0.3, 1.7)]
    scores = runtime.run(outputs, np.array(rows))
    if (scores > -1e-5).all() and np.allclose(scores.sum(axis=1), 1, atol=1e-4):
        return links.from_probabilities(named[0], width)
    return links.from_scores(named[0], width, None)
