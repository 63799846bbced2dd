"""The best point so far, and when to climb for a better one."""

import threading

from eml.anytime import Budget, Incumbent
from eml.predictors import Affine, evaluate
from eml.predictors.arrays import Floats
from eml.search.lanes import Record
from eml.search.networks.ascent import GradientAscent
from eml.search.networks.network import UnitNetwork

FIRST_CLIMB, LATER_CLIMB = (32, 16), (64, 40)  # starts and steps
CLIMB_SHARE = 0.04  # of the effort, in a long search
NOTABLE_GAIN = 1e-3


class Climber:
    """Values are the stages' own, at points in the caller's units."""

    def __init__(self, network: UnitNetwork, shared: Record, budget: Budget, enough: float) -> None:
        self.best = Incumbent[Floats](maximise=True)
        self._network, self._shared, self._budget = network, shared, budget
        self._enough = enough
        self._ascent = GradientAscent(network.layers, network.inputs)
        self._updating, self._climbing = threading.Lock(), threading.Lock()
        weights = sum(layer.weights.size for layer in network.layers if isinstance(layer, Affine))
        starts, steps = LATER_CLIMB
        self._climb_effort = steps * (starts * weights + 4e4 * len(network.layers))
        self._next_climb = 0.0

    def offer(self, columns: Floats) -> None:
        """Keep a feasible point if it is the best yet."""
        x = columns[: len(self._network.inputs.lower)]
        value = float(evaluate(self._network.layers, x[None])[0, 0])
        with self._updating:
            if self.best.offer(x, value):
                self._shared.value = max(self._shared.value, value)
            if value >= min(self._shared.target, self._enough):
                self._shared.stop = True

    def climb_if_due(self, effort: float) -> None:
        """Climb soon again after a notable gain; else when effort has tripled, up to a share."""
        if effort < self._next_climb or not self._climbing.acquire(blocking=False):
            return
        try:
            size = LATER_CLIMB if self._next_climb else FIRST_CLIMB
            before, part = self.best.value, self._budget.share(1 / 3)
            points = self._ascent.climb(
                *size, self.best.point, lambda: self._shared.stop or not part.left
            )
            for x in points[self._network.inputs.satisfied(points)][:1]:
                self.offer(x)
            pause = min(2 * effort + self._climb_effort, self._climb_effort / CLIMB_SHARE)
            if self.best.value - before > NOTABLE_GAIN * abs(self.best.value):
                pause = self._climb_effort / 2
            self._next_climb = effort + pause
        finally:
            self._climbing.release()
