"""The best plan and the best bound of one run."""

import math
import time
from collections.abc import Callable, Iterable

from eml.anytime import Budget, Incumbent
from eml.scheduling.core.instance import Instance, Plan

SOLVER_GAP = 1e-4  # allowed to a solver that finished its proof on an approximate encoding


class BestPlan(Incumbent[Plan]):
    """Values and bounds are the instance's costs."""

    def __init__(
        self,
        instance: Instance,
        budget: Budget | None = None,
        progress: Callable[[float, float], object] | None = None,
    ) -> None:
        super().__init__(
            maximise=False,
            relative_gap=1e-12,
            absolute_gap=0.999 if instance.whole_costs and not instance.sampled else 0.0,
            budget=budget,
            progress=progress,
        )
        self.instance, self.exhausted = instance, False
        self.nearest: tuple[float, Plan] | None = None  # its excess, and a plan that has one
        self.tighten(0.0)

    @property
    def plan(self) -> Plan:
        """The best plan; until there is one, the attempt that breaks the rules least."""
        assert self.has_attempt
        return self.point or self.nearest[1]  # type: ignore[index]

    @property
    def has_attempt(self) -> bool:
        return self.point is not None or self.nearest is not None

    def consider(self, plan: Plan) -> None:
        if not (excess := self.instance.excess(plan)):
            self.offer(plan, self.instance.cost(plan))
        elif self.nearest is None or excess < self.nearest[0]:
            self.nearest = excess, plan

    def consider_each(self, plans: Iterable[Plan], budget: Budget) -> None:
        """Plans that are built on demand: the first, and more while they can end in time."""
        began = time.monotonic()
        for count, plan in enumerate(plans, 1):
            self.consider(plan)
            self.report()
            if (time.monotonic() - began) / count >= budget.left:
                break

    def raise_bound(self, bound: float) -> None:
        if self.absolute_gap and math.isfinite(bound):
            bound = math.ceil(bound - 1e-6 - 1e-13 * abs(bound))
        self.tighten(bound)

    def exhaust(self, within_tolerances: bool = False) -> None:
        """An exact solver has finished, and would find no more."""
        self.exhausted = True
        if within_tolerances:
            self.relative_gap = SOLVER_GAP
            self.tighten(0.0)
