"""A good bound by the deadline, when the proof will not be done.

Depth-first search leaves its bound high until the very end. So late in a time limit the objective
itself is split: a region's part above a level is searched first, which lowers the bound to that
level at depth-first speed and in no more memory. Then the level comes down again.
"""

import threading
import time

import numpy as np

from eml.predictors.arrays import Floats
from eml.search.networks.frontier import Frontier, bound_of
from eml.search.query import part_way

PROOF_SHARE = 0.8  # of a time limit, before levels begin
FIRST_STEP = 0.15  # as a share of the gap
LEVELS_LEFT = 8  # steps are sized so that about this many more levels would fit


class Levels:
    def __init__(self, frontier: Frontier, deadline: float) -> None:
        self._frontier, self._deadline = frontier, deadline
        self._began = part_way(deadline, PROOF_SHARE)  # of the present level
        self._level, self._step = np.inf, FIRST_STEP
        self._lock = threading.Lock()

    def split(self, region: Floats, goal: float) -> list[Floats]:
        """A region's parts below and above the level, or nothing if it is to be searched whole."""
        if time.monotonic() < self._began:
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
        now = time.monotonic()
        if self._level < np.inf:
            quick = LEVELS_LEFT * (now - self._began) < self._deadline - now
            self._step *= 1.4 if quick else 0.6
        self._level, self._began = bound - min(self._step, 1.0) * (bound - goal), now
