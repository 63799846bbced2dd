"""A graph's inputs, and running it on rows of numbers."""

import os
import re
from collections.abc import Sequence
from math import prod
from typing import Any, NamedTuple

import numpy as np
import onnx

from eml.errors import EmlError, UnsupportedError
from eml.predictors.arrays import Floats
from eml.readers.columns import ModelInputs
from eml.readers.limits import MOST_NUMBERS, check_limit
from eml.readers.onnx.nodes import ancestors, attributes_of, names_read, weights_of
from eml.readers.refusals import ShapeError, completed_shape

# What onnxruntime lacks, among errors that have no class of their own.
_LACKING = re.compile("is till opset|Unsupported model IR version|layout == 1")
_MOST_COPIED = 1 << 16


class Feed(NamedTuple):
    """One input of a graph, with the shape that it has for one row."""

    name: str
    dtype: Any
    shape: tuple[int, ...]


class GraphRunner:
    """Runs a graph with onnxruntime, or with onnx's own evaluator for opsets that it lacks."""

    def __init__(
        self, model: Any, shape: int | Sequence[int] | None, first_axis_is_batch: bool
    ) -> None:
        self.model = model
        self.weights = weights = weights_of(model.graph)
        self._inputs = [value for value in model.graph.input if value.name not in weights]
        if not self._inputs:
            raise EmlError("This ONNX model has no inputs. Export it again.")
        sizes = _sizes(self._inputs[0])
        self._time_first = _starts_with_time(model.graph, self._inputs[0].name)
        first_axis_is_batch &= not self._time_first
        self._has_batch = first_axis_is_batch and (len(sizes) != 1 or not sizes[0])
        self.batch = (sizes[0] if sizes else 0) if self._has_batch else 1  # 0 where any size goes
        self.feeds = [self._feed(value, shape) for value in self._inputs]
        self.width = sum(prod(feed.shape) for feed in self.feeds)
        check_limit(self.width * self.batch, MOST_NUMBERS, "values in a batch of inputs")
        one_each = len(self.feeds) == self.width > 1
        self.inputs = ModelInputs(
            self.width, [feed.name for feed in self.feeds] if one_each else None
        )
        self._sessions: dict[tuple[str, ...], Any] = {}

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_sessions": {}}  # they do not pickle, and start again when needed

    def run(self, outputs: Sequence[str], rows: Floats) -> Floats:
        """Some of the graph's tensors, flattened and side by side. Labels are given as codes."""
        try:
            return self._run(outputs, rows)
        except Exception as error:  # onnxruntime's errors share no base class
            raise EmlError(f"This ONNX model does not run ({error}). Export it again.") from error

    def _run(self, outputs: Sequence[str], rows: Floats) -> Floats:
        if tuple(outputs) not in self._sessions:
            part, fed = self._ending_at(outputs)
            self._sessions[tuple(outputs)] = _session(part), fed
        (session, weights), step = self._sessions[tuple(outputs)], self.batch or len(rows)
        padded = np.resize(rows, (-(-len(rows) // step) * step, self.width))
        tensors, start = {}, 0
        for feed in self.feeds:
            columns = slice(start, start := start + prod(feed.shape))
            cells = self._as_text(padded, columns) if feed.dtype == object else padded[:, columns]
            shape = (-1, step * feed.shape[0], *feed.shape[1:])
            tensors[feed.name] = cells.astype(feed.dtype).reshape(shape)
        runs = [
            session.run(
                list(outputs), weights | {name: tensor[i] for name, tensor in tensors.items()}
            )
            for i in range(len(padded) // step)
        ]
        results = [np.reshape(parts, (len(padded), -1)) for parts in zip(*runs, strict=True)]
        return np.hstack(results)[: len(rows)].astype(float)

    def _as_text(self, rows: Floats, columns: slice) -> Any:
        pairs = zip(self.inputs.features[columns], rows[:, columns].T, strict=True)
        return np.column_stack([feature.decode(codes).astype(str) for feature, codes in pairs])

    def _feed(self, value: Any, given: int | Sequence[int] | None) -> Feed:
        dtype = onnx.helper.tensor_dtype_to_np_dtype(value.type.tensor_type.elem_type or 1)
        if dtype.kind not in "fiuO":
            raise UnsupportedError(
                f"Input {value.name!r} of this ONNX model is neither a number nor text. Export it "
                "with whole numbers there, or pass the model that it was exported from."
            )
        sizes = _sizes(value)
        if self._has_batch and sizes[:1] not in ([], [0], [self.batch]):
            raise UnsupportedError(
                f"Input {value.name!r} of this ONNX model does not have one row a sample. If it is "
                "a statistic of Keras's Normalization layer, which the export leaves out, pass the "
                "Keras model itself. If it is a graph or a first state, export it as a constant."
            )
        shape = [1, *(sizes[1:] if sizes else [0])] if self._has_batch else sizes
        if self._time_first and len(shape) == 3:
            shape[1] = shape[1] or 1
            given = prod(given) if isinstance(given, Sequence) else given
        elif isinstance(given, Sequence) and self._has_batch:
            shape, given = shape if sizes else [1, *given], [1, *given]
        if (completed := completed_shape(shape, given)) is None:
            raise ShapeError(
                f"Input {value.name!r} of this ONNX model has no fixed size. Give the shape of one "
                "input: eml.read(model, shape=(…))."
            )
        return Feed(value.name, dtype, completed)

    def _ending_at(self, outputs: Sequence[str]) -> tuple[Any, dict[str, Any]]:
        """The graph cut down to these outputs. The rest is unchecked, and may not load.

        Large weights become inputs, given here too, which saves copying them several times.
        """
        graph = self.model.graph
        nodes = ancestors(graph, outputs)
        read = {*outputs, *(name for node in nodes for name in names_read(node))}
        weights = [tensor for tensor in graph.initializer if tensor.name in read]
        large = [t for t in weights if t.data_type == t.FLOAT and prod(t.dims) > _MOST_COPIED]
        fed = {tensor.name: self.weights[tensor.name] for tensor in large}
        inputs = [onnx.helper.make_tensor_value_info(t.name, t.FLOAT, t.dims) for t in large]
        weights = [tensor for tensor in weights if tensor.name not in fed]
        ends = [onnx.ValueInfoProto(name=name) for name in outputs]
        part = onnx.helper.make_graph(nodes, "part", self._inputs + inputs, ends, weights)
        imports, version = self.model.opset_import, self.model.ir_version
        version = max(version, 4)  # before that, weights had to be listed among the inputs
        return onnx.helper.make_model(part, opset_imports=imports, ir_version=version), fed


def _starts_with_time(graph: Any, name: str) -> bool:
    """Whether an input goes straight into a recurrent layer that takes (steps, batch, features)."""
    return any(
        node.op_type in ("RNN", "GRU", "LSTM")
        and node.input[:1] == [name]
        and not attributes_of(node).get("layout")
        for node in graph.node
    )


def _sizes(value: Any) -> list[int]:
    """0 stands for a free size."""
    return [max(0, axis.dim_value) for axis in value.type.tensor_type.shape.dim]


def _session(model: Any) -> Any:
    # Its builds report on the models that they load to Microsoft, unless told before they start.
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    import onnxruntime
    from onnxruntime.capi import onnxruntime_pybind11_state as errors

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    try:
        return onnxruntime.InferenceSession(
            model.SerializeToString(), options, ["CPUExecutionProvider"]
        )
    except errors.NotImplemented:
        pass  # it lacks the oldest opsets, and some operators in double precision
    except errors.Fail as error:
        if not _LACKING.search(str(error)):
            raise
    from onnx.reference import ReferenceEvaluator

    return ReferenceEvaluator(model)
