"""Choose the few features that predict as well as many."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from eml.learn.selection.logs import select
    from eml.learn.selection.methods import Selection
    from eml.learn.selection.selector import FeatureSelector

__all__ = ["FeatureSelector", "Selection", "select"]

# Loaded on first use: the default search, and a cluster's workers, never wait for scikit-learn.
_HOMES = {"FeatureSelector": "selector", "Selection": "methods", "select": "logs"}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
