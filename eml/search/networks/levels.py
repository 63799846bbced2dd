"""A good bound by the deadline, when the proof will not be done.

Depth-first search leaves its bound high until the very end. So late in a time limit the objective
itself is split: a region's part above a level is searched first, which lowers the bound to that
level at depth-first speed and in no more memory. Then the level comes down again.
"""

import threading

import numpy as np

from eml.anytime import Budget, Frontier
from eml.predictors.arrays import Floats
from eml.search.networks.network import bound_of

PROOF_SHARE = 0.8  # of a time limit, before levels begin
FIRST_STEP = 0.15  # as a share of the gap
LEVELS_LEFT = 8  # steps are sized so that about this many more levels would fit


class Levels:
    def __init__(self, frontier: Frontier[Floats], budget: Budget) -> None:
        self._frontier, self._budget = frontier, budget
        self._proof = budget.share(PROOF_SHARE)
        self._left_before = np.inf  # when the present level began
        self._level, self._step = np.inf, FIRST_STEP
        self._lock = threading.Lock()

    def split(self, region: Floats, goal: float) -> list[Floats]:
        """A region's parts below and above the level, or nothing if it is to be searched whole."""
        if self._proof.left:
            return []
        with self._lock:
            bound = self._frontier.bound()
            if bound <= self._level and 0 < bound - goal < np.inf:
                self._lower(bound, goal)
            level = self._level
        if not max(region[0, -1], goal) < level < bound_of(region):
            return []
        below, above = region.copy(), region.copy()
        below[1, -1] = above[0, -1] = level
        return [below, above]

    def _lower(self, bound: float, goal: float) -> None:
        left = self._budget.left
        if self._level < np.inf:
            quick = LEVELS_LEFT * (self._left_before - left) < left
            self._step *= 1.4 if quick else 0.6
        self._level, self._left_before = bound - min(self._step, 1.0) * (bound - goal), left
