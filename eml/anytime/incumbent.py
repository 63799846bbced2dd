"""The best point so far, the best bound so far, and what the two prove."""

import math
import threading
from collections.abc import Callable
from typing import Generic, Literal, TypeVar

from eml.anytime.budget import Budget

Point = TypeVar("Point")
Status = Literal["optimal", "feasible", "infeasible", "unbounded", "unknown"]


class Incumbent(Generic[Point]):
    """Any thread may `offer` and `tighten`. Values and bounds are in the objective's own sense.

    It is optimal when the bound is within max(`relative_gap` × |value|, `absolute_gap`) of the
    value. A proof stops `budget`. `report` passes the value and the bound to `progress`.
    """

    def __init__(
        self,
        *,
        maximise: bool,
        relative_gap: float = 0.0,
        absolute_gap: float = 0.0,
        budget: Budget | None = None,
        progress: Callable[[float, float], object] | None = None,
    ) -> None:
        self.sign = 1.0 if maximise else -1.0
        self.relative_gap, self.absolute_gap = relative_gap, absolute_gap
        self.budget, self.progress = budget or Budget(), progress
        self.point: Point | None = None
        self.value, self._bound = -self.sign * math.inf, self.sign * math.inf
        self._lock = threading.Lock()

    def offer(self, point: Point, value: float) -> bool:
        """Keep a feasible point if it is the best yet, and say whether it was."""
        with self._lock:
            if improves := self.sign * value > self.sign * self.value:
                self.point, self.value = point, float(value)
        self._stop_if_proven()
        return bool(improves)

    def tighten(self, bound: float) -> None:
        """Note that no point beats `bound`. NaN says nothing."""
        with self._lock:
            if self.sign * bound < self.sign * self._bound:
                self._bound = float(bound)
        self._stop_if_proven()

    def prove_infeasible(self) -> None:
        self.tighten(-self.sign * math.inf)

    @property
    def bound(self) -> float:
        """Never worse than the value."""
        return self.sign * max(self.sign * self._bound, self.sign * self.value)

    @property
    def tolerance(self) -> float:
        size = abs(self.value) if math.isfinite(self.value) else 0.0
        return max(self.relative_gap * size, self.absolute_gap)

    @property
    def cutoff(self) -> float:
        """A subproblem whose bound is no better than this needs no more work."""
        return self.value + self.sign * self.tolerance

    @property
    def gap(self) -> float:
        """The distance from the value to the bound, as a share of the value."""
        if self.bound == self.value:
            return 0.0
        return abs(self.bound / self.value - 1) if 0 < abs(self.value) < math.inf else math.inf

    @property
    def status(self) -> Status:
        if self.sign * self.value == math.inf:
            return "unbounded"
        if self.point is None:
            return "infeasible" if self.sign * self._bound == -math.inf else "unknown"
        return "optimal" if self.sign * self._bound <= self.sign * self.cutoff else "feasible"

    @property
    def proven(self) -> bool:
        return self.status not in ("feasible", "unknown")

    def report(self) -> None:
        """Call this from the caller's own thread, for instance as the `poll` of `run_all`."""
        if self.progress:
            self.progress(self.value, self.bound)

    def _stop_if_proven(self) -> None:
        if self.proven:
            self.budget.stop()
