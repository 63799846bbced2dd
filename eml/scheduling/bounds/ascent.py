"""Find the prices that give the highest bound, by the volume algorithm.

Each step leaves the best prices so far along an average of the recent slopes. Prices settle
slowly on a fine grid, so a large problem climbs on coarse ones first.
"""

import time

import numpy as np

from eml.predictors.arrays import Floats
from eml.scheduling.bounds.pricing import MOST_MODES, Market, Tariff
from eml.scheduling.bounds.work import Prices
from eml.scheduling.core.instance import Instance
from eml.scheduling.core.session import Session

_LEVELS = ((0.1, 0.15), (0.3, 0.45), (1.0, 1.0))  # a grid's fineness, and the time spent by its end
_FEW_MODES = 60  # their finest grid is quick enough to start on
_FRESHNESS = 0.07  # weight of the newest slope in the average
_PATIENCE = 15  # steps without gain before the step is halved
_BOLD, _CAREFUL, _SETTLED = 0.3, 0.02, 1e-4  # the share of the gap that a step aims to gain


class Ascent:
    """With `usable` below 1, only that share of each resource is for sale.

    The prices then allow for what a real schedule leaves idle, and their value is no bound.
    """

    def __init__(
        self, market: Market, price: Floats, toll: Floats, boldness: float, usable: float = 1.0
    ) -> None:
        self.market, self.price, self.toll = market, price, toll
        self.boldness, self.usable, self.stalled = boldness, usable, 0
        self.value, self.excess, self.overspent = market.evaluate(price, toll, usable)

    @classmethod
    def opening(
        cls, session: Session, instance: Instance, prices: Prices, fineness: float = 1.0
    ) -> "Ascent | None":
        """An ascent from the session's plan, unless there is none or the modes are too many."""
        if session.plan is None or session.cost == np.inf or len(instance.modes.job) > MOST_MODES:
            return None
        market, toll = Market(instance, session.plan, fineness), np.zeros(len(instance.budget))
        return cls(market, market.opening_prices(session.plan, prices), toll, _BOLD)

    def on(self, market: Market) -> "Ascent":
        """Go on from these prices on another grid."""
        return Ascent(market, market.carried_over(self.price, self.market), self.toll, _CAREFUL)

    def with_usable(self, usable: float) -> "Ascent":
        return Ascent(self.market, self.price, self.toll, _CAREFUL, usable)

    def climb(self, session: Session, until: float, steps: float = np.inf) -> None:
        """Step until the steps become too small to matter."""
        while self.boldness > _SETTLED and steps > 0:
            if self.usable == 1:
                session.raise_bound(self.value * (1 - 1e-10))
            session.on_progress(session)
            if not session.left or time.monotonic() > until:
                break
            self._step(session.cost - min(self.value, session.bound))
            steps -= 1

    def _step(self, gap: float) -> None:
        price, toll, horizon = self.price, self.toll, self.market.grid[-1]
        # A price at zero cannot fall, so its slope should not shorten the step.
        rise = np.where(price > 0, self.excess, np.maximum(self.excess, 0))
        toll_rise = np.where(toll > 0, self.overspent, np.maximum(self.overspent, 0)) * horizon
        steepness = (rise**2 @ self.market.width).sum() + toll_rise @ toll_rise / horizon
        step = self.boldness * gap / max(steepness, 1e-9)
        tried = np.maximum(price + step * rise, 0), np.maximum(toll + step * toll_rise, 0)
        value, excess, overspent = self.market.evaluate(*tried, self.usable)
        self.excess += _FRESHNESS * (excess - self.excess)
        self.overspent += _FRESHNESS * (overspent - self.overspent)
        self.stalled += 1
        if value > self.value:
            self.value, (self.price, self.toll), self.stalled = value, tried, 0
            self.boldness = min(self.boldness * 1.2, 2.0)
        elif self.stalled % _PATIENCE == 0:
            self.boldness /= 2

    def tariff(self) -> Tariff:
        return self.market.tariff(self.price, self.toll)


def raise_by_prices(
    session: Session, instance: Instance, prices: Prices, seconds: float
) -> Ascent | None:
    """Raise the session's bound, and offer it the schedules that the prices suggest."""
    began, ascent = time.monotonic(), None
    for fineness, share in _LEVELS if len(instance.modes.job) > _FEW_MODES else _LEVELS[-1:]:
        if not session.left or time.monotonic() > began + seconds:
            break
        if ascent is not None and session.plan is not None:
            ascent = ascent.on(Market(instance, session.plan, fineness))
        elif (ascent := Ascent.opening(session, instance, prices, fineness)) is None:
            return None
        ascent.climb(session, began + share * seconds)
    if ascent is not None and session.instance.tabulated:
        session.offer_each(ascent.market.plans(ascent.price, ascent.toll), began + 1.3 * seconds)
    return ascent
