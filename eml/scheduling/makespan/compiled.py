"""The kernels of the two searches, each compiled once and cached."""

import inspect
from collections.abc import Callable
from types import ModuleType, SimpleNamespace
from typing import Any, get_type_hints

import numpy as np

from eml.anytime import Kernels
from eml.predictors.arrays import Bools, Floats, Ints
from eml.scheduling.makespan import arcs, graph, justifying, records, tabu

_OPTIONS = {"_nrt": False, "error_model": "numpy"}  # no reference counts, no checks for 1 / 0
_HELPER_OPTIONS = {"forceinline": True, "no_cpython_wrapper": True}
_AXES = {  # of the arrays that have more than one
    "TwoWayArcs": {"other": 2, "lag": 2, "further": 2},
    "MachineShop": {"duration": 2, "changeover": 3},
    "ShopGraph": {"sequence": 2, "neighbour": 2, "gap": 2, "ready": 2, "done": 2},
    "PackedProject": {"need": 2, "spend": 2},
    "Shifts": {"tail": 2, "work": 2, "critical": 2},
    "Steps": {"free": 2},
}


def _blank(kind: Any, axes: int) -> Any:
    for array, dtype in (
        (Ints, np.int64),
        (Floats, float),
        (Bools, bool),
        (arcs.Indices, np.uint32),
    ):
        if kind == array:
            return np.zeros((0,) * axes, dtype)
    return kind(*_blanks(kind)) if hasattr(kind, "_fields") else kind()


def _blanks(taker: Any) -> list[Any]:
    axes, hints = _AXES.get(taker.__name__, {}), get_type_hints(taker)
    return [_blank(kind, axes.get(name, 1)) for name, kind in hints.items() if name != "return"]


def _kernels(name: str, entry: Callable[..., Any], *modules: ModuleType) -> Kernels:
    def rehearse(kernels: SimpleNamespace) -> None:
        getattr(kernels, entry.__name__)(*_blanks(entry))

    helpers = [
        function
        for module in (*modules, arcs, records)
        for _, function in inspect.getmembers(module, inspect.isfunction)
        if function.__module__ == module.__name__ and function is not entry
    ]
    return Kernels(
        f"{__name__}:{name}",
        entries=[entry],
        helpers=helpers,
        rehearse=rehearse,
        options=_OPTIONS,
        helper_options=_HELPER_OPTIONS,
    )


SHOPS = _kernels("SHOPS", tabu.tabu_steps, tabu, graph)
PROJECTS = _kernels("PROJECTS", justifying.anneal_list, justifying)
