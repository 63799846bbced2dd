"""The open parts of a search, shared by its threads."""

import heapq
import itertools
import threading
from typing import NamedTuple

import numpy as np

from eml.predictors.arrays import Bools, Floats
from eml.search.ensembles.node import Node

MEMORY = 400_000_000  # bytes of open nodes, past which the search goes depth first


class Part(NamedTuple):
    """Some of a node's cells. Siblings share the node, and restrict it when their turn comes."""

    bound: float
    node: Node
    keep: Bools
    prices: Floats  # of the side constraints
    rough: bool = False  # bound it without sweeps, which is enough while most cells fall away


class Frontier:
    """Hands out the part with the highest bound, or the newest when memory is short."""

    def __init__(self) -> None:
        self._heap: list[tuple[float, int, int, Part]] = []
        self._stack: list[Part] = []
        self._in_hand: dict[int, float] = {}  # the bound that each thread is working under
        self._bytes = 0
        self._order = itertools.count()
        self._changed = threading.Condition()
        self.closed = False

    def add(self, parts: list[Part]) -> None:
        """Add parts, the most promising last."""
        with self._changed:
            for part in parts:
                if self._bytes < MEMORY:
                    size = 2 * part.node.nbytes + 3000  # arrays are views of larger buffers
                    heapq.heappush(self._heap, (-part.bound, -next(self._order), size, part))
                    self._bytes += size
                else:
                    self._stack.append(part)
            self._changed.notify(len(parts))

    def take(self) -> Part | None:
        """Give up this thread's part and wait for another. None when the search is over."""
        with self._changed:
            self._in_hand.pop(threading.get_ident(), None)
            while not (self._stack or self._heap or self.closed) and self._in_hand:
                self._changed.wait()
            if self.closed or not (self._stack or self._heap):
                self.close()
                return None
            if self._stack:
                part = self._stack.pop()
            else:
                *_, size, part = heapq.heappop(self._heap)
                self._bytes -= size
            self._in_hand[threading.get_ident()] = part.bound
            return part

    def close(self) -> None:
        with self._changed:
            self.closed = True
            self._changed.notify_all()

    def bound(self) -> float:
        """The highest bound of any part that is open or in hand."""
        with self._changed:
            bounds = [*self._in_hand.values(), *(part.bound for part in self._stack)]
            return max([-self._heap[0][0] if self._heap else -np.inf, *bounds])
