"""What a search is asked, and what it answers."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple

import numpy as np

from eml.anytime import Budget
from eml.predictors import Box, Stage
from eml.predictors.arrays import Floats

Status = Literal["optimal", "feasible", "infeasible", "unknown"]

ROUNDING = 1e-10  # a relative gap that counts as none


class Clause(NamedTuple):
    """Conditions on a model's outputs y that hold together: rows @ y >= least."""

    rows: Floats  # (conditions, outputs)
    least: Floats

    @classmethod
    def between(cls, rows: Floats, lower: Floats, upper: Floats) -> "Clause":
        least = np.concatenate([lower, -upper])
        return cls(np.vstack([rows, -rows])[least > -np.inf], least[least > -np.inf])

    def joined(self, other: "Clause") -> "Clause":
        return Clause(np.vstack([self.rows, other.rows]), np.append(self.least, other.least))

    def margin(self, outputs: Floats) -> float:
        """By how much the worst condition holds; negative if it fails."""
        used = self.rows.any(axis=0)
        return float(np.min(self.rows[:, used] @ outputs[used] - self.least, initial=np.inf))


@dataclass(frozen=True)
class Query:
    """Maximise the one output of some stages on a box with row_lower <= rows @ x <= row_upper."""

    box: Box
    rows: Floats  # (constraints, inputs)
    row_lower: Floats
    row_upper: Floats
    allowed: dict[int, Floats]  # the only values that these inputs may take
    relative_gap: float = 1e-4  # done when bound - value <= max(relative * |value|, absolute)
    absolute_gap: float = 1e-9
    deadline: float = np.inf  # on the clock of time.monotonic
    threads: int = 1
    target: float | None = None  # stop once a point reaches it, or the bound falls below it
    enough: float = np.inf  # stop once a point reaches it, and prune nothing for it
    within: Budget = field(default_factory=Budget)  # stopping this ends the search early

    @property
    def budget(self) -> Budget:
        """A new part of `within`, with the query's deadline and threads."""
        return self.within.until(self.deadline).with_threads(self.threads)

    def tolerance(self, value: float) -> float:
        """How far the bound may be above a value that counts as optimal."""
        return max(self.relative_gap * abs(value), self.absolute_gap)

    def is_reached_by(self, value: float) -> bool:
        return value >= self.enough or (self.target is not None and value >= self.target)

    def is_settled_by(self, result: "Result") -> bool:
        """Whether there is no reason to search on."""
        out_of_reach = self.target is not None and result.bound < self.target
        proven = self.judged(result).status in ("optimal", "infeasible")
        return proven or out_of_reach or self.is_reached_by(result.value)

    def judged(self, result: "Result") -> "Result":
        """The result, with the status that its point and its bound earn."""
        if result.x is None:
            return replace(result, status="infeasible" if result.bound == -np.inf else "unknown")
        value, bound = result.value, max(result.bound, result.value)
        proven = bound - value <= max(self.tolerance(value), ROUNDING * abs(value))
        return replace(result, bound=bound, status="optimal" if proven else "feasible")


class Ball(NamedTuple):
    """The points with sum(rates * |x - centre|) <= radius."""

    centre: Floats
    rates: Floats
    radius: float


@dataclass(frozen=True)
class Question:
    """Maximise `weights` @ outputs where one of the clauses holds, within the query and the ball.

    With no weights, any such point will do, and its value is 0. If the ball then has no end, the
    value is minus the distance from its centre.
    """

    stages: Sequence[Stage]
    query: Query
    weights: Floats | None
    clauses: Sequence[Clause]
    ball: Ball | None = None

    @classmethod
    def plain(cls, stages: Sequence[Stage], query: Query) -> "Question":
        """The maximum of the stages' one output."""
        return cls(stages, query, np.ones(1), [Clause(np.zeros((0, 1)), np.zeros(0))])


@dataclass(frozen=True)
class Result:
    """The best point found, its value, and a bound that no feasible point beats."""

    x: Floats | None
    value: float
    bound: float
    status: Status
    nodes: int = 0

    def combined(self, other: "Result") -> "Result":
        """The better point and the lower bound of two answers to one question."""
        best = other if other.value >= self.value else self
        bound = max(min(self.bound, other.bound), best.value)
        return Result(best.x, best.value, bound, best.status, self.nodes + other.nodes)
