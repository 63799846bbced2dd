"""Annealing in NumPy, for when the compiled search is not loaded or cannot run the models.

A round pairs the cores at random, and every pair tries many exchanges of jobs at once, so each
model is called once a round. What an exchange does to the cores next door is taken from their
slopes. Each pair then draws one exchange, the better ones being likelier.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from eml.anytime import Budget, CoolingStep, cooling
from eml.predictors.arrays import Bools, Floats, Ints
from eml.thermal.problem import BestMapping, CoolingRange

_RANGES = {
    "worst": CoolingRange(temperature=(0.15, 0.02), softness=(0.5, 0.025)),
    "count": CoolingRange(temperature=(0.02, 0.001), softness=(6.0, 2.0)),
}
_FEWEST_EXCHANGES, _MOST_EXCHANGES = 4, 100
_WORK_A_ROUND = 1 << 17  # exchanges × jobs
_NUDGE = 0.05  # the share by which the neighbours' mean is raised to find a core's slope


class _Outcomes(NamedTuple):
    """Arrays of (exchanges, cores). The first exchange leaves everything as it is."""

    allowed: Bools  # whether the core keeps enough jobs
    scores: Floats
    shifts: Floats  # of the core's mean CPI
    slopes: Floats  # (cores,): of the score, in the mean CPI of one neighbour


class Pairing:
    """Walks on from the best mapping, and offers every one that improves on it."""

    def __init__(self, best: BestMapping, rng: np.random.Generator) -> None:
        self.best, self.problem, self.rng = best, best.problem, rng
        self.slots = self.problem.slots_of(best.mapping)
        holes = self.slots.size - len(self.problem.cpi)
        self.cpi = np.pad(self.problem.cpi, (0, holes), constant_values=np.nan)
        count = min(max(_WORK_A_ROUND // self.slots.size, _FEWEST_EXCHANGES), _MOST_EXCHANGES)
        self.exchanges = _exchanges(self.slots.shape[1], count, rng)
        self.links = self.problem.platform.layout.adjacency.tocoo()

    def improve(self, budget: Budget, until: Callable[[], bool]) -> None:
        """Cool once over the budget, unless `until` ends it early."""
        for step in cooling(budget):
            if until():
                return
            for _ in range(step.moves):
                self.round(step)
        self.best.consider(self.problem.mapping_of(self.slots))  # no round has scored the last one

    def round(self, step: CoolingStep) -> None:
        problem, cores = self.problem, self.problem.n_cores
        temperature, softness = _RANGES[problem.objective].at(step)
        pairs = self.rng.permutation(cores)[: cores // 2 * 2].reshape(-1, 2)
        trials = self._trials(pairs)
        outcomes = self._outcomes(trials)
        if problem.values(outcomes.scores[0]) > self.best.value + 1e-12:
            self.best.consider(problem.mapping_of(self.slots))
        costs = self._costs(outcomes, softness)[:, pairs].sum(axis=2)
        drawn = (costs - temperature * self.rng.gumbel(size=costs.shape)).argmin(axis=0)
        self.slots[pairs] = trials[drawn[:, None], pairs]

    def _trials(self, pairs: Ints) -> Ints:
        """(exchanges, cores, slots): each core's jobs after each exchange with its partner."""
        pooled = self.rng.permuted(self.slots, axis=1)[pairs].reshape(len(pairs), -1)
        exchanged = pooled[:, self.exchanges].swapaxes(0, 1)
        trials = np.tile(self.slots, (len(self.exchanges), 1, 1))
        trials[:, pairs] = exchanged.reshape(len(trials), len(pairs), 2, -1)
        return trials

    def _outcomes(self, trials: Ints) -> _Outcomes:
        problem, layout = self.problem, self.problem.platform.layout
        held = self.cpi[np.moveaxis(trials, 2, 0).copy()]  # slots first, which reduces faster
        size = (held > 0).sum(axis=0)
        mean, least = np.fmax(held, 0).sum(axis=0) / np.maximum(size, 1), np.fmin.reduce(held)
        allowed = size >= problem.sizes[0]
        # A row for each exchange, and a last one for the slopes.
        inputs = np.tile(layout.inputs(mean[:1], least[:1]), (len(trials) + 1, 1, 1))
        inputs[:-1, :, 0] = np.where(allowed, mean, mean[0])
        inputs[:-1, :, 1] = np.where(allowed, least, least[0])
        nudge = _NUDGE * inputs[0, :, 2]
        inputs[-1, :, 2] += nudge
        scores = problem.predict(inputs)
        slopes = (scores[-1] - scores[0]) / (nudge * np.maximum(layout.degree, 1))
        idle = (problem.n_real <= trials[:, :, 0]) & (trials[:, :, 0] < len(problem.cpi))
        return _Outcomes(allowed, np.where(idle, np.inf, scores[:-1]), mean - mean[0], slopes)

    def _costs(self, outcomes: _Outcomes, softness: float) -> Floats:
        """Each core's penalty after each exchange, with those of the cores that it is next to."""
        problem, watcher, source = self.problem, self.links.row, self.links.col
        margins = outcomes.scores - problem.bars
        if problem.objective == "worst":  # measured from the soft minimum, so the mean penalty is 1
            margins -= margins[0].min()
            mean_penalty = problem.penalties(margins[0], softness).mean()
            margins += softness * problem.spread * np.log(mean_penalty)
        next_door = margins[0, watcher] + outcomes.slopes[watcher] * outcomes.shifts[:, source]
        costs = problem.penalties(margins, softness)
        np.add.at(costs.T, source, problem.penalties(next_door, softness).T)
        return np.where(outcomes.allowed, costs, np.inf)


def _exchanges(width: int, count: int, rng: np.random.Generator) -> Ints:
    """Orders of two cores' slots: as they are, all exchanged, and after one swap or two."""
    orders = np.tile(np.arange(2 * width), (count, 1))
    orders[1] = np.roll(orders[1], width)
    for rows in np.arange(2, count), np.arange((count + 2) // 2, count):
        one, two = rng.integers(width, size=(2, len(rows))) + np.array([[0], [width]])
        orders[rows, one], orders[rows, two] = orders[rows, two], orders[rows, one]
    return np.array(list({order.tobytes(): order for order in orders}.values()))
