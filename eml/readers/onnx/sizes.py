"""How many values a node will give, known before it runs."""

from math import prod
from typing import Any

import numpy as np
import onnx

from eml.readers.signals import Signal

_LONGEST_SETTING = 64  # a constant this short may be a shape, a range or a padding


def output_size(node: Any, operands: list[Any], opsets: dict[str, int]) -> int:
    """By onnx's shape inference; 0 where that cannot tell, and the operator will find the fault."""
    if node.domain == "ai.onnx.ml":  # these list each of their outputs, and are slow to copy
        return 0
    types, settings = {}, {}
    for name, operand in zip(node.input, operands, strict=True):
        if operand is None:
            continue
        value = operand.bias if isinstance(operand, Signal) else np.asarray(operand)
        value = value.astype(np.float32) if value.dtype == float else value
        kind = onnx.helper.np_dtype_to_tensor_dtype(value.dtype)
        types[name] = onnx.helper.make_tensor_type_proto(kind, value.shape)
        if (
            value.size <= _LONGEST_SETTING
            and value.dtype != object
            and not isinstance(operand, Signal)
        ):
            settings[name] = onnx.numpy_helper.from_array(value)
    imports = [onnx.helper.make_opsetid(*entry) for entry in opsets.items()]
    try:
        schema = onnx.defs.get_schema(node.op_type, opsets.get("", 1))
        outputs = onnx.shape_inference.infer_node_outputs(
            schema, node, types, settings, opset_imports=imports
        )
    except (
        onnx.defs.SchemaError,
        onnx.checker.ValidationError,
        onnx.shape_inference.InferenceError,
    ):
        return 0
    shapes = (output.tensor_type.shape.dim for output in outputs.values())
    return sum(prod(axis.dim_value for axis in shape) for shape in shapes)
