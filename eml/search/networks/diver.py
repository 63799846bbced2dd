"""One thread's memory, and its calls into the kernels, whether interpreted or compiled."""

import time
from importlib import import_module
from types import SimpleNamespace
from typing import Any

import numpy as np

from eml.predictors.arrays import Floats
from eml.search.compiled import Kernels
from eml.search.networks.dive import SHARED, dive
from eml.search.networks.lanes import HELPERS
from eml.search.networks.nodes import Node, new_nodes, new_work
from eml.search.networks.points import Domains

OUTBOX = 128  # regions that a dive may hand back, besides its stack
INTERPRETED_NODES = 6  # in one dive
LONGEST_WAIT = 0.2  # seconds between looks at the stop signal while numba loads


def _rehearse(kernels: SimpleNamespace) -> None:
    import_module(".intrinsics", __package__)
    real, whole = np.zeros((1, 1)), np.zeros((1, 1), np.int64)
    nodes, domains = new_nodes(1, 1), Domains(real, whole, real, real)
    kernels.dive(nodes, domains, nodes, new_work(1), np.zeros(1, SHARED), real, real[None], 0)


KERNELS = Kernels(
    f"{__name__}:KERNELS",
    [dive],
    HELPERS,
    _rehearse,
    {"error_model": "numpy", "_nrt": False},  # nothing is allocated, so nothing is counted
    {"no_cpython_wrapper": True},
)


class Diver:
    def __init__(self, root: Node, domains: Domains, signals: Any, depth: int) -> None:
        self._units, self._inputs = int(root.count[0].units), int(root.count[0].inputs)
        self._work = new_work(self._units)
        self._arguments = root, domains, new_nodes(depth, self._units), self._work, signals
        self._outbox = np.empty((depth + OUTBOX, 2, self._units))
        self._reported = self._work.tally[0].value = self._work.tally[0].ceiling = -np.inf
        self._interpreted_seconds = 0.0
        self.tally = self._work.tally[0]

    def dive(self, region: Floats, limit: int, deadline: float) -> list[Floats]:
        """Search up to `limit` nodes of a region, and return the regions that are left of it."""
        began = time.monotonic()
        step = INTERPRETED_NODES * (0.002 + 2e-7 * self._units**3)
        kernels = KERNELS.pick(step, self._interpreted_seconds, min(deadline, began + LONGEST_WAIT))
        if kernels is None:
            return [region]
        if kernels is KERNELS.interpreted:
            limit = min(limit, INTERPRETED_NODES)
        kernels.dive(*self._arguments, region, self._outbox, int(limit))
        self._interpreted_seconds += time.monotonic() - began
        return [part.copy() for part in self._outbox[: self.tally.spilled]]

    def new_best(self) -> Floats | None:
        """The best point of this thread, if it has changed since the last call."""
        if self.tally.value == self._reported:
            return None
        self._reported = self.tally.value
        return self._work.best[0, : self._inputs].copy()
