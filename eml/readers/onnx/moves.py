"""Operators that only copy elements, on NumPy arrays."""

from collections.abc import Callable
from math import prod
from typing import Any

import numpy as np

from eml.errors import UnsupportedError
from eml.readers.layers import along
from eml.readers.onnx.nodes import Attributes


def _reshape(a: Attributes, x: Any, shape: Any = None) -> Any:
    sizes = a.either("shape", shape)
    return x.reshape([size or x.shape[axis] for axis, size in enumerate(sizes)])


def _squeeze(a: Attributes, x: Any, axes: Any = None) -> Any:
    chosen = a.either("axes", axes)
    return x.squeeze(tuple(np.ravel(chosen)) if chosen is not None else None)


def _slice(a: Attributes, x: Any, *given: Any) -> Any:
    names = "starts", "ends", "axes", "steps"
    starts, ends, axes, steps = map(a.either, names, (*given, None, None, None, None))
    index = [slice(None)] * x.ndim
    for i, axis in enumerate(axes or range(len(starts))):
        index[axis] = slice(starts[i], ends[i], steps[i] if steps else None)
    return x[tuple(index)]


def _split(a: Attributes, x: Any, sizes: Any = None) -> list[Any]:
    axis, count = a.get("axis", 0), a["num_outputs"]
    lengths = a.either("split", sizes) or [-(-x.shape[axis] // count)] * count
    return np.split(x, np.cumsum(lengths[:-1], dtype=int), axis)


def _pad(a: Attributes, x: Any, filler: Any, pads: Any = None, axes: Any = None) -> Any:
    widths = np.zeros((x.ndim, 2), int)
    widths[slice(None) if axes is None else axes] = np.reshape(a.either("pads", pads), (2, -1)).T
    kept = (
        slice(max(0, -low), n + min(0, high))
        for n, (low, high) in zip(x.shape, widths, strict=True)
    )
    mode = a.get("mode", "constant")
    options = {"constant_values": filler} if mode == "constant" else {}
    return np.pad(x[tuple(kept)], np.maximum(widths, 0), mode, **options)


def _gather_elements(a: Attributes, x: Any, index: Any) -> Any:
    return x.ravel()[along(x.shape, a.get("axis", 0), index)]


def _dropout(a: Attributes, x: Any, ratio: Any = None, training: Any = None) -> Any:
    if training:
        raise UnsupportedError("it was exported in training mode")
    return x


MOVES: dict[str, Callable[..., Any]] = {
    "Identity": lambda a, x: x,
    "Dropout": _dropout,
    "Reshape": _reshape,
    "Flatten": lambda a, x: x.reshape(prod(x.shape[: a.get("axis", 1)]), -1),
    "Squeeze": _squeeze,
    "Unsqueeze": lambda a, x, axes=None: np.expand_dims(x, tuple(np.ravel(a.either("axes", axes)))),
    "Transpose": lambda a, x: x.transpose(a.get("perm")),
    "Concat": lambda a, *parts: np.concatenate(parts, a.get("axis", 1)),
    "Slice": _slice,
    "Split": _split,
    "Pad": _pad,
    "Gather": lambda a, x, index: np.asarray(np.take(x, index, a.get("axis", 0))),
    "GatherElements": _gather_elements,
    "ArrayFeatureExtractor": lambda a, x, index: np.atleast_2d(x)[..., np.ravel(index)],
    "Expand": lambda a, x, shape: np.broadcast_to(x, np.broadcast_shapes(x.shape, tuple(shape))),
    "Tile": lambda a, x, repeats: np.tile(x, repeats),
}
