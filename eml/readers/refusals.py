"""How readers say what they cannot read."""

from collections.abc import Iterator
from contextlib import contextmanager

from eml.errors import EmlError, UnsupportedError

# What plain code raises when it meets a part of the wrong kind or size in a damaged model.
DAMAGE = (ValueError, LookupError, TypeError, AttributeError, ArithmeticError, RecursionError)


class ShapeError(EmlError):
    """A network does not run on inputs of the given shape."""


@contextmanager
def reading(part: str, remedy: str) -> Iterator[None]:
    """Complete a bare cause ("it divides by …") with the part that it is about and the way out."""
    try:
        yield
    except UnsupportedError as error:
        if str(error).endswith("."):
            raise
        raise UnsupportedError(f"eml cannot read {part}: {error}. {remedy}") from None
