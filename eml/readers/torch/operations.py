"""torch's primitive operations, on signals. Parameters follow torch's own schemas."""

from collections.abc import Callable
from functools import partial
from inspect import signature
from math import prod
from typing import Any

import numpy as np
import torch

from eml.errors import UnsupportedError
from eml.predictors import Curve
from eml.predictors.arrays import nonzeros
from eml.readers import choices, layers, products
from eml.readers.limits import check_layer
from eml.readers.refusals import require_known
from eml.readers.signals import Signal, constant
from eml.readers.windows import KernelWindow, average_pool, convolve, convolve_transposed, max_pool

ROUNDS = "it rounds values to whole numbers"
_LEAST_SOFTPLUS_THRESHOLD = 15  # torch jumps there by exp(-threshold), which is then mere rounding
_STORAGE_OPTIONS = ("device", "layout", "memory_format", "non_blocking", "pin_memory")
_IGNORE_VALUES = (
    "_unsafe_view",
    "squeeze_",
    "unsqueeze_",
    "t_",
    "transpose_",
    "detach_",
    "unsafe_split",
    "unsafe_split_with_sizes",
    "empty_like",
    "zeros_like",
    "ones_like",
    "full_like",
    "new_empty",
    "new_empty_strided",
    "new_zeros",
    "new_ones",
    "new_full",
)


def ignores_values(name: str) -> bool:
    """Whether an operation uses no more than a tensor's shape, or only changes how it is viewed."""
    return name in _IGNORE_VALUES


def follow(func: Any, args: list[Any], kwargs: dict[str, Any], called: str | None) -> Signal:
    """The first result of an operation. `called` is the public function that it is part of."""
    name = func.overloadpacket.__name__.removesuffix("_")
    if func.namespace != "aten":
        raise UnsupportedError(f"it uses the operation {func.name()!r}")
    if name == "index_put" and len(args[1]) == 1 and choices.is_comparison(args[1][0]):
        return choices.where(args[1][0], args[2], args[0])  # h[h < 0] = 0
    if name not in _TAKE_COMPARISONS and any(map(choices.is_comparison, args)):
        raise UnsupportedError(choices.BRANCHES)
    if name in _MOVES and not (name == "index_put" and any(args[3:])):  # unless it accumulates
        return _moved(func, args, kwargs)
    if name == "native_batch_norm" and called == "torch.nn.functional.instance_norm" and args[5]:
        return _group_norm(*args[:3], args[0].shape[1], args[-1])
    if name in _ON_PLANES:
        return _on_each_plane(func, _ON_PLANES[name], *args, **kwargs)
    if name in ("_local_scalar_dense", "eq", "ne"):
        raise UnsupportedError(choices.BRANCHES)
    if name not in _OPERATIONS:
        raise UnsupportedError(f"it uses {called or name.strip('_')}")
    try:
        signature(_OPERATIONS[name]).bind(*args, **kwargs)
    except TypeError as error:
        raise UnsupportedError(
            f"it calls {called or name} in a way that eml does not know ({error})"
        ) from None
    return _OPERATIONS[name](*args, **kwargs)


def _moved(func: Any, args: list[Any], kwargs: dict[str, Any]) -> Signal:
    """Run an operation that only copies elements on their positions."""

    def replaced(value: Any, swap: Callable[[Signal], Any]) -> Any:
        if isinstance(value, list):
            return [replaced(part, swap) for part in value]
        return swap(value) if isinstance(value, Signal) else value

    def move(*positions: Any) -> Any:
        tensors = (torch.tensor(part, dtype=torch.float64) for part in positions)
        return func(*replaced(args, lambda _: next(tensors)), **kwargs).numpy()

    operands: list[Signal] = []
    replaced(args, operands.append)
    if any(map(choices.is_comparison, operands)):
        raise UnsupportedError(choices.BRANCHES)
    return layers.rearranged(move, *operands)


def _on_each_plane(func: Any, axes: int, x: Signal, *args: Any, **kwargs: Any) -> Signal:
    """A linear operation on the last axes, from its images of one plane's unit vectors."""
    plane = x.shape[-axes:]
    check_layer(size := prod(plane), size)
    images = func(torch.eye(size, dtype=torch.float64).reshape(size, 1, *plane), *args, **kwargs)
    matrix = images.numpy().reshape(size, -1).T
    sources = np.argsort(matrix == 0, axis=1, kind="stable")[:, : nonzeros(matrix, 1).max()]
    places = x.positions().reshape(-1, size)[:, sources]
    y = layers.weighted(x, places, np.take_along_axis(matrix, sources, axis=1))
    return y.reshape((*x.shape[:-axes], *images.shape[2:]))


def _pad(x: Signal, widths: list[int], value: float = 0.0) -> Signal:
    def move(positions: Any, filler: Any) -> Any:
        return torch.constant_pad_nd(torch.tensor(positions), widths, int(filler)).numpy()

    return layers.rearranged(move, x, Signal.of(value))


def _window(
    axes: int, kernel: Any, stride: Any, padding: Any, dilation: Any, ceil: bool
) -> KernelWindow:
    kernel, stride, padding, dilation = (
        np.broadcast_to(part, axes).tolist()
        for part in (kernel, stride or kernel, padding, dilation)
    )
    return KernelWindow(kernel, stride, padding, padding, dilation, ceil)


def _convolution(x: Signal, kernels: Signal, bias: Any, *options: Any) -> Signal:
    stride, padding, dilation, transposed, extra, groups = options[:6]
    window = _window(x.ndim - 2, kernels.shape[2:], stride, padding, dilation, False)
    if transposed:
        return convolve_transposed(x, constant(kernels), constant(bias), window, groups, extra)
    return convolve(x, constant(kernels), constant(bias), window, groups)


def _pooled(pool: Callable[[Signal], Signal], x: Signal, axes: int) -> Signal:
    """Pool the last axes, whatever stands before them."""
    y = pool(x.reshape((1, -1, *x.shape[-axes:])))
    return y.reshape((*x.shape[:-axes], *y.shape[2:]))


def _max_pool(
    axes: int,
    x: Signal,
    kernel: Any,
    stride: Any = (),
    pad: Any = 0,
    gap: Any = 1,
    ceil: bool = False,
) -> Signal:
    return _pooled(lambda y: max_pool(y, _window(axes, kernel, stride, pad, gap, ceil)), x, axes)


def _average_pool(
    axes: int,
    x: Signal,
    kernel: Any,
    stride: Any = (),
    padding: Any = 0,
    ceil: bool = False,
    count_padding: bool = True,
    divisor: int | None = None,
) -> Signal:
    window = _window(axes, kernel, stride, padding, 1, ceil)
    return _pooled(lambda y: average_pool(y, window, count_padding, divisor), x, axes)


def _adaptive_max_pool(x: Signal, sizes: list[int]) -> Signal:
    kernel, left_over = np.divmod(x.shape[-len(sizes) :], sizes)
    if left_over.any():
        raise UnsupportedError("its output size does not divide its input size")
    return _max_pool(len(sizes), x, kernel.tolist())


def _batch_norm(x: Signal, scale: Any, shift: Any, mean: Any, variance: Any, *rest: Any) -> Signal:
    if mean is None or rest[0] is True:
        raise UnsupportedError("it normalises by the statistics of each batch")
    scale, shift = _learned(scale, shift)
    return layers.batch_norm(x, scale, shift, constant(mean), constant(variance), rest[-1])


def _layer_norm(x: Signal, shape: list[int], scale: Any, shift: Any, epsilon: float) -> Signal:
    scale, shift = _learned(scale, shift)
    return layers.normalised(x, range(-len(shape), 0), epsilon) * scale + shift


def _group_norm(x: Signal, scale: Any, shift: Any, *sizes: Any) -> Signal:
    *_, groups, epsilon = sizes
    return layers.group_norm(x, groups, *_learned(scale, shift), epsilon)


def _learned(scale: Any, shift: Any) -> tuple[Any, Any]:
    return 1.0 if scale is None else constant(scale), 0.0 if shift is None else constant(shift)


def _variance(x: Signal, axes: Any = None, correction: Any = None, keepdim: bool = False) -> Signal:
    squares = (x - layers.reduced(x, axes, True, "mean")).curved(Curve.SQUARE)
    total = layers.reduced(squares, axes, keepdim, "sum")
    return total / (x.size // total.size - (1 if correction is None else correction))


def _length(x: Signal, order: float = 2, axes: Any = None, keepdim: bool = False) -> Signal:
    require_known("order", [order], [2])
    return layers.reduced(x.curved(Curve.SQUARE), axes, keepdim, "sum").curved(Curve.SQRT)


def _gated(x: Signal, axis: int = -1) -> Signal:
    values, gates = layers.rearranged(lambda places: np.split(places, 2, axis), x)
    return values * gates.curved(Curve.SIGMOID)


def _running_sum(x: Signal, axis: int, dtype: Any = None) -> Signal:
    lines = np.moveaxis(_converted(x, dtype).positions(), axis, -1)
    sums = layers.weighted(x, lines[..., None, :], np.tri(lines.shape[-1]))
    return sums.take(np.moveaxis(sums.positions(), -1, axis))


def _scatter(
    x: Signal, axis: int, index: Any, parts: Signal, reduce: str, include_self: bool = True
) -> Signal:
    require_known("reduction", [reduce], ("sum", "mean", "amax", "amin"))
    targets = layers.along(x.shape, axis, _fixed(index))
    parts = parts[tuple(map(slice, targets.shape))]
    return layers.scattered(x, targets, parts, reduce.removeprefix("a"), include_self)


def _index_add(x: Signal, axis: int, index: Any, parts: Signal, alpha: float = 1) -> Signal:
    return layers.scattered(x, x.positions().take(_fixed(index), axis), parts * alpha, "sum")


def _fixed(index: Any) -> Any:
    if isinstance(index, Signal):
        raise UnsupportedError("its positions depend on the inputs")
    return index.cpu().numpy()


def _converted(x: Signal, dtype: Any = None, **options: Any) -> Signal:
    require_known("option", options, _STORAGE_OPTIONS)
    if dtype is not None and not dtype.is_floating_point:
        raise UnsupportedError(ROUNDS)
    return x


def _divide(a: Any, b: Any, rounding_mode: str | None = None) -> Signal:
    if rounding_mode:
        raise UnsupportedError(ROUNDS)
    return products.quotient(a, b)


def _reduction(
    how: str, x: Signal, axes: Any = None, keepdim: bool = False, dtype: Any = None
) -> Signal:
    return layers.reduced(
        _converted(x, dtype), [axes] if isinstance(axes, int) else axes, keepdim, how
    )


def _curve(curve: Curve) -> Callable[[Signal], Signal]:
    return lambda x: x.curved(curve)


def _threshold(x: Signal, limit: float, value: float) -> Signal:
    if limit != value:
        raise UnsupportedError("it jumps at its threshold")
    return layers.clip(x, limit, None)


def _softplus(x: Signal, beta: float = 1, threshold: float = 20) -> Signal:
    if threshold < _LEAST_SOFTPLUS_THRESHOLD:
        raise UnsupportedError("it jumps at its threshold")
    return layers.softplus(x, beta)


def _affine_product(
    bias: Signal, a: Signal, b: Signal, beta: float = 1, alpha: float = 1
) -> Signal:
    product = layers.matmul(a, b)
    return product + bias if alpha == beta == 1 else product * alpha + bias * beta


_MOVES = (
    "cat",
    "stack",
    "index",
    "index_select",
    "gather",
    "flip",
    "roll",
    "repeat",
    "index_put",
    "pixel_shuffle",
    "pixel_unshuffle",
    "reflection_pad1d",
    "reflection_pad2d",
    "replication_pad1d",
    "replication_pad2d",
    "upsample_nearest1d",
    "upsample_nearest2d",
)
_TAKE_COMPARISONS = ("where", "masked_fill", "mul", "_to_copy")
_ON_PLANES = {"_adaptive_avg_pool2d": 2, "_adaptive_avg_pool3d": 3, "upsample_bilinear2d": 2}
_OPERATIONS: dict[str, Callable[..., Signal]] = {
    "clone": _converted,
    "_to_copy": _converted,
    "copy": lambda target, x, non_blocking=False: Signal.of(x).broadcast(target.shape),
    "fill": lambda target, x: Signal.of(x).broadcast(target.shape),
    "zero": lambda target: target * 0.0,
    "constant_pad_nd": _pad,
    "add": lambda a, b, alpha=1: layers.add(Signal.of(a), Signal.of(b) * alpha),
    "sub": lambda a, b, alpha=1: layers.add(Signal.of(a), Signal.of(b) * -alpha),
    "rsub": lambda a, b, alpha=1: layers.add(Signal.of(b), a * -alpha),
    "neg": lambda x: -x,
    "mul": products.product,
    "addcmul": lambda x, a, b, value=1: layers.add(x, products.product(a, b) * value),
    **dict.fromkeys(("gt", "ge"), choices.exceeds),
    **dict.fromkeys(("lt", "le"), lambda a, b: choices.exceeds(b, a)),
    "where": choices.where,
    "masked_fill": lambda x, mask, value: choices.where(mask, value, x),
    "div": _divide,
    "pow": products.raised,
    **dict.fromkeys(("addmm", "_sparse_addmm", "addmv", "baddbmm"), _affine_product),
    **dict.fromkeys(("mm", "mv", "bmm", "dot"), layers.matmul),
    **dict.fromkeys(("convolution", "_convolution"), _convolution),
    "native_batch_norm": _batch_norm,
    "_native_batch_norm_legit_no_training": _batch_norm,
    **{f"max_pool{n}d_with_indices": partial(_max_pool, n) for n in (2, 3)},
    **{f"avg_pool{n}d": partial(_average_pool, n) for n in (2, 3)},
    "adaptive_max_pool2d": _adaptive_max_pool,
    **{how: partial(_reduction, how) for how in ("sum", "mean", "max", "min")},
    **{f"a{how}": partial(_reduction, how) for how in ("max", "min")},
    "maximum": layers.maximum,
    "minimum": layers.minimum,
    "relu": layers.relu,
    "leaky_relu": lambda x, slope=0.01: layers.leaky(x, slope),
    "_prelu_kernel": lambda x, slope: layers.leaky(x, constant(slope)),
    "abs": lambda x: layers.leaky(x, -1.0),
    "softshrink": lambda x, gap=0.5: layers.relu(x - gap) - layers.relu(-x - gap),
    "threshold": _threshold,
    "hardtanh": lambda x, low=-1.0, high=1.0: layers.clip(x, low, high),
    "hardsigmoid": layers.hard_sigmoid,
    "clamp": lambda x, low=None, high=None: layers.clip(x, constant(low), constant(high)),
    "clamp_min": lambda x, low: layers.clip(x, constant(low), None),
    "clamp_max": lambda x, high: layers.clip(x, None, constant(high)),
    "elu": lambda x, alpha=1, scale=1, inner=1: layers.elu(x, alpha, inner) * scale,
    "celu": lambda x, alpha=1: layers.elu(x, alpha, 1 / alpha),
    "tanh": _curve(Curve.TANH),
    "sigmoid": _curve(Curve.SIGMOID),
    "exp": _curve(Curve.EXP),
    "log": _curve(Curve.LOG),
    "exp2": lambda x: products.raised(2.0, x),
    "log2": lambda x: x.curved(Curve.LOG) / np.log(2),
    "log10": lambda x: x.curved(Curve.LOG) / np.log(10),
    "expm1": lambda x: x.curved(Curve.EXP) - 1.0,
    "log1p": lambda x: (x + 1.0).curved(Curve.LOG),
    "sqrt": products.root,
    "rsqrt": _curve(Curve.RSQRT),
    "reciprocal": lambda x: products.quotient(1.0, x),
    "addcdiv": lambda x, a, b, value=1: layers.add(x, products.quotient(a, b) * value),
    "erf": products.erf,
    "gelu": lambda x, approximate="none": layers.gelu(x, approximate == "tanh"),
    "silu": _curve(Curve.SILU),
    "mish": layers.mish,
    "hardswish": layers.hard_swish,
    "glu": _gated,
    "linalg_vector_norm": _length,
    "var": _variance,
    "std": lambda x, *axes, **options: products.root(_variance(x, *axes, **options)),
    "native_layer_norm": _layer_norm,
    "native_group_norm": _group_norm,
    "cumsum": _running_sum,
    "scatter_add": partial(_scatter, reduce="sum"),
    "scatter_reduce": _scatter,
    "index_add": _index_add,
    "softplus": _softplus,
    "log_sigmoid_forward": lambda x: -layers.softplus(-x),
    "_softmax": lambda x, axis, _: layers.softmax(x, axis),
    "_log_softmax": lambda x, axis, _: layers.log_softmax(x, axis),
}
