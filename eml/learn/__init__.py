"""Learn models from logs."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from eml.learn.active import active_learning
    from eml.learn.comparison import leaderboard
    from eml.learn.designs import factorial, latin_hypercube
    from eml.learn.durations import DurationModel
    from eml.learn.experiment import Experiment
    from eml.learn.fitting import fit
    from eml.learn.runs import simulate
    from eml.learn.selection import FeatureSelector, select
    from eml.learn.storage import load
    from eml.learn.tradeoff import accuracy_study

__all__ = [
    "DurationModel",
    "Experiment",
    "FeatureSelector",
    "accuracy_study",
    "active_learning",
    "factorial",
    "fit",
    "latin_hypercube",
    "leaderboard",
    "load",
    "select",
    "simulate",
]

# Loaded on first use, so that predicting never waits for scikit-learn.
_HOMES = {
    "Experiment": "eml.learn.experiment",
    "accuracy_study": "eml.learn.tradeoff",
    "active_learning": "eml.learn.active",
    "factorial": "eml.learn.designs",
    "latin_hypercube": "eml.learn.designs",
    "simulate": "eml.learn.runs",
    "DurationModel": "eml.learn.durations",
    "fit": "eml.learn.fitting",
    "leaderboard": "eml.learn.comparison",
    "load": "eml.learn.storage",
    "FeatureSelector": "eml.learn.selection",
    "select": "eml.learn.selection",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'eml.learn' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
