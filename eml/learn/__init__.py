"""Learn models from logs."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from eml.learn.comparison import leaderboard
    from eml.learn.durations import DurationModel
    from eml.learn.fitting import fit
    from eml.learn.storage import load

__all__ = ["DurationModel", "fit", "leaderboard", "load"]

# Loaded on first use, so that predicting never waits for scikit-learn.
_HOMES = {
    "DurationModel": "eml.learn.durations",
    "fit": "eml.learn.fitting",
    "leaderboard": "eml.learn.comparison",
    "load": "eml.learn.storage",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'eml.learn' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
