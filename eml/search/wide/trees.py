"""One round's trees, one for each clause, with the climbs and linear programs that serve them."""

from functools import cached_property

import numpy as np

from eml.predictors.arrays import Floats, Ints
from eml.search.wide.attack import climb
from eml.search.wide.descent import LOWER
from eml.search.wide.forest import SplitForest
from eml.search.wide.leaves import LeafProgram
from eml.search.wide.packing import outward
from eml.search.wide.region import NeuronBounds
from eml.search.wide.relaxation import Singles
from eml.search.wide.standing import Standing

STEPS = 8  # of the descent at a node
ATTACK_SHARE = 0.03  # of the effort
POLISH_SHARE = 0.3  # of the time left, at most, for a linear program that only seeks a point
NOTABLE_GAIN = 1e-4


class ClauseTrees:
    """`ceilings` are the bounds that the clauses' aims already have."""

    def __init__(self, standing: Standing, neurons: NeuronBounds, ceilings: Floats) -> None:
        self.standing, self.budget, self.heads = standing, standing.budget, neurons.layers[-1]
        self.relaxation = relaxation = neurons.relaxations[-1]
        count, self.floors = len(ceilings), standing.problem.floors
        self.aims = relaxation.aims(self.heads, np.arange(count), np.ones(count))
        self.roots = np.repeat(relaxation.root[None], count, axis=0)
        if sides := self.floors.shape[1]:
            last = relaxation.layers[-1]
            most, own = last.layer.upper[:sides], self.roots[:, -sides:, LOWER]
            floors = np.minimum(self.floors, most) / last.frame.unit[:sides]
            own[:] = np.maximum(own, outward(floors, 0 * own)[0])
            ceilings = np.where((self.floors > most).any(axis=1), -np.inf, ceilings)
        # A bound below the least that an aim can be shows that a node is empty.
        cutoffs = np.maximum(np.nextafter(self.heads.lower, -np.inf), standing.cutoff)
        self.forest = SplitForest(relaxation, self.aims, cutoffs, STEPS, self.roots, ceilings)

    @property
    def is_open(self) -> bool:
        return bool(len(self.forest.open) and self.budget.left)

    @property
    def spent(self) -> float:
        return float(self.forest.spent.sum() * self.relaxation.work * STEPS)

    def bounds(self) -> Floats:
        """For each clause; -inf where no more work is needed."""
        bounds = self.forest.bounds()
        return np.where(bounds > self.forest.cutoffs, bounds, -np.inf)

    def shares(self) -> Floats:
        """Each clause's share of what is left to prove."""
        gaps = np.minimum(self.forest.bounds() - self.forest.cutoffs, 1e300)
        return gaps / (gaps.sum() or 1.0)

    def grow(self, effort: float, patience: float) -> None:
        """Spend the effort, and double it for as long as the end seems to be within `patience`.

        Each doubling of a tree lowers its bound by about the same amount.
        """
        forest, step, gaps = self.forest, effort / 4, list[float]()
        while self.is_open:
            allowances = forest.spent + self.shares() * step / (self.relaxation.work * STEPS)
            before = self.spent
            while self.is_open and (self._close_leaves() | forest.wave(allowances)):
                if forest.leads is not None and self.budget.left:
                    self._climb(*forest.leads, steps=1)
            gaps.append((forest.bounds() - forest.cutoffs).max())
            if len(gaps) > 1:
                step *= 2
            if len(gaps) > 2 and self.is_open:
                expected = np.log2(patience / self.spent) * (gaps[-3] - gaps[-1]) / 2
                if self.spent == before or not (patience == np.inf or expected > gaps[-1]):
                    return
                self.attack(step)

    def attack(self, effort: float) -> None:
        """Climb from the relaxation's maximisers and from random corners, for a share of that."""
        relaxation, passes = self.relaxation, ATTACK_SHARE * effort / self.relaxation.work
        steps = int(np.clip(2 * passes**0.5, 16, 100))
        count = int(np.clip(passes / steps, 8, relaxation.most_at_once))
        clauses = np.argsort(-self.shares())[: np.count_nonzero(self.shares())]
        which = np.resize(clauses, max(count, min(len(clauses), 32)))
        size = len(which), len(relaxation.inputs.unit)
        starts = relaxation.inputs.best(self.standing.rng.standard_normal(size, np.float32))
        if self.forest.leads is not None:
            aims, points = (lead[: len(which) // 2] for lead in self.forest.leads)
            which[-len(aims) :], starts[-len(aims) :] = aims, points
        self._climb(which, starts, steps)

    def _climb(self, which: Ints, starts: Singles, steps: int) -> None:
        """A linear program takes a promising climb to the top of its linear piece."""
        points, values = climb(self.relaxation, self.aims, which, self.roots[which], starts, steps)
        k, before = int(values.argmax()), self.standing.best.value
        goal = before if self.standing.has_objective else 0.0
        if values[k] < goal and (values[k] > -np.inf or steps == 1):
            return
        improves = self._offer(point := np.clip(np.nan_to_num(points[k].astype(float)), 0, 1))
        is_promising = improves or before == -np.inf or values[k] > goal + NOTABLE_GAIN * abs(goal)
        is_out_of_reach = (
            self.standing.has_objective and self.standing.best.cutoff < self.standing.cutoff
        )
        if (
            self.is_open
            and is_promising
            and (steps > 1 or improves)
            and not (is_out_of_reach or self.standing.problem.is_smooth)
        ):
            self._seek(int(which[k]), self._program.around(point))

    def _offer(self, point: Floats) -> bool:
        box = self.relaxation.inputs
        if (spent := box.costs @ point) > box.capacity:
            point = np.where(box.costs > 0, point * (box.capacity / spent), point)
        if improves := self.standing.offer(box.origin + box.unit * point):
            self.forest.raise_cutoffs(self.standing.cutoff)
        return improves

    @cached_property
    def _program(self) -> LeafProgram:
        return LeafProgram(self.relaxation, self.heads)

    def _seek(self, clause: int, node: Singles) -> None:
        """Look for a point in the node that meets the conditions by more than rounding."""
        floors, last = self.floors[clause], self.relaxation.layers[-1].layer
        sizes = np.maximum(-last.lower, last.upper)[: len(floors)]
        solved = self._program.solve(
            clause, node, floors + 1e-8 * sizes, self.budget.share(POLISH_SHARE)
        )
        if solved.point is not None:
            self._offer(solved.point)

    def _close_leaves(self) -> bool:
        """A leaf's linear program closes it, or names a ReLU to split. Else it is set aside."""
        if self.standing.problem.is_smooth:  # then only a smaller box closes it
            return False
        leaves, nodes = self.forest.take_leaves()
        for leaf, node in zip(leaves, nodes, strict=True):
            clause = int(leaf["aim"])
            if not self.budget.left or leaf["bound"] <= self.forest.cutoffs[clause]:
                continue
            bound, point, straying = self._program.solve(
                clause, node, self.floors[clause], self.budget
            )
            leaf["bound"] = min(leaf["bound"], bound)
            if point is not None:
                self._offer(point)
                if self.floors.size and bound > self.standing.cutoff and not straying.any():
                    self._seek(clause, node)
            if straying.max(initial=0) > 0:
                leaf["neuron"] = straying.argmax()
            elif self.budget.left and leaf["bound"] > self.forest.cutoffs[clause]:
                self.standing.ceiling, leaf["bound"] = (
                    max(self.standing.ceiling, leaf["bound"]),
                    -np.inf,
                )
        if len(leaves):
            self.forest.put_back(leaves)
        return bool(len(leaves))
