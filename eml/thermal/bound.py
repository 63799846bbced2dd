"""A Lagrangian bound on how many cores can reach a score at once.

Let each core choose its own cell and its number of jobs, and relax what ties the cores together:

- a core's neighbours' mean is the mean of what those neighbours chose;
- the cores whose hottest job is in group k are filled, in number and in summed CPI, by jobs of
  group k or cooler, at least one a core from group k itself.

With a multiplier on each tie, every core and every job decides alone, and the sum of their best
choices is a bound. Column generation finds good multipliers. For the objective `worst`, a score
that too few cores can reach is an upper bound, and bisection finds the lowest such score.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from eml.anytime import Budget, LinearProgram
from eml.predictors.arrays import Floats, Ints
from eml.thermal.cells import InputCells, cut
from eml.thermal.problem import GAP, BestMapping

_COARSE, _FINEST = np.array([6, 6, 3]), 10.0  # cells a core, and the largest multiple of each count
_MOST_CELLS = 8e6
_CUTTING_SHARE = 0.4  # of the time left, for the next finer cells
_SMOOTHING = 0.6  # the weight of the best multipliers so far, which damps the LP's swings
_SLACK = 1e-6


def rough_bound(best: BestMapping) -> None:
    """Bound on one cell a core. It costs less than reading the models, so it takes no deadline."""
    _bound_cores_alone(best, cut(best.problem, (1, 1, 1), Budget()))


def tighten_bound(best: BestMapping, budget: Budget) -> None:
    """Bound on coarse cells, then on the finest that the time left allows."""
    problem, fineness = best.problem, 1.0
    finest = min(_FINEST, (_MOST_CELLS / problem.n_cores / _COARSE.prod()) ** (1 / 3))
    while not best.proven and budget.left:
        began, (k, i, j) = budget.elapsed, (fineness * _COARSE).astype(int)
        cells = cut(problem, (k, i, j), budget)
        cutting = budget.elapsed - began
        _bound_cores_alone(best, cells)
        _bound_cores_together(best, cells, budget)
        affordable = (_CUTTING_SHARE * budget.left / (cutting + 1e-4)) ** (1 / 3)
        finer = min(finest, fineness * min(affordable, 4))
        if finer < 1.2 * fineness:
            return
        fineness = finer


def _bound_cores_alone(best: BestMapping, cells: InputCells) -> None:
    ceilings = cells.ceiling.max(axis=(1, 2, 3))
    if best.problem.objective == "count":
        best.limit(float((ceilings >= 0).sum()))
    else:
        best.limit(float(np.sort(ceilings)[-best.problem.n_busy]))


def _bound_cores_together(best: BestMapping, cells: InputCells, budget: Budget) -> None:
    if best.proven or not np.isfinite(best.bound) or not budget.left:
        return
    relaxation, needed = _MasterProgram(best, cells), best.problem.n_busy
    if best.problem.objective == "count":
        best.limit(relaxation.most_cores(0.0, None, budget))
        return
    reachable = best.value
    while budget.left:
        close_enough = max(0.04 * (best.bound - best.value), GAP * abs(best.value) / 4, 1e-12)
        if best.proven or best.bound - reachable < close_enough:
            return
        score = (reachable + best.bound) / 2
        if relaxation.most_cores(score, needed, budget) < needed - _SLACK:
            best.limit(score)
        else:
            reachable = score


class _Choices(NamedTuple):
    """What some cores choose: a point in a cell, and a number of jobs."""

    core: Ints
    group: Ints
    size: Ints
    mean: Floats
    near: Floats
    ceiling: Floats


class _MasterProgram:
    """The LP over the choices found so far.

    A group's jobs are supplied as a mix of its two ends that keeps their number and summed CPI.
    The rows are the ties (neighbours, then number, summed CPI and hottest job for each group),
    then one choice a core, then the supply of each end.
    """

    def __init__(self, best: BestMapping, cells: InputCells) -> None:
        problem, groups, layout = best.problem, cells.groups, best.problem.platform.layout
        self.cells, self.sizes = cells, problem.sizes
        self.n_cores, self.n_groups = problem.n_cores, len(cells.mean_edges)
        self.n_ties = self.n_cores + 3 * self.n_groups
        self.tied = layout.degree > 0
        share = sparse.diags_array(1 / np.maximum(layout.degree, 1))
        self.averaging = (share @ layout.adjacency).tocsc()
        width = np.where(groups.high > groups.low, groups.high - groups.low, np.inf)
        upper = np.clip((groups.mass - groups.jobs * groups.low) / width, 0, groups.jobs)
        self.supply = np.concatenate([groups.jobs - upper, upper])
        self.end_cpi = np.concatenate([groups.low, groups.high])
        self.end_group = np.tile(np.arange(len(upper)), 2)

        # The primal simplex, since new columns keep the basis feasible.
        self.lp = LinearProgram(maximise=True, simplex_strategy=4)
        lower = np.concatenate([np.zeros(self.n_ties), np.ones(self.n_cores), self.supply])
        upper = lower.copy()
        upper[self.n_ties - self.n_groups : self.n_ties] = np.inf
        self.lp.add_rows(lower, upper)
        self.ceilings, self.score = np.zeros(0), 0.0
        self._add_supply()
        self._add_choices(self._choices_of(best))

    def most_cores(self, score: float, needed: int | None, budget: Budget) -> float:
        """The bound. It stops improving once it is clear on which side of `needed` it will end."""
        self.score = score
        self.lp.set_costs(self.ceilings >= score)
        reach = self._reach(score)
        bound, centre, weight = np.inf, np.zeros(self.n_ties), 0.0
        while budget.left:
            solution = self.lp.solve(budget)
            attained = solution.value
            if solution.duals is None or (needed and attained >= needed - _SLACK):
                break
            multipliers = weight * centre + (1 - weight) * solution.duals[: self.n_ties]
            value, choices = self._price(multipliers, reach)
            weight = _SMOOTHING if value < bound else weight / 2
            bound, centre = (value, multipliers) if value < bound else (bound, centre)
            goal = needed or np.floor(attained + _SLACK) + 1
            if bound < goal - _SLACK or bound - attained < 1e-4:
                break
            self._add_choices(choices)
        return bound

    def _reach(self, score: float) -> Ints:
        """The first and last j of the cells that are possible, and of those that reach the score.

        Its shape is (first or last, reaching or not, cores, K, I), with -1 where there is none.
        """
        ceiling = self.cells.ceiling
        open_cells = np.stack([ceiling > -np.inf, ceiling >= score])
        ends = open_cells.argmax(-1), ceiling.shape[-1] - 1 - open_cells[..., ::-1].argmax(-1)
        return np.where(open_cells.any(-1), np.stack(ends), -1)

    def _price(self, multipliers: Floats, reach: Ints) -> tuple[float, _Choices]:
        """The Lagrangian's value, and each core's best choice."""
        cells, cores = self.cells, np.arange(self.n_cores)
        of_near = multipliers[: self.n_cores] * self.tied
        of_count, of_mass, of_hottest = multipliers[self.n_cores :].reshape(3, -1)
        of_hottest = np.minimum(of_hottest, 0)  # an inequality's multiplier has a sign

        # A choice's worth is linear within a cell, so only ends matter: first the neighbours' mean.
        upward = (of_near < 0).astype(int)
        j = reach[upward, :, cores]  # (cores, reaching or not, K, I)
        near = cells.near_edges[cores[:, None, None, None], j + upward[:, None, None, None]]
        gain = np.arange(2)[:, None, None] - of_near[:, None, None, None] * near
        gain[j < 0] = -np.inf
        reaching, gain = gain[:, 1] >= gain[:, 0], gain.max(axis=1)

        # Then the number of jobs and the core's own mean, which gives each core's best cell.
        size = np.array(self.sizes)[:, None]
        slope = ((self.averaging.T @ of_near)[:, None, None] - size * of_mass)[..., None]
        mean = np.where(slope > 0, cells.mean_edges[:, 1:], cells.mean_edges[:, :-1])
        gain = gain[:, None] + slope * mean + (of_hottest - size * of_count)[..., None]
        s, k, i = np.unravel_index(gain.reshape(self.n_cores, -1).argmax(axis=1), gain.shape[1:])
        cell = cores, reaching[cores, k, i].astype(int), k, i
        ceiling = cells.ceiling[cores, k, i, j[cell]]
        choices = _Choices(cores, k, size[s, 0], mean[cores, s, k, i], near[cell], ceiling)

        # Each job goes to the group that pays most for it, among those no cooler than itself.
        group, end = np.arange(self.n_groups), self.end_group[:, None]
        worth = of_count + self.end_cpi[:, None] * of_mass - (end == group) * of_hottest
        supplied = self.supply @ np.where(end >= group, worth, -np.inf).max(axis=1)
        return float(gain[cores, s, k, i].sum() + supplied), choices

    def _choices_of(self, best: BestMapping) -> _Choices:
        """The choices of a real mapping, which make the LP feasible."""
        problem, mapping = best.problem, best.mapping
        inputs = problem.inputs(mapping[None])
        mean, least, near, _ = inputs[0].T
        group = np.searchsorted(self.cells.groups.low, least, "right") - 1
        ceiling = problem.predict(inputs)[0] - problem.bars
        return _Choices(np.arange(self.n_cores), group, np.bincount(mapping), mean, near, ceiling)

    def _add_choices(self, choices: _Choices) -> None:
        """One choice for every core."""
        core, group, size, mean, near, ceiling = choices
        own = sparse.diags_array(near * self.tied) - self.averaging @ sparse.diags_array(mean)
        ties = self._group_rows(group, size, size * mean, -np.ones(len(core)))
        unsupplied = sparse.csc_array((len(self.supply), len(core)))
        self._add(sparse.vstack([own, ties, sparse.eye_array(len(core)), unsupplied]), ceiling)

    def _add_supply(self) -> None:
        end, group = np.nonzero(self.end_group[:, None] >= np.arange(self.n_groups))
        ones, shape = np.ones(len(end)), (len(self.supply), len(end))
        ties = self._group_rows(group, -ones, -self.end_cpi[end], self.end_group[end] == group)
        no_cores = sparse.csc_array((self.n_cores, len(end)))
        ends = sparse.csc_array((ones, (end, np.arange(len(end)))), shape)
        self._add(sparse.vstack([no_cores, ties, no_cores, ends]), -np.inf * ones)

    def _group_rows(self, group: Ints, *entries: Floats | Ints) -> sparse.csc_array:
        rows = (group + self.n_groups * np.arange(3)[:, None]).ravel()
        places = rows, np.tile(np.arange(len(group)), 3)
        return sparse.csc_array((np.concatenate(entries), places), (3 * self.n_groups, len(group)))

    def _add(self, columns: sparse.sparray, ceilings: Floats) -> None:
        self.lp.add_columns(ceilings >= self.score, matrix=columns)
        self.ceilings = np.append(self.ceilings, ceilings)
