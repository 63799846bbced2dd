"""A dispatch problem as arrays, and the value of a mapping."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from math import comb, exp, lgamma, log
from typing import Literal, NamedTuple

import numpy as np

from eml.anytime import Budget, CoolingStep, Incumbent
from eml.bounds.interval import Interval
from eml.errors import EmlError
from eml.predictors.arrays import Floats, Ints
from eml.thermal.moves import penalty_of
from eml.thermal.platform import Platform

Objective = Literal["worst", "count"]
GAP = 1e-4  # a value this close to the bound, relatively, is optimal


class CoolingRange(NamedTuple):
    """How annealing cools: each setting at the start of a run, and at its end."""

    temperature: tuple[float, float]
    softness: tuple[float, float]  # of the penalties, in spreads

    def at(self, step: CoolingStep) -> tuple[float, float]:
        return step.between(*self.temperature), step.between(*self.softness)


def loads(cpi: Floats, mappings: Ints, cores: int) -> tuple[Floats, Floats]:
    """The mean and least CPI on each core, (batch, cores), for a batch of mappings."""
    bins = (mappings + cores * np.arange(len(mappings))[:, None]).ravel()
    repeated, size = np.tile(cpi, len(mappings)), len(mappings) * cores
    mean = np.bincount(bins, repeated, size) / np.bincount(bins, minlength=size)
    least = np.full(size, np.inf)
    np.minimum.at(least, bins, repeated)
    return mean.reshape(-1, cores), least.reshape(-1, cores)


@dataclass(frozen=True, eq=False)
class MappingProblem:
    """Jobs in order of rising CPI. A mapping is the position of each job's core.

    With fewer jobs than cores, placeholders as cool as the coolest job follow the `n_real` real
    ones. A core with a placeholder is idle, and counts for neither objective.
    """

    platform: Platform
    cpi: Floats
    n_real: int
    objective: Objective = "worst"
    threshold: float = 0.97

    @classmethod
    def of(
        cls,
        platform: Platform,
        cpi: Floats,
        objective: Objective = "worst",
        threshold: float = 0.97,
    ) -> "MappingProblem":
        padded = np.pad(np.sort(cpi), (0, max(len(platform) - len(cpi), 0)), "edge")
        classifiers = [c for c, model in enumerate(platform.models) if model.classifies]
        if objective == "worst" and classifiers:
            raise EmlError(
                f"Row {classifiers[0] + 1} of the cores has a classifier, which predicts no "
                "efficiency. Use the objective `count`, or a regressor."
            )
        return cls(platform, padded, len(cpi), objective, threshold)

    @property
    def n_cores(self) -> int:
        return len(self.platform)

    @property
    def n_busy(self) -> int:
        return min(self.n_real, self.n_cores)

    @property
    def sizes(self) -> list[int]:
        """The numbers of jobs that a core may have."""
        each, extra = divmod(len(self.cpi), self.n_cores)
        return [each, each + 1] if extra else [each]

    @property
    def n_larger(self) -> int:
        """How many cores take one job more than the rest."""
        return len(self.cpi) % self.n_cores

    def mean_range(self, cores: Ints) -> Interval:
        """Bounds on the mean of the means of that many cores."""
        jobs, sums = cores * self.sizes[0], np.append(0, np.cumsum(self.cpi))
        return _outward(sums[jobs] / jobs, (sums[-1] - sums[-1 - jobs]) / jobs)

    @cached_property
    def total_range(self) -> Interval:
        """Bounds on the sum of all means, which is fixed if the cores are of one size."""
        small, large = self.sizes[0], self.sizes[-1]
        held = self.n_larger * large
        on_larger = np.array([self.cpi[::-1][:held].sum(), self.cpi[:held].sum()])
        return _outward(*(on_larger / large + (self.cpi.sum() - on_larger) / small))

    @cached_property
    def n_mappings(self) -> float:
        small, large = self.n_cores - self.n_larger, self.n_larger
        ways = lgamma(len(self.cpi) + 1) + log(comb(self.n_cores, large))
        ways -= small * lgamma(self.sizes[0] + 1) + large * lgamma(self.sizes[-1] + 1)
        return exp(min(ways, 700))

    @cached_property
    def bars(self) -> Floats:
        """The score that each core must reach to count; zeros for the objective `worst`."""
        if self.objective == "worst":
            return np.zeros(self.n_cores)
        classifies = [model.classifies for model in self.platform.models]
        return np.where(classifies, np.finfo(float).tiny, self.threshold)

    @cached_property
    def spread(self) -> float:
        """How much a core's score varies between random mappings: the unit of the search."""
        mappings = np.random.default_rng(0).permuted(np.tile(self.in_turn(), (16, 1)), axis=1)
        scores = self.predict(self.inputs(mappings))
        if self.objective == "worst":
            scores = scores[:, scores.min(axis=0) <= np.median(scores.min(axis=0))]
        return float(np.sqrt(scores.var(axis=0).mean())) or 1e-3 * float(np.abs(scores).max() or 1)

    def in_turn(self) -> Ints:
        return np.arange(len(self.cpi)) % self.n_cores

    def slots_of(self, mapping: Ints) -> Ints:
        """The jobs of each core as a row. Numbers past the last job are holes in the short rows."""
        holes = np.flatnonzero(np.bincount(mapping, minlength=self.n_cores) < self.sizes[-1])
        slots = np.argsort(np.append(mapping, holes), kind="stable").astype(np.int64)
        return slots.reshape(self.n_cores, -1)

    def mapping_of(self, slots: Ints) -> Ints:
        return np.argsort(slots, axis=None)[: len(self.cpi)] // self.sizes[-1]

    def inputs(self, mappings: Ints) -> Floats:
        return self.platform.layout.inputs(*loads(self.cpi, mappings, self.n_cores))

    def predict(self, inputs: Floats) -> Floats:
        """(batch, cores) scores. Cores that share a model are scored in one call."""
        scores = np.empty(inputs.shape[:2])
        with np.errstate(all="ignore"):
            for model, cores in self.platform.cores_by_model.items():
                rows = inputs[:, cores].reshape(-1, inputs.shape[2])
                scores[:, cores] = model.score(rows).reshape(len(inputs), -1)
        if not np.isfinite(scores).all():
            core, row = np.argwhere(~np.isfinite(scores.T))[0]
            raise EmlError(
                f"The model in row {core + 1} of the cores predicts no number at the inputs "
                f"{inputs[row, core].tolist()}. Train it on such CPIs."
            )
        return scores

    def without_idle(self, scores: Floats, mappings: Ints) -> Floats:
        """The scores, with infinity for idle cores."""
        np.put_along_axis(scores, mappings[:, self.n_real :], np.inf, axis=1)
        return scores

    def scores(self, mapping: Ints) -> Floats:
        return self.without_idle(self.predict(self.inputs(mapping[None])), mapping[None])[0]

    def penalties(self, margins: Floats, softness: float) -> Floats:
        """What the searches minimise in sum, since the objective is flat almost everywhere.

        A margin is a score less its bar.
        """
        return penalty_of(-margins / (softness * self.spread), self.objective == "count")

    def values(self, scores: Floats) -> Floats:
        """The objective, for scores with the cores on their last axis."""
        if self.objective == "worst":
            return scores.min(axis=-1)
        return ((scores >= self.bars) & (scores < np.inf)).sum(axis=-1).astype(float)


def _outward(lower: Floats, upper: Floats) -> Interval:
    return Interval(lower * (1 - 1e-9), upper * (1 + 1e-9))


class BestMapping(Incumbent[Ints]):
    """The best mapping so far, and the tightest upper bound on any mapping's value."""

    def __init__(
        self,
        problem: MappingProblem,
        mapping: Ints,
        budget: Budget | None = None,
        progress: Callable[[float, float], object] | None = None,
    ) -> None:
        super().__init__(maximise=True, relative_gap=GAP, budget=budget, progress=progress)
        self.problem = problem
        self.consider(mapping)
        if problem.objective == "count":
            self.limit(problem.n_busy)

    @property
    def mapping(self) -> Ints:
        assert self.point is not None
        return self.point

    def consider(self, mapping: Ints) -> None:
        self.offer(mapping, float(self.problem.values(self.problem.scores(mapping))))

    def limit(self, bound: float) -> None:
        self.tighten(float(np.floor(bound + 1e-6)) if self.problem.objective == "count" else bound)
