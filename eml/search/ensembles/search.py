"""The branch and bound: restrict a part, bound it, look for a point, drop cells, and cut."""

import math
import threading
import time
from collections.abc import Sequence
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np

from eml.anytime import Budget, Frontier, Incumbent
from eml.predictors import Box, Stage, evaluate
from eml.predictors.arrays import Bools, Floats, Ints
from eml.search.diving import explore, explore_on_threads
from eml.search.ensembles.kernels import KERNELS, interpreted_seconds
from eml.search.ensembles.node import NOTHING, CellNode, Index
from eml.search.ensembles.relax import EPSILON
from eml.search.linear import into_box
from eml.search.query import Query, Result

SWEEPS = 3
CLIMB_ROUNDS = 4
WORTH_ANOTHER_LOOK = 0.7  # a node that keeps less of its cells is bounded again before it is cut
DIVE = 0.9  # a child is taken next if it keeps this share of the widest open gap


class Part(NamedTuple):
    """Some of a node's cells. Siblings share the node, and restrict it when their turn comes."""

    bound: float
    node: CellNode
    keep: Bools
    prices: Floats  # of any rows, and then of the scores
    rough: bool = False  # bound it without sweeps, which is enough while most cells fall away

    @property
    def nbytes(self) -> int:
        return 2 * self.node.nbytes + 3000  # its arrays are views of larger buffers


class EnsembleSearch:
    """One run, on a box with no rows. `dropped` bounds all that is closed.

    The root's ensemble may overestimate the stages, if both are constant on each of its cells.
    """

    def __init__(self, stages: Sequence[Stage], query: Query, root: CellNode, keep: Bools) -> None:
        self.stages, self.query, self.budget = stages, query, query.budget
        least, most = (
            f.reduceat(root.value, root.leaf_start[:-1]) for f in (np.minimum, np.maximum)
        )
        size = abs(root.offset) + np.maximum(-least, most).sum()
        self.rounding = float(EPSILON * (len(most) + 8) * size)  # of a sum of leaves
        self.floor = float(root.offset + least.sum() - 1e-3 * size - 1e-200)  # below every cell
        self.best = Incumbent[Floats](
            maximise=True,
            relative_gap=query.relative_gap,
            absolute_gap=max(query.absolute_gap, 4 * self.rounding),
        )
        self.dropped = -np.inf
        self.nodes = self.misses = 0
        self.seconds_an_entry, self.interpreted = 1e-7, 0.0
        self.lock = threading.Lock()
        self.frontier = Frontier[Part](lambda part: part.bound, lambda part: part.nbytes)
        bound = float(root.offset + most.sum() + self.rounding)
        self.frontier.add([Part(bound, root, keep, np.zeros(0), rough=True)])

    def run(self, start: Floats | None = None) -> Result:
        if start is not None:
            self._offer(start)
        explore_on_threads(self._work, self.frontier, self.budget)
        return self._result()

    def _work(self, budget: Budget) -> None:
        explore(self.frontier, self._step, budget, lambda: self.cutoff, DIVE)

    @property
    def cutoff(self) -> float:
        """Whatever is bounded by this needs no more work."""
        cutoff = self.floor if self.best.point is None else self.best.cutoff
        target = self.query.target
        return cutoff if target is None else max(cutoff, math.nextafter(target, -math.inf))

    def _step(self, part: Part) -> list[Part]:
        """The parts that replace this one: itself, if the search has to stop."""
        if part.bound <= self.cutoff:
            self._drop(part.bound)
            return []
        entries = len(part.node.first) + 1000
        reached = self.query.is_reached_by(self.best.value)
        kernels = None
        if not reached and entries * self.seconds_an_entry / 2 < self.budget.left:
            seconds = interpreted_seconds(part.node)
            self.interpreted += seconds
            kernels = KERNELS.pick(seconds, self.interpreted, self.budget)
        if kernels is None:
            self.frontier.close()
            return [part]
        start = time.monotonic()
        parts = self._expand(kernels, part)
        self.seconds_an_entry += 0.2 * (
            (time.monotonic() - start) / entries - self.seconds_an_entry
        )
        return parts

    def _expand(self, kernels: SimpleNamespace, part: Part) -> list[Part]:
        with self.lock:
            self.nodes += 1
        node = kernels.restrict(part.node, part.keep)
        if node.offset <= NOTHING:
            return []
        if len(node.low) == len(node.cell_start) - 1:
            self._settle(node)
            return []
        no_bonus, sweeps = np.zeros(len(node.low)), SWEEPS * (not part.rough)
        relaxed = kernels.relax(node, no_bonus, self.cutoff - self.rounding, sweeps)
        bound = min(part.bound, relaxed.bound + self.rounding)
        if self.best.point is None or (bound > self.cutoff and self._is_time_to_look()):
            self._climb(kernels, node, relaxed.cell_bound)
        if bound <= (cutoff := self.cutoff):
            self._drop(bound)
            return []
        cell_bound = np.minimum(relaxed.cell_bound + self.rounding, bound)
        keep = cell_bound > cutoff
        self._drop(cell_bound.max(where=~keep, initial=-np.inf))
        whole = Part(bound, node, keep, part.prices)
        if np.count_nonzero(keep) < WORTH_ANOTHER_LOOK * len(keep):
            return [whole._replace(rough=part.rough)]
        if part.rough:
            return [whole]
        variable, cell = kernels.choose_cut(node, cell_bound, relaxed.regret, cutoff)
        return [whole] if variable < 0 else halves_of(whole, variable, cell, cell_bound)

    def _is_time_to_look(self) -> bool:
        """Look for points less and less often while none of them is an improvement."""
        self.misses += 1
        return self.misses % min(1 + self.misses // 8, 16) == 0

    def _climb(self, kernels: SimpleNamespace, node: CellNode, preference: Floats) -> None:
        value, cells = kernels.climb(node, preference, CLIMB_ROUNDS)
        if value > max(self.best.value + self.rounding, NOTHING):
            self._offer(self._middle(node, cells))

    def _settle(self, node: CellNode) -> None:
        """Close a node that is down to one cell a variable, where the ensemble is constant."""
        value = node.offset
        if value > self.best.value + self.rounding:
            value = self._offer(self._middle(node, node.cell_start[:-1]))
        self._drop(value + self.rounding)

    def _middle(self, node: CellNode, cells: Ints | Index) -> Floats:
        inputs = cells[: len(self.query.box.lower)]
        box = Box(node.low[inputs], node.high[inputs], self.query.box.integer)
        return into_box(box.lower / 2 + box.upper / 2, box)

    def _evaluate(self, x: Floats) -> float:
        return float(evaluate(self.stages, x[None])[0, 0])

    def _offer(self, x: Floats) -> float:
        """Keep a feasible point if it is the best so far. Returns its value."""
        value = self._evaluate(x)
        if self.best.offer(x, value):
            self.misses = 0
        return value

    def _drop(self, bound: float) -> None:
        with self.lock:
            if bound > self.floor or self.best.point is not None:  # or else the part had no point
                self.dropped = max(self.dropped, float(bound))

    def _result(self) -> Result:
        best = self.best
        best.tighten(max(self.dropped, self.frontier.bound()))
        assert best.status != "unbounded"  # every leaf is finite
        return Result(best.point, best.value, best.bound, best.status, self.nodes)


def halves_of(part: Part, variable: int, cell: int, cell_bound: Floats) -> list[Part]:
    """The two sides of a cut, the more promising last."""
    start, stop = part.node.cell_start[variable : variable + 2]
    below, above = slice(start, cell), slice(cell, stop)
    sides = []
    for kept, removed in (below, above), (above, below):
        keep = part.keep.copy()
        keep[removed] = False
        sides.append(part._replace(bound=float(cell_bound[kept].max()), keep=keep))
    return sides if sides[0].bound < sides[1].bound else sides[::-1]
