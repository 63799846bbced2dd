"""Recognise scikit-learn's classes by name, so that none has to be imported."""

from collections.abc import Mapping
from typing import Any, TypeVar

Reader = TypeVar("Reader")


def reader_for(
    model: Any, readers: Mapping[str, Reader], method: str | None = None
) -> Reader | None:
    """The reader of the nearest known class; none if a subclass has its own `method`."""
    for kind in type(model).__mro__:
        if kind.__name__ in readers:
            return readers[kind.__name__]
        if method in vars(kind) and not kind.__module__.startswith("sklearn."):
            return None
    return None


def is_own_code(step: Any) -> bool:
    """Whether a step runs code that is not scikit-learn's."""
    return is_a(step, "FunctionTransformer") or not type(step).__module__.startswith("sklearn.")


def is_a(model: Any, *names: str) -> bool:
    return any(kind.__name__ in names for kind in type(model).__mro__)
