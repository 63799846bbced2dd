"""Whole distributions of the time from arrival to departure, learned from a log of both."""

from typing import TYPE_CHECKING, Any

from eml.learn.service.model import ServiceModel
from eml.learn.service.storage import load

if TYPE_CHECKING:
    from eml.learn.service.fitting import fit

__all__ = ["ServiceModel", "fit", "load"]


def __getattr__(name: str) -> Any:
    """`fit` is loaded on first use, so that sampling never waits for scikit-learn."""
    if name != "fit":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from eml.learn.service.fitting import fit

    return fit
