"""Pace an annealer: short calls that can be stopped, from hot to cold over a budget."""

import math
import time
from collections.abc import Iterator
from typing import NamedTuple

from eml.anytime.budget import Budget

_CALL_SECONDS = 0.01
_FEWEST_STEPS = 100  # temperatures in one cooling
_FASTEST_GROWTH = 4.0  # of the moves in a call, since a very short call is timed badly


class CoolingStep(NamedTuple):
    """One call of an annealing kernel."""

    progress: float  # from 0 to 1
    moves: int  # to make in this call
    total: float  # the moves that the whole cooling is expected to make

    def between(self, first: float, last: float) -> float:
        """A setting that goes geometrically from `first` to `last`."""
        return float(first * (last / first) ** self.progress)

    def temperature(self, hot: float, cold: float, moves_needed: float = 1.0) -> float:
        """A cooling with fewer than `moves_needed` stays cooler, as it could not recover."""
        return min(self.total / moves_needed, 1.0) * self.between(hot, cold)


def cooling(budget: Budget, moves: float = math.inf, start: float = 0.0) -> Iterator[CoolingStep]:
    """The steps of one cooling, from progress `start`, until the budget or the `moves` are spent.

    Make each step's moves before asking for the next. Without a deadline the steps do not depend
    on the clock, so one seed gives one result.
    """
    seconds = budget.left
    if seconds == moves == math.inf:
        raise ValueError("A cooling needs a deadline or a number of moves.")
    largest = max(moves / _FEWEST_STEPS, 1.0)
    count = largest if seconds == math.inf else 1.0
    wanted = min(_CALL_SECONDS, seconds / _FEWEST_STEPS)
    began = now = time.monotonic()
    made, took = 0, 0.0
    while made < moves and budget.left > took:
        done = max((now - began) / seconds, made / moves)
        total = moves if seconds == math.inf else min(max(made, 1) / (done or 1.0), moves)
        yield CoolingStep(progress=start + (1 - start) * done, moves=int(count), total=total)
        made += int(count)
        took, now = time.monotonic() - now, time.monotonic()
        if seconds < math.inf:
            growth = min(wanted / max(took, 1e-9), _FASTEST_GROWTH)
            count = min(max(count * growth, 1.0), largest)
