"""Several searches under one clock, each on a form of the same problem."""

import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import pandas as pd

from eml.errors import EmlError
from eml.scheduling import solving
from eml.scheduling.problem import Problem
from eml.scheduling.reading.earlier import hint_of
from eml.scheduling.result import Schedule


@dataclass
class Attempts:
    """`settings` are keywords of the search."""

    time_limit: float
    deadline: float
    settings: dict[str, Any]
    interrupted: bool = False

    @property
    def left(self) -> float:
        return 0.0 if self.interrupted else max(self.deadline - time.monotonic(), 0.0)

    def main(self, problem: Problem, share: float = 1.0) -> Schedule:
        """The search that the user watches. Later ones count time in its steps."""
        result = solving.solve(problem, min(share * self.time_limit, self.left), **self.settings)
        self.settings = self.settings | {"resolution": result.resolution, "progress": None}
        self.interrupted = result.interrupted
        return result

    def further(
        self, form: Callable[[], Problem], seconds: float, start: pd.DataFrame | None = None
    ) -> Schedule | None:
        """A search on a form of the problem, or None if that form has no schedule."""
        if self.interrupted:
            return None
        began = time.monotonic()
        try:
            problem = form()
            if start is not None:
                problem = replace(problem, hint=hint_of(problem, start))
            seconds = min(max(seconds - (time.monotonic() - began), 0.0), self.left)
            result = solving.solve(problem, seconds, **self.settings)
        except EmlError:
            return None
        except KeyboardInterrupt:
            self.interrupted = True
            return None
        self.interrupted = result.interrupted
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
