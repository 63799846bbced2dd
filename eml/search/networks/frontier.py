"""The regions that are still open, shared between threads."""

import heapq
import itertools
import threading

import numpy as np

from eml.predictors.arrays import Floats
from eml.search.networks.lanes import Record

CAPACITY = 256 << 20  # bytes; past this the search goes depth first, which adds almost none


def bound_of(region: Floats) -> float:
    """A region is the lower and the upper bounds of every unit, with the objective last."""
    return float(region[1, -1])


class Frontier:
    """Hands out the region with the highest bound, and knows when all work is done."""

    def __init__(self, root: Floats, shared: Record) -> None:
        self._shared, self._changed = shared, threading.Condition()
        self._heap = [(-bound_of(root), 0, root)]
        self._overflow: list[Floats] = []
        self._taken: dict[int, float] = {}  # by thread
        self._serial = itertools.count(-1, -1)  # the newest first among equal bounds
        self._capacity = CAPACITY // (root.nbytes + 256)

    def take(self) -> Floats | None:
        """Wait for a region. None once the search has stopped or has nothing left."""
        with self._changed:
            while not (self._heap or self._overflow or self._shared.stop) and self._taken:
                self._shared.hungry = True
                self._changed.wait()
            if self._shared.stop or not (self._heap or self._overflow):
                return None
            region = self._overflow.pop() if self._overflow else heapq.heappop(self._heap)[2]
            self._taken[threading.get_ident()] = bound_of(region)
            return region

    def replace(self, parts: list[Floats]) -> None:
        """Put what is left of it in the place of the region that this thread took."""
        with self._changed:
            for part in parts:
                if len(self._heap) < self._capacity:
                    heapq.heappush(self._heap, (-bound_of(part), next(self._serial), part))
                else:
                    self._overflow.append(part)
            del self._taken[threading.get_ident()]
            self._shared.hungry = False
            self._changed.notify_all()

    def restart(self, root: Floats) -> None:
        """Start again from one region. No thread may hold another."""
        self._heap, self._overflow = [(-bound_of(root), 0, root)], []

    def finished(self) -> bool:
        with self._changed:
            return bool(self._shared.stop) or not (self._heap or self._overflow or self._taken)

    def stop(self) -> None:
        with self._changed:
            self._shared.stop = True
            self._changed.notify_all()

    def bound(self) -> float:
        """The highest bound of an open region."""
        with self._changed:
            waiting = [*(entry[2] for entry in self._heap[:1]), *self._overflow]
            return max([*map(bound_of, waiting), *self._taken.values()], default=-np.inf)
