"""The kernels of the two searches, each compiled once and cached."""

from collections.abc import Callable
from typing import Any

from eml.scheduling.core.kernels.compiled import functions_in, kernels_of
from eml.scheduling.makespan import arcs, graph, justifying, records, tabu

_AXES = {  # of the arrays that have more than one
    "TwoWayArcs": {"other": 2, "lag": 2, "further": 2},
    "MachineShop": {"duration": 2, "changeover": 3},
    "ShopGraph": {"sequence": 2, "neighbour": 2, "gap": 2, "ready": 2, "done": 2},
    "Shifts": {"tail": 2, "work": 2, "critical": 2},
    "PackedProject": {"need": 2, "spend": 2},
    "Steps": {"free": 2},
}
_SHARED: list[Callable[..., Any]] = [arcs.latest_arc, arcs.uniform, arcs.below, records.note]

SHOPS = kernels_of(
    f"{__name__}:SHOPS", tabu.tabu_steps, [*functions_in(tabu, graph), *_SHARED], _AXES
)
PROJECTS = kernels_of(
    f"{__name__}:PROJECTS", justifying.anneal_list, [*functions_in(justifying), *_SHARED], _AXES
)
