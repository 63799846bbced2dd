"""What a file cannot always say about itself, and the user can."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, replace
from typing import Any

from eml.errors import EmlError

_CHOICES = {"dates": ("dmy", "mdy", "seconds"), "decimal": (".", ","), "clock": ("h:m", "m:s")}


@dataclass(frozen=True)
class Conventions:
    """Each is worked out from the file where it is None."""

    dates: str | None = None  # how to read 03/04/2026, or 46027.33333 where a time is needed
    decimal: str | None = None  # how to read 1,234
    clock: str | None = None  # how to read 1:30
    encoding: str | None = None
    sheet: str | None = None

    @property
    def date_order(self) -> str | None:
        return None if self.dates == "seconds" else self.dates

    def __post_init__(self) -> None:
        for name, choices in _CHOICES.items():
            if (value := getattr(self, name)) not in (None, *choices):
                allowed = " or ".join(map(repr, choices))
                raise EmlError(f"--{name} must be {allowed}, not {value!r}.")


_current: ContextVar[Conventions | None] = ContextVar("conventions", default=None)


def current(**given: Any) -> Conventions:
    """The conventions in force, with those given here taking precedence."""
    stated = {name: value for name, value in given.items() if value is not None}
    return replace(_current.get() or Conventions(), **stated)


@contextmanager
def reading(**given: Any) -> Iterator[None]:
    """Apply conventions to every table read inside the block."""
    token = _current.set(current(**given))
    try:
        yield
    finally:
        _current.reset(token)
