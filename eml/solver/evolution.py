"""Good points far apart: an evolution strategy over the decisions, in batches of forward passes.

A child is drawn from the parents' distribution, as in the cross-entropy method, or joins stretches
of two parents, since neighbouring decisions tend to belong together. Then a few of its decisions
are moved or swapped.
"""

import numpy as np

from eml.anytime import Budget
from eml.predictors.arrays import Floats
from eml.solver.points import Solutions
from eml.solver.sampling import into_bounds, sample, work_of_a_pass

MOST_DECISIONS = 500
PARENTS, CHILDREN = 32, 256
GENERATION_WORK = 2e8  # multiplications, which limit the children of a large program
PATIENCE = 30  # generations without a notable gain
DRAWN = 0.7  # the share of children that are drawn from the parents' distribution
MISS_WEIGHT = 10.0


class Evolution:
    """`points` are the parents, best first."""

    def __init__(self, best: Solutions, rng: np.random.Generator) -> None:
        self.best, self.program, self.rng = best, best.program, rng
        width = self.program.bounds.width
        self.decisions = np.flatnonzero(best.forward.decisions & np.isfinite(width))
        self.points, self.merits = np.zeros((0, len(width))), np.zeros(0)
        self.join(sample(self.program, best.forward, CHILDREN, rng))

    def join(self, points: Floats) -> None:
        """A point's merit is its objective, less its misses of the rows that it settles."""
        best = self.best
        points = best.settled(points)
        merits = points @ self.program.gains - MISS_WEIGHT * best.misses(points) @ best.is_settled
        merits = np.append(self.merits, np.nan_to_num(merits, nan=-np.inf, posinf=-np.inf))
        chosen = np.unique(-merits, return_index=True)[1][:PARENTS]  # equals crowd out the rest
        self.points, self.merits = np.vstack([self.points, points])[chosen], merits[chosen]

    def run(self, budget: Budget) -> None:
        count = int(np.clip(GENERATION_WORK / work_of_a_pass(self.program), 32, CHILDREN))
        idle = PATIENCE * (not 0 < len(self.decisions) <= MOST_DECISIONS)
        while budget.left and idle < PATIENCE:
            before = self.merits[0]
            self.join(self._children(count))
            idle = 0 if self.merits[0] > before + self.best.tolerance else idle + 1

    def _children(self, count: int) -> Floats:
        rng, n, rows = self.rng, len(self.decisions), np.arange(count)
        first, second = self.points[rng.integers(len(self.points), size=(2, count))]
        ends = np.sort(rng.integers(n + 1, size=(2, count, 1)), axis=0)
        crossed = (ends[0] <= np.arange(n)) & (np.arange(n) < ends[1])
        x = np.where(crossed, second[:, self.decisions], first[:, self.decisions])
        parents, drawn = self.points[:, self.decisions], int(DRAWN * count)
        x[:drawn] = rng.normal(parents.mean(axis=0), parents.std(axis=0), (drawn, n))
        width, is_whole = (
            self.program.bounds.width[self.decisions],
            self.program.integer[self.decisions],
        )
        for share in 0.7, 0.3, 0.1:
            moved, j = rng.random(count) < share, rng.integers(n, size=count)
            step = rng.normal(size=count) * width[j] * 10 ** rng.uniform(-1.5, 0.5, count)
            x[rows, j] += moved * (step + 0.5 * np.sign(step) * is_whole[j])
        j = rng.integers(n, size=count)
        k = np.where(rng.random(count) < 0.5, (j + rng.geometric(0.6, count)) % n, j)
        x[rows, j], x[rows, k] = x[rows, k], x[rows, j]
        first[:, self.decisions] = x
        return into_bounds(first, self.program)
