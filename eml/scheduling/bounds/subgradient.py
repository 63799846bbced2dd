"""Find the multipliers that give the highest Lagrangian bound, by the volume algorithm.

Each step leaves the best multipliers so far along an average of the recent subgradients. They
settle slowly on a fine grid, so a large problem climbs on coarse ones first.
"""

import numpy as np

from eml.anytime import Budget
from eml.predictors.arrays import Floats
from eml.scheduling.bounds.lagrangian import MOST_MODES, Multipliers, TimeRelaxation
from eml.scheduling.state import SearchState

_LEVELS = ((0.1, 0.15), (0.3, 0.35), (1.0, 0.9))  # a grid's fineness, its share of the time left
_FEW_MODES = 60  # their finest grid is quick enough to start on
_SECONDS_A_MODE = 2e-5  # that laying out a grid takes, or a schedule for each job
_NEWEST = 0.07  # weight of the newest subgradient in the average
_PATIENCE = 15  # steps without gain before the step size is halved
_FIRST_STEP, _WARM_STEP, _LAST_STEP = 0.3, 0.02, 1e-4  # the share of the gap that a step aims at
_GROWTH, _LARGEST_STEP = 1.2, 2.0


class Subgradient:
    """With `usable` below 1, only that share of each resource counts as there.

    The prices then allow for what a real schedule leaves idle, and their value is no bound.
    """

    def __init__(
        self,
        relaxation: TimeRelaxation,
        price: Floats,
        on_spend: Floats,
        step_size: float,
        usable: float = 1.0,
    ) -> None:
        self.relaxation, self.price, self.on_spend = relaxation, price, on_spend
        self.step_size, self.usable, self.stalled = step_size, usable, 0
        self.value, self.excess, self.overspent = relaxation.evaluate(price, on_spend, usable)

    @classmethod
    def opening(cls, state: SearchState, fineness: float = 1.0) -> "Subgradient | None":
        """A start from the best plan, unless there is none or the modes are too many."""
        instance, plan = state.relaxed, state.best.point
        if plan is None or len(instance.modes.job) > MOST_MODES:
            return None
        relaxation = TimeRelaxation(instance, plan, fineness)
        price = relaxation.opening_prices(plan, state.prices)
        return cls(relaxation, price, np.zeros(len(instance.budget)), _FIRST_STEP)

    def on(self, relaxation: TimeRelaxation) -> "Subgradient":
        """Go on from these prices on another grid."""
        price = relaxation.carried_over(self.price, self.relaxation)
        return Subgradient(relaxation, price, self.on_spend, _WARM_STEP)

    def with_usable(self, usable: float) -> "Subgradient":
        return Subgradient(self.relaxation, self.price, self.on_spend, _WARM_STEP, usable)

    def climb(self, state: SearchState, budget: Budget, steps: float = np.inf) -> None:
        """Step until the steps become too small to matter."""
        best = state.best
        while self.step_size > _LAST_STEP and steps > 0:
            if self.usable == 1:
                state.raise_part("jobs", self.value - 1e-10 * max(self.value, best.value))
            best.report()
            if not budget.left:
                break
            self._step(best.value - min(self.value, best.bound))
            steps -= 1

    def _step(self, gap: float) -> None:
        price, on_spend, horizon = self.price, self.on_spend, self.relaxation.grid[-1]
        # A price at zero cannot fall, so its slope should not shorten the step.
        rise = np.where(price > 0, self.excess, np.maximum(self.excess, 0))
        spend_rise = np.where(on_spend > 0, self.overspent, np.maximum(self.overspent, 0)) * horizon
        steepness = (rise**2 @ self.relaxation.width).sum() + spend_rise @ spend_rise / horizon
        step = self.step_size * gap / max(steepness, 1e-9)
        tried = np.maximum(price + step * rise, 0), np.maximum(on_spend + step * spend_rise, 0)
        value, excess, overspent = self.relaxation.evaluate(*tried, self.usable)
        self.excess += _NEWEST * (excess - self.excess)
        self.overspent += _NEWEST * (overspent - self.overspent)
        self.stalled += 1
        if value > self.value:
            self.value, (self.price, self.on_spend), self.stalled = value, tried, 0
            self.step_size = min(self.step_size * _GROWTH, _LARGEST_STEP)
        elif self.stalled % _PATIENCE == 0:
            self.step_size /= 2

    def multipliers(self) -> Multipliers:
        return self.relaxation.multipliers(self.price, self.on_spend)


def bound(state: SearchState, budget: Budget) -> None:
    """Raise the bound, and try the schedules that the multipliers suggest."""
    instance, ascent = state.relaxed, None
    if budget.left < _SECONDS_A_MODE * len(instance.modes.job):
        return
    for fineness, share in _LEVELS if len(instance.modes.job) > _FEW_MODES else _LEVELS[-1:]:
        if not budget.left:
            break
        part = budget.share(share)
        if ascent is not None:
            ascent = ascent.on(TimeRelaxation(instance, state.best.plan, fineness))
        elif (ascent := Subgradient.opening(state, fineness)) is None:
            return
        ascent.climb(state, part)
    state.subgradient = ascent
    is_own = instance is state.instance and "custom" not in instance.rules
    if ascent is not None and is_own and budget.left > _SECONDS_A_MODE * instance.n_jobs:
        state.best.consider_each(ascent.relaxation.plans(ascent.price, ascent.on_spend), budget)
