"""How readers say what they cannot read."""

from collections.abc import Container, Iterable, Iterator, Sequence
from contextlib import contextmanager
from math import prod
from typing import Any

from eml.errors import EmlError, UnsupportedError

# What plain code raises when it meets a part of the wrong kind or size in a damaged model.
DAMAGE = (ValueError, LookupError, TypeError, AttributeError, ArithmeticError, RecursionError)
_WAYS_OUT = {  # by a word in the name of a network's part, or in the cause
    "attention": "Attention is not read. Use dense, convolution or recurrent layers in its place.",
    "embedding": "Give the categories as one-hot inputs, and use a dense layer in its place.",
    "rounds": "Keep them as floats. For an embedding, use one-hot inputs and a dense layer.",
    "lambda": "Write its formula with built-in layers and plain arithmetic.",
    "divides": "Divide by a constant, a sum of squares, or a softplus or exp of the value.",
    "stateful": "Copy its weights to a layer with stateful=False, and give the state as an input.",
    "quantised": "Pass the model from before it was quantised.",
    "the option": "Leave that option at its default; if it is new in its library, upgrade eml.",
    "each batch": "Train it with stored statistics, or use layer norm.",
}


class ShapeError(EmlError):
    """A network does not run on inputs of the given shape."""


class UnknownPartError(UnsupportedError):
    """A model has a field, setting or kind of node that its reader does not list."""


@contextmanager
def reading(part: str, remedy: str) -> Iterator[None]:
    """Complete a bare cause ("it divides by …") with the part that it is about and the way out."""
    try:
        yield
    except UnsupportedError as error:
        if str(error).endswith("."):
            raise
        if isinstance(error, UnknownPartError):
            remedy = "If a new release of its library added this, upgrade eml or train without it."
        raise UnsupportedError(f"eml cannot read {part}: {error}. {remedy}") from None


def completed_shape(
    sizes: Sequence[int], given: int | Sequence[int] | None
) -> tuple[int, ...] | None:
    """An input's shape, whose free sizes are 0, filled in from a shape or a count of values."""
    if 0 not in sizes or given is None:
        return None if 0 in sizes else tuple(sizes)
    if isinstance(given, Sequence):
        fits = len(given) == len(sizes) and all(
            a in (0, b) for a, b in zip(sizes, given, strict=True)
        )
        return tuple(given) if fits else None
    side = round((given / prod(filter(None, sizes))) ** (1 / sizes.count(0)))
    shape = tuple(size or side for size in sizes)
    return shape if prod(shape) == given else None


def way_out(refused: str) -> str:
    """What to do about a network's part, given its name and the cause."""
    return next(
        (text for word, text in _WAYS_OUT.items() if word in refused.lower()),
        "Build the network from the parts in docs/models.md, such as dense, convolution, "
        "normalisation and recurrent layers, ReLU and tanh.",
    )


def require(*conditions: Any) -> None:
    """Raise one of `DAMAGE` unless a model file meets all the conditions."""
    if not all(conditions):
        raise ValueError("a count or an index is wrong")


def require_known(kind: str, found: Iterable[Any], known: Container[Any]) -> None:
    """Refuse a part that no reader was written for: it may change the prediction anywhere."""
    for name in found:
        if name not in known:
            raise UnknownPartError(f"it has the {kind} {name!r}, which eml does not know")
