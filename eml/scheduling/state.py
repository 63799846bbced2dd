"""What the algorithms of one run share."""

import itertools
import math
from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal, TypeVar

import numpy as np

from eml.predictors.arrays import Floats, Ints
from eml.scheduling.bounds.prices import WorkPrices, best_prices, spans
from eml.scheduling.core.best import BestPlan
from eml.scheduling.core.instance import Instance
from eml.scheduling.core.simplified import merged, with_open_ranges, without_copies

if TYPE_CHECKING:
    from eml.scheduling.bounds.subgradient import Subgradient

Kept = TypeVar("Kept")
Part = Literal["makespan", "setup", "jobs"]  # "jobs": the terms that are sums over single jobs
_TARGET = 1.02  # times the bound: the makespan at which first plans aim


class SearchState:
    """An algorithm hands plans to `best.consider`, and bounds to `raise_part` or `best`."""

    def __init__(self, best: BestPlan) -> None:
        self.best, self.instance = best, best.instance
        self.subgradient: Subgradient | None = None
        self.shortest: Ints | None = None  # by mode of `options`, where the table does not say
        self.longest: Floats | None = None  # by job, likewise
        self.seeds = itertools.count()
        self._parts: dict[Part, float] = {}
        self._kept: dict[Any, Any] = {}

    def kept(self, key: Any, make: Callable[[], Kept]) -> Kept:
        """What an algorithm keeps from one turn to the next, made on the first."""
        if key not in self._kept:
            self._kept[key] = make()
        return self._kept[key]

    def raise_part(self, part: Part, bound: float) -> None:
        """Bound a part of the objective, in its own ticks or, for "jobs", as a cost."""
        weighted = bound if part == "jobs" else bound * self.instance.coefficients.get(part, 0.0)
        self._parts[part] = max(self._parts.get(part, 0.0), weighted)
        beyond_limit = bound > self.instance.limits.get(part, math.inf)
        self.best.raise_bound(math.inf if beyond_limit else sum(self._parts.values()))

    @cached_property
    def merged(self) -> Instance:
        return merged(self.instance)

    @cached_property
    def coarse(self) -> Instance:
        """The instance on merged machines, at typical durations."""
        return self.instance if self.merged is self.instance else without_copies(self.merged)

    @cached_property
    def options(self) -> Instance:
        return with_open_ranges(self.instance)

    @cached_property
    def relaxed(self) -> Instance:
        """Like `coarse`, but no schedule can beat it."""
        if self.instance.tabulated:
            return self.coarse
        modes, running = self.options.modes, self.instance.problem.jobs.running
        duration = np.where(running[modes.job], modes.duration, 1)
        duration = duration if self.shortest is None else self.shortest
        return without_copies(merged(self.options.with_modes(modes._replace(duration=duration))))

    def bound_durations(self, shortest: Ints, longest: Floats) -> None:
        self.shortest, self.longest = shortest, longest
        vars(self).pop("relaxed", None)

    @cached_property
    def target(self) -> float:
        """The makespan that first plans aim at, if that is the objective."""
        aims = self.instance.makespan and self.instance.tabulated
        return _TARGET * self.best.bound if aims else math.inf

    @cached_property
    def prices(self) -> WorkPrices:
        """What time on each resource of `coarse` is worth, among modes that can meet the target."""
        if "modes" not in self.coarse.rules:
            return best_prices(self.coarse, np.ones(self.instance.n_jobs, bool))
        span = spans(self.coarse)
        return best_prices(self.coarse, span <= max(self.target, self.coarse.least(span).max()))
