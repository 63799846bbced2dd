"""The open subproblems of a branch and bound that maximises, shared by its threads."""

import heapq
import itertools
import math
import threading
from collections.abc import Callable, Iterable
from typing import Generic, TypeVar

Item = TypeVar("Item")
MEMORY = 300 << 20  # bytes of open subproblems


class Frontier(Generic[Item]):
    """Hands out the item with the highest bound, and knows when all work is done.

    Past `MEMORY`, it hands out the newest: depth first, a search adds almost none.
    `on_idle` is told when a thread starts to wait for work, and when work arrives.
    """

    def __init__(
        self,
        bound_of: Callable[[Item], float],
        bytes_of: Callable[[Item], int],
        on_idle: Callable[[bool], object] = lambda idle: None,
    ) -> None:
        self._bound_of, self._bytes_of, self._on_idle = bound_of, bytes_of, on_idle
        self._heap: list[tuple[float, int, int, Item]] = []
        self._stack: list[tuple[float, Item]] = []  # with the highest bound up to each item
        self._taken: dict[int, float] = {}  # the bound that each thread is working under
        self._bytes = 0
        self._serial = itertools.count(0, -1)  # the newest first among equal bounds
        self._changed = threading.Condition()
        self.closed = False

    def add(self, items: Iterable[Item]) -> None:
        """Add items, the most promising last. This thread keeps the one that it took."""
        with self._changed:
            for item in items:
                bound = self._bound_of(item)
                if self._bytes < MEMORY:
                    size = self._bytes_of(item)
                    heapq.heappush(self._heap, (-bound, next(self._serial), size, item))
                    self._bytes += size
                else:
                    self._stack.append((max(bound, self._stack_bound()), item))
            self._on_idle(False)
            self._changed.notify_all()

    def replace(self, items: Iterable[Item]) -> None:
        """Put these in the place of the item that this thread took."""
        with self._changed:
            self.add(items)
            self._taken.pop(threading.get_ident(), None)

    def take(self) -> Item | None:
        """Wait for an item, which stays open until `replace`. None when the search is over."""
        with self._changed:
            while not (self._stack or self._heap or self.closed) and self._taken:
                self._on_idle(True)
                self._changed.wait()
            if self.finished:
                return None
            if self._stack:
                item = self._stack.pop()[1]
            else:
                *_, size, item = heapq.heappop(self._heap)
                self._bytes -= size
            self._taken[threading.get_ident()] = self._bound_of(item)
            return item

    def restart(self, root: Item) -> None:
        """Start again from one item. No thread may hold another."""
        with self._changed:
            self._heap, self._stack, self._bytes = [], [], 0
            self.add([root])

    def close(self) -> None:
        """Hand out no more. What is open still counts for the bound."""
        with self._changed:
            self.closed = True
            self._changed.notify_all()

    @property
    def finished(self) -> bool:
        with self._changed:
            return self.closed or not (self._heap or self._stack or self._taken)

    def bound(self) -> float:
        """The highest bound of any item that is waiting or taken."""
        with self._changed:
            waiting = -self._heap[0][0] if self._heap else -math.inf
            return max(waiting, self._stack_bound(), *self._taken.values())

    def _stack_bound(self) -> float:
        return self._stack[-1][0] if self._stack else -math.inf
