"""The former interface of `eml.anytime.threads`."""

from collections.abc import Callable

from eml.anytime import Budget, aside, threads
from eml.anytime.threads import Hook, Value

__all__ = ["aside", "in_time"]


def in_time(work: Callable[[], Value], deadline: float, cancel: Hook | None = None) -> Value | None:
    return threads.in_time(work, Budget(deadline), cancel)
