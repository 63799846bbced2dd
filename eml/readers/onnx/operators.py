"""Operators that compute, on signals. Each takes a node's attributes and then its inputs."""

from collections.abc import Callable
from functools import partial, reduce
from math import prod
from typing import Any

import numpy as np
import onnx

from eml.errors import UnsupportedError
from eml.predictors import Argmax, Curve, Impute
from eml.readers import choices, layers, links, products
from eml.readers.limits import check_layer
from eml.readers.onnx.nodes import Attributes
from eml.readers.onnx.recurrent import RECURRENT
from eml.readers.signals import Signal, constant, join
from eml.readers.windows import (
    KernelWindow,
    average_pool,
    convolve,
    convolve_transposed,
    max_pool,
    same_padding,
)


def _folded(combine: Callable[[Signal, Signal], Signal], a: Attributes, *parts: Any) -> Signal:
    first, *rest = map(Signal.of, parts)
    if a.get("broadcast") and "axis" in a:  # before opset 7, shapes were aligned at this axis
        rest = [x.reshape(x.shape + (1,) * (first.ndim - a["axis"] - x.ndim)) for x in rest]
    return reduce(combine, rest, first)


def _transposed(x: Any) -> Any:
    return x.transposed() if isinstance(x, Signal) else x.T


def _gemm(a: Attributes, x: Any, y: Any, bias: Any = None) -> Signal:
    left, right = (
        _transposed(m) if a.get(flag) else m for m, flag in ((x, "transA"), (y, "transB"))
    )
    product = layers.matmul(left, right) * a.get("alpha", 1.0)
    return product if bias is None else layers.add(product, Signal.of(bias) * a.get("beta", 1.0))


def _window(a: Attributes, x: Signal, kernel: Any) -> KernelWindow:
    if len(kernel) != x.ndim - 2:
        raise ValueError(f"its kernel has {len(kernel)} axes and its input {x.ndim - 2}")
    ones = [1] * len(kernel)
    stride, dilation, mode = a.get("strides", ones), a.get("dilations", ones), a.get("auto_pad", "")
    before, after = np.reshape(a.get("pads", [0, 0] * len(kernel)), (2, -1))
    if mode.startswith("SAME"):
        before, after = same_padding(x, kernel, stride, dilation)
        before, after = (before, after) if mode == "SAME_UPPER" else (after, before)
    return KernelWindow(kernel, stride, before, after, dilation, bool(a.get("ceil_mode")))


def _convolution(a: Attributes, x: Signal, kernels: Any, bias: Any = None) -> Signal:
    window = _window(a, x, kernels.shape[2:])
    return convolve(x, constant(kernels), constant(bias), window, a.get("group", 1))


def _transposed_convolution(a: Attributes, x: Signal, kernels: Any, bias: Any = None) -> Signal:
    if a.get("auto_pad", "").startswith("SAME"):
        raise UnsupportedError("it has auto_pad in place of pads")
    window, groups = _window(a, x, kernels.shape[2:]), a.get("group", 1)
    extra = a.get("output_padding", 0)
    return convolve_transposed(x, constant(kernels), constant(bias), window, groups, extra)


def _average_pool(a: Attributes, x: Signal) -> Signal:
    return average_pool(x, _window(a, x, a["kernel_shape"]), bool(a.get("count_include_pad")))


def _batch_norm(a: Attributes, x: Signal, *statistics: Any) -> Signal:
    if a.get("training_mode"):
        raise UnsupportedError("it was exported in training mode")
    scale, shift, mean, variance = map(constant, statistics)
    return layers.batch_norm(x, scale, shift, mean, variance, a.get("epsilon", 1e-5))


def _layer_norm(centred: bool, a: Attributes, x: Signal, scale: Any, shift: Any = None) -> Signal:
    axes = range(a.get("axis", -1) % x.ndim, x.ndim)
    y = layers.normalised(x, axes, a.get("epsilon", 1e-5), centred) * scale
    return y if shift is None else y + shift


def _group_norm(a: Attributes, x: Signal, scale: Any, shift: Any) -> Signal:
    """Before opset 21, the scale and the shift have one entry a group."""
    scale, shift = (np.repeat(constant(v), x.shape[1] // v.size) for v in (scale, shift))
    groups = a.get("num_groups", x.shape[1])
    return layers.group_norm(x, groups, scale, shift, a.get("epsilon", 1e-5))


def _scatter(a: Attributes, x: Any, index: Any, parts: Any) -> Signal:
    how = {"add": "sum", "max": "max", "min": "min"}.get(a.get("reduction", "none"))
    if how is None or isinstance(index, Signal):
        raise UnsupportedError("it does not add, or take a maximum or minimum, at constant places")
    x = Signal.of(x)
    return layers.scattered(
        x, layers.along(x.shape, a.get("axis", 0), index), Signal.of(parts), how
    )


def _reduction(how: str, a: Attributes, x: Signal, axes: Any = None) -> Signal:
    chosen = a.either("axes", axes)
    if not chosen and a.get("noop_with_empty_axes"):
        return x
    return layers.reduced(x, chosen, bool(a.get("keepdims", 1)), how)


def _global_pool(how: str, a: Attributes, x: Signal) -> Signal:
    return layers.reduced(x, range(2, x.ndim), True, how)


def _softmax(a: Attributes, x: Signal) -> Signal:
    if a.opset >= 13:
        return layers.softmax(x, a.get("axis", -1))
    rows = np.prod(x.shape[: a.get("axis", 1)], dtype=int)
    return layers.softmax(x.reshape((int(rows), -1)), 1).reshape(x.shape)


def _argmax(a: Attributes, x: Signal) -> Signal:
    if x.shape[a.get("axis", 0)] != x.size:
        raise UnsupportedError("it picks several maxima for one row of inputs")
    order = np.arange(x.size)[:: -1 if a.get("select_last_index") else 1]  # the first wins a tie
    winner = x.take(order).through(Argmax(order.astype(float)))
    return winner.reshape((1,) * (x.ndim - 1 + a.get("keepdims", 1)))


def _cast(a: Attributes, x: Signal, like: Any = None) -> Signal:
    if like is None and onnx.helper.tensor_dtype_to_np_dtype(a["to"]).kind != "f":
        raise UnsupportedError("it rounds values to whole numbers")
    return x


def _clip(a: Attributes, x: Signal, low: Any = None, high: Any = None) -> Signal:
    return layers.clip(x, a.either("min", constant(low)), a.either("max", constant(high)))


def _einsum(a: Attributes, *operands: Any) -> Signal:
    """Linear in its one varying operand, so the images of the unit vectors define it."""
    x, *others = (operand for operand in operands if isinstance(operand, Signal))
    if others:
        raise UnsupportedError("several of its operands depend on the inputs; Mul and MatMul may")

    def image(values: Any) -> Any:
        arrays = (values.reshape(x.shape) if part is x else part for part in operands)
        return np.einsum(a["equation"], *arrays)

    shape = image(x.bias).shape
    check_layer(prod(shape), x.size)
    matrix = np.column_stack([image(np.eye(1, x.size, i)).ravel() for i in range(x.size)])
    return x.linear(matrix).reshape(shape)


def _imputer(a: Attributes, x: Signal) -> Signal:
    if not np.isnan(a.get("replaced_value_float", 0.0)):
        raise UnsupportedError("it replaces a number rather than NaN")
    return x.through(Impute(np.broadcast_to(a["imputed_value_floats"], x.size))).reshape(x.shape)


def _normaliser(a: Attributes, x: Signal) -> Signal:
    """Exporters put one after a classifier's probabilities."""
    (node, matrix), *others = x.terms.items()
    curves = getattr(node.stage, "curves", None)
    if a.get("norm") != "L1" or others or node.argument is None:
        raise UnsupportedError("it divides by a value that depends on the inputs")
    if curves is not None and (curves == Curve.SIGMOID).all() and node.width == x.size:
        return layers.softmax(-layers.softplus(-node.argument.linear(matrix)), 0).reshape(x.shape)
    return x


def post_transformed(a: Attributes, scores: Signal) -> Signal:
    """The link of a classical model's operator."""
    link = a.get("post_transform", "NONE")
    if link in ("SOFTMAX", 1):
        scores = layers.softmax(scores, 0)
    elif link in ("LOGISTIC", 2):
        scores = scores.curved(Curve.SIGMOID)
    elif link not in ("NONE", 0):
        raise UnsupportedError(f"its post_transform is {link}")
    return scores.reshape((1, -1))


def two_classes(a: Attributes, margin: Signal) -> Signal:
    """Scores for both classes, from the second one's."""
    if a.get("post_transform") == "LOGISTIC":
        return margin.curved(Curve.SIGMOID).through(links.BOTH_CLASSES).reshape((1, 2))
    return post_transformed(a, join([-margin, margin]))


def _linear(a: Attributes, x: Signal) -> Signal:
    return x.linear(np.reshape(a["coefficients"], (-1, x.size))) + a.get("intercepts", 0.0)


def _linear_classifier(a: Attributes, x: Signal) -> list[Signal | None]:
    scores = _linear(a, x)
    opposed = scores.size == 2 and not np.reshape(a["coefficients"], (2, -1)).sum(axis=0).any()
    if opposed and not scores.bias.sum():
        return [None, two_classes(a, scores.take([1]))]
    return [None, post_transformed(a, scores)]


def _support_vectors(a: Attributes, x: Signal) -> Signal:
    if a.get("kernel_type", "LINEAR") != "LINEAR":
        raise UnsupportedError(f"its kernel is {a['kernel_type']}, not LINEAR")
    weights = np.array(a["coefficients"])[None]
    if a.get("n_supports"):
        weights = weights @ np.reshape(a["support_vectors"], (-1, x.size))
    return post_transformed(a, x.linear(weights) + a["rho"])


def _curve(curve: Curve, a: Attributes, x: Signal) -> Signal:
    return x.curved(curve)


_CURVES = Curve.RELU, Curve.TANH, Curve.SIGMOID, Curve.SOFTPLUS, Curve.EXP, Curve.LOG
OPERATORS: dict[str, Callable[..., Any]] = {
    "Cast": _cast,
    "CastLike": _cast,
    "Add": partial(_folded, layers.add),
    "Sum": partial(_folded, layers.add),
    "Mean": lambda a, *parts: _folded(layers.add, a, *parts) / len(parts),
    "Sub": partial(_folded, lambda x, y: layers.add(x, -y)),
    "Mul": partial(_folded, products.product),
    "Div": partial(_folded, products.quotient),
    "Max": partial(_folded, layers.maximum),
    "Min": partial(_folded, layers.minimum),
    "MatMul": lambda a, x, y: layers.matmul(x, y),
    **dict.fromkeys(("Greater", "GreaterOrEqual"), lambda a, x, y: choices.exceeds(x, y)),
    **dict.fromkeys(("Less", "LessOrEqual"), lambda a, x, y: choices.exceeds(y, x)),
    "Where": lambda a, *operands: choices.where(*operands),
    "Einsum": _einsum,
    "Neg": lambda a, x: -x,
    "Pow": lambda a, x, y: products.raised(x, y),
    "Sqrt": lambda a, x: products.root(x),
    "Reciprocal": lambda a, x: products.quotient(1.0, x),
    "Erf": lambda a, x: products.erf(x),
    "Gelu": lambda a, x: layers.gelu(x, a.get("approximate") == "tanh"),
    "Swish": lambda a, x: (x * a.get("alpha", 1.0)).curved(Curve.SILU) / a.get("alpha", 1.0),
    "HardSwish": lambda a, x: layers.hard_swish(x),
    "Mish": lambda a, x: layers.mish(x),
    "LayerNormalization": partial(_layer_norm, True),
    "RMSNormalization": partial(_layer_norm, False),
    **dict.fromkeys(("GroupNormalization", "InstanceNormalization"), _group_norm),
    **RECURRENT,
    "ScatterElements": _scatter,
    "ConvTranspose": _transposed_convolution,
    "Gemm": _gemm,
    "Conv": _convolution,
    "MaxPool": lambda a, x: max_pool(x, _window(a, x, a["kernel_shape"])),
    "AveragePool": _average_pool,
    "GlobalAveragePool": partial(_global_pool, "mean"),
    "GlobalMaxPool": partial(_global_pool, "max"),
    "BatchNormalization": _batch_norm,
    **{f"Reduce{how.title()}": partial(_reduction, how) for how in ("sum", "mean", "max", "min")},
    **{curve.name.title(): partial(_curve, curve) for curve in _CURVES},
    "LeakyRelu": lambda a, x: layers.leaky(x, a.get("alpha", 0.01)),
    "PRelu": lambda a, x, slope: layers.leaky(x, constant(slope)),
    "Abs": lambda a, x: layers.leaky(x, -1.0),
    "Clip": _clip,
    "HardSigmoid": lambda a, x: layers.clip(x * a.get("alpha", 0.2) + a.get("beta", 0.5), 0.0, 1.0),
    "Elu": lambda a, x: layers.elu(x, a.get("alpha", 1.0)),
    "Celu": lambda a, x: layers.elu(x, a.get("alpha", 1.0), 1 / a.get("alpha", 1.0)),
    "Selu": lambda a, x: layers.elu(x, a.get("alpha", 1.6732632)) * a.get("gamma", 1.050701),
    "Softmax": _softmax,
    "LogSoftmax": lambda a, x: _softmax(a, x).curved(Curve.LOG),
    "ArgMax": _argmax,
    "Scaler": lambda a, x: (x - a.get("offset", 0.0)) * a.get("scale", 1.0),
    "Imputer": _imputer,
    "Normalizer": _normaliser,
    "LinearRegressor": lambda a, x: post_transformed(a, _linear(a, x)),
    "LinearClassifier": _linear_classifier,
    "SVMRegressor": _support_vectors,
}
