"""What the beam search and the dynamic program share: ever wider sweeps, and the way back."""

import time
from collections.abc import Iterator, Sequence

import numpy as np

from eml.anytime import Budget
from eml.predictors.arrays import Ints

_WIDENING, _LEAST_WIDENING = 5, 1.5
_MARGIN = 0.8  # of the time left, which the next sweep should take at most


def widths(width: int, most: int, budget: Budget) -> Iterator[int]:
    """Ever larger widths, for as long as the next sweep should end in time."""
    while budget.left:
        began = time.monotonic()
        yield width
        affordable = _MARGIN * width * budget.left / max(time.monotonic() - began, 1e-6)
        wider = int(min(_WIDENING * width, affordable, most))
        if wider < _LEAST_WIDENING * width:
            return
        width = wider


def traced(trail: Sequence[tuple[Ints, Ints]], row: int) -> Ints:
    """The steps to a row of the last level, given each level's parents and steps."""
    steps = []
    for parent, step in reversed(trail):
        steps.append(step[row])
        row = parent[row]
    return np.array(steps[::-1])
