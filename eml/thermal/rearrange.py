"""Exact re-solving: try every arrangement of some jobs, while the rest stay where they are."""

import time
from collections.abc import Iterator
from functools import lru_cache
from itertools import combinations

import numpy as np

from eml.predictors.arrays import Ints
from eml.thermal.problem import Best

_CELLS_AT_ONCE = 1 << 17  # mappings × jobs
_FREED = {2: 6, 3: 3, 4: 2}  # jobs freed on each core, by the number of cores: 924 to 2,520 ways
_SOFTNESS = {"worst": 0.1, "count": 1.0}  # of the penalties, in spreads


def enumerate_all(best: Best, deadline: float) -> None:
    """Try every mapping. The bound closes only if there is time for all of them."""
    problem = best.problem
    for larger in combinations(range(problem.n_cores), problem.n_larger):
        sizes = problem.sizes[0] + np.isin(np.arange(problem.n_cores), larger)
        for mappings in _batches(arrangements(tuple(sizes)), len(problem.cpi)):
            if time.monotonic() > deadline:
                return
            scores = problem.without_idle(problem.predict(problem.inputs(mappings)), mappings)
            if (values := problem.values(scores)).max() > best.value:
                best.offer(mappings[values.argmax()].astype(np.int64))
    best.limit(best.value)


class Resolver:
    """Re-solves a weak core together with a few others, again and again.

    It walks on the sum of penalties, and offers every arrangement that improves the objective.
    """

    def __init__(self, best: Best, rng: np.random.Generator) -> None:
        self.best, self.problem, self.rng = best, best.problem, rng
        self.mapping = best.mapping
        self.level = best.value if self.problem.objective == "worst" else self.problem.bars
        self.inputs = self.problem.inputs(self.mapping[None])[0]
        self.predicted = self.problem.predict(self.inputs[None])[0]

    def step(self, deadline: float) -> None:
        cores = self._cores()
        share = _FREED[len(cores)]
        freed = [self.rng.permutation(np.flatnonzero(self.mapping == c))[:share] for c in cores]
        jobs, ways = np.concatenate(freed), arrangements(tuple(map(len, freed)))
        least_cost = np.inf
        for batch in _batches(ways, len(self.mapping)):
            if time.monotonic() > deadline:
                return
            mappings = np.tile(self.mapping, (len(batch), 1))
            mappings[:, jobs] = cores[batch]
            least_cost = self._take_best(mappings, least_cost)

    def _cores(self) -> Ints:
        problem, rng = self.problem, self.rng
        scores = problem.without_idle(self.predicted[None].copy(), self.mapping[None])[0]
        short = problem.bars - scores
        need = np.where(short > 0, short, np.inf) if problem.objective == "count" else scores
        weak = np.argsort(need)[min(rng.geometric(0.3), problem.n_cores) - 1]
        count = min(rng.choice([2, 2, 2, 3, 4]), problem.n_cores)
        others = rng.choice(problem.n_cores - 1, count - 1, replace=False)
        return np.array([weak, *(others + (others >= weak))])

    def _take_best(self, mappings: Ints, least_cost: float) -> float:
        problem = self.problem
        inputs, predicted = problem.inputs(mappings), np.tile(self.predicted, (len(mappings), 1))
        changed = (np.abs(inputs / self.inputs - 1) > 1e-13).any(axis=(0, 2))
        for core in np.flatnonzero(changed).tolist():
            predicted[:, core] = problem.predict_core(core, inputs[:, core])
        scores = problem.without_idle(predicted.copy(), mappings)
        if (values := problem.values(scores)).max() > self.best.value + 1e-12:
            self.best.offer(mappings[values.argmax()].copy())
        costs = problem.penalties(scores - self.level, _SOFTNESS[problem.objective]).sum(axis=1)
        if costs[i := costs.argmin()] >= least_cost:
            return least_cost
        self.mapping, self.inputs, self.predicted = mappings[i], inputs[i], predicted[i]
        return float(costs[i])


@lru_cache(maxsize=64)
def arrangements(sizes: tuple[int, ...]) -> Ints:
    """Every sequence in which each label i stands sizes[i] times, one a row."""
    rows, left = np.zeros((1, 0), np.int8), np.array([sizes], np.int16)
    for _ in range(sum(sizes)):
        row, label = np.nonzero(left)
        rows, left = np.column_stack([rows[row], label.astype(np.int8)]), left[row]
        left[np.arange(len(row)), label] -= 1
    return rows.astype(np.int64)


def _batches(rows: Ints, width: int) -> Iterator[Ints]:
    step = max(16, _CELLS_AT_ONCE // width)
    return (rows[first : first + step] for first in range(0, len(rows), step))
