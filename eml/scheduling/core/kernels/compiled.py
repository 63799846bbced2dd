"""The two annealers, each compiled once and cached."""

import inspect
from collections.abc import Callable
from types import ModuleType, SimpleNamespace
from typing import Any, get_type_hints

import numpy as np

from eml.anytime import Kernels
from eml.predictors import compiled
from eml.predictors.arrays import Bools, Floats, Ints
from eml.scheduling import objectives
from eml.scheduling.core.kernels import (
    annealer,
    calendars,
    decoder,
    durations,
    moves,
    plain,
    predictions,
    profiles,
)

_OPTIONS = {"_nrt": False, "error_model": "numpy"}  # no reference counts, no checks for 1 / 0
_HELPER_OPTIONS = {"forceinline": True, "no_cpython_wrapper": True}
_AXES = {  # of the arrays that have more than one
    "PlainShop": {"demand": 2, "spend": 2},
    "Plant": {"changeover": 3},
    "InnerModel": {"own": 2, "alone": 2, "inputs": 2},
    "Program": {"span": 2, "steps": 2},
    "Memo": {"key": 2, "values": 2},
    "Occupancy": {"total": 2},
    "Goal": {"rate": 2, "amount": 2},
    "Batch": {"durations": 2},
    "Scratch": {"free": 2, "end": 2},
    "anneal": {"draws": 2},
}


def _blank(kind: Any, axes: int) -> Any:
    """A value of this type with nothing in it."""
    for array, dtype in ((Ints, np.int64), (Floats, float), (Bools, bool)):
        if kind == array:
            return np.zeros((0,) * axes, dtype)
    return kind(*blank_arguments(kind)) if hasattr(kind, "_fields") else kind()


def blank_arguments(taker: Any) -> list[Any]:
    axes, hints = _AXES.get(taker.__name__, {}), get_type_hints(taker)
    return [_blank(kind, axes.get(name, 1)) for name, kind in hints.items() if name != "return"]


def _functions(*modules: ModuleType) -> list[Callable[..., Any]]:
    members = (inspect.getmembers(module, inspect.isfunction) for module in modules)
    return [
        f
        for m, own in zip(modules, members, strict=True)
        for _, f in own
        if f.__module__ == m.__name__
    ]


def _kernels(name: str, entry: Callable[..., Any], helpers: list[Callable[..., Any]]) -> Kernels:
    def rehearse(kernels: SimpleNamespace) -> None:
        kernels.anneal(*blank_arguments(entry))

    return Kernels(
        f"{__name__}:{name}",
        entries=[entry],
        helpers=[*helpers, *SHARED],
        rehearse=rehearse,
        options=_OPTIONS,
        helper_options=_HELPER_OPTIONS,
    )


SHARED = [*_functions(moves), objectives.delay_cost]
for _helper in SHARED:  # the same, whichever annealer is the first to be compiled
    vars(_helper)["numba_options"] = _OPTIONS | _HELPER_OPTIONS

PLAIN = _kernels("PLAIN", plain.anneal, _functions(plain))
GENERAL = _kernels(
    "GENERAL",
    annealer.anneal,
    [
        *_functions(annealer, decoder, durations, predictions, profiles, calendars),
        *compiled.HELPERS,
        objectives.tally,
    ],
)
