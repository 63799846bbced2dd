"""A node's attributes as plain values."""

from typing import Any

import onnx


class Attributes(dict[str, Any]):
    opset = 0

    def either(self, name: str, operand: Any) -> Any:
        """A setting that older opsets hold as an attribute and newer ones as an input."""
        return self.get(name) if operand is None else operand.tolist()


def attributes_of(node: Any) -> Attributes:
    values = {a.name: onnx.helper.get_attribute_value(a) for a in node.attribute}
    return Attributes({name.removesuffix("_as_tensor"): _plain(v) for name, v in values.items()})


def _plain(value: Any) -> Any:
    if isinstance(value, onnx.TensorProto):
        return onnx.numpy_helper.to_array(value)
    if isinstance(value, list) and value and isinstance(value[0], bytes):
        return [text.decode() for text in value]
    return value.decode() if isinstance(value, bytes) else value
