"""Give each tensor of a graph its value: an array if it is constant, else a signal."""

from math import prod
from typing import Any

import numpy as np
import onnx

from eml.errors import EmlError, UnsupportedError
from eml.readers.columns import Column, Frame, Inputs, Warp, by_column
from eml.readers.layers import rearranged
from eml.readers.onnx.moves import MOVES
from eml.readers.onnx.nodes import Attributes, attributes_of
from eml.readers.onnx.operators import OPERATORS
from eml.readers.onnx.runtime import Runtime
from eml.readers.onnx.trees import TREES
from eml.readers.refusals import reading
from eml.readers.signals import Signal, dense, join

_REMEDY = "Build the model from the operators in docs/models.md, such as Gemm, Conv and Relu."


class Follower:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime, model, feeds = runtime, runtime.model, runtime.feeds
        self._opsets = {entry.domain: entry.version for entry in model.opset_import}
        one_each = len(feeds) == runtime.width > 1
        self.inputs = Inputs(runtime.width, [feed.name for feed in feeds] if one_each else None)
        self.values: dict[str, Any] = {
            tensor.name: onnx.numpy_helper.to_array(tensor) for tensor in model.graph.initializer
        }
        self.followed: list[tuple[str, str]] = []  # each node that reads the inputs, and its output
        self.has_singles = any(node.domain == "ai.onnx.ml" for node in model.graph.node) or any(
            value.dtype == np.float32 for value in self.values.values()
        )
        self._categories = {n.input[0] for n in model.graph.node if n.op_type == "OneHotEncoder"}
        start = 0
        for feed in feeds:
            places = start + np.arange(prod(feed.shape))
            self.values[feed.name] = self.inputs.signal.take(places.reshape(feed.shape))
            self.inputs.scales.whole[places] = feed.dtype.kind != "f"
            start += len(places)

    def follow(self, node: Any) -> None:
        title = f"the {node.op_type} node {node.name or node.output[0]!r}"
        attributes = attributes_of(node)
        attributes.opset = self._opsets.get("", self._opsets.get("ai.onnx", 1))
        try:
            operands = [self.values[name] if name else None for name in node.input]
            with reading(title, _REMEDY):
                results = self._results(node, attributes, operands)
        except EmlError:
            raise
        except (ValueError, IndexError, KeyError, TypeError) as error:
            raise EmlError(
                f"The inputs of {title} do not fit it ({error}). Export the model again."
            ) from error
        results = results if isinstance(results, list) else [results]
        self.values |= {n: r for n, r in zip(node.output, results, strict=False) if r is not None}
        if isinstance(results[-1], Signal):
            self.followed.append(("T" + title[1:], node.output[len(results) - 1]))

    def _results(self, node: Any, attributes: Attributes, operands: list[Any]) -> Any:
        kind, varies = node.op_type, any(isinstance(x, Signal) for x in operands)
        if kind == "Constant":
            return np.asarray(next(iter(attributes.values())))
        if kind == "Shape":
            return np.array(operands[0].shape)[attributes.get("start") : attributes.get("end")]
        if kind == "Split":
            attributes["num_outputs"] = len(node.output)
        if kind in ("Reshape", "Expand") and varies and len(operands) > 1:
            operands[1] = self._for_one_row(*operands)
        if kind in MOVES:
            return _moved(kind, attributes, operands)
        if not varies:
            return self._constant(node, operands)
        if kind == "Cast" and (node.output[0] in self._categories or self._is_whole(node.input[0])):
            return operands[0]
        if kind == "OneHotEncoder":
            return self._one_hot(attributes, node.input[0])
        if kind in TREES:
            doubles = all(feed.dtype == np.float64 for feed in self._runtime.feeds)
            return TREES[kind](attributes, self._frame(node.input[0]), doubles)
        if kind not in OPERATORS:
            raise UnsupportedError("that operator has no exact encoding")
        return OPERATORS[kind](attributes, *operands)

    def _is_whole(self, name: str) -> bool:
        """Whether a tensor only copies inputs of an integer type."""
        if not self.inputs.scales.whole.any():
            return False
        frame = self._frame(name)
        columns = enumerate(frame.columns)
        return all(frame.is_category(i) and self.inputs.scales.whole[c.row] for i, c in columns)

    def _one_hot(self, attributes: Attributes, name: str) -> Signal:
        frame, categories = self._frame(name), attributes["cats_int64s"]
        each, parts = np.arange(len(categories))[:, None], []
        for i, column in enumerate(frame.columns):
            codes = frame.category_codes(i, categories, strict=not attributes.get("zeros", 1))
            parts.append(self.inputs.looked_up(column.row, (codes == each).astype(float)))
        return join(parts).reshape((*self.values[name].shape, -1))

    def _for_one_row(self, x: Signal, shape: Any) -> Any:
        """A shape without the fixed batch size that the exporter wrote into it."""
        has_batch = len(shape) and shape[0] == self._runtime.batch and x.shape[0] == 1
        return np.array([1, *shape[1:]]) if has_batch and self._runtime.batch else shape

    def _constant(self, node: Any, operands: list[Any]) -> Any:
        from onnx.reference import ReferenceEvaluator

        try:
            evaluator = ReferenceEvaluator(node, opsets=self._opsets)
        except NotImplementedError:
            raise UnsupportedError("onnx does not define that operator") from None
        return list(evaluator.run(None, dict(zip(node.input, operands, strict=True))))

    def _frame(self, name: str) -> Frame:
        """A tensor as columns. Those that rescale one input become warps, by running the graph."""
        inputs, signal = self.inputs, self.values[name].reshape(-1)
        frame = inputs.frame().mixed(signal)
        terms = {node: dense(matrix) for node, matrix in signal.terms.items()}
        weights = terms.pop(inputs.node, np.zeros((signal.size, 1)))
        sources, width = weights.argmax(axis=1), inputs.node.width
        rising = ((weights != 0).sum(axis=1) == 1) & (weights.max(axis=1) > 0)
        for matrix in terms.values():
            rising &= ~matrix.any(axis=1)
        warp = Warp(by_column(lambda rows: self._runtime.run([name], rows), sources, width))
        for i in np.flatnonzero(rising).tolist():
            j = int(sources[i])
            copied = weights[i, j] == 1 and signal.bias[i] == 0
            frame.columns[i] = Column(
                inputs.signal, j, frozenset([j]), () if copied else ((warp, i),)
            )
        return frame


def _moved(kind: str, attributes: Attributes, operands: list[Any]) -> Any:
    if kind == "Pad":  # the filler is an element like the others
        filler = operands[2] if len(operands) > 2 and operands[2] is not None else None
        filler = attributes.get("value", 0.0) if filler is None else filler
        operands = [operands[0], np.reshape(filler, ()), *operands[1:2], *operands[3:]]
    count = {"Concat": len(operands), "Pad": 2}.get(kind, 1)
    data, settings = operands[:count], operands[count:]
    if any(isinstance(x, Signal) for x in settings):
        raise UnsupportedError("its positions or sizes depend on the inputs")
    if not any(isinstance(x, Signal) for x in data):
        return MOVES[kind](attributes, *operands)
    return rearranged(lambda *at: MOVES[kind](attributes, *at, *settings), *map(Signal.of, data))
