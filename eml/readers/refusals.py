"""How readers say what they cannot read."""

from collections.abc import Iterator
from contextlib import contextmanager

from eml.errors import EmlError, UnsupportedError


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
