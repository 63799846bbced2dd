"""The annealers, each compiled once and cached. The general one also comes without a model."""

import inspect
from collections.abc import Callable
from types import ModuleType, SimpleNamespace
from typing import Any, get_type_hints

import numpy as np
from numpy.typing import NDArray

from eml.anytime import Kernels
from eml.predictors import compiled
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

Axes = dict[str, dict[str, int]]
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


def _blank(kind: Any, count: int, axes: Axes) -> Any:
    """A value of this type with nothing in it."""
    for dtype in (np.int64, np.uint32, np.float64, np.bool_):
        if kind == NDArray[dtype]:  # type: ignore[valid-type]
            return np.zeros((0,) * count, dtype)
    return kind(*blank_arguments(kind, axes)) if hasattr(kind, "_fields") else kind()


def blank_arguments(taker: Any, axes: Axes = _AXES) -> list[Any]:
    own, hints = axes.get(taker.__name__, {}), get_type_hints(taker)
    return [
        _blank(kind, own.get(name, 1), axes) for name, kind in hints.items() if name != "return"
    ]


def functions_in(*modules: ModuleType) -> list[Callable[..., Any]]:
    members = (inspect.getmembers(module, inspect.isfunction) for module in modules)
    return [
        f
        for m, own in zip(modules, members, strict=True)
        for _, f in own
        if f.__module__ == m.__name__
    ]


def kernels_of(
    name: str,
    entry: Callable[..., Any],
    helpers: list[Callable[..., Any]],
    axes: Axes = _AXES,
    **switches: bool,
) -> Kernels:
    def rehearse(kernels: SimpleNamespace) -> None:
        getattr(kernels, entry.__name__)(*blank_arguments(entry, axes))

    return Kernels(
        name,
        entries=[entry],
        helpers=helpers,
        rehearse=rehearse,
        options=_OPTIONS,
        helper_options=_HELPER_OPTIONS,
        switches=switches,
    )


SHARED = [*functions_in(moves), objectives.delay_cost]
for _helper in SHARED:  # the same, whichever annealer is the first to be compiled
    vars(_helper)["numba_options"] = _OPTIONS | _HELPER_OPTIONS
# The model would be compiled three times over, and takes far longer than a call.
vars(predictions.evaluated)["numba_options"] = _OPTIONS | _HELPER_OPTIONS | {"forceinline": False}

PLAIN = kernels_of(f"{__name__}:PLAIN", plain.anneal, [*functions_in(plain), *SHARED])
_OF_GENERAL: list[Callable[..., Any]] = [
    *functions_in(annealer, decoder, durations, predictions, profiles, calendars),
    *compiled.HELPERS,
    objectives.tally,
    *SHARED,
]
GENERAL = kernels_of(f"{__name__}:GENERAL", annealer.anneal, _OF_GENERAL, INTERPRETED=False)
TABULATED = kernels_of(
    f"{__name__}:TABULATED", annealer.anneal, _OF_GENERAL, INTERPRETED=False, WITH_MODEL=False
)
