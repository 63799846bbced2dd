"""A node's attributes as plain values, and the tensors that it reads."""

from collections.abc import Iterator, Sequence
from typing import Any

import onnx


class Attributes(dict[str, Any]):
    opset = 0

    def either(self, name: str, operand: Any) -> Any:
        """A setting that older opsets hold as an attribute and newer ones as an input."""
        return self.get(name) if operand is None else operand.tolist()

    def first(self, *names: str) -> Any:
        """A setting whose name depends on its type."""
        return self[next((name for name in names if name in self), names[0])]


def attributes_of(node: Any) -> Attributes:
    values = {a.name: onnx.helper.get_attribute_value(a) for a in node.attribute}
    return Attributes({name.removesuffix("_as_tensor"): _plain(v) for name, v in values.items()})


def weights_of(graph: Any) -> dict[str, Any]:
    return {tensor.name: onnx.numpy_helper.to_array(tensor) for tensor in graph.initializer}


def domain_of(name: str) -> str:
    """The standard operators' domain has two spellings."""
    return "" if name == "ai.onnx" else name


def subgraphs(node: Any) -> list[Any]:
    return [a.g for a in node.attribute if a.type == onnx.AttributeProto.GRAPH]


def ancestors(graph: Any, outputs: Sequence[str]) -> list[Any]:
    """The nodes that some tensors depend on, in the graph's order."""
    wanted, nodes = set(outputs), []
    for node in reversed(graph.node):
        if wanted.intersection(node.output):
            wanted.update(names_read(node))
            nodes.append(node)
    return nodes[::-1]


def names_read(node: Any) -> Iterator[str]:
    yield from filter(None, node.input)
    for graph in subgraphs(node):
        for inner in graph.node:
            yield from names_read(inner)


def _plain(value: Any) -> Any:
    if isinstance(value, onnx.TensorProto):
        return onnx.numpy_helper.to_array(value)
    if isinstance(value, list) and value and isinstance(value[0], bytes):
        return [text.decode() for text in value]
    return value.decode() if isinstance(value, bytes) else value
