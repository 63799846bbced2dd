"""Keras's layers that slide over, pad, crop or repeat the axes of space."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from eml.readers import layers, windows
from eml.readers.keras.parts import KerasPart
from eml.readers.refusals import require_known
from eml.readers.signals import Signal
from eml.readers.windows import KernelWindow

Lowering = Callable[[KerasPart, Signal], Signal]


def _in_its_format(lower: Lowering, part: KerasPart, x: Signal) -> Signal:
    """Apply a function that takes and gives channels first."""
    if hasattr(part.layer, "data_format") and part["data_format"] == "channels_first":
        return lower(part, x)
    y = lower(part, x.take(np.moveaxis(x.positions(), -1, 1)))
    return y.take(np.moveaxis(y.positions(), 1, -1))


def _window(part: KerasPart, x: Signal, size: str, dilation: Any = 1) -> KernelWindow:
    kernel, stride, dilation = (
        np.broadcast_to(values, x.ndim - 2).tolist()
        for values in (part[size], part["strides"], dilation)
    )
    require_known("padding", [part["padding"]], ("valid", "same", "causal"))
    before = after = [0] * len(kernel)
    if part["padding"] == "same":
        before, after = windows.same_padding(x, kernel, stride, dilation)
    elif part["padding"] == "causal":
        before = [(kernel[0] - 1) * dilation[0]]
    return KernelWindow(kernel, stride, before, after, dilation)


def _kernels(part: KerasPart, name: str) -> Any:
    """Keras keeps the two axes of channels last, and in the other order."""
    return np.moveaxis(part.weights(name), (-1, -2), (0, 1))


def _convolution(part: KerasPart, x: Signal) -> Signal:
    window = _window(part, x, "kernel_size", part["dilation_rate"])
    return windows.convolve(
        x, _kernels(part, "kernel"), part.weights("bias"), window, part["groups"]
    )


def _depthwise(part: KerasPart, x: Signal, name: str = "kernel", with_bias: bool = True) -> Signal:
    window = _window(part, x, "kernel_size", part["dilation_rate"])
    kernels = _kernels(part, name).swapaxes(0, 1).reshape(-1, 1, *window.kernel)
    bias = part.weights("bias") if with_bias else None
    return windows.convolve(x, kernels, bias, window, x.shape[1])


def _separable(part: KerasPart, x: Signal) -> Signal:
    ones, zeros = [1] * (x.ndim - 2), [0] * (x.ndim - 2)
    y = _depthwise(part, x, "depthwise_kernel", with_bias=False)
    kernels, point = (
        _kernels(part, "pointwise_kernel"),
        KernelWindow(ones, ones, zeros, zeros, ones),
    )
    return windows.convolve(y, kernels, part.weights("bias"), point, 1)


def _transposed(part: KerasPart, x: Signal) -> Signal:
    """The output is `strides` times as long, plus the kernel's overhang if its padding is valid."""
    window = _window(part, x, "kernel_size", part["dilation_rate"])
    overhang = (np.array(window.kernel) - 1) * window.dilation + 1 - window.stride
    cut = np.maximum(overhang, 0) * (part["padding"] == "same")
    window = window._replace(before=cut // 2, after=cut - cut // 2)
    kernels, bias = _kernels(part, "kernel"), part.weights("bias")
    return windows.convolve_transposed(x, kernels, bias, window, 1, np.maximum(-overhang, 0))


def _global_pool(how: str, part: KerasPart, x: Signal) -> Signal:
    return layers.reduced(x, range(2, x.ndim), part["keepdims"], how)


def _zero_padded(part: KerasPart, x: Signal) -> Signal:
    widths = [(0, 0), (0, 0), *np.reshape(part["padding"], (-1, 2))]
    return layers.weighted(x, np.pad(x.positions(), widths, constant_values=-1)[..., None], 1.0)


def _cropped(part: KerasPart, x: Signal) -> Signal:
    cuts = np.reshape(part["cropping"], (-1, 2))
    return x[(..., *(slice(start, -end or None) for start, end in cuts))]


def _repeated(part: KerasPart, x: Signal) -> Signal:
    places = x.positions()
    for axis, times in enumerate(np.ravel(part["size"]), 2):
        places = places.repeat(times, axis)
    return x.take(places)


_BY_PATTERN: dict[str, Lowering] = {
    "Conv{}D": _convolution,
    "DepthwiseConv{}D": _depthwise,
    "SeparableConv{}D": _separable,
    "Conv{}DTranspose": _transposed,
    "MaxPooling{}D": lambda part, x: windows.max_pool(x, _window(part, x, "pool_size")),
    "AveragePooling{}D": lambda p, x: windows.average_pool(x, _window(p, x, "pool_size"), False),
    "GlobalMaxPooling{}D": partial(_global_pool, "max"),
    "GlobalAveragePooling{}D": partial(_global_pool, "mean"),
    "ZeroPadding{}D": _zero_padded,
    "Cropping{}D": _cropped,
    "UpSampling{}D": _repeated,
}
SPATIAL: dict[str, Lowering] = {
    pattern.format(axes): partial(_in_its_format, lower)
    for pattern, lower in _BY_PATTERN.items()
    for axes in (1, 2, 3)
}
