"""The layers of neural networks, on signals. Whatever is piecewise linear becomes plain ReLUs."""

from collections.abc import Callable, Iterator, Sequence
from math import prod
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from eml.errors import UnsupportedError
from eml.predictors import Curve, Softmax
from eml.predictors.arrays import Ints, Matrix, from_entries
from eml.readers.limits import MOST_NUMBERS, MOST_PRODUCTS, check_limit
from eml.readers.signals import Signal, join


def relu(x: Signal) -> Signal:
    return x.curved(Curve.RELU)


def leaky(x: Signal, slope: Any) -> Signal:
    return (x * slope + relu(x) * (1 - np.asarray(slope, float))).pinned()


def clip(x: Signal, low: Any, high: Any) -> Signal:
    """x held between constants; None or a huge limit is no limit."""
    no_low, no_high = (b is None or bool(np.all(np.abs(b) > 1e38)) for b in (low, high))
    if no_high:
        return x if no_low else relu(x - low) + low
    if no_low:
        return -relu(-x + high) + high
    return relu(x - np.minimum(low, high)) - relu(x - high) + np.minimum(low, high)


def add(a: Signal, b: Signal) -> Signal:
    return (a + b).pinned() if a.terms and b.terms else a + b


def maximum(a: Signal, b: Signal) -> Signal:
    a, b = (a, b) if a.terms else (b, a)
    return add(relu(a - b), b)


def minimum(a: Signal, b: Signal) -> Signal:
    return -maximum(-a, -b)


def softplus(x: Signal, sharpness: float = 1.0) -> Signal:
    return (x * sharpness).curved(Curve.SOFTPLUS) / sharpness


def elu(x: Signal, alpha: float, inner: float = 1.0) -> Signal:
    above = relu(x)
    return (above + (((x - above) * inner).curved(Curve.EXP) - 1.0) * alpha).pinned()


def hard_sigmoid(x: Signal) -> Signal:
    return clip(x / 6.0 + 0.5, 0.0, 1.0)


def hard_swish(x: Signal) -> Signal:
    return x * hard_sigmoid(x)


def mish(x: Signal) -> Signal:
    return x * x.curved(Curve.SOFTPLUS).curved(Curve.TANH)


def gelu(x: Signal, by_tanh: bool) -> Signal:
    return x.curved(Curve.GELU_TANH if by_tanh else Curve.GELU)


def softmax(x: Signal, axis: int) -> Signal:
    if x.shape[axis] != x.size:
        raise UnsupportedError("it takes several softmaxes for one row of inputs, as in attention")
    return x.through(Softmax(x.size)).reshape(x.shape)


def softmax_of_curves(x: Signal) -> Signal:
    """A softmax that can run beside other values."""
    if x.size == 2:
        return (x.take([1]) - x.take([0])).curved(Curve.SIGMOID) * [-1.0, 1.0] + [1.0, 0.0]
    return (x - log_sum_exp(x)).curved(Curve.EXP)


def log_sum_exp(x: Signal) -> Signal:
    """By repeating log(e^a + e^b) = a + softplus(b - a)."""
    total = x.take([0])
    for i in range(1, x.size):
        total = add(total, softplus(x.take([i]) - total))
    return total


def log_softmax(x: Signal, axis: int) -> Signal:
    return softmax(x, axis).curved(Curve.LOG)


def rearranged(move: Callable[..., Any], *operands: Signal) -> Any:
    """The result of an operation that only copies elements, found by running it on positions."""
    starts = np.cumsum([0, *(operand.size for operand in operands)])
    moved = move(*(x.positions() + start for x, start in zip(operands, starts, strict=False)))
    whole = join(operands)
    return [whole.take(part) for part in moved] if isinstance(moved, list) else whole.take(moved)


def weighted(x: Signal, sources: Any, weights: Any) -> Signal:
    """Sums over the last axis of weights × the elements at `sources`; position -1 counts as 0."""
    shape = np.broadcast_shapes(np.shape(sources), np.shape(weights))[:-1]
    return x.linear(summing(sources, weights, x.size)).reshape(shape)


def summing(sources: Any, weights: Any, width: int) -> Matrix:
    """The matrix of `weighted`."""
    sources, weights = np.broadcast_arrays(sources, weights)
    check_limit(sources.size, MOST_NUMBERS, "products in one layer")
    real = (sources >= 0) & (weights != 0)
    height = prod(sources.shape[:-1])
    rows = np.repeat(np.arange(height), real.sum(axis=-1).ravel())
    return from_entries(
        weights[real].astype(float, copy=False), rows, sources[real], (height, width)
    )


def matmul(a: Signal | ArrayLike, b: Signal | ArrayLike) -> Signal:
    a = Signal.of(a)
    if isinstance(b, np.ndarray) and b.ndim == 2 and a.size == a.shape[-1]:
        return a.linear(b.T).reshape((*a.shape[:-1], -1))  # with no copy of large, sparse weights
    b = Signal.of(b)
    if not b.terms and b.ndim == 2 and a.size == a.shape[-1]:
        return matmul(a, b.bias)
    shape = np.matmul(a.bias, b.bias).shape
    left, right = np.atleast_2d(a.positions()), b.positions()
    right = right[:, None] if right.ndim == 1 else right
    rows, columns = left[..., :, None, :], np.swapaxes(right, -1, -2)[..., None, :, :]
    if not b.terms:
        return weighted(a, rows, b.bias.ravel()[columns]).reshape(shape)
    if not a.terms:
        return weighted(b, columns, a.bias.ravel()[rows]).reshape(shape)
    check_limit(prod(shape) * a.shape[-1], MOST_PRODUCTS, "products of two values in one layer")
    return reduced(a.take(rows) * b.take(columns), [-1], False, "sum").reshape(shape)


def batch_norm(
    x: Signal, scale: Any, shift: Any, mean: Any, variance: Any, epsilon: float
) -> Signal:
    """Normalise axis 1 by stored statistics."""
    factor = np.asarray(scale, float) / np.sqrt(np.asarray(variance, float) + epsilon)
    shape = (-1,) + (1,) * (x.ndim - 2)
    return x * factor.reshape(shape) + (shift - mean * factor).reshape(shape)


def normalised(x: Signal, axes: Sequence[int], epsilon: float, centred: bool = True) -> Signal:
    """Layer norm over some axes, before its scale and shift; RMS norm if it is not centred."""
    x = (x - reduced(x, axes, True, "mean") if centred else x).pinned()
    variance = reduced(x.curved(Curve.SQUARE), axes, True, "mean")
    return x * (variance + epsilon).curved(Curve.RSQRT)


def group_norm(x: Signal, groups: int, scale: Any, shift: Any, epsilon: float) -> Signal:
    """Normalise each group of the channels, which are axis 1."""
    y = normalised(x.reshape((x.shape[0], groups, -1)), [2], epsilon).reshape(x.shape)
    return batch_norm(y, scale, shift, 0.0, 1.0, 0.0)


def scattered(x: Signal, targets: Any, parts: Signal, how: str, with_x: bool = True) -> Signal:
    """x, with each part taken into the "sum", "mean", "max" or "min" at its flat target.

    Unless `with_x`, an element that receives any part loses its own value.
    """
    own = np.arange(x.size) if with_x else np.setdiff1d(np.arange(x.size), targets)
    rows, values = np.append(own, targets), join([x.take(own), parts])
    counts = np.bincount(rows, minlength=x.size)
    if how in ("sum", "mean"):
        shares = 1 / counts[rows] if how == "mean" else np.ones(len(rows))
        matrix = from_entries(shares, rows, np.arange(len(rows)), (x.size, len(rows)))
        return values.linear(matrix).reshape(x.shape)
    check_limit(x.size * counts.max(), MOST_NUMBERS, "comparisons in one layer")
    groups = np.full((x.size, counts.max()), -1)
    groups[np.arange(counts.max()) < counts[:, None]] = np.argsort(rows, kind="stable")
    return (largest(values, groups) if how == "max" else -largest(-values, groups)).reshape(x.shape)


def along(shape: Sequence[int], axis: int, index: Any) -> Ints:
    """The flat positions that an index names along one axis, as gather and scatter do."""
    places = list(np.indices(np.shape(index)))
    places[axis] = index
    return np.arange(prod(shape)).reshape(shape)[tuple(places)]


def reduced(x: Signal, axes: Sequence[int] | None, keep: bool, how: str) -> Signal:
    """The "sum", "mean", "max" or "min" over axes; over all if none is given."""
    over = [int(axis) % x.ndim for axis in axes] if axes else list(range(x.ndim))
    rest = [axis for axis in range(x.ndim) if axis not in over]
    groups = x.positions().transpose(*rest, *over).reshape(*(x.shape[a] for a in rest), -1)
    if how in ("sum", "mean"):
        result = weighted(x, groups, 1.0 if how == "sum" else 1 / groups.shape[-1])
    else:
        result = largest(x, groups) if how == "max" else -largest(-x, groups)
    return result.reshape(x.bias.sum(tuple(over), keepdims=keep).shape)


def ascending(x: Signal) -> Signal:
    """The elements in rising order, by Batcher's sorting network: one ReLU a comparison."""
    for lower, upper in _sorting_rounds(x.size):
        excess = relu(x.take(lower) - x.take(upper))
        moves = np.eye(x.size)[:, upper] - np.eye(x.size)[:, lower]
        x = add(x, excess.linear(moves))
    return x


def _sorting_rounds(count: int) -> Iterator[tuple[Ints, Ints]]:
    """The pairs of places that each round of a merge exchange sort puts in order."""
    strides = [1 << power for power in reversed(range((count - 1).bit_length()))]
    for stride in strides:
        merges = [(longer - stride, stride) for longer in strides if longer > stride]
        for distance, bit in [(stride, 0), *merges]:
            lower = np.flatnonzero(np.arange(count - distance) & stride == bit)
            if len(lower):
                yield lower, lower + distance


def largest(x: Signal, groups: Any) -> Signal:
    """The maximum over the last axis of the elements at `groups`, where -1 is no element.

    A knockout tournament: k elements take k - 1 ReLUs, in about log k layers.
    """
    shape = groups.shape[:-1]
    players = -np.sort(-groups.reshape(-1, groups.shape[-1]), axis=1)  # the -1 entries go last
    while players.shape[1] > 1:
        players = np.pad(players, ((0, 0), (0, players.shape[1] % 2)), constant_values=-1)
        first, second = players[:, ::2], players[:, 1::2]
        present, contested = first >= 0, second >= 0
        players = np.where(present, np.cumsum(present).reshape(first.shape) - 1, -1)
        gains = relu(x.take(second[contested]) - x.take(first[contested]))
        gain_of = np.where(contested, np.cumsum(contested).reshape(first.shape) - 1, -1)
        x = add(x.take(first[present]), weighted(gains, gain_of[present][:, None], 1.0))
    return x.take(players[:, 0]).reshape(shape)
