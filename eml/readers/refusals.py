"""How readers say what they cannot read."""

from collections.abc import Container, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from eml.errors import EmlError, UnsupportedError

# What plain code raises when it meets a part of the wrong kind or size in a damaged model.
DAMAGE = (ValueError, LookupError, TypeError, AttributeError, ArithmeticError, RecursionError)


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


def require_known(kind: str, found: Iterable[Any], known: Container[Any]) -> None:
    """Refuse a part that no reader was written for: it may change the prediction anywhere."""
    for name in found:
        if name not in known:
            raise UnknownPartError(f"it has the {kind} {name!r}, which eml does not know")
