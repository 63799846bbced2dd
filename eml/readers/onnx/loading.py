"""Bring a model into one self-contained graph of a size that eml can follow."""

from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any

import onnx
from google.protobuf.message import Message
from onnx.external_data_helper import load_external_data_for_tensor, uses_external_data

from eml.errors import EmlError
from eml.readers.limits import MOST_FILE_BYTES, MOST_OPERATORS, check_limit
from eml.readers.onnx.nodes import subgraphs


def load_weights(model: Any, path: Path) -> None:
    """Load the weights that a model keeps in other files, which must lie in its own folder."""
    folder, total = path.parent.resolve(), path.stat().st_size
    tensors = list(_external_tensors(model))
    try:
        for tensor in tensors:
            entries = {entry.key: entry.value for entry in tensor.external_data}
            file = (folder / entries.get("location", "")).resolve()
            if not file.is_relative_to(folder):
                raise ValueError(f"{entries['location']!r} lies outside its folder")
            rest = max(0, file.stat().st_size - int(entries.get("offset", 0)))
            total += max(0, int(entries.get("length", 0))) or rest
        check_limit(total, MOST_FILE_BYTES, "bytes with its weights")
        for tensor in tensors:
            load_external_data_for_tensor(tensor, str(folder))
            tensor.data_location = onnx.TensorProto.DEFAULT
            del tensor.external_data[:]
    except EmlError:
        raise
    except (OSError, ValueError, onnx.checker.ValidationError) as error:
        raise EmlError(f"{path} needs its weights file beside it: {error}.") from None


def flattened(model: Any) -> Any:
    """The model with its local functions written out."""
    if not model.graph.output:
        raise EmlError("This ONNX model has no outputs. Export it again.")
    if next(_external_tensors(model), None) is not None:
        raise EmlError("This ONNX model was loaded without its weights file. Pass its path.")
    check_limit(_operator_count(model), MOST_OPERATORS, "operators")
    if not model.functions:
        return model
    from onnx.inliner import inline_local_functions

    return inline_local_functions(model)


def _external_tensors(message: Any) -> Iterator[Any]:
    if isinstance(message, onnx.TensorProto):
        if uses_external_data(message):
            yield message
        return
    for field, value in message.ListFields():
        if field.message_type is not None:
            for part in [value] if isinstance(value, Message) else value:
                yield from _external_tensors(part)


def _operator_count(model: Any) -> int:
    """Functions may call each other, so a small file can stand for a vast graph."""
    bodies: dict[tuple[str, str], list[Any]] = {}
    for function in model.functions:
        bodies.setdefault((function.domain, function.name), []).append(function)

    @cache
    def in_operator(domain: str, name: str) -> int:
        return max(map(in_graph, bodies.get((domain, name), ())), default=1)

    def in_graph(graph: Any) -> int:
        return sum(
            in_operator(node.domain, node.op_type) + sum(map(in_graph, subgraphs(node)))
            for node in graph.node
        )

    return in_graph(model.graph)
