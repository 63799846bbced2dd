"""Give each tensor of a graph its value: an array if it is constant, else a signal."""

from math import prod
from typing import Any

import numpy as np

from eml.errors import EmlError, UnsupportedError
from eml.predictors.arrays import Floats, dense
from eml.readers.choices import BRANCHES, is_comparison
from eml.readers.columns import Column, Frame, Warp, by_column
from eml.readers.layers import rearranged
from eml.readers.limits import MOST_NUMBERS, check_layer, check_limit
from eml.readers.onnx.known import check_known
from eml.readers.onnx.moves import MOVES
from eml.readers.onnx.nodes import Attributes, attributes_of, domain_of, subgraphs, weights_of
from eml.readers.onnx.operators import OPERATORS
from eml.readers.onnx.runtime import GraphRunner
from eml.readers.onnx.sizes import output_size
from eml.readers.onnx.trees import TREES
from eml.readers.refusals import DAMAGE, reading
from eml.readers.signals import Signal, join

_REMEDY = "Build the model from the operators in docs/models.md, such as Gemm, Conv and Relu."
_REMEDIES = {
    **dict.fromkeys(
        ("Loop", "Scan"), "Export it with its loop unrolled, or pass the model itself."
    ),
    "Resize": "Pass the torch or Keras model itself, or use ConvTranspose.",
}
_ENCODERS = {  # and the attributes that may list their categories
    "OneHotEncoder": ("cats_int64s", "cats_strings"),
    "LabelEncoder": ("keys_int64s", "keys_strings", "keys_floats"),
}
_COMPUTING = {*OPERATORS, *TREES, *_ENCODERS}
_FOLLOWED = {*_COMPUTING, *MOVES, "Constant", "Shape", "If"}
_TAKE_COMPARISONS = ("Where", "Mul", "Cast", "CastLike", "Identity")


class Follower:
    def __init__(self, runtime: GraphRunner) -> None:
        self._runtime, model, feeds = runtime, runtime.model, runtime.feeds
        self._opsets = {domain_of(entry.domain): entry.version for entry in model.opset_import}
        self.inputs = runtime.inputs
        self.values: dict[str, Any] = dict(runtime.weights)
        self.followed: list[tuple[str, str]] = []  # each node that reads the inputs, and its output
        self.has_singles = any(node.domain == "ai.onnx.ml" for node in model.graph.node) or any(
            value.dtype == np.float32 for value in self.values.values()
        )
        self._makers = {name: node for node in model.graph.node for name in node.output}
        self._categories = {n.input[0] for n in model.graph.node if n.op_type in _ENCODERS}
        self._unread: set[str] = set()  # such as the positions of a maximum
        self._computed = 0  # values in the tensors so far
        start = 0
        for feed in feeds:
            places = start + np.arange(prod(feed.shape))
            self.values[feed.name] = self.inputs.signal.take(places.reshape(feed.shape))
            self.inputs.scales.whole[places] = feed.dtype.kind != "f"
            start += len(places)

    def follow(self, node: Any) -> None:
        title = f"the {node.op_type} node {node.name or node.output[0]!r}"
        attributes = attributes_of(node)
        attributes.opset = self._opsets.get("", 1)
        try:
            if missing := [name for name in node.input if name in self._unread]:
                raise UnsupportedError(
                    f"eml cannot read {title}: it uses {missing[0]!r}, a side output such as "
                    f"the position of a maximum. {_REMEDY}"
                )
            operands = [self.values[name] if name else None for name in node.input]
            self._computed += output_size(node, operands, self._opsets)
            check_limit(self._computed, MOST_NUMBERS, "values in the tensors that it computes")
            with reading(title, _REMEDIES.get(node.op_type, _REMEDY)):
                results = self._results(node, attributes, operands)
        except EmlError:
            raise
        except DAMAGE as error:
            raise EmlError(
                f"The inputs of {title} do not fit it ({error}). Export the model again."
            ) from error
        results = results if isinstance(results, list) else [results]
        named = {n: r for n, r in zip(node.output, results, strict=False) if n and r is not None}
        self.values |= named
        self._unread |= set(node.output) - {"", *named}
        varying = [name for name, result in named.items() if isinstance(result, Signal)]
        self.followed += [("T" + title[1:], name) for name in varying[-1:]]

    def _results(self, node: Any, attributes: Attributes, operands: list[Any]) -> Any:
        kind, varies = node.op_type, any(isinstance(x, Signal) for x in operands)
        if kind in _FOLLOWED and (varies or kind not in _COMPUTING):  # onnx runs the others
            check_known(node, attributes, self._opsets)
        if kind == "Constant":
            return np.asarray(next(iter(attributes.values())))
        if kind == "Shape":
            return np.array(operands[0].shape)[attributes.get("start") : attributes.get("end")]
        if subgraphs(node):
            return self._branch(kind, attributes, operands)
        if kind not in _TAKE_COMPARISONS and any(map(is_comparison, operands)):
            raise UnsupportedError(BRANCHES)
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
        if kind in _ENCODERS:
            return self._encoded(kind, attributes, node.input[0])
        if kind == "Div" and self._is_sum_of(*node.input):
            return OPERATORS["Normalizer"](Attributes(norm="L1"), operands[0])
        if kind in TREES:
            doubles = all(feed.dtype == np.float64 for feed in self._runtime.feeds)
            return TREES[kind](attributes, self._frame(node.input[0]), doubles)
        if kind not in OPERATORS:
            raise UnsupportedError("eml does not know that operator")
        return OPERATORS[kind](attributes, *operands)

    def _branch(self, kind: str, attributes: Attributes, operands: list[Any]) -> list[Any]:
        """Exporters write an If where an operation depends on a shape, as `squeeze` does."""
        if kind != "If" or isinstance(operands[0], Signal):
            raise UnsupportedError("it loops, or branches on values that depend on the inputs")
        graph = attributes["then_branch" if operands[0] else "else_branch"]
        self.values |= weights_of(graph)
        outer = len(self.followed)
        for node in graph.node:
            self.follow(node)
        del self.followed[outer:]  # tensors inside a branch cannot be asked for
        return [self.values[output.name] for output in graph.output]

    def _is_sum_of(self, parts: str, total: str) -> bool:
        """Whether a tensor sums another, as exporters do to normalise probabilities."""
        summing = self._makers.get(total)
        if summing is None or summing.op_type not in ("ReduceSum", "ReduceL1"):
            return False
        before = self._makers.get(summing.input[0])
        return parts == (before if before and before.op_type == "Abs" else summing).input[0]

    def _is_whole(self, name: str) -> bool:
        """Whether a tensor is a comparison, a label's code, or copies inputs of an integer type."""
        maker = self._makers.get(name)
        if is_comparison(self.values[name]) or (maker and maker.op_type in _ENCODERS):
            return True
        if not self.inputs.scales.whole.any():
            return False
        frame = self._frame(name)
        columns = enumerate(frame.columns)
        return all(frame.is_category(i) and self.inputs.scales.whole[c.row] for i, c in columns)

    def _encoded(self, kind: str, attributes: Attributes, name: str) -> Signal:
        """Each column looked up in a table with one column a category, and a last for others."""
        categories = attributes.first(*_ENCODERS[kind])
        shape, strict = self.values[name].shape, not attributes.get("zeros", 1)
        if kind == "OneHotEncoder":
            check_layer(len(categories), len(categories))
            table, shape = np.eye(len(categories), len(categories) + 1), (*shape, -1)
        elif "values_floats" in attributes:
            table = np.array([[*attributes["values_floats"], attributes.get("default_float", 0)]])
        else:
            table = np.array([[*attributes["values_int64s"], attributes.get("default_int64", -1)]])
        frame, parts = self._frame(name), []
        for i, column in enumerate(frame.columns):
            codes = frame.category_codes(i, categories, strict)
            parts.append(self.inputs.looked_up(column.row, table[:, codes].astype(float)))
        return join(parts).reshape(shape)

    def _for_one_row(self, x: Signal, shape: Any) -> Any:
        """A shape without the fixed batch size that the exporter wrote into it."""
        has_batch = len(shape) and shape[0] == self._runtime.batch and x.shape[0] == 1
        return np.array([1, *shape[1:]]) if has_batch and self._runtime.batch else shape

    def _constant(self, node: Any, operands: list[Any]) -> Any:
        from onnx.reference import ReferenceEvaluator

        try:
            evaluator = ReferenceEvaluator(node, opsets=self._opsets)
            return list(evaluator.run(None, dict(zip(node.input, operands, strict=True))))
        except NotImplementedError:
            raise UnsupportedError("onnx does not define that operator") from None
        except Exception as error:  # each of its operators fails in a way of its own
            raise ValueError(error) from error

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

        def run(rows: Floats) -> Floats:
            for j, feature in enumerate(inputs.features):
                if feature.labels:  # an encoder on the way may refuse other values
                    rows[:, j] = feature.codes[0]
            return self._runtime.run([name], rows)

        warp = Warp(by_column(run, sources, width))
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
