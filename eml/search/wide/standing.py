"""The best point so far, and the bound that a node must beat."""

import math

import numpy as np

from eml.anytime import Budget, Incumbent
from eml.predictors.arrays import Floats
from eml.search.wide.problem import LayeredProblem

GAP_USED = 0.999  # so that rounding cannot put a closed search outside the gap


class Standing:
    """`ceiling` is the highest bound of the leaves that rounding kept from closing."""

    def __init__(self, problem: LayeredProblem, budget: Budget) -> None:
        self.problem, self.query, self.budget = problem, problem.question.query, budget
        self.has_objective = problem.question.weights is not None
        self.best = Incumbent[Floats](
            maximise=True,
            relative_gap=GAP_USED * self.query.relative_gap,
            absolute_gap=GAP_USED * self.query.absolute_gap,
        )
        self.ceiling, self.rng = -np.inf, np.random.default_rng(0)

    @property
    def cutoff(self) -> float:
        """A node whose bound is no higher needs no more work."""
        target = self.query.target if self.has_objective else 0.0
        return max(self.best.cutoff, -np.inf if target is None else math.nextafter(target, -np.inf))

    def offer(self, shares: Floats) -> bool:
        """Keep a point if it is feasible and the best yet, and say whether it was."""
        return self.problem.shares.meet_rows(shares) and self.offer_inputs(
            self.problem.inputs_at(shares)
        )

    def offer_inputs(self, x: Floats) -> bool:
        """The same for a point that is known to meet the rows."""
        value = self.problem.value_at(x)
        improves = self.best.offer(x, value)
        if improves and (not self.has_objective or self.query.is_reached_by(value)):
            self.budget.stop()
        return improves
