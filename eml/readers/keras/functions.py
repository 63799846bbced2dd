"""Keras's activations, and the operations that arithmetic on its symbolic tensors makes."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from eml.errors import UnsupportedError
from eml.predictors import Curve
from eml.readers import layers, products
from eml.readers.keras.parts import KerasPart
from eml.readers.signals import Signal, constant


def _curve(curve: Curve) -> Callable[[Signal], Signal]:
    return partial(Signal.curved, curve=curve)


ACTIVATIONS: dict[str, Callable[[Signal], Signal]] = {
    "linear": lambda x: x,
    "relu": layers.relu,
    "relu6": lambda x: layers.clip(x, 0.0, 6.0),
    "leaky_relu": lambda x: layers.leaky(x, 0.2),
    "hard_tanh": lambda x: layers.clip(x, -1.0, 1.0),
    "hard_sigmoid": layers.hard_sigmoid,
    **dict.fromkeys(("hard_silu", "hard_swish"), layers.hard_swish),
    "tanh": _curve(Curve.TANH),
    "sigmoid": _curve(Curve.SIGMOID),
    "log_sigmoid": lambda x: -layers.softplus(-x),
    "softplus": layers.softplus,
    "exponential": _curve(Curve.EXP),
    **dict.fromkeys(("elu", "celu"), lambda x: layers.elu(x, 1.0)),
    "selu": lambda x: layers.elu(x, 1.6732632423543772) * 1.0507009873554805,
    "gelu": _curve(Curve.GELU),
    **dict.fromkeys(("silu", "swish"), _curve(Curve.SILU)),
    "mish": layers.mish,
    "softmax": lambda x: layers.softmax(x, -1),
    "log_softmax": lambda x: layers.log_softmax(x, -1),
}


def rectified(part: KerasPart, x: Signal) -> Signal:
    if part["threshold"]:
        raise UnsupportedError("it jumps at its threshold")
    above, slope = layers.clip(x, 0.0, part["max_value"]), part["negative_slope"]
    return layers.add(above, (x - layers.relu(x) if part["max_value"] else x - above) * slope)


def concatenated(part: KerasPart, xs: list[Any]) -> Signal:
    return layers.rearranged(lambda *at: np.concatenate(at, part["axis"]), *map(Signal.of, xs))


def _reduction(how: str, part: KerasPart, x: Signal) -> Signal:
    axes = None if part["axis"] is None else np.ravel(part["axis"]).tolist()
    return layers.reduced(x, axes, part["keepdims"], how)


def _item(part: KerasPart, x: Signal, key: Any) -> Signal:
    key = tuple(key) if isinstance(key, list) else key  # as a saved model spells a tuple
    if any(isinstance(index, Signal) for index in (key if isinstance(key, tuple) else [key])):
        raise UnsupportedError("its positions depend on the inputs")
    return x[key]


def _on_operands(function: Callable[..., Signal]) -> Callable[..., Signal]:
    return lambda part, *operands: function(*map(Signal.of, operands))


_PLAIN: dict[str, Callable[..., Signal]] = {
    **{name.title().replace("_", ""): function for name, function in ACTIVATIONS.items()},
    "Add": layers.add,
    "Subtract": lambda a, b: layers.add(a, -b),
    "Negative": Signal.__neg__,
    "Multiply": products.product,
    **dict.fromkeys(("Divide", "TrueDivide"), products.quotient),
    "Power": products.raised,
    "Matmul": layers.matmul,
    "Maximum": layers.maximum,
    "Minimum": layers.minimum,
    **dict.fromkeys(("Abs", "Absolute"), lambda x: layers.leaky(x, -1.0)),
    "Exp": _curve(Curve.EXP),
    "Log": _curve(Curve.LOG),
    "Square": _curve(Curve.SQUARE),
    "Sqrt": products.root,
}
OPERATIONS: dict[str, Callable[..., Signal]] = {
    **{name: _on_operands(function) for name, function in _PLAIN.items()},
    **{how.title(): partial(_reduction, how) for how in ("sum", "mean", "max", "min")},
    "ReLU": rectified,
    "Gelu": lambda part, x: layers.gelu(x, part["approximate"]),
    "Clip": lambda part, x: layers.clip(x, constant(part["x_min"]), constant(part["x_max"])),
    "Concatenate": concatenated,
    "GetItem": _item,
}
