"""Several searches under one budget, each on a form of the same problem."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import pandas as pd

from eml.anytime import Budget
from eml.errors import EmlError
from eml.scheduling import solving
from eml.scheduling.execution import handovers
from eml.scheduling.problem import Problem
from eml.scheduling.reading.earlier import hint_of
from eml.scheduling.restricting import held_in_turn
from eml.scheduling.result import Schedule

_TO_REPAIR = 0.2  # seconds


@dataclass
class Attempts:
    """`settings` are keywords of the search."""

    budget: Budget
    settings: dict[str, Any]

    @property
    def time_limit(self) -> float:
        return self.budget.deadline - self.budget.began

    @property
    def left(self) -> float:
        return self.budget.left

    def main(self, problem: Problem, share: float = 1.0) -> Schedule:
        """The search that the user watches. Later ones count time in its steps."""
        result = self._solve(problem, self.budget.share(share))
        self.settings = self.settings | {"resolution": result.resolution, "progress": None}
        return result

    def further(
        self, form: Callable[[], Problem], seconds: float, start: pd.DataFrame | None = None
    ) -> Schedule | None:
        """A search on a form of the problem, or None if that form has no schedule."""
        if self.budget.interrupted:
            return None
        part = self.budget.within(seconds)
        try:
            problem = form()
            hint = None if start is None else hint_of(problem, start)
            return self._solve(replace(problem, hint=hint), part)
        except EmlError:
            return None
        except KeyboardInterrupt:
            self.budget.interrupt()
            return None

    def retimed(self, problem: Problem, plan: Schedule) -> Schedule | None:
        """A plan that was made for other durations, in the same order on those of `problem`."""
        hint = hint_of(problem, plan.table)
        form = partial(held_in_turn, problem, hint, handovers(plan.timeline))
        for seconds in (0.0, min(self.left, _TO_REPAIR)):  # a limit may need more than a first plan
            if (timed := self.further(form, seconds, start=plan.table)) is not None:
                return replace(timed, problem=problem)
        return None

    def _solve(self, problem: Problem, part: Budget) -> Schedule:
        result = solving.solve(problem, part.left, **self.settings)
        if result.interrupted:
            self.budget.interrupt()
        return result


def with_plan(result: Schedule, other: Schedule) -> Schedule:
    """`result` with the plan of a narrower form of its problem, whose bound says nothing of it."""
    is_best = other.objective <= (result.objective if result.status == "optimal" else result.bound)
    return replace(
        result,
        table=other.table,
        objective=other.objective,
        bound=min(result.bound, other.objective),
        status="optimal" if is_best else "feasible",
    )
