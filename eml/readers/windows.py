"""Convolution and pooling, on signals of shape (batch, channels, *space)."""

from collections.abc import Sequence
from math import prod
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from eml.errors import UnsupportedError
from eml.predictors.arrays import Matrix
from eml.readers.layers import largest, summing, weighted
from eml.readers.limits import MOST_NUMBERS, check_limit
from eml.readers.signals import Signal

_PADDING, _OVERHANG = -1, -2


class KernelWindow(NamedTuple):
    """How a kernel slides. Each field has one entry a spatial axis."""

    kernel: Sequence[int]
    stride: Sequence[int]
    before: Sequence[int]
    after: Sequence[int]
    dilation: Sequence[int]
    ceil: bool = False  # whether a last window may hang over the padding

    def over(self, x: Signal) -> Any:
        """The positions under each window, negative outside: (batch, channels, *space, kernel)."""
        spans = (np.array(self.kernel) - 1) * self.dilation + 1
        starts = np.array(x.shape[2:]) + self.before
        room = starts + self.after - spans
        steps = -(-room // self.stride) if self.ceil else room // self.stride
        if self.ceil:
            steps -= steps * self.stride >= starts  # no window starts past the data
        whole = [(0, 0), (0, 0)]
        padding = [*whole, *zip(self.before, self.after, strict=True)]
        overhang = [*whole, *((0, max(0, extra)) for extra in steps * self.stride - room)]
        padded_size = prod((*x.shape[:2], *(starts + self.after).tolist()))
        check_limit(padded_size, MOST_NUMBERS, "values in one padded layer")
        padded = np.pad(x.positions(), padding, constant_values=_PADDING)
        padded = np.pad(padded, overhang, constant_values=_OVERHANG)
        views: Any = sliding_window_view(padded, (1, 1, *spans)).squeeze((x.ndim, x.ndim + 1))
        places = (slice(0, n * step + 1, step) for n, step in zip(steps, self.stride, strict=True))
        views = views[(..., *places, *(slice(None, None, gap) for gap in self.dilation))]
        check_limit(views.size, MOST_NUMBERS, "products in one layer")
        return views.reshape(*views.shape[: x.ndim], -1)


def convolve(x: Signal, kernels: Any, bias: Any, window: KernelWindow, groups: int) -> Signal:
    """`kernels` has the shape (channels out, channels in a group, *kernel)."""
    matrix, shape = _convolution(x, kernels, window, groups)
    return _with_bias(x.linear(matrix).reshape(shape), bias)


def convolve_transposed(
    x: Signal, kernels: Any, bias: Any, window: KernelWindow, groups: int, extra: Any = 0
) -> Signal:
    """`kernels` has the shape (channels in, channels out in a group, *kernel).

    `extra` lengthens the output at the end of each axis.
    """
    spans = (np.array(window.kernel) - 1) * window.dilation + 1
    space = (np.array(x.shape[2:]) - 1) * window.stride + spans + extra
    shape = (
        x.shape[0],
        kernels.shape[1] * groups,
        *(space - window.before - window.after).tolist(),
    )
    check_limit(prod(shape), MOST_NUMBERS, "values in one layer")
    matrix, back = _convolution(Signal.of(np.zeros(shape)), kernels, window, groups)
    if back != x.shape:
        raise UnsupportedError("its output padding is not less than its stride")
    return _with_bias(x.linear(matrix.T).reshape(shape), bias)


def same_padding(x: Signal, kernel: Any, stride: Any, dilation: Any) -> tuple[Any, Any]:
    """The padding before and after that keeps size / stride places. An odd one goes after."""
    size = np.array(x.shape[2:])
    reach = (-(-size // stride) - 1) * stride + (np.array(kernel) - 1) * dilation + 1
    total = np.maximum(reach - size, 0)
    return total // 2, total - total // 2


def _convolution(
    x: Signal, kernels: Any, window: KernelWindow, groups: int
) -> tuple[Matrix, tuple[int, ...]]:
    under = window.over(x)
    batch, _, *space, size = under.shape
    under = under.reshape(batch, groups, -1, np.prod(space), size).swapaxes(2, 3)
    under = under.reshape(batch, groups, 1, np.prod(space), -1)
    matrix = summing(under, kernels.reshape(groups, -1, 1, under.shape[-1]), x.size)
    return matrix, (batch, len(kernels), *space)


def _with_bias(y: Signal, bias: Any) -> Signal:
    return y if bias is None else y + np.reshape(bias, (-1, *(1,) * (y.ndim - 2)))


def average_pool(
    x: Signal, window: KernelWindow, count_padding: bool, divisor: int | None = None
) -> Signal:
    under = window.over(x)
    counted = (under >= (_PADDING if count_padding else 0)).sum(axis=-1, keepdims=True)
    return weighted(x, under, 1 / (divisor or counted))


def max_pool(x: Signal, window: KernelWindow) -> Signal:
    return largest(x, window.over(x))
