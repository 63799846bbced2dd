"""Each core's possible inputs, cut into cells, with a ceiling on its score in each."""

from typing import NamedTuple

import numpy as np

from eml.anytime import Budget
from eml.bounds.chain import lagrangian, propagate
from eml.bounds.interval import Interval
from eml.predictors import Activation, Trees
from eml.predictors.arrays import Floats, Ints
from eml.thermal.models import CoreModel
from eml.thermal.problem import MappingProblem

_WORK_AT_ONCE = 1 << 21  # cells × nodes or neurons
_FEW_NEURONS = 8  # up to here, interval arithmetic on a small cell loses next to nothing


class Groups(NamedTuple):
    """Runs of jobs with like CPI."""

    first: Ints
    jobs: Ints
    low: Floats
    high: Floats
    mass: Floats  # the sum of their CPIs

    @classmethod
    def of(cls, cpi: Floats, about: int) -> "Groups":
        """Each has a small share of the jobs, and a small share of the range."""
        values, first = np.unique(cpi, return_index=True)
        if len(values) > about:
            share = np.log(values / values[0]) / np.log(values[-1] / values[0]) + first / len(cpi)
            first = first[np.unique((share * about / 2).astype(int), return_index=True)[1]]
        count = np.diff(first, append=len(cpi))
        return cls(first, count, cpi[first], cpi[first + count - 1], np.add.reduceat(cpi, first))


class InputCells(NamedTuple):
    """Cell (k, i, j) of a core has its hottest job in group k, its mean between edges i and i + 1,
    and its neighbours' mean between edges j and j + 1. The other cores' mean follows from these.
    """

    groups: Groups
    mean_edges: Floats  # (groups that can hold a hottest job, I + 1)
    near_edges: Floats  # (cores, J + 1)
    ceiling: Floats  # (cores, K, I, J), over the core's bar; -inf where no mapping reaches


def cut(problem: MappingProblem, shape: tuple[int, int, int], budget: Budget) -> InputCells:
    """About K × I × J cells a core. Those that there is no time for have no ceiling."""
    groups, degree = Groups.of(problem.cpi, shape[0]), problem.platform.layout.degree
    mean_edges = np.geomspace(*_own_means(problem, groups), shape[1] + 1, axis=1)
    near_edges = np.geomspace(*problem.mean_range(np.maximum(degree, 1)), shape[2] + 1, axis=1)
    ceiling = np.full((problem.n_cores, len(mean_edges), *shape[1:]), np.inf)
    cells = InputCells(groups, mean_edges, near_edges, ceiling)
    known: dict[tuple[CoreModel, int], int] = {}
    for core, model in enumerate(problem.platform.models):
        if (twin := known.setdefault((model, degree[core]), core)) != core:
            ceiling[core] = ceiling[twin]
        elif budget.left:
            highest = _highest(model, _boxes(problem, cells, core), budget)
            ceiling[core] = highest.reshape(ceiling.shape[1:]) - problem.bars[core]
    return cells


def _own_means(problem: MappingProblem, groups: Groups) -> Interval:
    """The range of a core's mean, for each group that its hottest job can come from."""
    size, cpi = problem.sizes[0], problem.cpi
    first, sums = groups.first[groups.first <= len(cpi) - size], np.append(0, np.cumsum(cpi))
    highest = [(groups.high[: len(first)] + sums[-1] - sums[-s]) / s for s in problem.sizes]
    lowest = (sums[first + size] - sums[first]) / size
    return Interval(lowest * (1 - 1e-9), np.max(highest, axis=0) * (1 + 1e-9))


def _boxes(problem: MappingProblem, cells: InputCells, core: int) -> Interval:
    """A core's four inputs in each of its cells. A box that cannot occur is empty."""
    degree = int(problem.platform.layout.degree[core])
    others, total = problem.n_cores - 1 - degree, problem.total_range
    means = cells.mean_edges[:, :-1, None], cells.mean_edges[:, 1:, None]
    nears = cells.near_edges[core, :-1], cells.near_edges[core, 1:]
    reach = problem.mean_range(np.array(max(others, 1)))
    ends = []
    for end, within in enumerate((np.maximum, np.minimum)):
        least = (cells.groups.low, cells.groups.high)[end][: len(cells.mean_edges), None, None]
        overall = total[end] / problem.n_cores
        rest = (total[end] - means[1 - end] - degree * nears[1 - end]) / max(others, 1)
        near = nears[end] if degree else np.full_like(nears[end], overall)
        other = within(rest, reach[end]) if others else overall
        ends.append(
            np.stack(np.broadcast_arrays(means[end], least, near, other), -1).reshape(-1, 4)
        )
    return Interval(*ends)


def _highest(model: CoreModel, boxes: Interval, budget: Budget) -> Floats:
    possible = (boxes.lower <= boxes.upper).all(axis=1)
    highest = np.where(possible, np.inf, -np.inf)
    if model.predictor.prelude:  # code, which can be run but not bounded
        return highest
    stages, rows = model.stages, np.flatnonzero(possible)
    neurons = sum(stage.n_outputs for stage in stages if isinstance(stage, Activation))
    nodes = sum(len(stage.feature) for stage in stages if isinstance(stage, Trees))
    tighteners = [lagrangian(stages, 0)] if neurons > _FEW_NEURONS else []
    step = max(1, _WORK_AT_ONCE // (16 + 16 * neurons + nodes // 8))
    for first in range(0, len(rows), step):
        if not budget.left:
            break
        part = rows[first : first + step]
        box = Interval(*(end[part][:, model.order] for end in boxes))
        with np.errstate(all="ignore"):
            upper = propagate(stages, box, tighteners)[-1].upper[:, 0]
        highest[part] = np.where(np.isnan(upper), np.inf, upper)
    return highest
