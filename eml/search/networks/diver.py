"""One thread's memory, and its calls into the kernels, whether interpreted or compiled."""

import time
from types import SimpleNamespace
from typing import Any

import numpy as np

from eml.anytime import Budget, Kernels
from eml.predictors.arrays import Floats
from eml.predictors.compiled import apply_curve
from eml.search.lanes import HELPERS
from eml.search.networks.dive import SHARED, dive
from eml.search.networks.network import UnitNetwork
from eml.search.networks.nodes import new_nodes, new_work
from eml.search.networks.points import Domains

OUTBOX = 128  # regions that a dive may hand back, besides its stack
INTERPRETED_EFFORT = 50_000  # of one dive
SECONDS_AN_EFFORT = 1.5e-6  # when interpreted


def _rehearse(kernels: SimpleNamespace) -> None:
    real, whole = np.zeros((1, 1)), np.zeros((1, 1), np.int64)
    nodes, domains = new_nodes(1, 1), Domains(real, whole, real, whole, real)
    kernels.dive(nodes, domains, nodes, new_work(1), np.zeros(1, SHARED), real, real[None], 0)


KERNELS = Kernels(
    f"{__name__}:KERNELS",
    entries=[dive],
    helpers=[*HELPERS, apply_curve],
    rehearse=_rehearse,
    options={"error_model": "numpy", "_nrt": False},  # nothing is allocated, so nothing is counted
    helper_options={"no_cpython_wrapper": True},
    lazy_modules=["eml.search.intrinsics"],
)


class DiveRunner:
    """`signals` is the array that holds the record which the search's threads share."""

    def __init__(self, network: UnitNetwork, signals: Any, depth: int, budget: Budget) -> None:
        units, self._budget = network.units, budget
        self._work, self._columns = new_work(units), network.columns
        stack = new_nodes(depth, units)
        self._arguments = network.root, network.domains, stack, self._work, signals
        self._outbox = np.empty((depth + OUTBOX, 2, units))
        self._step = SECONDS_AN_EFFORT * max(INTERPRETED_EFFORT, units**3 / 4)
        self._seconds = 1e-5 * units**3  # to interpret the job: a guess, plus the time spent
        self.tally = self._work.tally[0]
        self._reported = self.tally.value = self.tally.ceiling = -np.inf

    def dive(self, region: Floats, effort: float) -> list[Floats]:
        """Search a region, for one node at least, and return the regions that are left of it.

        If the budget ends while the kernels load, that is the region itself.
        """
        began = time.monotonic()
        kernels = KERNELS.pick(self._step, self._seconds, self._budget)
        if kernels is None:
            return [region]
        if kernels is KERNELS.interpreted:
            effort = min(effort, INTERPRETED_EFFORT)
        kernels.dive(*self._arguments, region, self._outbox, max(1, int(effort)))
        self._seconds += time.monotonic() - began
        return [part.copy() for part in self._outbox[: self.tally.spilled]]

    def new_best(self) -> Floats | None:
        """This thread's best values of the columns, if they have changed since the last call."""
        if self.tally.value == self._reported:
            return None
        self._reported = self.tally.value
        return self._columns.from_unit(self._work.best[0, : len(self._columns.lower)])
