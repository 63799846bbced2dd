"""Find the input shape of a module, which torch does not record, by trying its `forward`."""

from collections.abc import Iterator, Sequence
from inspect import signature
from itertools import chain, takewhile
from math import prod
from numbers import Integral
from typing import Any

from eml.errors import EmlError, UnsupportedError
from eml.readers.refusals import ShapeError
from eml.readers.torch.tracing import tensors_in

Shape = tuple[int, ...]
_LONGEST_SIDE = {1: 1024, 2: 128, 3: 32}  # tried unasked, by the number of spatial axes
_MOST_SIDES = 40  # strides let a few neighbouring sides fit; past this many, any side does


def input_shape(module: Any, like: Any, given: int | Sequence[int] | None) -> tuple[Shape, bool]:
    """The shape of one input, and whether the module takes several at once."""
    failures: list[Exception] = []

    def fits(shape: Shape, batch: int) -> bool:
        try:
            outputs = tensors_in(module(like.new_ones((batch, *shape))))
        except Exception as error:  # a user's forward may raise anything at a wrong shape
            failures.append(error)
            return False
        return bool(outputs) and (batch == 1 or all(y.shape[:1] == (batch,) for y in outputs))

    for batch in 2, 1:
        shape = next((shape for shape in _candidates(module, given) if fits(shape, batch)), None)
        if shape is not None and given is None and len(shape) > 1:
            larger = ((shape[0], *(side + i for side in shape[1:])) for i in range(_MOST_SIDES))
            fitting = list(takewhile(lambda size: fits(size, 2), larger))
            return _likeliest(module, fitting or [shape]), batch > 1
        if shape is not None:
            return shape, batch > 1
        _check_one_input(module)
    wanted = "any input shape that eml tried" if given is None else f"inputs of size {given}"
    cause = f" ({failures[0]})" if failures else ""
    raise ShapeError(
        f"{type(module).__name__} does not run on {wanted}{cause}. Check the number of inputs, or "
        "give the shape of one: eml.read(model, shape=(channels, height, width))."
    )


def _check_one_input(module: Any) -> None:
    try:
        signature(module.forward).bind(None)
    except TypeError:
        raise UnsupportedError(
            f"The forward of {type(module).__name__} does not take one tensor. Wrap it in a module "
            "that takes all the inputs side by side and splits them."
        ) from None
    except ValueError:
        pass  # a compiled forward has no signature


def _candidates(module: Any, given: int | Sequence[int] | None) -> Iterator[Shape]:
    if given is not None and not isinstance(given, Integral | int):
        yield tuple(given)
        return
    weights = [tuple(w.shape) for w in chain(module.parameters(), module.buffers()) if w.ndim > 1]
    images = list(_images(module))
    if given is not None:
        yield (int(given),)
        yield from _images_of(int(given), images[0]) if images else ()
        return
    # With slices in `forward`, a width that is too large can fit too, so small ones come first.
    first = [weight[1] for weight in weights[:1] if len(weight) == 2 and weight[1] > 1]
    yield from ((width,) for width in first)
    for image in images:
        yield from (image, (prod(image),))
    sides = [side for weight in weights if len(weight) == 2 for side in weight]
    yield from ((width,) for width in dict.fromkeys([*range(2, 33), 1, *sides, *range(33, 1025)]))


def _images(module: Any) -> Iterator[Shape]:
    """Square inputs for the first convolution, smallest first."""
    for part in module.modules():
        if hasattr(part, "in_channels") and hasattr(part, "kernel_size"):
            axes = len(part.kernel_size)
            yield from ((part.in_channels, *[n] * axes) for n in range(1, _LONGEST_SIDE[axes] + 1))
            return


def _images_of(count: int, smallest: Shape) -> Iterator[Shape]:
    """The square input with this many values. Other rectangles could be either way round."""
    channels, axes = smallest[0], len(smallest) - 1
    shape = (channels, *[round((count / channels) ** (1 / axes))] * axes)
    if prod(shape) == count:
        yield shape


def _likeliest(module: Any, shapes: list[Shape]) -> Shape:
    """Among sides that all fit, the one that halves most often: 28 rather than 27 or 29."""
    if len(shapes) == _MOST_SIDES:
        raise EmlError(
            f"{type(module).__name__} takes inputs of any size. Say which: "
            "eml.read(model, shape=(channels, height, width))."
        )
    return max(shapes, key=lambda shape: shape[-1] & -shape[-1])
