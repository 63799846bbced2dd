"""Try every mapping of a small problem."""

from itertools import combinations

import numpy as np

from eml.anytime import Budget
from eml.predictors.arrays import Ints
from eml.thermal.problem import BestMapping

_ENTRIES_AT_ONCE = 1 << 17  # mappings × jobs


def enumerate_all(best: BestMapping, budget: Budget) -> None:
    """The bound closes only if there is time for all of them."""
    problem = best.problem
    step = max(16, _ENTRIES_AT_ONCE // len(problem.cpi))
    for larger in combinations(range(problem.n_cores), problem.n_larger):
        every = _arrangements(problem.sizes[0] + np.isin(np.arange(problem.n_cores), larger))
        for mappings in np.split(every, range(step, len(every), step)):
            if not budget.left:
                return
            scores = problem.without_idle(problem.predict(problem.inputs(mappings)), mappings)
            if (values := problem.values(scores)).max() > best.value:
                best.consider(mappings[values.argmax()].copy())
    best.limit(best.value)


def _arrangements(sizes: Ints) -> Ints:
    """Every sequence in which each label i stands sizes[i] times, one a row."""
    rows, left = np.zeros((1, 0), np.int8), np.array([sizes], np.int16)
    for _ in range(sizes.sum()):
        row, label = np.nonzero(left)
        rows, left = np.column_stack([rows[row], label.astype(np.int8)]), left[row]
        left[np.arange(len(row)), label] -= 1
    return rows.astype(np.int64)
